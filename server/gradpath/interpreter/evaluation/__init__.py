"""Python's statements, expressions and object model, on abstract values."""
