"""How much gradpath will read. docs/input.md states the same figures."""

from __future__ import annotations

MAX_SOURCE_SIZE = 2_000_000
"""Characters of code in one file."""

MAX_TOKENS = 750_000
"""Words, signs and line ends in one file. Python's parser needs up to a kilobyte of memory for each."""

MAX_NOTEBOOK_BYTES = 200_000_000
"""A notebook on disk, which is mostly outputs."""

MAX_DEPTH = 400
"""Nodes on a path from the module to a leaf, so that a recursive walk cannot exhaust the stack."""

MAX_BROKEN_LINES = 500
"""Past this, the text is not a Python program that somebody is editing."""

MAX_RECOVERED_LINES = 50_000
"""The longest text that is mended line by line when it does not parse as a whole."""


def too_large(size: int, limit: int) -> str:
    return f"it is too large ({size / 1e6:.1f} MB, and the limit is {limit / 1e6:g} MB)"
