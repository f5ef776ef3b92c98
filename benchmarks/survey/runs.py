"""What gradpath says about one repository. Only the command line is used, so any version can be run."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict

from benchmarks.releases import empty_environment
from benchmarks.survey.listing import Place

SERVER = Path(__file__).resolve().parents[2] / "server"
# Not `-m gradpath`, which would put the checked repository on the import path.
OWN_COMMAND = (
    sys.executable,
    "-Ic",
    f"import runpy, sys; sys.path.insert(0, {str(SERVER)!r}); runpy.run_module('gradpath', run_name='__main__')",
)
_PATIENCE = 900


class Span(TypedDict):
    """In a notebook it also has `cell`."""

    path: str
    line: int
    end_line: int


class Step(Span):
    message: str


class Finding(TypedDict):
    """The part of gradpath's JSON that is read here. The rest is saved and compared too."""

    rule: str
    severity: str
    message: str
    location: Span
    related: list[Step]
    fixes: list[dict[str, str]]


@dataclass(frozen=True)
class Run:
    commit: str
    findings: list[Finding]
    traced: int
    backwards: int
    untraced: list[str]
    failures: list[str]
    cpu: float
    steps_checked: int = 0
    steps: int = 0

    def alarms(self) -> list[Finding]:
        return [each for each in self.findings if each["severity"] in ("error", "warning")]


def start_of(span: Span) -> Place:
    cell = span.get("cell")
    return Place(span["path"], span["line"], cell if isinstance(cell, int) else None)


def describe(finding: Finding) -> str:
    return f"{start_of(finding['location'])} {finding['severity']} {finding['rule']}"


def check(command: Sequence[str], folder: Path, commit: str, environment: Path | None = None) -> Run:
    options = ["--stats", "--output-format=json", "--jobs=1", f"--environment={environment or empty_environment()}"]
    status, output, notes, cpu = _execute([*command, "check", ".", *options], folder)
    failures = [each.strip() for each in re.findall(r"(?ms)^gradpath: (internal failure.*?)(?=^gradpath: |\Z)", notes)]
    try:
        findings, finished = json.loads(output), status in (0, 1)
    except ValueError:
        findings, finished = [], False
    if not finished and not failures:
        failures = [f"exit status {status}: {notes[-2000:].strip()}"]
    stats = re.search(r"(?m)^Traced (\d+) of (\d+) .*\n((?:  .*\n)*)", notes)
    traced, backwards, untraced = stats.groups() if stats else ("0", "0", "")
    reasons = [line.strip() for line in untraced.splitlines()]
    last = re.search(r"(?m)^Checked (\d+) of (\d+) training", notes)
    checked, steps = last.groups() if last else ("0", "0")
    return Run(
        commit, findings, int(traced), int(backwards), reasons, failures, round(cpu, 3), int(checked), int(steps)
    )


def _execute(command: Sequence[str], folder: Path) -> tuple[int, str, str, float]:
    """The exit status, standard output, standard error and CPU seconds."""
    variables = {**os.environ, "PYTHONSAFEPATH": "1", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as notes, tempfile.TemporaryDirectory() as cache:
        # Every check is cold. An older release has no `--no-cache`.
        variables["XDG_CACHE_HOME"] = cache
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=notes)
        timer = threading.Timer(_PATIENCE, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        notes.seek(0)
        printed, noted = (each.read().decode(errors="replace") for each in (output, notes))
    return process.returncode, printed, noted, usage.ru_utime + usage.ru_stime


def save(runs: Mapping[str, Run], file: Path) -> None:
    file.write_text(json.dumps({name: asdict(run) for name, run in runs.items()}, indent=1) + "\n", encoding="utf-8")


def load(file: Path) -> dict[str, Run]:
    return {name: Run(**fields) for name, fields in dict(json.loads(file.read_bytes())).items()}
