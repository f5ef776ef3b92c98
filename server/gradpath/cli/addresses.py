"""Spans as a person reads them: relative paths, and in a notebook the cell and the line in it."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gradpath.cli.terminal import printable
from gradpath.results import Finding, Span
from gradpath.syntax import split_lines
from gradpath.workspace import Workspace, is_notebook, repository_of


@dataclass(frozen=True)
class Address:
    path: str
    cell: int | None
    """Counted from 1 through all of the notebook's cells, Markdown included."""
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell_{self.cell}"
        return printable(f"{self.path}{cell}:{self.line}:{self.column}").replace("\n", "\\n")


_lines_of = lru_cache(maxsize=32)(split_lines)


class Addresses:
    def __init__(self, workspace: Workspace, base: Path | None = None) -> None:
        self._workspace = workspace
        self.base = base or Path.cwd()

    def from_repository(self, findings: Collection[Finding]) -> Addresses:
        """With paths from the top of the repository that holds the findings, as hosting services read them."""
        folders = [finding.location.path.parent for finding in findings]
        tops = filter(None, map(repository_of, [self.base, *folders[:1]]))
        top = next((top for top in tops if all(folder.is_relative_to(top) for folder in folders)), None)
        return Addresses(self._workspace, top or repository_of(self.base) or self.base)

    def of(self, span: Span) -> Address:
        number, above = None, 0
        # Asking for the source of any other file could parse it again.
        if is_notebook(span.path) and (source := self._workspace.source(span.path)).cells:
            cell, _ = source.locate(span.line)
            number, above = cell.index + 1, cell.first_line - 1
        return Address(
            relative(span.path, self.base),
            number,
            span.line - above,
            span.column,
            span.end_line - above,
            span.end_column,
        )

    def line_text(self, path: Path, line: int) -> str:
        lines = _lines_of(self._workspace.text(path))
        return lines[line - 1] if line <= len(lines) else ""


def relative(path: Path, base: Path | None = None) -> str:
    try:
        return Path(os.path.relpath(path, base)).as_posix()
    except ValueError:
        # Windows has no relative path to another drive.
        return path.as_posix()
