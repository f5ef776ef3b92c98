"""Hovers, inlay hints and the gradient map."""
