"""Text as the protocol counts it, and the differences between two versions of it."""

from __future__ import annotations

import difflib
import io
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from lsprotocol import types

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


class Difference(NamedTuple):
    """The old text from `start` to `end` was replaced by `text`."""

    start: int
    end: int
    text: str


def differences(old: Text, new: Text, *, max_lines: int | None = None) -> list[Difference]:
    """Small, ordered replacements that turn one text into the other.

    Matching lines can take quadratic time, so a changed region of more than `max_lines` is one replacement.
    """
    head = _shared(old.lines, new.lines)
    tail = _shared(old.lines[head:][::-1], new.lines[head:][::-1])
    before, after = old.lines[head : len(old.lines) - tail], new.lines[head : len(new.lines) - tail]
    blocks = [(0, len(before), 0, len(after))]
    if max_lines is None or len(before) + len(after) <= max_lines:
        matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
        blocks = [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
    found = (_narrowed(old.starts[head + a], "".join(before[a:b]), "".join(after[c:d])) for a, b, c, d in blocks)
    return [difference for difference in found if difference.text or difference.start < difference.end]


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _narrowed(start: int, old: str, new: str) -> Difference:
    head = _shared(old, new)
    head -= _splits_line_end(old, head)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    tail -= _splits_line_end(old, len(old) - tail)
    return Difference(start + head, start + len(old) - tail, new[head : len(new) - tail])


def _splits_line_end(text: str, offset: int) -> bool:
    """No protocol position lies inside a CRLF."""
    return offset > 0 and text.startswith("\r\n", offset - 1)


def moved(offset: int, changes: Sequence[Difference]) -> int | None:
    """Where the character at an offset is after the changes, or None if they replaced it."""
    shift = 0
    for change in changes:
        if offset < change.start:
            break
        if offset < change.end:
            return None
        shift += len(change.text) - (change.end - change.start)
    return offset + shift
