"""The parts of the `gradpath/project` notification."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradpath.api import Result
from gradpath.lsp.locator import Locator
from gradpath.lsp.remedies import remedies
from gradpath.results import TrainingStep

Json = dict[str, object]


@dataclass(frozen=True)
class Mistake:
    """What keeps a file from being analysed at all."""

    message: str
    settings_file: Path | None = None


@dataclass(frozen=True)
class FileStatus:
    steps: Sequence[Json] = ()
    mistake: Mistake | None = None


def file_status(path: Path, result: Result, locator: Locator) -> FileStatus:
    return FileStatus([_step(step, result, locator) for step in result.report.training_steps if step.span.path == path])


def _step(step: TrainingStep, result: Result, locator: Locator) -> Json:
    span, blocker = step.span, step.blocker
    return {
        "label": locator.text_at(span),
        "location": locator.location(span),
        "cell": locator.closed_cell(span),
        "isChecked": step.checked,
        "blocker": blocker and {"message": blocker.reason, "location": locator.location(blocker.span)},
        "advice": blocker.advice if blocker else "",
        "remedies": list(remedies(locator.workspace, blocker, result.script_running(span.path))) if blocker else [],
    }


def project_status(files: Sequence[FileStatus], mistakes: Iterable[Mistake], *, is_busy: bool) -> Json:
    distinct = dict.fromkeys([*mistakes, *(file.mistake for file in files if file.mistake)])
    return {
        "isBusy": is_busy,
        "files": sum(file.mistake is None for file in files),
        "steps": [step for file in files for step in file.steps],
        "mistakes": [
            {"message": each.message, "uri": each.settings_file and each.settings_file.as_uri()} for each in distinct
        ],
    }
