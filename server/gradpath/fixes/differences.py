"""Compares a text with its edited copy."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from gradpath.results import Edit, Span
from gradpath.syntax import split_lines
from gradpath.syntax.differences import changed_lines, shared_ends


class Difference:
    def __init__(self, path: Path, before: str, after: str) -> None:
        self._path = path
        self._old, self._new = split_lines(before, keep_ends=True), split_lines(after, keep_ends=True)
        self._hunks = changed_lines(self._old, self._new)

    def lines_after(self, line: int) -> range:
        """Where a line of the old text is in the new. For a changed line, all that replaced its neighbourhood."""
        shift = 0
        for old, new in self._hunks:
            if line - 1 in old:
                return range(new.start + 1, new.stop + 1)
            if line - 1 >= old.stop:
                shift = new.stop - old.stop
        return range(line + shift, line + shift + 1)

    def changed_lines(self) -> set[int]:
        """The old lines that were changed or that something was put before."""
        return {line + 1 for old, _ in self._hunks for line in old or [old.start]}

    def new_lines(self) -> set[int]:
        """The lines of the new text that were changed or added."""
        return {line + 1 for _, new in self._hunks for line in new}

    def edits(self) -> Iterator[Edit]:
        for old, new in self._hunks:
            was, now = "".join(self._old[old.start : old.stop]), "".join(self._new[new.start : new.stop])
            head, kept = shared_ends(was, now)
            start, end = (_position(was[:offset], old.start + 1) for offset in (head, len(was) - kept))
            yield Edit(Span(self._path, *start, *end), now[head : len(now) - kept])


def _position(text: str, first_line: int) -> tuple[int, int]:
    lines = split_lines(text)
    return first_line + len(lines) - 1, len(lines[-1]) + 1
