"""Text to `Source`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from pathlib import Path

from gradpath.results import Span
from gradpath.syntax.decoding import Unreadable
from gradpath.syntax.notebook import join_cells
from gradpath.syntax.source import Problem, Source


def parse(path: Path, text: str) -> Source:
    try:
        return Source(path, text, ast.parse(text))
    except (SyntaxError, ValueError) as error:
        return unreadable(path, Unreadable(str(error)), text)


def parse_cells(path: Path, cells: Iterable[tuple[int, str]]) -> Source:
    text, placed = join_cells(cells)
    source = parse(path, text)
    return Source(path, text, source.tree, source.problems, placed)


def unreadable(path: Path, error: Unreadable, text: str = "") -> Source:
    problem = Problem(Span(path, 1, 1, 1, 1), f"This file was not analysed: {error.cause}.", whole_file=True)
    return Source(path, text, ast.Module([], []), (problem,))
