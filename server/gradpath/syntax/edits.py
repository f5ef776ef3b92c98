"""Applies edits to a text."""

from __future__ import annotations

from collections.abc import Iterable

from gradpath.results import Edit
from gradpath.syntax.text import line_starts, split_lines


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """The text after edits whose spans all refer to `text`. Insertions at one place keep their order.

    A position past the end of a line, or of the text, means that end. Overlapping edits raise `ValueError`.
    """
    starts, lines = line_starts(text), split_lines(text)

    def offset(line: int, column: int) -> int:
        if line > len(lines):
            return len(text)
        return starts[line - 1] + min(column - 1, len(lines[line - 1]))

    ranges = [
        (offset(edit.span.line, edit.span.column), offset(edit.span.end_line, edit.span.end_column), edit)
        for edit in edits
    ]
    pieces: list[str] = []
    done = 0
    for start, end, edit in sorted(ranges, key=lambda entry: entry[:2]):
        if start < done or end < start:
            raise ValueError(f"edits overlap at line {edit.span.line}, column {edit.span.column}")
        pieces += (text[done:start], edit.text)
        done = end
    return "".join((*pieces, text[done:]))
