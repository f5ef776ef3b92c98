"""`--fix` and `--diff`."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from gradpath.api import Project
from gradpath.cli.addresses import relative
from gradpath.cli.terminal import complain
from gradpath.results import FixedTexts, GradpathError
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


def diff(workspace: Workspace, fixed: FixedTexts) -> bytes:
    """A unified diff. Each changed cell of a notebook is shown as a file of its own.

    A patch applies only if it has the file's own bytes, so the terminal's encoding plays no part.
    """
    changed = workspace.with_texts(fixed.after)
    lines: list[bytes] = []
    for path, after in sorted(fixed.after.items()):
        cells = workspace.source(path).cells
        if not cells:
            encoding = workspace.encoding(path)
            lines += _unified(relative(path), _encoded(fixed.before[path], encoding), _encoded(after, encoding))
        for old, new in zip(cells, changed.source(path).cells, strict=True):
            name = f"{relative(path)}:cell_{old.index + 1}"
            lines += _unified(name, _encoded(old.text + "\n", "utf-8"), _encoded(new.text + "\n", "utf-8"))
    return b"".join(lines)


def _encoded(text: str, encoding: str) -> list[bytes]:
    """The lines as `patch` counts them, for which a lone CR ends none."""
    return io.BytesIO(text.encode(encoding, "backslashreplace")).readlines()


def _unified(name: str, old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    # `patch` reads a name up to a space unless a tab ends it.
    label = os.fsencode(name + "\t" * (" " in name))
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + label, b"b/" + label):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
