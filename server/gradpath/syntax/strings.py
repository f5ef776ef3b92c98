"""Finds the end of a string literal, and the fields of an f-string, by the rules of Python 3.12 on any Python."""

from __future__ import annotations

import re
from dataclasses import dataclass

_PREFIX = re.compile(r"(?<!\w)(?:[rR][bBfFtT]?|[bBfFtT][rR]?|[uU])\Z")
_BODY = {
    **{quote: re.compile(rf"[^\\{quote}\n]*(?:\\.[^\\{quote}\n]*)*", re.DOTALL) for quote in "'\""},
    **{
        quote * 3: re.compile(rf"[^\\{quote}]*(?:(?:\\.|{quote}(?!{quote * 2}))[^\\{quote}]*)*", re.DOTALL)
        for quote in "'\""
    },
}
_IN_TEXT = re.compile(r"""\\N\{[\w -]*\}|\\[^{}]|[{}'"\n]""")
_IN_RAW_TEXT = re.compile(r"""\\[^{}]|[{}'"\n]""")
_IN_EXPRESSION = re.compile(r"""#[^\n]*|[=!<>]=|[][(){}'"=!:]""")
_FIELD_OPTIONS = re.compile(r"(=\s*)?(?:(![rsa])\s*)?([:}])")
_MAX_FIELD_LENGTH = 2000
_MAX_FIELD_NESTING = 8


@dataclass(frozen=True)
class Field:
    """A replacement field. `start` and `end` enclose its expression."""

    start: int
    end: int
    label: str
    """The text that `{x=}` prints before the value."""
    conversion: str
    """Such as `!r`, which a label may imply."""
    conversion_end: int


@dataclass(frozen=True)
class Literal:
    start: int
    end: int
    prefix: str
    """In lower case."""
    quote: str
    is_closed: bool = True
    fields: tuple[Field, ...] = ()
    """Those inside a format spec too."""

    @property
    def is_formatted(self) -> bool:
        return "f" in self.prefix or "t" in self.prefix


class _Malformed(Exception):
    pass


def literal_at(text: str, position: int, *, unclosed: bool = False, nesting: int = 0) -> Literal:
    """The literal whose opening quote is at `position`. One that is never closed ends with its line."""
    found = _PREFIX.search(text, max(0, position - 2), position)
    prefix = found[0].lower() if found else ""
    quote = text[position] * 3 if text.startswith(text[position] * 3, position) else text[position]
    start, body = position - len(prefix), position + len(quote)
    if not unclosed:
        if "f" in prefix or "t" in prefix:
            try:
                fields, end = _fields(text, body, quote, "r" in prefix, quote, nesting)
                return Literal(start, end, prefix, quote, fields=tuple(fields))
            except _Malformed:
                if nesting:
                    raise
        content = _BODY[quote].match(text, body)
        if content and text.startswith(quote, content.end()):
            return Literal(start, content.end() + len(quote), prefix, quote)
    line_end = text.find("\n", position)
    return Literal(start, len(text) if line_end < 0 else line_end, prefix, quote, is_closed=False)


def _fields(text: str, position: int, quote: str, is_raw: bool, closer: str, nesting: int) -> tuple[list[Field], int]:
    """The fields up to `closer`, which is the quote or a format spec's brace, and the offset after it."""
    if nesting > _MAX_FIELD_NESTING:
        raise _Malformed
    fields: list[Field] = []
    while match := (_IN_RAW_TEXT if is_raw else _IN_TEXT).search(text, position):
        token, position = match[0], match.end()
        if text.startswith(closer, match.start()):
            return fields, match.start() + len(closer)
        if text.startswith(quote, match.start()) or (token == "\n" and len(quote) == 1):
            break
        if token in "{}" and closer == quote and text.startswith(token, position):
            position += 1
        elif token == "{":
            fields.append(field := _field(text, position, nesting + 1))
            position = field.conversion_end + 1
            if text[field.conversion_end] == ":":
                in_spec, position = _fields(text, position, quote, is_raw, "}", nesting + 1)
                fields += in_spec
        elif token == "}":
            break
    raise _Malformed


def _field(text: str, start: int, nesting: int) -> Field:
    position, depth = start, 0
    while match := _IN_EXPRESSION.search(text, position, start + _MAX_FIELD_LENGTH):
        token, position = match[0], match.end()
        if token in "'\"":
            inner = literal_at(text, match.start(), nesting=nesting)
            if not inner.is_closed:
                break
            position = inner.end
        elif token in ("(", "[", "{"):
            depth += 1
        elif depth:
            depth -= token in (")", "]", "}")
        elif len(token) == 1 and token != "#":
            options = _FIELD_OPTIONS.match(text, match.start())
            if not options or not text[start : match.start()].strip():
                break
            label = text[start : options.end(1)] if options[1] else ""
            conversion = options[2] or ("!r" if label and options[3] == "}" else "")
            return Field(start, match.start(), label, conversion, options.start(3))
    raise _Malformed
