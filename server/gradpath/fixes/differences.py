"""Compares a text with its edited copy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from gradpath.results import Edit, Span
from gradpath.syntax import split_lines


class Difference:
    def __init__(self, path: Path, before: str, after: str) -> None:
        self._path = path
        old, new = self._old, self._new = split_lines(before, keep_ends=True), split_lines(after, keep_ends=True)
        start = _shared(old, new)
        end = _shared(old[start:][::-1], new[start:][::-1])
        matcher = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end], autojunk=False)
        self._hunks = [
            (range(start + a, start + b), range(start + c, start + d))
            for tag, a, b, c, d in matcher.get_opcodes()
            if tag != "equal"
        ]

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

    def edits(self) -> Iterator[Edit]:
        for old, new in self._hunks:
            was, now = "".join(self._old[old.start : old.stop]), "".join(self._new[new.start : new.stop])
            # A line end is never split, so that CRLF stays whole.
            head = len(was[: _shared(was, now)].rstrip("\r")) if old and new else 0
            tail = was[::-1][: _shared(was[head:][::-1], now[head:][::-1])]
            kept = len(tail) - (tail.endswith("\n") and "\r" in (was[: -len(tail)][-1:], now[: -len(tail)][-1:]))
            start, end = (_position(was[:offset], old.start + 1) for offset in (head, len(was) - kept))
            yield Edit(Span(self._path, *start, *end), now[head : len(now) - kept])


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """How many items the two begin with alike."""
    differing = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def _position(text: str, first_line: int) -> tuple[int, int]:
    lines = split_lines(text)
    return first_line + len(lines) - 1, len(lines[-1]) + 1
