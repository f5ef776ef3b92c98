"""Adds, moves, indents and removes whole lines, in the file's own indentation and line ends."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gradpath.fixes.code import Code
from gradpath.results import Edit, Span
from gradpath.syntax import split_lines

_LINE_END = re.compile(r"\r\n?|\n")
_INDENT = re.compile(r"[ \t\f]*")


class Unsuitable(Exception):
    """The code is laid out in a way that this edit cannot keep, as with `a; b` or `if x: y`."""


class Verbatim(str):
    """A line inside a string literal, which must never be indented."""

    __slots__ = ()


def newline(code: Code) -> str:
    found = _LINE_END.search(code.source.text)
    return found[0] if found else "\n"


def _indent_of(line: str) -> str:
    found = _INDENT.match(line)
    return found[0] if found else ""


def indentation(code: Code, statement: ast.stmt) -> str:
    if not code.stands_alone(statement):
        raise Unsuitable
    return _indent_of(code.source.lines[statement.lineno - 1])


def indent_step(code: Code, near: ast.stmt) -> str:
    """One level of indentation, as the nearest block has it."""
    statements = (each for each in ast.walk(code.source.tree) if isinstance(each, ast.stmt))
    for inner in (*(each for each in code.ancestors(near) if isinstance(each, ast.stmt)), *statements):
        outer = code.parent(inner)
        if isinstance(outer, ast.stmt) and code.stands_alone(inner):
            own, above = (_indent_of(code.source.lines[each.lineno - 1]) for each in (inner, outer))
            if len(own) > len(above):
                return own[len(above) :]
    return "    "


def first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def _with_comments(code: Code, statement: ast.stmt) -> int:
    """The first line of the comments that head a statement."""
    line, indent = first_line(statement), indentation(code, statement)
    floor = code.source.locate(line)[0].first_line if code.source.cells else 3
    comments = {span.line for span in code.source.comments if span.column == len(indent) + 1}
    while line > floor and line - 1 in comments and code.source.lines[line - 2].startswith(f"{indent}#"):
        line -= 1
    return line


def lines_of(code: Code, statements: Sequence[ast.stmt], text: Sequence[str] | None = None) -> list[str]:
    """The lines of a run of statements without their indentation. `text` stands in for the file's lines."""
    indent = indentation(code, statements[0])
    indentation(code, statements[-1])
    literal = {
        line
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, (ast.Constant, ast.JoinedStr)) and re.search(r"'''|\"\"\"|\\\r?\n", code.text(node))
        for line in range(node.lineno + 1, (node.end_lineno or 0) + 1)
    }
    lines = text or code.source.lines
    return [
        Verbatim(lines[number - 1]) if number in literal else lines[number - 1].removeprefix(indent)
        for number in range(first_line(statements[0]), last_line(statements[-1]) + 1)
    ]


def indented(lines: Iterable[str], indent: str) -> list[str]:
    return [line if isinstance(line, Verbatim) or not line.strip() else indent + line for line in lines]


def _joined(code: Code, lines: Iterable[str], indent: str) -> str:
    split = (part for line in lines for part in ([line] if isinstance(line, Verbatim) else split_lines(line)))
    return newline(code).join(indented(split, indent))


def _lines_span(code: Code, first: int, last: int) -> Span:
    return Span(code.source.path, first, 1, last, len(code.source.lines[last - 1]) + 1)


def before(code: Code, statement: ast.stmt, lines: Iterable[str], *, above_comments: bool = False) -> Edit:
    line = _with_comments(code, statement) if above_comments else first_line(statement)
    text = _joined(code, lines, indentation(code, statement)) + newline(code)
    return Edit(Span(code.source.path, line, 1, line, 1), text)


def after(code: Code, statement: ast.stmt, lines: Iterable[str]) -> Edit:
    line = last_line(statement)
    column = len(code.source.lines[line - 1]) + 1
    text = newline(code) + _joined(code, lines, indentation(code, statement))
    return Edit(Span(code.source.path, line, column, line, column), text)


def rewritten(code: Code, statements: Sequence[ast.stmt], lines: Iterable[str]) -> Edit:
    span = _lines_span(code, first_line(statements[0]), last_line(statements[-1]))
    return Edit(span, _joined(code, lines, indentation(code, statements[0])))


def within(code: Code, statements: Sequence[ast.stmt], header: str) -> Edit:
    """A run of statements under a new header, such as `with torch.no_grad():`."""
    body = indented(lines_of(code, statements), indent_step(code, statements[0]))
    return rewritten(code, statements, [header, *body])


def shifted(code: Code, statements: Sequence[ast.stmt], indent: str) -> Edit:
    """A run of statements, and the comments that head it, with another indentation."""
    first, start = _with_comments(code, statements[0]), first_line(statements[0])
    comments = [line.lstrip() for line in code.source.lines[first - 1 : start - 1]]
    span = _lines_span(code, first, last_line(statements[-1]))
    return Edit(span, _joined(code, [*comments, *lines_of(code, statements)], indent))


def removed(code: Code, statements: Iterable[ast.stmt]) -> list[Edit]:
    """Take statements out. Comments on lines of their own stay, and a block that would be empty keeps a `pass`."""
    gone = sorted(statements, key=lambda statement: statement.lineno)
    runs: list[list[ast.stmt]] = []
    for statement in gone:
        indentation(code, statement)
        if runs and first_line(statement) == last_line(runs[-1][-1]) + 1 and statement in code.block(runs[-1][0]):
            runs[-1].append(statement)
        else:
            runs.append([statement])
    return [_removal(code, run, gone) for run in runs]


def _removal(code: Code, run: list[ast.stmt], gone: list[ast.stmt]) -> Edit:
    first, last, block = first_line(run[0]), last_line(run[-1]), code.block(run[0])
    if run[0] is block[0] and all(each in gone for each in block):
        return rewritten(code, run, ["pass"])
    if last < len(code.source.lines) and not _ends_cell(code, last):
        return Edit(Span(code.source.path, first, 1, last + 1, 1), "")
    # The last line of a file or cell has no line end of its own, so the one before it goes.
    lines = _lines_span(code, first, last)
    starts_cell = bool(code.source.cells) and code.source.locate(first)[1] == 1
    return Edit(
        lines if starts_cell else replace(lines, line=first - 1, column=len(code.source.lines[first - 2]) + 1), ""
    )


def _ends_cell(code: Code, line: int) -> bool:
    if not code.source.cells:
        return False
    cell, number = code.source.locate(line)
    return number == len(split_lines(cell.text))


def moved(code: Code, statements: Sequence[ast.stmt], anchor: ast.stmt, *, behind: bool) -> list[Edit]:
    """Put statements before or `behind` another."""
    lines = [line for statement in statements for line in lines_of(code, [statement])]
    placed = after(code, anchor, lines) if behind else before(code, anchor, lines, above_comments=True)
    return [placed, *removed(code, statements)]
