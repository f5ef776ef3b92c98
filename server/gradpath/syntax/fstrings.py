"""f-strings that only Python 3.12 can read (PEP 701), and t-strings.

`lower` puts a blank string of the same extent in the place of each. `build` makes their trees, a field at a time, and
`restore` puts those where the blank strings were parsed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from gradpath.syntax.native import parse_natively
from gradpath.syntax.scanner import Scan, scan
from gradpath.syntax.strings import Literal
from gradpath.syntax.text import Positions, Splice, blank, splice


def lower(scanned: Scan) -> Iterator[Splice]:
    for run in _runs(scanned):
        start, end = run[0].start, run[-1].end
        yield start, end, '"' + blank(scanned.text[start + 1 : end - 1]).replace("\n", "\\\n") + '"'


def build(scanned: Scan) -> list[ast.expr]:
    """A tree for each string that `lower` blanks, with its position in the scanned text. Raises `SyntaxError`."""
    return [_joined(scanned.text, run) for run in _runs(scanned)]


def restore(tree: ast.AST, strings: list[ast.expr]) -> None:
    built = {(string.lineno, string.col_offset): string for string in strings}
    if built:
        for parent in ast.walk(tree):
            for name, value in ast.iter_fields(parent):
                is_list = isinstance(value, list)
                setattr(
                    parent, name, [_restored(each, built) for each in value] if is_list else _restored(value, built)
                )


def _restored(node: object, built: Mapping[tuple[int, int], ast.expr]) -> object:
    return built.get((node.lineno, node.col_offset), node) if isinstance(node, ast.Constant) else node


def _runs(scanned: Scan) -> list[list[Literal]]:
    """Adjacent literals make one value. These are the runs with an f-string or a t-string."""
    runs: list[list[Literal]] = []
    for literal in scanned.literals:
        if runs and not scanned.code[runs[-1][-1].end : literal.start].strip():
            runs[-1].append(literal)
        else:
            runs.append([literal])
    return [run for run in runs if any(literal.is_formatted for literal in run)]


def _joined(text: str, run: list[Literal]) -> ast.expr:
    """Python reads the literals with a number in each field, and the number is an index into `values`."""
    values: list[ast.expr] = []
    extent = Positions(text).extent(run[0].start, run[-1].end)
    splices: list[Splice] = [(0, run[0].start, "("), (run[-1].end, len(text), ")")]
    for literal in run:
        splices.append((literal.start, literal.start + len(literal.prefix), literal.prefix.replace("t", "f")))
        for field in literal.fields:
            if field.label:
                splices.append((field.start - 1, field.start - 1, f"{{{len(values)}}}"))
                values.append(ast.Constant(field.label, **extent))
            splices.append((field.start, field.conversion_end, f"{len(values)}{field.conversion}"))
            values.append(_field_value(text, field.start, field.end))
    joined = _expression(splice(text, splices))
    for node in list(ast.walk(joined)):
        if isinstance(node, ast.expr):
            vars(node).update(extent)
        if isinstance(node, ast.FormattedValue):
            node.value = values[ast.literal_eval(node.value)]
    return joined


def _field_value(text: str, start: int, end: int) -> ast.expr:
    """The expression is parsed at its own position, and may hold such strings itself."""
    scanned = scan(f"({blank(text[1 : start - 1])}({text[start:end]}))")
    holder = ast.Expr(_expression(splice(scanned.text, lower(scanned))))
    restore(holder, build(scanned))
    return holder.value


def _expression(text: str) -> ast.expr:
    match parse_natively(text).body:
        case [ast.Expr(value)]:
            return value
    raise SyntaxError("not one expression")
