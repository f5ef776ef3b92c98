"""`# gradpath: ignore[rule, ...]` comments."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gradpath.results import Span
from gradpath.syntax import Source

_DIRECTIVE = re.compile(r"#\s*gradpath\s*:\s*ignore\b(?:\s*\[([^\]#]*)\])?")
_NAME = re.compile(r"[^\s,]+")


@dataclass(frozen=True)
class IgnoreComment:
    span: Span
    """From its `#` to its closing bracket."""
    names: tuple[tuple[str, Span], ...]
    """Each rule or group as it is written, and where."""


def ignore_comments(source: Source) -> list[IgnoreComment]:
    if not _DIRECTIVE.search(source.text):
        return []
    found = []
    for comment in source.comments:
        line = source.lines[comment.line - 1]
        for directive in _DIRECTIVE.finditer(line, comment.column - 1):
            names = _NAME.finditer(line, *directive.span(1)) if directive[1] else ()
            found.append(
                IgnoreComment(_within(comment, directive), tuple((name[0], _within(comment, name)) for name in names))
            )
    return found


def _within(comment: Span, match: re.Match[str]) -> Span:
    return Span(comment.path, comment.line, match.start() + 1, comment.line, match.end() + 1)
