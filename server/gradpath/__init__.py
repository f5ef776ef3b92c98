"""gradpath finds PyTorch autograd bugs without running the program. `gradpath.api` is the public entry point."""

__version__ = "0.1.0"
