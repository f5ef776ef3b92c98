"""The rules for what PyTorch raises. `record.crashes` says which faults can happen; these explain them."""
