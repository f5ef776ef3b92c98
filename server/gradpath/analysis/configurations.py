"""The configurations under which a script is run."""

from __future__ import annotations

from gradpath.models.launch import Launch
from gradpath.results import Finding, Severity


def with_configuration(launch: Launch, findings: list[Finding]) -> list[Finding]:
    """A run's findings, and a note for each file that it could not use."""
    notes = [Finding("not-analysed", Severity.INFO, message, site.span) for message, site in launch.notes.items()]
    return findings + notes
