"""Models in plain Python, which the interpreter reads as it does a program. Ours are in `library/`."""
