"""Made-up reports, to test the code that judges real ones."""

from pathlib import Path

from gradpath.results import Finding, Report, Severity, Span
from tests.support.analyse import Analysed
from tests.support.programs import MAIN

ROOT = Path("project").absolute()


def crash(rule: str, line: int, severity: Severity = Severity.ERROR) -> Finding:
    span = Span(ROOT / MAIN, line, 1, line, 2)
    return Finding(rule, severity, "made up", span, raises_at=span)


def report_of(*findings: Finding) -> Analysed:
    return Analysed(ROOT, Report(findings=findings))
