"""Check published releases, and compare the errors and warnings with benchmarks/expected.json.

The exit status is 1 if gradpath fails, if the findings differ, or if --fix touches a file that has no finding.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks import expectations
from benchmarks.expectations import Expectation
from benchmarks.releases import RELEASES
from gradpath.api import Project
from gradpath.results import Report, Severity, Span
from gradpath.workspace import Workspace

_IN_CI = 3
_COLUMNS = ("files", "errors", "warnings", "notes", "traced", "failures", "CPU s")


@dataclass(frozen=True)
class Survey:
    root: Path
    environment: Path
    report: Report
    seconds: float

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def place(self, span: Span) -> str:
        return f"{self.relative(span.path)}:{span.line}"

    def problems(self) -> list[Expectation]:
        return [
            Expectation(self.relative(at.path), at.line, at.column, each.rule, each.severity.value, each.message)
            for each in self.report.findings
            if each.severity is not Severity.INFO
            for at in [each.location]
        ]

    def figures(self) -> list[str]:
        report = self.report
        counts = Counter(finding.severity for finding in report.findings)
        traced = f"{sum(call.traced for call in report.backward_calls)}/{len(report.backward_calls)}"
        figures = len(report.files), *(counts[each] for each in Severity), traced, len(report.failures)
        return [*map(str, figures), f"{self.seconds:.1f}"]


def survey(root: Path, environment: Path) -> Survey:
    """Check a folder in this process, so that its CPU time is all that there is."""
    started = time.process_time()
    workspace = Workspace([root], environment=environment)
    report = Project(workspace).check(workspace.discover([root])).report
    return Survey(root, environment, report, time.process_time() - started)


def faults_of_fixing(checked: Survey) -> list[str]:
    """Run `gradpath check --fix` on a copy. A file that no finding points into must keep every byte."""
    findings = checked.report.findings
    involved = {span.path for each in findings for span in (each.location, *(step.span for step in each.related))}
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(checked.root, Path(scratch, "copy")))
        options = ["--fix", "--no-cache", "--output-format=concise", f"--environment={checked.environment}"]
        done = subprocess.run([sys.executable, "-m", "gradpath", "check", *options], cwd=copy, capture_output=True)
        before, after = _contents(checked.root), _contents(copy)
    changed = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    faults = [f"--fix changed {name}, which has no finding" for name in changed if checked.root / name not in involved]
    if done.returncode not in (0, 1) and not checked.report.failures:
        faults.append(f"--fix failed:\n{done.stderr.decode(errors='replace')}")
    return faults


def _contents(root: Path) -> dict[Path, bytes]:
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def _describe(checked: Survey, notes: bool) -> list[str]:
    report = checked.report
    shown = [each for each in report.findings if notes or each.severity is not Severity.INFO]
    return [
        *(f"{checked.place(each.location)}: {each.severity.value} {each.rule}: {each.message}" for each in shown),
        *(
            f"{checked.place(call.span)}: not traced: {call.detail}"
            for call in report.backward_calls
            if not call.traced
        ),
    ]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(RELEASES)}")
    parser.add_argument("--ci", action="store_true", help=f"the first {_IN_CI} releases")
    parser.add_argument("--update", action="store_true", help="expect what is found now, keeping the evidence")
    parser.add_argument("--notes", action="store_true", help="also list the findings of severity info")
    parser.add_argument("--no-fix", action="store_true", help="leave out the check of --fix")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in RELEASES]:
        parser.error(f"{unknown[0]} is not in the corpus, which has {', '.join(RELEASES)}")
    options.names = options.names or list(RELEASES)[: _IN_CI if options.ci else None]
    return options


def main() -> int:
    options, expected = _options(), expectations.load()
    rows: list[list[str]] = [["release", *_COLUMNS]]
    faults = []
    for name in options.names:
        release = RELEASES[name]
        checked = survey(release.sources(), release.environment())
        print(f"{name} {release.version}", *_describe(checked, options.notes), sep="\n  ", flush=True)
        if options.update:
            expected[name] = expectations.with_evidence(checked.problems(), expected.get(name, []))
            expectations.save(expected)
        own = [
            *(f"failed on {each.entry} of {each.path.name}: {each.traceback}" for each in checked.report.failures),
            *expectations.differences(checked.problems(), expected.get(name, [])),
            *([] if checked.report.files else ["no file was checked"]),
            *([] if options.no_fix else faults_of_fixing(checked)),
        ]
        faults += [f"{name}: {fault}" for fault in own]
        rows.append([f"{name} {release.version}", *checked.figures()])
    print("", *faults or ["The findings are the expected ones."], "", sep="\n")
    for label, *cells in rows:
        print(f"{label:26}" + "".join(f"{cell:>10}" for cell in cells))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
