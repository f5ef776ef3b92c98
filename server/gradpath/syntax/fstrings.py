"""f-strings that only Python 3.12 can read (PEP 701), and t-strings.

`f"a {d["k"]}"` is rewritten as `(_  [d["k"]])`, which any Python parses with each field in its place. `restore` then
turns that into the `JoinedStr` that Python 3.12 would build.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gradpath.syntax.native import parse_natively
from gradpath.syntax.scanner import Line, Scan, scan
from gradpath.syntax.strings import Field, Literal
from gradpath.syntax.text import Place, Positions, Splice, blank, splice

_NEEDS_ESCAPE = re.compile(r'\\.|["\n\\]', re.DOTALL)


def lower(scanned: Scan) -> Iterator[Splice]:
    text = scanned.text
    for run in _runs(scanned):
        start, end = run[0].start, run[-1].end
        to_f = [
            (found.start - start, found.start - start + len(found.prefix), found.prefix.replace("t", "f"))
            for found in run
        ]
        plain = splice(text[start:end], to_f)
        fields = [field for found in run for field in _fields(found.parts)]
        if not fields or _parses(f"({plain})"):
            yield start, end, plain
            continue
        pieces, done = ["(_"], start + 2
        for field in fields:
            expression = text[field.start : field.end]
            pieces += (blank(text[done : field.start - 1]), "[", splice(expression, lower(scan(expression))), "]")
            done = field.end + 1
        yield start, end, "".join((*pieces, blank(text[done : end - 1]), ")"))


def _runs(scanned: Scan) -> Iterator[list[Literal]]:
    """Adjacent literals, which make one value."""
    run: list[Literal] = []
    for literal in scanned.literals:
        if run and not _are_adjacent(scanned, run[-1], literal):
            yield run
            run = []
        run.append(literal)
    if run:
        yield run


def _are_adjacent(scanned: Scan, first: Literal, second: Literal) -> bool:
    return first.is_closed and second.is_closed and not scanned.code[first.end : second.start].strip()


def _fields(parts: Iterable[Field | str]) -> Iterator[Field]:
    for part in parts:
        if isinstance(part, Field):
            yield part
            yield from _fields(part.spec or ())


def _parses(text: str) -> bool:
    try:
        parse_natively(text)
    except SyntaxError:
        return False
    return True


def restore(tree: ast.Module, lowered: Iterable[Line], positions: Positions) -> None:
    """Rebuild the f-strings that `lower` took apart in these lines."""
    runs = {}
    for line in lowered:
        for run in _all_runs(scan(line.text), line.start):
            row, column = positions.of(run.start)
            runs[row, column + 1] = run
    pending: list[ast.AST] = [tree] if runs else []

    def restored(node: Any) -> Any:
        # Nothing else starts one column into a string literal.
        if isinstance(node, ast.Subscript) and (run := runs.get((node.lineno, node.col_offset))):
            values = []
            while isinstance(node, ast.Subscript):
                values.append(node.slice)
                node = node.value
            node = _joined(run.parts, values, positions.place(run.start, run.end))
        if isinstance(node, ast.AST):
            pending.append(node)
        return node

    while pending:
        parent = pending.pop()
        for name, value in ast.iter_fields(parent):
            setattr(parent, name, [*map(restored, value)] if isinstance(value, list) else restored(value))


class _Run(NamedTuple):
    start: int
    end: int
    parts: list[tuple[Field | str, bool]]
    """Each with whether its literal is raw."""


def _all_runs(scanned: Scan, offset: int) -> Iterator[_Run]:
    """The runs that have fields, and those inside the fields."""
    for run in _runs(scanned):
        if fields := [field for found in run for field in _fields(found.parts)]:
            parts = [(part, "r" in found.prefix) for found in run for part in found.parts or [_body(scanned, found)]]
            yield _Run(offset + run[0].start, offset + run[-1].end, parts)
            for field in fields:
                yield from _all_runs(scan(scanned.text[field.start : field.end]), offset + field.start)


def _body(scanned: Scan, literal: Literal) -> str:
    return scanned.text[literal.start + len(literal.prefix + literal.quote) : literal.end - len(literal.quote)]


def _joined(parts: Iterable[tuple[Field | str, bool]], values: list[ast.expr], place: Place) -> ast.JoinedStr:
    """`values` holds the expression of each field, last first."""
    nodes: list[ast.expr] = []
    text = ""
    for part, is_raw in parts:
        if isinstance(part, str):
            text += part if is_raw else _unescaped(part)
            continue
        nodes += [ast.Constant(text + part.label, **place)] if text or part.label else []
        text = ""
        value = values.pop()
        spec = None if part.spec is None else _joined(((inner, is_raw) for inner in part.spec), values, place)
        conversion = part.conversion or ("r" if part.label and spec is None else "")
        nodes.append(ast.FormattedValue(value, ord(conversion) if conversion else -1, spec, **place))
    return ast.JoinedStr(nodes + ([ast.Constant(text, **place)] if text else []), **place)


def _unescaped(text: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda match: {'"': '\\"', "\n": "\\n", "\\": "\\\\"}.get(match[0], match[0]), text)
    try:
        statement: Any = parse_natively(f'"{escaped}"').body[0]
    except SyntaxError:
        return text
    return str(statement.value.value)
