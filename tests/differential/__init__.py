"""Generated training programs, run in PyTorch and through gradpath. README.md defines the comparison."""
