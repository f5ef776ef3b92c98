"""The rules for what PyTorch raises. The autograd model logs the faults; these judge and explain them."""
