"""Run gradpath on source text."""

from dataclasses import dataclass
from pathlib import Path

from gradpath.results import Finding, Report, Severity, Span
from tests.support.programs import Place, Program, on_disk

# A long span would touch a line by luck, so only its head counts.
SPAN_HEAD = 5


@dataclass(frozen=True)
class Analysed:
    """A report, with the folder that its paths are under. The folder may be gone."""

    root: Path
    report: Report

    @property
    def problems(self) -> list[Finding]:
        """The errors and warnings."""
        return [finding for finding in self.report.findings if finding.severity is not Severity.INFO]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.report.findings if finding.severity is Severity.ERROR]

    def place(self, span: Span) -> Place:
        inside = span.path.is_relative_to(self.root)
        return Place((span.path.relative_to(self.root) if inside else span.path).as_posix(), span.line)

    def places(self, span: Span | None) -> set[Place]:
        if span is None:
            return set()
        file, first = self.place(span)
        return {Place(file, line) for line in range(first, min(span.end_line + 1, first + SPAN_HEAD))}

    def touched(self, finding: Finding) -> set[Place]:
        """The lines of a finding's location and trace."""
        return self.places(finding.location).union(*(self.places(step.span) for step in finding.related))

    def describe(self, finding: Finding) -> str:
        raises = f", raises at {self.place(finding.raises_at)}" if finding.raises_at else ""
        return f"{finding.severity.value} {finding.rule} at {self.place(finding.location)}{raises}: {finding.message}"


def open_project(root: Path):
    # Imported here so that the tests of labels, which need PyTorch alone, still run when the analyser is broken.
    from gradpath.api import Project
    from gradpath.workspace import Workspace

    return Project(Workspace([root]))


def analyse(program: Program) -> Analysed:
    """Check every Python file of a program."""
    with on_disk(program) as root:
        return Analysed(root, open_project(root).check(sorted(root.rglob("*.py"))).report)
