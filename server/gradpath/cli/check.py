"""`gradpath check`."""

from __future__ import annotations

import argparse
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from gradpath.api import Project
from gradpath.cli import fixing, formats, summary
from gradpath.cli.addresses import Addresses, relative
from gradpath.cli.drawing import Drawing
from gradpath.cli.opening import open_workspace
from gradpath.cli.sarif import sarif
from gradpath.cli.stdin import PipedFile
from gradpath.cli.terminal import Status, Terminal, complain, counted, progress_bar, report_bug, write
from gradpath.results import Finding, Fix, GradpathError, Report, Severity
from gradpath.workspace.settings import RULE_NAMES, suggestion

_FOR_PEOPLE = ("full", "concise")


def check(options: argparse.Namespace) -> Status:
    return _Check(options).run()


def report_failures(report: Report) -> None:
    for failure in report.failures:
        report_bug(f"analysing {relative(failure.path)} ({failure.entry})", failure.traceback)


class _Check:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        if "" in options.paths:
            # It is usually an unset shell variable, and `Path` would read it as the working directory.
            raise GradpathError("a path is empty")
        self._piped = _piped_file(options)
        paths = [self._piped.path] if self._piped else [Path(path) for path in options.paths or ["."]]
        rules = {"select": options.select, "ignore": options.ignore}
        for flag, names in rules.items():
            if unknown := next((name for name in names or () if name not in RULE_NAMES), None):
                raise GradpathError(f"--{flag} names an unknown rule, `{unknown}`. {suggestion(unknown, RULE_NAMES)}")
        if options.unsafe_fixes and not (options.fix or options.diff):
            complain("--unsafe-fixes does nothing without --fix or --diff")
        workspace = open_workspace(paths, options.environment, rules)
        if self._piped:
            workspace.set_text(self._piped.path, self._piped.text)
        self._files = workspace.discover(paths)
        if not self._files:
            complain(f"no Python files or notebooks in {', '.join(map(str, paths))}")
        self._project = Project(workspace, cache=not options.no_cache)
        self._addresses = Addresses(workspace)
        self._in_trouble = False

        # Standard output carries one thing: the diff, the fixed text or the findings.
        self._out = sys.stderr if options.diff or (options.fix and self._piped) else sys.stdout
        self._notes = self._out if options.output_format in _FOR_PEOPLE else sys.stderr

    def run(self) -> Status:
        report = self._analyse()
        if self._options.diff:
            self._show_diff(report)
        else:
            if self._options.fix:
                report = self._fix(report)
            self._show_findings(report)
        if self._options.stats:
            write(self._notes, summary.coverage(report, self._addresses))
        report_failures(report)
        # A program that reads the findings may take anything on standard error for trouble.
        is_all_checked = all(step.checked for step in report.training_steps)
        if self._options.output_format in _FOR_PEOPLE or self._options.stats or not is_all_checked:
            write(self._notes, summary.steps_checked(report))
        if self._in_trouble or report.failures:
            return Status.TROUBLE
        failing = any(finding.severity is not Severity.INFO for finding in report.findings)
        return Status.FINDINGS if failing else Status.CLEAN

    def _analyse(self) -> Report:
        with progress_bar(sys.stderr) as progress:
            return self._project.report(self._files, jobs=self._options.jobs, progress=progress)

    def _show_diff(self, report: Report) -> None:
        applied = 0
        if report.findings:
            fixed = self._project.fix_all(self._files, unsafe=self._options.unsafe_fixes)
            write(sys.stdout, fixing.diff(self._project.workspace, fixed))
            applied = len(fixed.applied)
        write(sys.stderr, f"{summary.totals(report)}Would apply {counted(applied, 'fix', 'fixes')}.\n")

    def _fix(self, report: Report) -> Report:
        """Apply the fixes, and return the report on what remains."""
        unsafe, workspace = self._options.unsafe_fixes, self._project.workspace
        if self._piped:
            fixed = self._project.fix_all(self._files, unsafe=unsafe)
            content = self._piped.with_code(fixed.after.get(self._piped.path))
            write(sys.stdout, content)
            for path, text in fixed.after.items():
                workspace.set_text(path, text)
        elif report.findings:
            fixed, complete = fixing.write_fixes(self._project, self._files, unsafe=unsafe)
            self._in_trouble |= not complete
        else:
            return report
        if not fixed.after:
            return report
        write(self._notes, summary.applied(fixed))
        return self._analyse()

    def _show_findings(self, report: Report) -> None:
        findings, addresses, terminal = report.findings, self._addresses, Terminal(self._out)
        match self._options.output_format:
            case "full":
                offers = self._fixes(report)
                drawings = (Drawing(each, addresses, terminal).draw(offers[each] or ()) for each in findings)
                output = "".join(drawings) + summary.totals(report) + summary.fixable(offers.values())
                output += summary.unsearched(offers.values())
            case "concise":
                output = formats.concise(findings, addresses, terminal) + summary.totals(report)
            case "json":
                offers = self._fixes(report)
                output = formats.as_json(findings, lambda each: offers[each] or (), addresses)
                write(self._notes, summary.unsearched(offers.values()))
            case "sarif":
                output = sarif(report, addresses)
            case _:
                output = formats.github(findings, addresses)
        write(self._out, output)

    def _fixes(self, report: Report) -> dict[Finding, Sequence[Fix] | None]:
        try:
            return dict(zip(report.findings, self._project.listed_fixes(report), strict=True))
        except Exception:
            # The findings are worth showing without their fixes.
            report_bug("looking for fixes", traceback.format_exc())
            self._in_trouble = True
            return dict.fromkeys(report.findings, ())


def _piped_file(options: argparse.Namespace) -> PipedFile | None:
    if "-" not in options.paths and options.stdin_filename is None:
        return None
    if options.paths not in ([], ["-"]):
        raise GradpathError("standard input cannot be checked together with other paths")
    return PipedFile(options.stdin_filename)
