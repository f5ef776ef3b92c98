"""Text to `Source`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gradpath.results import Span
from gradpath.syntax import magics
from gradpath.syntax.decoding import BINARY, Unreadable
from gradpath.syntax.depth import limit_depth
from gradpath.syntax.limits import MAX_SOURCE_SIZE, MAX_TOKENS, too_large
from gradpath.syntax.native import parse_natively
from gradpath.syntax.notebook import join_cells
from gradpath.syntax.recovery import recover
from gradpath.syntax.source import Problem, Source
from gradpath.syntax.text import Place, Positions, split_lines, with_lf
from gradpath.syntax.unread import Gap, unread_statement

_TOKEN = re.compile(r"\w+|[^ \t\r]")
_STARTS_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")


def parse(path: Path, text: str) -> Source:
    try:
        _check_size(text)
        tree, gaps = _read(with_lf(text), in_notebook=False)
    except Unreadable as error:
        return unreadable(path, error, text)
    return _with_gaps(Source(path, text, tree), gaps)


def parse_cells(path: Path, cells: Iterable[tuple[int, str]]) -> Source:
    """A notebook, from the index and text of each code cell. Each is read alone, as the kernel does."""
    text, placed = join_cells(cells)
    tree, gaps = ast.Module([], []), []
    try:
        _check_size(text)
    except Unreadable as error:
        return replace(unreadable(path, error, text), cells=placed)
    lost = 0
    for cell in placed:
        code = magics.cell_code(with_lf(cell.text))
        try:
            statements, cell_gaps = _read_cell(code, cell.first_line)
        except Unreadable as error:
            place = _shifted(Positions(code).place(0, len(code)), cell.first_line - 1)
            statements = [unread_statement(place, code)]
            cell_gaps = [Gap(place, f"This cell was not analysed: {error.cause}.")]
            lost += 1
        tree.body += statements
        gaps += cell_gaps
    source = _with_gaps(Source(path, text, tree, cells=placed), gaps)
    if lost and lost == len(tree.body):
        return replace(source, tree=ast.Module([], []), problems=(replace(source.problems[0], whole_file=True),))
    return source


def unreadable(path: Path, error: Unreadable, text: str = "") -> Source:
    lines = split_lines(text) if len(text) <= MAX_SOURCE_SIZE else [""]
    line = min(error.line, len(lines))
    span = Span(path, line, 1, line, len(lines[line - 1]) + 1)
    problem = Problem(span, f"This file was not analysed: {error.cause}.", whole_file=True)
    return Source(path, text, ast.Module([], []), (problem,))


def _check_size(text: str) -> None:
    if len(text) > MAX_SOURCE_SIZE:
        raise Unreadable(too_large(len(text), MAX_SOURCE_SIZE))
    if len(text) > MAX_TOKENS and _TOKEN.subn("", text)[1] > MAX_TOKENS:
        raise Unreadable(f"it is too large (over {MAX_TOKENS:,} words and signs)")


def _read(text: str, *, in_notebook: bool) -> tuple[ast.Module, list[Gap]]:
    if "\0" in text:
        raise Unreadable(BINARY)
    gaps: list[Gap] = []
    try:
        tree = parse_natively(text)
    except SyntaxError:
        tree, gaps = recover(text, in_notebook=in_notebook)
    return tree, gaps + limit_depth(tree, text)


def _read_cell(code: str, first_line: int) -> tuple[list[ast.stmt], list[Gap]]:
    # IPython accepts a cell that is indented as a whole.
    is_indented = _STARTS_INDENTED.match(code) is not None
    tree, gaps = _read(f"if 1:\n{code}" if is_indented else code, in_notebook=True)
    shift = first_line - 1 - is_indented
    statements = ast.increment_lineno(tree, shift).body if shift else tree.body
    if is_indented and isinstance(wrapper := statements[0], ast.If):
        statements[:1] = wrapper.body + wrapper.orelse
    return statements, [replace(gap, place=_shifted(gap.place, shift)) for gap in gaps]


def _shifted(place: Place, lines: int) -> Place:
    return {**place, "lineno": place["lineno"] + lines, "end_lineno": place["end_lineno"] + lines}


def _with_gaps(source: Source, gaps: list[Gap]) -> Source:
    problems = [Problem(source.span(ast.Pass(**gap.place)), gap.message) for gap in gaps]
    return replace(source, problems=tuple(sorted(problems, key=lambda problem: problem.span))) if gaps else source
