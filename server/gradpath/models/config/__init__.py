"""Argument parsers and configuration objects."""
