"""From a frame that another machine printed to a line of the project, which may have moved since."""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from gradpath.analysis.why.tracebacks import LoggedCall
from gradpath.results import Span
from gradpath.syntax import Source
from gradpath.workspace import Workspace

_INSTALLED = re.compile(r"(?:site|dist)-packages|[/\\]lib[/\\]python\d|^<frozen")
_EDITED = 0.7
"""How alike a line must be to count as the same one, edited."""


class Line(NamedTuple):
    path: Path
    number: int

    def is_in(self, span: Span | None) -> bool:
        return span is not None and span.path == self.path and span.line <= self.number <= span.end_line


def locate(workspace: Workspace, files: Sequence[Path], call: LoggedCall) -> Line | None:
    """A cell has no file name, and a file may have been renamed. Then the code alone has to tell."""
    logged = PureWindowsPath(call.path).parts[::-1]  # It splits at both kinds of slash.
    shared = {path: sum(takewhile(bool, map(eq, path.parts[::-1], logged))) for path in files}
    if _INSTALLED.search(call.path):
        # A library's `utils.py` is not the project's, but the project itself may have been installed.
        candidates = [path for path in files if shared[path] > 1]
    else:
        candidates = [path for path in files if shared[path]]
        candidates = candidates or [path for path in files if call.code and call.code in workspace.text(path)]
    found = [
        (likeness, shared[path], -abs(number - call.line), Line(path, number))
        for path in candidates
        for likeness, number in _matches(workspace.source(path), call)
    ]
    return max(found)[-1] if found else None


def _matches(source: Source, call: LoggedCall) -> list[tuple[tuple[bool, float], int]]:
    """The lines that a frame can mean, each with whether it is in the right function and how alike it is."""
    functions = [each for each in ast.walk(source.tree) if isinstance(each, (ast.FunctionDef, ast.AsyncFunctionDef))]
    named = [each for each in functions if each.name == call.function] if call.function else functions
    covered = {number for each in named for number in range(each.lineno, (each.end_lineno or each.lineno) + 1)}
    lines = [line.strip() for line in source.lines]
    if call.code:
        alike = difflib.get_close_matches(call.code, set(lines), cutoff=_EDITED)
        likeness = {line: difflib.SequenceMatcher(None, call.code, line).ratio() for line in alike}
        found = {number: likeness[line] for number, line in enumerate(lines, 1) if line in likeness}
    else:
        found = {call.line: 0.0} if 0 < call.line <= len(lines) else {}
    return [(((number in covered) == bool(call.function), ratio), number) for number, ratio in found.items()]
