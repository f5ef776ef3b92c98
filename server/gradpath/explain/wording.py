"""Sentences that keep our words apart from the user's, so that the user's are never read as markup."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from gradpath.domain.sites import Site

MAX_LISTED = 4
_MAX_CALLEE = 36
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|$#!]")


@dataclass(frozen=True)
class Code:
    """A piece of the user's source, with the place that it links to."""

    text: str
    site: Site | None = field(default=None, compare=False)


Line: TypeAlias = "tuple[str | Code, ...]"


def say(*parts: str | Code | Line) -> Line:
    return tuple(piece for part in parts for piece in (part if isinstance(part, tuple) else (part,)) if piece)


def quoted(site: Site) -> Code:
    return Code(site.user().text, site.user())


def called(site: Site) -> Code:
    """A call such as `loss.backward()`, without its arguments and, if that is long, its receiver."""
    site = site.user()
    if not isinstance(site.node, ast.Call):
        return quoted(site)
    callee = Site(site.node.func, site.frame).text
    return Code(f"{callee if len(callee) <= _MAX_CALLEE else getattr(site.node.func, 'attr', callee)}()", site)


def prose(text: str) -> Line:
    """A sentence from the analysis, which has the user's text between backticks."""
    return say(*(Code(part) if index % 2 else part for index, part in enumerate(text.split("`"))))


def listing(items: Iterable[Code | Line], most: int = MAX_LISTED) -> Line:
    """a, b and c."""
    parts = list(dict.fromkeys(say(item) for item in items))
    if len(parts) > most:
        parts[most - 1 :] = [(f"{len(parts) - most + 1} more",)]
    joints = ["", *[", "] * (len(parts) - 2), " and "]
    return say(*(say(joint, part) for joint, part in zip(joints, parts, strict=False)))


def one_line(text: str) -> str:
    """Without line breaks, control characters, or marks that reorder text."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)


def as_label(line: Line) -> str:
    return one_line("".join(piece.text if isinstance(piece, Code) else piece for piece in line))


def as_markdown(lines: Sequence[Line]) -> str:
    title, *facts = ("".join(map(_markdown, line)) for line in lines)
    return "\n".join([title, "", *(f"- {fact}" for fact in facts)]).rstrip()


def _markdown(piece: str | Code) -> str:
    if isinstance(piece, str):
        return _MARKUP.sub(r"\\\g<0>", one_line(piece))
    text = one_line(piece.text).strip() or "?"
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    span = f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
    if piece.site is None:
        return span
    source, line = piece.site.frame.source, piece.site.span.line
    # A line of a notebook's code is not a line of its file.
    place = f"cell_{source.locate(line)[0].index + 1}" if source.cells else f"L{line}"
    return f"[{span}]({source.path.as_uri()}#{place})"


def as_text(lines: Sequence[Line], folder: Path) -> str:
    """Each place is given once, relative to `folder`."""
    placed: set[tuple[str, str]] = set()

    def plain(piece: str | Code) -> str:
        if isinstance(piece, str):
            return piece
        place = _place(piece.site, folder) if piece.site else ""
        if not place or (piece.text, place) in placed:
            return f"`{piece.text}`"
        placed.add((piece.text, place))
        return f"`{piece.text}` ({place})"

    title, *facts = (one_line("".join(map(plain, line))) for line in lines)
    return "\n".join([title, *(f"- {fact}" for fact in facts)])


def _place(site: Site, folder: Path) -> str:
    source, line = site.frame.source, site.span.line
    file = os.path.relpath(source.path, folder) if source.path.anchor == folder.anchor else str(source.path)
    if not source.cells:
        return f"{file}:{line}"
    cell, line = source.locate(line)
    return f"{file}:cell_{cell.index + 1}:{line}"
