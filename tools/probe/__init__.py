"""Generates the tables of `gradpath.models.tables` by running PyTorch and NumPy."""
