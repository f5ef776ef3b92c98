"""Lines and columns. Only LF, CRLF and CR end a line: `str.splitlines` knows more than Python and editors do."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import TypedDict

_LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def split_lines(text: str, *, keep_ends: bool = False) -> list[str]:
    """The lines of a text. Without their ends, a final line end is followed by an empty line, as in an editor."""
    return _LINE.findall(text) if keep_ends else with_lf(text).split("\n")


def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in _LINE_END.finditer(text))]


def byte_width(text: str) -> int:
    """The columns that `ast` counts for a text."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def code_points(line: str, byte_offset: int) -> int:
    """How many characters of a line come before one of `ast`'s offsets."""
    if line.isascii():
        return max(0, min(byte_offset, len(line)))
    return len(line.encode("utf-8", "surrogatepass")[:byte_offset].translate(None, _CONTINUATION_BYTES))


def blank(text: str) -> str:
    """Spaces that keep everything after `text` at the position that `ast` gives it."""
    return "\n".join(" " * byte_width(line) for line in text.split("\n"))


Splice = tuple[int, int, str]
"""The start and end of a range, and the text to put there."""


def splice(text: str, splices: Iterable[Splice]) -> str:
    """Apply splices. One that starts inside another is dropped."""
    pieces: list[str] = []
    done = 0
    for start, end, new in sorted(splices):
        if start >= done:
            pieces += (text[done:start], new)
            done = end
    return "".join((*pieces, text[done:]))


class Extent(TypedDict):
    """The position attributes of an `ast` node."""

    lineno: int
    col_offset: int
    end_lineno: int
    end_col_offset: int


class Positions:
    """Turns offsets into the positions that `ast` uses."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = line_starts(text)

    def of(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        return line, byte_width(self._text[self._starts[line - 1] : offset])

    def extent(self, start: int, end: int) -> Extent:
        (line, column), (end_line, end_column) = self.of(start), self.of(end)
        return Extent(lineno=line, col_offset=column, end_lineno=end_line, end_col_offset=end_column)
