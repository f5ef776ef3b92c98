"""The small language that Hydra's overrides and OmegaConf's interpolations share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gradpath.models.config.trees import MAX_DEPTH, TOO_DEEP, Tree, Unusable

_WORDS = {"null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?\d){0,30})")
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)(e[-+]?\d+)?|\d+e[-+]?\d+|inf|nan)", re.IGNORECASE)
_OVERRIDE = re.compile(r"(\+\+|\+|~)?([\w$./@\-\[\]]+)(?:=(.*))?", re.DOTALL)
_OPENING = re.compile(r"(?<!\\)(\\*)\$\{")
_CALL = re.compile(r"\s*([\w.\-]+)\s*:(.*)", re.DOTALL)


class Override(NamedTuple):
    action: Literal["set", "add", "delete"]
    key: str
    value: Tree


class Reference(NamedTuple):
    """`${path}`. The path may hold interpolations of its own."""

    path: str


class Resolution(NamedTuple):
    """`${resolver:arguments}`."""

    resolver: str
    arguments: list[Tree]


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """The characters that are outside all brackets and quotes, and a bracket that closes one from before the text."""
    depth, quote = 0, ""
    for position, character in enumerate(text):
        if quote:
            quote = "" if character == quote and text[position - 1] != "\\" else quote
        elif character in "'\"":
            quote = character
        elif character in "[{(":
            depth += 1
            if depth > MAX_DEPTH:
                raise Unusable(TOO_DEEP)
        elif character in "]})" and depth:
            depth -= 1
        elif not depth:
            yield position, character


def _split(text: str, separator: str) -> list[str]:
    cuts = [position for position, character in _outermost(text) if character == separator]
    pieces = [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
    return pieces if text.strip() else []


def literal(text: str) -> Tree:
    """Interpolations stay in their strings."""
    text = text.strip()
    ends, inner = text[:1] + text[1:][-1:], text[1:-1]
    if ends in ("''", '""'):
        return inner.replace("\\" + text[0], text[0])
    if ends == "[]":
        return [literal(each) for each in _split(inner, ",")]
    if ends == "{}":
        pairs = (each.partition(":") for each in _split(inner, ","))
        return {key.strip(): literal(value) for key, _, value in pairs}
    return scalar(text)


def scalar(text: str) -> str | float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def override(argument: str) -> Override:
    """Of a sweep, such as `seed=1,2,3`, the first value is taken."""
    match = _OVERRIDE.fullmatch(argument)
    if match is None or (match[3] is None and match[1] != "~"):
        raise Unusable(f"`{argument}` is not an override")
    value = literal(next(iter(_split(match[3] or "", ",")), ""))
    return Override("delete" if match[1] == "~" else "add" if match[1] else "set", match[2], value)


def keys_of(path: str) -> list[str]:
    """The steps of `a.b[0].c`."""
    return re.findall(r"[^.\[\]]+", path)


def pieces(text: str) -> list[str | Reference | Resolution]:
    """The plain text and the interpolations of a string, in order."""
    found: list[str | Reference | Resolution] = []
    while opening := _OPENING.search(text):
        escapes = len(opening[1])
        found.append(text[: opening.start()] + "\\" * (escapes // 2) + "${" * (escapes % 2))
        text = text[opening.end() :]
        if not escapes % 2:
            end = next((position for position, character in _outermost(text) if character == "}"), None)
            if end is None:
                raise Unusable("an interpolation in it is not closed")
            body, text = text[:end], text[end + 1 :]
            call = _CALL.fullmatch(body)
            arguments = [literal(each) for each in _split(call[2], ",")] if call else []
            found.append(Resolution(call[1], arguments) if call else Reference(body.strip()))
    return [piece for piece in (*found, text) if piece != ""]
