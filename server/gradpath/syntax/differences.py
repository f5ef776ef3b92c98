"""Where two versions of a text differ."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher


def changed_lines(old: Sequence[str], new: Sequence[str], max_lines: int | None = None) -> list[tuple[range, range]]:
    """Each run of old lines, with the run of new lines that replaced it.

    Matching lines can take quadratic time, so a changed region of more than `max_lines` is one run.
    """
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [(0, len(before), 0, len(after))]
    if max_lines is None or len(before) + len(after) <= max_lines:
        opcodes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        blocks = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    return [(range(head + a, head + b), range(head + c, head + d)) for a, b, c, d in blocks]


def shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters two texts begin with alike, and then end with alike. Neither count splits a CRLF."""
    head = _shared(old, new)
    head -= _splits_line_end(old, head) or _splits_line_end(new, head)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    tail -= _splits_line_end(old, len(old) - tail) or _splits_line_end(new, len(new) - tail)
    return head, tail


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _splits_line_end(text: str, offset: int) -> bool:
    return offset > 0 and text.startswith("\r\n", offset - 1)
