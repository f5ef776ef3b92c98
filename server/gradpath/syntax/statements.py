"""Judges each logical line on its own: is it Python, and if not, why?"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from gradpath.syntax import magics
from gradpath.syntax.lowering import lower
from gradpath.syntax.native import TooDeep, parse_natively
from gradpath.syntax.scanner import CLOSERS, CONTINUATION, UNCLOSED_STRING, Line, logical_lines, scan
from gradpath.syntax.unread import TOO_DEEP

PYTHON_2 = "it is Python 2"
INVALID = "it is not valid Python"

_PYTHON_2 = re.compile(r"""(?:^|[:;]\s*)(?:(?:print|exec)(?:\s+[\w\[{]|\s*")|raise\s+[\w.]+\s*,)""")
_STARRED_HANDLER = re.compile(r"except\s*\*")
_FOREIGN = re.compile(r"[^\w\x20-\x7e\t\n\r\f]")
_BEFORE = {
    "elif": "if _: pass\n",
    "else": "if _: pass\n",
    "except": "try: pass\n",
    "finally": "try: pass\n",
    "case": "match _:\n ",
}
_MAX_REMEMBERED_LENGTH = 500


@dataclass
class Statement:
    """A logical line and what takes its place in the text that is parsed."""

    line: Line
    text: str
    indent: str
    word: str
    opens_block: bool = False
    fault: str | None = None
    """Why the line cannot stand as it is."""
    is_readable: bool = True
    """False once `text` is a placeholder."""
    is_lowered: bool = False
    lacks_body: bool = False


def judge(line: Line, *, in_notebook: bool) -> list[Statement]:
    """One statement, or two if the first ends in a backslash that was not meant to join them."""
    statement = Statement(line, line.text, line.indent, line.word, line.ends_in_colon)
    fault = fault_in(statement.text, line.word, line.ends_in_colon)
    # A `try` cannot mix `except*` with the `except` that stands in for a broken clause, so every star goes.
    if fault is None and not _STARRED_HANDLER.match(line.code):
        return [statement]
    if in_notebook and (python := magics.as_python(line.text)) is not None:
        is_valid = fault_in(python, "", False) is None
        return [Statement(line, python if is_valid else "pass" + "\n" * line.text.count("\n"), line.indent, "")]
    if (
        fault != TOO_DEEP
        and (text := lower(line.text)) != line.text
        and not fault_in(text, line.word, line.ends_in_colon)
    ):
        statement.text, statement.is_lowered = text, True
        return [statement]
    if halves := _split_at_backslash(line):
        return [part for half in halves for part in judge(half, in_notebook=in_notebook)]
    statement.fault = fault if fault == TOO_DEEP else _cause(line)
    statement.is_readable = False
    return [statement]


def fault_in(text: str, word: str, opens_block: bool) -> str | None:
    # Between two keystrokes nearly every line stays the same.
    check = _remembered_fault if len(text) < _MAX_REMEMBERED_LENGTH else _fault
    return check(text, word, opens_block)


def _fault(text: str, word: str, opens_block: bool) -> str | None:
    """Parse a line in the least context that it needs."""
    if opens_block:
        text += "\n case _: pass" if word == "match" else "\n  pass"
    text += {"try": "\nfinally: pass", "@": "\ndef _(): pass"}.get(word, "")
    try:
        parse_natively(_BEFORE.get(word, "") + text)
    except TooDeep:
        return TOO_DEEP
    except SyntaxError:
        # `case` is a keyword only inside `match`.
        return _fault(text, "", False) if word == "case" and not opens_block else INVALID
    return None


_remembered_fault = lru_cache(maxsize=8192)(_fault)


def _split_at_backslash(line: Line) -> tuple[Line, Line] | None:
    if line.unclosed or line.stray or not 0 < line.code.count(CONTINUATION) < 20:
        return None
    for join in re.finditer(rf"{CONTINUATION}([ \t]*)(?=\S)", line.code):
        if len(join[1]) <= len(line.indent) and not logical_lines(scan(line.text[: join.start()]))[0].unclosed:
            first = Line(line.scanned, line.start, line.start + join.start() + 1)
            return first, Line(line.scanned, line.start + join.end(), line.end)
    return None


def _cause(line: Line) -> str:
    """In our own words, because Python's differ from version to version."""
    code = line.code
    if foreign := _FOREIGN.search(code):
        name = unicodedata.name(foreign[0], "").lower() or "character"
        return f"it has a {name} (U+{ord(foreign[0]):04X}) outside any string or comment"
    if code[0] in "%!":
        return "it is an IPython command, which only a notebook can run"
    if UNCLOSED_STRING in code:
        return "a string is never closed"
    if line.unclosed:
        return f"`{line.unclosed[0]}` has no matching `{CLOSERS[line.unclosed[0]]}`"
    if line.stray:
        return f"`{line.stray[0]}` closes no bracket"
    return PYTHON_2 if _PYTHON_2.search(code) else INVALID
