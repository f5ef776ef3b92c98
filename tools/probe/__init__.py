"""Generates the tables of `gradpath.libraries.tables` by running PyTorch and NumPy."""
