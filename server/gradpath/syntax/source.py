"""A file as it was read."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gradpath.results import Span
from gradpath.syntax.notebook import Cell
from gradpath.syntax.scanner import code_lines, scan
from gradpath.syntax.text import code_points, line_starts, split_lines, with_lf

_POSITIONED = (ast.expr, ast.stmt, ast.arg, ast.keyword, ast.alias, ast.excepthandler, ast.pattern)


@dataclass(frozen=True)
class Problem:
    """A part of a file that is missing from its tree."""

    span: Span
    message: str
    whole_file: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """A text and its tree, which has the node types of the running Python and is never changed.

    A statement that could not be read is an `ast.Expr(ast.Constant(...))` with `unread = True` and `names`, the
    identifiers in its text.
    """

    path: Path
    text: str
    """As an editor holds it: no byte order mark, and line ends as they are. For a notebook, the joined code cells."""
    tree: ast.Module
    problems: tuple[Problem, ...] = ()
    cells: tuple[Cell, ...] = ()
    written: Mapping[str, Source] = field(default_factory=dict)
    """By name, the modules that a notebook's cells write. Each has the notebook's text, and a tree of its own."""

    def __repr__(self) -> str:
        return f"Source({str(self.path)!r})"

    @cached_property
    def lines(self) -> list[str]:
        """The lines, without their ends."""
        return split_lines(self.text)

    @cached_property
    def comments(self) -> tuple[Span, ...]:
        """Each comment, from its `#` to the end of its line."""
        found = []
        for first_line, text in [(cell.first_line, cell.text) for cell in self.cells] or [(1, self.text)]:
            text = with_lf(text)
            starts = line_starts(text)
            for start, end in scan(text).comments:
                row = bisect_right(starts, start) - 1
                line = first_line + row
                found.append(Span(self.path, line, start - starts[row] + 1, line, end - starts[row] + 1))
        return tuple(found)

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.text)

    def span(self, node: ast.AST) -> Span:
        """Where a node is. One without a position, such as the module, is at the start of the file."""
        if not isinstance(node, _POSITIONED) or not hasattr(node, "lineno"):
            return Span(self.path, 1, 1, 1, 1)
        start = self._position(node.lineno, node.col_offset)
        end = self._position(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Span(self.path, *start, *max(start, end))

    def segment(self, node: ast.AST) -> str:
        return self.text_at(self.span(node))

    def quotation(self, node: ast.AST) -> str:
        """Its code on one line, without comments."""
        text = self.segment(node)
        return " ".join((" ".join(code_lines(text).values()) if "#" in text else text).split())

    def head(self, statement: ast.stmt) -> Span:
        """The code on its first line."""
        span = self.span(statement)
        code = code_lines(self.lines[span.line - 1][span.column - 1 :]).get(1, "")
        return Span(span.path, span.line, span.column, span.line, span.column + len(code))

    def text_at(self, span: Span) -> str:
        starts = self._line_starts
        return self.text[starts[span.line - 1] + span.column - 1 : starts[span.end_line - 1] + span.end_column - 1]

    def locate(self, line: int) -> tuple[Cell, int]:
        """The notebook cell that holds a line of the joined text, and the line's number in it, from 1."""
        cell = self.cells[max(0, bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1)]
        return cell, line - cell.first_line + 1

    def _position(self, line: int, byte_offset: int) -> tuple[int, int]:
        line = min(line, len(self.lines))
        return line, code_points(self.lines[line - 1], byte_offset) + 1
