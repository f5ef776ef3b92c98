"""Text as the protocol counts it, and the differences between two versions of it."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from lsprotocol import types

from gradpath.syntax.differences import changed_lines, shared_ends

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Text:
    """One version of a text. Offsets count code points; protocol positions count the client's code units."""

    def __init__(self, content: str, encoding: str) -> None:
        self.content = content
        self.encoding = encoding

    @cached_property
    def lines(self) -> list[str]:
        """The lines with their ends. Unlike for `str.splitlines`, a form feed or U+2028 ends no line."""
        lines = io.StringIO(self.content, newline="").readlines()
        return [*lines, ""] if not lines or lines[-1].endswith(("\r", "\n")) else lines

    @cached_property
    def starts(self) -> list[int]:
        """The offset of each line, then the length of the text."""
        return [0, *accumulate(map(len, self.lines))]

    def offset(self, line: int, column: int) -> int:
        """The offset of a line and a code point in it, both from 0. Past the end of either, it is that end."""
        if line >= len(self.lines):
            return len(self.content)
        return self.starts[line] + min(column, len(self.lines[line].rstrip("\r\n")))

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = min(bisect_right(self.starts, offset), len(self.lines)) - 1
        return line, offset - self.starts[line]

    def offset_at(self, position: types.Position) -> int:
        column = position.character
        if position.line < len(self.lines) and not self.lines[position.line].isascii():
            widths = map(self._units, self.lines[position.line])
            column = bisect_right(list(accumulate(widths)), column)
        return self.offset(position.line, column)

    def position_at(self, offset: int) -> types.Position:
        line, column = self.line_and_column(offset)
        return types.Position(line, self._units(self.lines[line][:column]))

    def range_of(self, start: int, end: int) -> types.Range:
        return types.Range(self.position_at(start), self.position_at(end))

    def changed(self, changes: Sequence[types.TextDocumentContentChangeEvent]) -> Text:
        text = self
        for change in changes:
            content = change.text
            if isinstance(change, types.TextDocumentContentChangePartial):
                start, end = sorted((text.offset_at(change.range.start), text.offset_at(change.range.end)))
                content = text.content[:start] + content + text.content[end:]
            text = Text(content, self.encoding)
        return text

    def _units(self, characters: str) -> int:
        codec, size = _CODECS[self.encoding]
        return len(characters.encode(codec, "surrogatepass")) // size


class Replacement(NamedTuple):
    """The old text from `start` to `end` was replaced by `text`."""

    start: int
    end: int
    text: str


def differences(old: Text, new: Text, *, max_lines: int | None = None) -> list[Replacement]:
    """Small, ordered replacements that turn one text into the other. For `max_lines`, see `changed_lines`."""
    found = []
    for before, after in changed_lines(old.lines, new.lines, max_lines):
        start, end = old.starts[before.start], old.starts[before.stop]
        text = "".join(new.lines[after.start : after.stop])
        head, tail = shared_ends(old.content[start:end], text)
        found.append(Replacement(start + head, end - tail, text[head : len(text) - tail]))
    return [difference for difference in found if difference.text or difference.start < difference.end]


def moved(offset: int, changes: Sequence[Replacement]) -> int | None:
    """Where the character at an offset is after the changes, or None if they replaced it."""
    shift = 0
    for change in changes:
        if offset < change.start:
            break
        if offset < change.end:
            return None
        shift += len(change.text) - (change.end - change.start)
    return offset + shift
