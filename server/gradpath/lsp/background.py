"""Checks the files that are not open. Everything here runs on the worker."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types

from gradpath.lsp.markers import markers
from gradpath.lsp.status import FileStatus, Mistake, file_status
from gradpath.lsp.view import not_analysed
from gradpath.lsp.worker import BUG, FAILED, Snapshot, Worker, log, log_failures
from gradpath.results import Cancelled, Finding
from gradpath.workspace import Workspace, is_code


@dataclass(frozen=True)
class ClosedFiles:
    statuses: dict[Path, FileStatus] = field(default_factory=dict)
    diagnostics: dict[Path, list[types.Diagnostic]] = field(default_factory=dict)
    inputs: frozenset[Path] = frozenset()
    """The files that the check read."""


def workspace_files(worker: Worker, snapshot: Snapshot, is_wanted: Callable[[Path], bool]) -> set[Path]:
    worker.catch_up(snapshot, None)
    return set(filter(is_wanted, worker.project.workspace.all_files()))


def check(
    worker: Worker,
    snapshot: Snapshot,
    paths: Collection[Path],
    cancelled: Callable[[], bool],
    progress: Callable[[int, int], None],
) -> ClosedFiles:
    """What `gradpath check` gives for these files. Raises `Cancelled`, and the runs that had ended are not repeated."""
    locator = worker.catch_up(snapshot, None)
    workspace = worker.project.workspace
    shown = [path for path in sorted(paths) if _is_shown(workspace, path)]
    statuses = {path: FileStatus(mistake=mistake) for path in shown if (mistake := _mistake(workspace, path))}
    files = [path for path in shown if path not in statuses]
    try:
        result = worker.project.check(files, cancelled=cancelled, progress=progress)
        log_failures(result.report)
        touching = _by_file(result.report.findings)
        diagnostics = {
            path: [marker.diagnostic for marker in markers(path, touching.get(path, ()), locator)] for path in files
        }
        statuses |= {path: file_status(path, result, locator) for path in files}
    except Cancelled:
        raise
    except Exception:
        log.exception("Failed on the files that are not open. %s", BUG)
        return ClosedFiles(
            statuses | dict.fromkeys(files, FileStatus()), {path: [not_analysed(FAILED)] for path in files}
        )
    return ClosedFiles(statuses, diagnostics, result.files_read)


def _is_shown(workspace: Workspace, path: Path) -> bool:
    return (
        is_code(path)
        and workspace.is_user_code(path)
        and not workspace.usable_settings(path).excludes(path)
        and os.path.isfile(path)
    )


def _mistake(workspace: Workspace, path: Path) -> Mistake | None:
    message = workspace.settings_mistake(path)
    return Mistake(message, workspace.settings_file(path)) if message else None


def _by_file(findings: Iterable[Finding]) -> Mapping[Path, list[Finding]]:
    found: dict[Path, list[Finding]] = {}
    for finding in findings:
        for path in {span.path for span in (finding.location, finding.raises_at) if span}:
            found.setdefault(path, []).append(finding)
    return found
