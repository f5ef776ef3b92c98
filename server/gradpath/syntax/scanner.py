"""Splits any text into logical lines. Unlike `tokenize`, it carries on after an unclosed bracket or string.

The text has LF line ends, and offsets count characters.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gradpath.syntax.strings import Literal, literal_at
from gradpath.syntax.text import with_lf

STRING = '"'
UNCLOSED_STRING = "'"
CONTINUATION = " \r"
CLOSERS = {"(": ")", "[": "]", "{": "}"}
HEADER_WORDS = ("def", "class", "if", "for", "while", "with", "try", "else", "elif", "except", "finally")

_NOT_CODE = re.compile(r"""#[^\n]*|\\\n|['"]""")
_STATEMENT_WORDS = ("def", "class", "return", "import", "while", "try", "with", "raise", "assert", "elif", "except")
_BRACKET_OR_STATEMENT = re.compile(rf"[][(){{}}]|\n[ \t]*(?:{'|'.join(_STATEMENT_WORDS)})\b")
_BRACKET_OR_END = re.compile(r"[][(){}\n]")
_CODE = re.compile(r"[^ \t\f\r\n]")
_FIRST_WORD = re.compile(r"(?:async\s+)?(\w+|@|)")
_IDENTIFIER = re.compile(r"\b[^\W\d]\w*")
_AFTER_OPENING_QUOTES = re.compile(r"[ \t]?[^\s,.:%+#)\]}]")
_BEFORE_OPENING_QUOTES = re.compile(r"(?:(?:\)|->.*|\bclass \w+):[ \t]*(?:#.*)?\n|[=(])\s*[rRfFbB]{0,2}\Z")


@dataclass(frozen=True)
class Scan:
    text: str
    code: str
    """The text with each comment as spaces, each string as `STRING`s, and each backslash join as `CONTINUATION`."""
    literals: tuple[Literal, ...]
    comments: tuple[tuple[int, int], ...]


def scan(text: str, unclosed_at: int | None = None) -> Scan:
    """`unclosed_at` is the offset of an opening quote that is to count as never closed."""
    pieces: list[str] = []
    literals: list[Literal] = []
    comments: list[tuple[int, int]] = []
    done = 0
    while match := _NOT_CODE.search(text, done):
        start, end = match.span()
        if match[0][0] == "#":
            comments.append((start, end))
            filler = " " * (end - start)
        elif match[0][0] == "\\":
            filler = CONTINUATION
        else:
            literals.append(literal := literal_at(text, start, unclosed=start == unclosed_at))
            start, end = literal.start, literal.end
            filler = (STRING if literal.is_closed else UNCLOSED_STRING) * (end - start)
        pieces += (text[done:start], filler)
        done = end
    return Scan(text, "".join((*pieces, text[done:])), tuple(literals), tuple(comments))


def code_lines(text: str) -> dict[int, str]:
    """By number, the lines that are not blank, without their comments. All that lies in a string is kept."""
    scanned, found, start = scan(with_lf(text)), {}, 0
    for number, line in enumerate(scanned.text.split("\n"), 1):
        code = scanned.code[start : start + len(line) + 1]
        if length := len(code.rstrip(" \t\f\n")):
            found[number] = line[:length]
        start += len(line) + 1
    return found


def suspect_quotes(scanned: Scan, fault: int) -> list[int]:
    """The opening triple quotes that may have lost their partner, given the offset of the first broken line."""
    text = scanned.text
    long = [found for found in scanned.literals if found.is_closed and "\n" in text[found.start : found.end]]
    # What closes these looks like the opening of another string.
    inverted = [
        found
        for found in long
        if _BEFORE_OPENING_QUOTES.search(text[max(found.start, found.end - 200) : found.end - 3])
        or _AFTER_OPENING_QUOTES.match(text, found.end)
    ]
    before = sum(found.start < fault for found in long)
    suspects = (*inverted[:1], *long[max(0, before - 1) : before + 1])
    return list(dict.fromkeys(found.start + len(found.prefix) for found in suspects))


@dataclass(frozen=True)
class Line:
    """One statement or block header, from its first character of code to its last."""

    scanned: Scan
    start: int
    end: int
    unclosed: str = ""
    """The brackets that it opens and nothing closes."""
    stray: str = ""
    """The closing brackets that match nothing."""

    @property
    def text(self) -> str:
        return self.scanned.text[self.start : self.end]

    @property
    def code(self) -> str:
        return self.scanned.code[self.start : self.end]

    @cached_property
    def margin(self) -> str:
        """Everything before it on its line."""
        return self.scanned.text[self.scanned.text.rfind("\n", 0, self.start) + 1 : self.start]

    @cached_property
    def indent(self) -> str:
        # A form feed sets the column back to zero.
        return self.margin.rpartition("\f")[2]

    @cached_property
    def width(self) -> int:
        return len(self.indent.expandtabs(8))

    @cached_property
    def word(self) -> str:
        """Its first word after any `async`, or `@`."""
        match = _FIRST_WORD.match(self.scanned.code, self.start, self.end)
        return match[1] if match else ""

    @property
    def ends_in_colon(self) -> bool:
        return self.scanned.code[self.end - 1] == ":"

    @property
    def starts_with_closer(self) -> bool:
        return self.scanned.code[self.start] in ")]}"

    def joined(self, last: Line) -> Line:
        return Line(self.scanned, self.start, last.end, self.unclosed, self.stray or last.stray)


def identifiers(text: str) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(_IDENTIFIER.findall(text)) if not keyword.iskeyword(name))


def logical_lines(scanned: Scan) -> list[Line]:
    """Where brackets do not match, indentation decides how far a statement reaches."""
    pieces = list(_split(scanned))
    lines: list[Line] = []
    index = 0
    while index < len(pieces):
        line = pieces[index]
        last = _last_continuation(pieces, index) if line.unclosed else index
        if last > index:
            line = line.joined(pieces[last])
        elif line.stray and (first := _lost_opener(lines, line)) is not None:
            line = lines[first].joined(line)
            del lines[first:]
        lines.append(line)
        index = last + 1
    return lines


def bracket_pairs(code: str) -> dict[int, int]:
    """The offset of the partner of each opening bracket that has one."""
    pairs: dict[int, int] = {}
    stack: list[int] = []
    for match in _BRACKET_OR_STATEMENT.finditer(code):
        token = match[0]
        if token in CLOSERS:
            stack.append(match.start())
        elif len(token) > 1:
            stack.clear()  # These words never stand inside brackets.
        else:
            for depth in range(1, min(len(stack), 4) + 1):
                if CLOSERS[code[stack[-depth]]] == token:
                    pairs[stack[-depth]] = match.start()
                    del stack[-depth:]
                    break
    return pairs


def _split(scanned: Scan) -> Iterator[Line]:
    code = scanned.code
    pairs = bracket_pairs(code)
    position = 0
    while first := _CODE.search(code, position):
        start = position = first.start()
        unclosed: list[str] = []
        stray: list[str] = []
        while (match := _BRACKET_OR_END.search(code, position)) and match[0] != "\n":
            position = pairs.get(match.start(), match.start()) + 1
            if match.start() not in pairs:
                (unclosed if match[0] in CLOSERS else stray).append(match[0])
        position = match.start() if match else len(code)
        # A backslash with nothing after it stays part of the line, which it breaks.
        end = start + len(code[start:position].rstrip(" \t\f"))
        end -= code[end - 1] == "\r"
        yield Line(scanned, start, end, "".join(unclosed), "".join(stray))


def _last_continuation(pieces: list[Line], first: int) -> int:
    """The last piece of a statement whose bracket is never closed."""
    opening = pieces[first]
    is_header = opening.word in HEADER_WORDS
    if is_header and opening.ends_in_colon:
        return first
    last = surely_last = first
    for index in range(first + 1, len(pieces)):
        piece = pieces[index]
        if piece.width <= opening.width and not piece.starts_with_closer:
            break
        if piece.word in _STATEMENT_WORDS or (piece.word in HEADER_WORDS and (is_header or piece.ends_in_colon)):
            break
        if piece.width <= opening.width or (is_header and piece.ends_in_colon):
            return index
        last = index
        if surely_last == index - 1 and (piece.code.endswith(",") or piece.word in ("and", "or")):
            surely_last = index
    # The deeper lines after a header are its body, unless they read as part of it.
    return surely_last if is_header else last


def _lost_opener(lines: list[Line], closing: Line) -> int | None:
    """The line that should have opened the bracket that `closing` closes, if it is an earlier one."""
    reach = closing.width + closing.starts_with_closer
    for index in range(len(lines) - 1, max(-1, len(lines) - 200), -1):
        if lines[index].ends_in_colon:
            break
        if lines[index].width < reach:
            return index if index < len(lines) - 1 or lines[index].width < closing.width else None
    return None
