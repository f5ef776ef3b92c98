"""Libraries built on PyTorch that run part of the training loop, or hold its tensors."""
