"""`gradpath explain` and `gradpath map`."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from gradpath.api import Project, Result, draw_map
from gradpath.cli.addresses import Addresses
from gradpath.cli.check import report_failures
from gradpath.cli.drawing import Drawing
from gradpath.cli.opening import open_workspace
from gradpath.cli.terminal import Status, Terminal, complain, counted, printable, write
from gradpath.results import Finding, GradpathError, Span
from gradpath.syntax import Source

_POSITION = re.compile(r"(?P<file>.+?)(?::cell_(?P<cell>\d{1,9}))?:(?P<line>\d{1,9})(?::(?P<column>\d{1,9}))?:?")


def explain(position: str, environment: str | None) -> Status:
    match = _POSITION.fullmatch(position)
    if match is None:
        raise GradpathError(f"expected FILE:LINE or FILE:LINE:COLUMN, not `{position}`")
    project, source = _open(match["file"], environment)
    line = _line(source, match["file"], int(match["cell"]) if match["cell"] else None, int(match["line"]))
    column = int(match["column"]) if match["column"] else None
    if column is not None and not 1 <= column <= len(source.lines[line - 1]) + 1:
        raise GradpathError(f"{position}: that line has {counted(len(source.lines[line - 1]), 'column')}")

    result = project.check([source.path], explain=True)
    addresses, terminal = Addresses(project.workspace), Terminal(sys.stdout)
    findings = [finding for finding in result.report.findings if _is_at(finding, source.path, line, column)]
    output = "".join(Drawing(finding, addresses, terminal).draw(()) for finding in findings)
    if hover := result.hover(source.path, line, column):
        output += printable(hover.text)
    nothing = f"No tensor, network, optimizer or buffer was seen at {printable(position)}."
    write(sys.stdout, (output.rstrip() or nothing) + "\n")
    return _status(result)


def show_map(file: str, notation: str, environment: str | None) -> Status:
    project, source = _open(file, environment)
    result = project.check([source.path], explain=True)
    gradient_map = result.gradient_map(source.path)
    if not gradient_map.nodes:
        complain(f"no network, buffer, loss or optimizer was seen in {file}")
    # Mermaid and Graphviz read UTF-8, whatever the terminal does.
    write(sys.stdout, (draw_map(gradient_map, notation).rstrip("\n") + "\n").encode(errors="backslashreplace"))
    return _status(result)


def _open(file: str, environment: str | None) -> tuple[Project, Source]:
    if os.path.isdir(file):
        raise GradpathError(f"{file}: is a folder, and this command takes one file")
    workspace = open_workspace([Path(file)], environment)
    (path,) = workspace.discover([Path(file)])
    source = workspace.source(path)
    for problem in source.problems:
        if problem.whole_file:
            raise GradpathError(f"{file}: {problem.message}")
    return Project(workspace), source


def _line(source: Source, file: str, cell_number: int | None, line: int) -> int:
    """The line of the source's text that a position means."""
    first_line, count, holder = 1, len(source.lines) - (not source.lines[-1]), file
    if source.cells or cell_number is not None:
        if cell_number is None:
            raise GradpathError(f"{file}: name the cell too, as in {file}:cell_{source.cells[0].index + 1}:{line}")
        cell = next((cell for cell in source.cells if cell.index + 1 == cell_number), None)
        if cell is None:
            raise GradpathError(f"{file} has no code cell {cell_number}")
        first_line, count, holder = cell.first_line, cell.text.count("\n") + 1, f"cell {cell_number} of {file}"
    if not 1 <= line <= count:
        raise GradpathError(f"{holder} has {counted(count, 'line')}, so there is no line {line}")
    return first_line + line - 1


def _is_at(finding: Finding, path: Path, line: int, column: int | None) -> bool:
    def covers(span: Span | None) -> bool:
        if span is None or span.path != path:
            return False
        return span.line <= line <= span.end_line if column is None else span.contains(line, column)

    return covers(finding.location) or covers(finding.raises_at)


def _status(result: Result) -> Status:
    report_failures(result.report)
    return Status.TROUBLE if result.report.failures else Status.CLEAN
