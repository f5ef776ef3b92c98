"""The abstract domain: path conditions, symbolic integers and their solver, abstract values, and source sites."""
