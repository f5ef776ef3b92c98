"""Text to `Source`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gradpath.results import Span
from gradpath.syntax import magics
from gradpath.syntax.decoding import BINARY, Unreadable
from gradpath.syntax.depth import limit_depth
from gradpath.syntax.limits import MAX_SOURCE_SIZE, MAX_TOKENS, too_large
from gradpath.syntax.native import parse_natively
from gradpath.syntax.nodes import blocks, extent_of
from gradpath.syntax.notebook import Cell, join_cells
from gradpath.syntax.recovery import recover
from gradpath.syntax.source import Problem, Source
from gradpath.syntax.text import Extent, Positions, split_lines, with_lf
from gradpath.syntax.unread import Omission, skipped, unread_statement

_TOKEN = re.compile(r"\w+|[^ \t\r]")
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_STARTS_INDENTED = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]+[^\s#]")


def parse(path: Path, text: str) -> Source:
    try:
        # Colab and Kaggle hand out notebooks under other names, and to Python their JSON is a harmless `dict`.
        if _JSON_OBJECT.match(text) and '"cell_type"' in text:
            raise Unreadable("it is a notebook. Give it a name that ends in `.ipynb`")
        _check_size(text)
        tree, omissions = _read(with_lf(text), in_notebook=False)
    except Unreadable as error:
        return unreadable(path, error, text)
    return _with_omissions(Source(path, text, tree), omissions)


def parse_cells(path: Path, cells: Iterable[tuple[int, str]]) -> Source:
    """A notebook, from the index and text of each code cell. Each is read alone, as the kernel does."""
    text, placed = join_cells(cells)
    try:
        _check_size(text)
    except Unreadable as error:
        return replace(unreadable(path, error, text), cells=placed)
    own: list[tuple[Cell, str]] = []
    written: dict[str, list[tuple[Cell, str]]] = {}
    for cell in placed:
        if module := magics.written_module(with_lf(cell.text)):
            earlier = written.get(module.name, []) if module.appends else []
            written[module.name] = [*earlier, (cell, module.code)]
        else:
            own.append((cell, magics.cell_code(with_lf(cell.text))))
    empty = Source(path, text, ast.Module([], []), cells=placed)
    return replace(_of_cells(empty, own), written={name: _of_cells(empty, each) for name, each in written.items()})


def _of_cells(notebook: Source, cells: Iterable[tuple[Cell, str]]) -> Source:
    """The notebook with the tree of some of its cells, each of which comes with its code."""
    tree, omissions = ast.Module([], []), []
    lost = 0
    for cell, code in cells:
        try:
            statements, cell_omissions = _read_cell(code, cell.first_line)
        except Unreadable as error:
            extent = _shifted(Positions(code).extent(0, len(code)), cell.first_line - 1)
            statements = [unread_statement(extent, code)]
            cell_omissions = [Omission(extent, f"This cell was not analysed: {error.cause}.")]
            lost += 1
        tree.body += statements
        omissions += cell_omissions
    source = _with_omissions(replace(notebook, tree=tree), omissions)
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


def _read(text: str, *, in_notebook: bool) -> tuple[ast.Module, list[Omission]]:
    if "\0" in text:
        raise Unreadable(BINARY)
    omissions: list[Omission] = []
    try:
        tree = parse_natively(text)
    except SyntaxError:
        tree, omissions = recover(text, in_notebook=in_notebook)
    if "get_ipython" in text:
        omissions += _mark_exported_magics(tree)
    return tree, omissions + limit_depth(tree, text)


def _mark_exported_magics(tree: ast.Module) -> Iterator[Omission]:
    for block in (block for node in ast.walk(tree) for block in blocks(node)):
        for index, statement in enumerate(block):
            if code := magics.exported_code(statement):
                block[index] = unread_statement(extent_of(statement), code)
                cause = "its code is in a string, which IPython runs. Check the notebook that it was exported from"
                yield Omission(extent_of(statement), skipped(cause))


def _read_cell(code: str, first_line: int) -> tuple[list[ast.stmt], list[Omission]]:
    # IPython accepts a cell that is indented as a whole.
    is_indented = _STARTS_INDENTED.match(code) is not None
    tree, omissions = _read(f"if 1:\n{code}" if is_indented else code, in_notebook=True)
    shift = first_line - 1 - is_indented
    statements = ast.increment_lineno(tree, shift).body if shift else tree.body
    if is_indented and isinstance(wrapper := statements[0], ast.If):
        statements[:1] = wrapper.body + wrapper.orelse
    return statements, [replace(omission, extent=_shifted(omission.extent, shift)) for omission in omissions]


def _shifted(extent: Extent, lines: int) -> Extent:
    return {**extent, "lineno": extent["lineno"] + lines, "end_lineno": extent["end_lineno"] + lines}


def _with_omissions(source: Source, omissions: list[Omission]) -> Source:
    problems = [Problem(source.span(ast.Pass(**omission.extent)), omission.message) for omission in omissions]
    return replace(source, problems=tuple(sorted(problems, key=lambda problem: problem.span))) if omissions else source
