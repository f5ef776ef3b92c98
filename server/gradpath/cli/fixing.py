"""`--fix` and `--diff`."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator
from pathlib import Path

from gradpath.api import Project
from gradpath.cli.addresses import relative
from gradpath.cli.terminal import complain
from gradpath.results import FixedTexts, GradpathError
from gradpath.syntax import split_lines
from gradpath.workspace import Workspace


def write_fixes(project: Project, files: Collection[Path], *, unsafe: bool) -> tuple[FixedTexts, bool]:
    """Fix the files on disk. Returns what was written, and whether every file could be.

    A fix can span files. So when one refuses, the rest are put back and the fixes are chosen again without it.
    """
    writable = list(files)
    while True:
        fixed = project.fix_all(writable, unsafe=unsafe)
        refused = _write_all_or_none(project.workspace, fixed)
        if refused is None:
            return fixed, len(writable) == len(files)
        writable.remove(refused)


def _write_all_or_none(workspace: Workspace, fixed: FixedTexts) -> Path | None:
    written: list[Path] = []
    for path, after in fixed.after.items():
        try:
            workspace.write(path, fixed.before[path], after)
        except GradpathError as error:
            complain(str(error))
            for done in written:
                workspace.write(done, workspace.text(done), fixed.before[done])
            return path
        written.append(path)
    return None


def diff(workspace: Workspace, fixed: FixedTexts) -> str:
    """A unified diff. Each changed cell of a notebook is shown as a file of its own."""
    changed = workspace.with_texts(fixed.after)
    lines: list[str] = []
    for path, after in sorted(fixed.after.items()):
        cells = workspace.source(path).cells
        if not cells:
            lines += _unified(relative(path), fixed.before[path], after)
        for old, new in zip(cells, changed.source(path).cells, strict=True):
            lines += _unified(f"{relative(path)}:cell_{old.index + 1}", old.text + "\n", new.text + "\n")
    return "".join(lines)


def _unified(name: str, before: str, after: str) -> Iterator[str]:
    old, new = split_lines(before, keep_ends=True), split_lines(after, keep_ends=True)
    # `patch` reads a name up to a space unless a tab ends it.
    name += "\t" if " " in name else ""
    for line in difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
