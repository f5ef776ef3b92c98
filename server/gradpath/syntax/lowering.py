"""Rewrites a statement that is newer than the running Python, leaving every name and expression where it was."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gradpath.syntax import fstrings
from gradpath.syntax.scanner import bracket_pairs, scan
from gradpath.syntax.text import Splice, blank, splice

_TYPE_PARAMETERS = re.compile(r"(?:^(?:async\s+)?def|^class|(?:^|[:;])\s*type)\s+\w+\s*\[")
_SOFT_KEYWORD = re.compile(r"(?:^|[:;]\s*)(type(?=[ \t]+\w+\s*[=\[])|lazy(?=[ \t]+(?:import|from)\b))")
_EXCEPT = re.compile(r"except(\s*\*)?")
_STARRED_ANNOTATION = re.compile(r"\*\w+\s*:\s*(\*)")
_STARRED_INDEX = re.compile(r"[\[,]\s*(\*)(?=\s*[\w(])")
_MAX_LENGTH = 100_000


def lower(text: str) -> str:
    """One logical line in Python 3.10, or the same text. Its f-strings are blank until `fstrings.restore`."""
    if len(text) > _MAX_LENGTH:
        return text
    scanned = scan(text)
    try:
        fstrings.build(scanned)
    except SyntaxError:
        return text
    code = scanned.code
    pairs = bracket_pairs(code)
    splices = [*_type_parameters(text, code, pairs), *_except_clause(code, pairs), *_starred_types(code, pairs)]
    # `type X = int` becomes an assignment, and `lazy import` an import.
    splices += [(match.start(1), match.end(1) + 1, "pass;") for match in _SOFT_KEYWORD.finditer(code)]
    return splice(text, [*splices, *fstrings.lower(scanned)])


def _type_parameters(text: str, code: str, pairs: dict[int, int]) -> Iterator[Splice]:
    for match in _TYPE_PARAMETERS.finditer(code):
        start = match.end() - 1
        if (end := pairs.get(start)) and code[start + 1 : end].strip():
            yield start, end + 1, blank(text[start : end + 1]).replace("\n", "\\\n")


def _except_clause(code: str, pairs: dict[int, int]) -> Iterator[Splice]:
    match = _EXCEPT.match(code)
    if not match or not code[match.end() :].strip(" :"):
        return
    position = match.end()
    is_list = False
    while position < len(code) and code[position] != ":":
        is_list |= code[position] == ","
        position = pairs.get(position, position) + 1
    if is_list and position < len(code) and (match[1] or code[match.end()].isspace()):
        opening = match.end() - bool(match[1])
        yield opening, opening + 1, "("
        yield position, position + 1 + code.startswith(" ", position + 1), "):"
    elif match[1]:
        yield match.end() - 1, match.end(), " "


def _starred_types(code: str, pairs: dict[int, int]) -> Iterator[Splice]:
    """`*args: *Ts` and `tuple[*Ts]`."""
    stars = [match.start(1) for match in _STARRED_ANNOTATION.finditer(code)]
    for match in _STARRED_INDEX.finditer(code[:2000]):
        opening = max((start for start, end in pairs.items() if start <= match.start() < end), default=0)
        if opening and re.match(r"[\w\])]\[", code[opening - 1 : opening + 1]):
            stars.append(match.start(1))
    return ((star, star + 1, " ") for star in stars)
