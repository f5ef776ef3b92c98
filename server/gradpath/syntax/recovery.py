"""Reads a text that Python's parser refused, losing only the statements that are broken."""

from __future__ import annotations

import ast
import contextlib
import re
from collections.abc import Iterator
from itertools import pairwise

from gradpath.syntax import fstrings
from gradpath.syntax.decoding import Unreadable
from gradpath.syntax.limits import MAX_BROKEN_LINES, MAX_RECOVERED_LINES
from gradpath.syntax.native import TooDeep, parse_natively
from gradpath.syntax.nodes import blocks
from gradpath.syntax.scanner import Scan, logical_lines, scan, suspect_quotes
from gradpath.syntax.statements import INVALID, PYTHON_2, Statement, judge
from gradpath.syntax.structure import mend
from gradpath.syntax.text import Positions, Splice, splice
from gradpath.syntax.unread import TOO_DEEP, UNREAD_NAME, Omission, skipped, unread_statement

_CONFLICT = re.compile(r"^<{7}(?: |$)", re.MULTILINE)
_PYTHON_3 = re.compile(r"\bprint\(|\bsuper\(\)|\) *->|\b(?:nonlocal|async|await) ")
_FEW_LINES = 5


def recover(text: str, *, in_notebook: bool) -> tuple[ast.Module, list[Omission]]:
    """Raises `Unreadable` if the fault is the whole text's and not some statement's."""
    if text.count("\n") > MAX_RECOVERED_LINES:
        raise Unreadable(f"Python cannot parse it, and at over {MAX_RECOVERED_LINES:,} lines too long to mend")
    positions = Positions(text)
    scanned, statements = _best_reading(text, positions, in_notebook)
    _refuse_hopeless(scanned, statements, positions)
    try:
        tree = parse_natively(splice(text, _splices(scanned, statements)))
    except SyntaxError as error:
        raise Unreadable(TOO_DEEP if isinstance(error, TooDeep) else INVALID, error.lineno or 1) from None
    fstrings.restore(tree, list(_lowered_strings(statements, positions)))
    _mark_unread(tree, statements, positions)
    return tree, list(_omissions(statements, positions))


def _best_reading(text: str, positions: Positions, in_notebook: bool) -> tuple[Scan, list[Statement]]:
    """Triple quotes without a partner turn every later string inside out, so try each likely culprit."""
    scanned = scan(text)
    readings = [(scanned, _read(scanned, positions, in_notebook))]
    first_fault = next((statement.line for statement in readings[0][1] if statement.fault), None)
    if first_fault and (_count_left_open(scanned) or text.count('"""') % 2 or text.count("'''") % 2):
        for suspect in suspect_quotes(scanned, first_fault.start):
            if _count_left_open(other := scan(text, suspect)) == 1:
                with contextlib.suppress(Unreadable):
                    readings.append((other, _read(other, positions, in_notebook)))
    return max(readings, key=lambda reading: len(reading[1]) - 1.5 * _count_faults(reading[1]))


def _count_left_open(scanned: Scan) -> int:
    return sum(len(literal.quote) == 3 and not literal.is_closed for literal in scanned.literals)


def _count_faults(statements: list[Statement]) -> int:
    return sum(statement.fault is not None for statement in statements)


def _read(scanned: Scan, positions: Positions, in_notebook: bool) -> list[Statement]:
    statements: list[Statement] = []
    broken = 0
    for line in logical_lines(scanned):
        statements += judge(line, in_notebook=in_notebook)
        broken += statements[-1].fault is not None
        if broken > MAX_BROKEN_LINES:
            raise _mostly_broken(statements, positions)
    mend(statements)
    return statements


def _refuse_hopeless(scanned: Scan, statements: list[Statement], positions: Positions) -> None:
    if conflict := _CONFLICT.search(scanned.code):
        raise Unreadable("it has an unresolved merge conflict", positions.of(conflict.start())[0])
    old = [statement for statement in statements if statement.fault == PYTHON_2]
    if old and len(old) > len(_PYTHON_3.findall(scanned.code)) + sum("f" in s.prefix for s in scanned.literals):
        line = positions.of(old[0].line.start)[0]
        raise Unreadable(f"it is Python 2 (see the statement on line {line}), and gradpath reads Python 3", line)
    if len(statements) > 1 and all(statement.line.indent for statement in statements):
        line = positions.of(statements[0].line.start)[0]
        raise Unreadable("every line is indented, as in a piece cut from a larger file", line)
    faults = _count_faults(statements)
    if faults >= _FEW_LINES and 2 * faults > len(statements):
        raise _mostly_broken(statements, positions)
    flat = [
        header for header, following in pairwise(statements) if header.lacks_body and header.indent == following.indent
    ]
    if len(flat) > 1 and 2 * len(flat) > sum(statement.opens_block for statement in statements):
        line = positions.of(flat[0].line.start)[0]
        raise Unreadable(f"its indentation was lost (nothing is indented under line {line})", line)


def _mostly_broken(statements: list[Statement], positions: Positions) -> Unreadable:
    first = next(statement for statement in statements if statement.fault)
    line = positions.of(first.line.start)[0]
    return Unreadable(f"too much of it cannot be read, starting with line {line}, where {first.fault}", line)


def _splices(scanned: Scan, statements: list[Statement]) -> Iterator[Splice]:
    done = 0
    for statement in statements:
        line = statement.line
        start = line.start - len(line.margin)
        if "\r" in scanned.code[done:start]:
            # A backslash on an otherwise empty line.
            yield done, start, "\n" * scanned.text.count("\n", done, start)
        text = statement.text
        if statement.lacks_body:
            text = f"{text.rstrip()} {UNREAD_NAME}{text[len(text.rstrip()) :]}"
        margin = line.margin if statement.indent == line.indent else statement.indent
        if (margin, text) != (line.margin, line.text):
            yield start, line.end, margin + text
        done = line.end
    if "\r" in scanned.code[done:]:
        yield done, len(scanned.text), ""


def _lowered_strings(statements: list[Statement], positions: Positions) -> Iterator[ast.expr]:
    for line in (statement.line for statement in statements if statement.is_lowered):
        for string in fstrings.build(scan(line.margin + line.text)):
            yield ast.increment_lineno(string, positions.of(line.start)[0] - 1)


def _mark_unread(tree: ast.Module, statements: list[Statement], positions: Positions) -> None:
    """Turn the placeholders into unread statements, and give every changed node the extent of the user's text."""
    changed: dict[int, Statement] = {}
    for statement in statements:
        if statement.text != statement.line.text or statement.lacks_body:
            first, last = positions.of(statement.line.start)[0], positions.of(statement.line.end)[0]
            changed.update(dict.fromkeys(range(first, last + 1), statement))
    parts = _parts(tree)
    for part in parts:
        parts += _parts(part)
    for block in (block for node in (tree, *parts) for block in blocks(node)):
        for index, node in enumerate(block):
            if owner := changed.get(node.lineno):
                block[index] = _marked(node, owner, positions)
    for part in reversed(parts):
        if not (inner := _parts(part)):
            continue
        header = changed.get((part.pattern if isinstance(part, ast.match_case) else part).lineno)
        if header and not header.is_readable and header.word not in ("class", "match", "else", "finally"):
            # The header's names, such as parameters and loop variables, are unknown in its body.
            line = header.line
            blocks(part)[0].insert(0, unread_statement(positions.extent(line.start, line.end), line.text))
        end = inner[-1].body[-1] if isinstance(inner[-1], ast.match_case) else inner[-1]
        if not isinstance(part, ast.match_case) and end.end_lineno in changed:
            part.end_lineno, part.end_col_offset = end.end_lineno, end.end_col_offset


def _parts(node: ast.AST) -> list[ast.stmt | ast.ExceptHandler | ast.match_case]:
    lists = (value for value in vars(node).values() if isinstance(value, list))
    return [
        each for value in lists for each in value if isinstance(each, (ast.stmt, ast.ExceptHandler, ast.match_case))
    ]


def _marked(node: ast.stmt, owner: Statement, positions: Positions) -> ast.stmt:
    match node:
        case ast.Expr(ast.Name(name)) if name == UNREAD_NAME:
            line = owner.line
            if owner.lacks_body:
                return unread_statement(positions.extent(line.end, line.end), "")
            return unread_statement(positions.extent(line.start, line.end), line.text)
    return node


def _omissions(statements: list[Statement], positions: Positions) -> Iterator[Omission]:
    """One for each run of faulty lines."""
    index = 0
    while index < len(statements):
        first = last = statements[index]
        index += 1
        if first.fault:
            while index < len(statements) and _continues(last, statements[index]):
                last = statements[index]
                index += 1
            message = f"This line is unfinished: {first.fault}." if first.is_readable else skipped(first.fault)
            yield Omission(positions.extent(first.line.start, last.line.end), message)
        elif first.lacks_body:
            message = "This line is unfinished: no indented block follows it."
            yield Omission(positions.extent(first.line.start, first.line.end), message)


def _continues(before: Statement, after: Statement) -> bool:
    return after.fault is not None and not before.is_readable and not after.is_readable
