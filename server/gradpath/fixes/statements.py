"""Adds, moves, wraps and removes statements that have their lines to themselves.

libcst reads and writes only the statements that are new or that move, so the code around them may be half-typed or
IPython's. `lines` are always whole statements with no indentation.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from gradpath.fixes.blocks import Block
from gradpath.fixes.blocks import Unsuitable as Unsuitable
from gradpath.fixes.code import Code
from gradpath.results import Edit, Span
from gradpath.syntax.nodes import first_line
from gradpath.syntax.nodes import last_line as last_line


def indentation(code: Code, statement: ast.stmt) -> str:
    if not code.stands_alone(statement):
        raise Unsuitable
    return code.margin(statement)


def indent_step(code: Code, near: ast.stmt) -> str:
    """One level of indentation, as the nearest block has it."""
    for inner in chain(code.ancestors(near), ast.walk(code.source.tree)):
        outer = code.parent(inner)
        is_nested = isinstance(inner, ast.stmt) and isinstance(outer, ast.stmt) and code.stands_alone(inner)
        if is_nested and outer and (step := code.margin(inner)[len(code.margin(outer)) :]):
            return step
    return "    "


def lines_of(code: Code, statements: Sequence[ast.stmt], text: Sequence[str] | None = None) -> list[str]:
    """The lines of a run of statements without their indentation. `text` stands in for the file's lines."""
    return _block(code, statements, text=text).lines()


def with_body(code: Code, owner: ast.For | ast.If | ast.With, lines: Iterable[str], text: Sequence[str]) -> list[str]:
    """Like `lines_of`, with `lines` for the body of `owner`."""
    if not isinstance(owner, ast.With) and owner.orelse:
        raise Unsuitable
    return _block(code, [owner], text=text).with_body(Block.parse(lines), indent_step(code, owner.body[0])).lines()


def before(code: Code, statement: ast.stmt, lines: Iterable[str], *, above_comments: bool = False) -> Edit:
    line = _heading_line(code, statement) if above_comments else first_line(statement)
    text = _written(code, Block.parse(lines), indentation(code, statement))
    return Edit(Span(code.source.path, line, 1, line, 1), text + code.newline)


def after(code: Code, statement: ast.stmt, lines: Iterable[str]) -> Edit:
    end = _span(code, last_line(statement), last_line(statement))
    text = _written(code, Block.parse(lines), indentation(code, statement))
    return Edit(replace(end, column=end.end_column), code.newline + text)


def below(code: Code, statement: ast.stmt, lines: Iterable[str]) -> Edit:
    """Like `after`, for a statement whose own last line another edit removes."""
    line = last_line(statement) + 1
    if line not in code.cell_lines(line - 1):
        raise Unsuitable
    text = _written(code, Block.parse(lines), indentation(code, statement))
    return Edit(Span(code.source.path, line, 1, line, 1), text + code.newline)


def within(code: Code, statements: Sequence[ast.stmt], header: str) -> Edit:
    """A run of statements under a new header, such as `with torch.no_grad():`."""
    wrapped = Block.parse([header, " pass"]).with_body(_block(code, statements), indent_step(code, statements[0]))
    span = _span(code, first_line(statements[0]), last_line(statements[-1]))
    return Edit(span, _written(code, wrapped, code.margin(statements[0])))


def unwrapped(code: Code, owner: ast.With) -> Edit:
    """Its body in its place."""
    body = _block(code, [owner]).unwrapped(indent_step(code, owner.body[0]))
    return Edit(_span(code, owner.lineno, last_line(owner)), _written(code, body, code.margin(owner)))


def shifted(code: Code, statements: Sequence[ast.stmt], indent: str) -> Edit:
    """A run of statements, and the comments that head it, with another indentation."""
    first = _heading_line(code, statements[0])
    block = _block(code, statements, first=first)
    return Edit(_span(code, first, last_line(statements[-1])), _written(code, block, indent))


def moved(code: Code, statements: Sequence[ast.stmt], anchor: ast.stmt, *, behind: bool) -> list[Edit]:
    """Put statements before or `behind` another."""
    lines = [line for statement in statements for line in lines_of(code, [statement])]
    placed = after(code, anchor, lines) if behind else before(code, anchor, lines, above_comments=True)
    return [placed, *(_without_gap(code, each) for each in removed(code, statements))]


def _without_gap(code: Code, removal: Edit) -> Edit:
    """Of the blank lines on both sides of what is removed, one stays."""
    span, lines = removal.span, code.source.lines
    is_inside = {span.line - 1, span.end_line + 1} <= set(code.cell_lines(span.line))
    is_whole_lines = not removal.text and span.end_column == 1
    if not (is_whole_lines and is_inside) or (lines[span.line - 2] + lines[span.end_line - 1]).strip():
        return removal
    return Edit(replace(span, end_line=span.end_line + 1), "")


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
    span, block = _span(code, first_line(run[0]), last_line(run[-1])), code.block(run[0])
    if run[0] is block[0] and all(each in gone for each in block):
        return Edit(span, _written(code, Block.parse(["pass"]), code.margin(run[0])))
    # A line end goes too. The last line of a file or cell has none of its own, and takes the one before it.
    cell = code.cell_lines(span.line)
    if span.end_line + 1 in cell:
        span = replace(span, end_line=span.end_line + 1, end_column=1)
    elif span.line - 1 in cell:
        span = replace(span, line=span.line - 1, column=len(code.source.lines[span.line - 2]) + 1)
    return Edit(span, "")


def _heading_line(code: Code, statement: ast.stmt) -> int:
    """The first line of the comments that head a statement. A file's `#!` and coding lines head nothing."""
    line, indent = first_line(statement), indentation(code, statement)
    floor = code.cell_lines(line).start if code.source.cells else 3
    comments = {span.line for span in code.source.comments if span.column == len(indent) + 1}
    while line > floor and line - 1 in comments and code.source.lines[line - 2].startswith(f"{indent}#"):
        line -= 1
    return line


def _block(
    code: Code, run: Sequence[ast.stmt], *, first: int | None = None, text: Sequence[str] | None = None
) -> Block:
    if not code.stands_alone(run[-1]):
        raise Unsuitable
    lines = (text or code.source.lines)[(first or first_line(run[0])) - 1 : last_line(run[-1])]
    return Block.parse(lines, indentation(code, run[0]))


def _written(code: Code, block: Block, indent: str) -> str:
    return code.newline.join(block.lines(indent))


def _span(code: Code, first: int, last: int) -> Span:
    return Span(code.source.path, first, 1, last, len(code.source.lines[last - 1]) + 1)
