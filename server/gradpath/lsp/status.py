"""The parts of the `gradpath/project` notification."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradpath.lsp.locator import Locator
from gradpath.results import Report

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


def file_status(path: Path, report: Report, locator: Locator) -> FileStatus:
    steps: list[Json] = [
        {
            "label": locator.text_at(call.span),
            "location": locator.location(call.span),
            "cell": locator.closed_cell(call.span),
            "isChecked": call.traced,
            "blocker": None if call.traced else {"message": call.detail, "location": None},
            "advice": "",
            "remedies": [],
        }
        for call in report.backward_calls
        if call.span.path == path
    ]
    return FileStatus(steps)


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
