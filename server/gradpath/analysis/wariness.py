"""Which errors rest on unseen code leaving the values that it is given. A wary run takes it to change them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gradpath.analysis.callers import Identity
from gradpath.domain.values import Unknown
from gradpath.record.recording import Recording
from gradpath.results import Finding, Severity
from gradpath.rules.declaration import Diagnosis

_MAX_NAMED = 2
_Told = Sequence[tuple[Finding, Diagnosis[object]]]


def suspects(recording: Recording, told: _Told) -> set[Identity]:
    """The errors that come after unseen code has had something that it could change."""
    handings = recording.history.handings
    errors = ((finding, each.fault) for finding, each in told if finding.severity is Severity.ERROR)
    return {Identity.of(finding) for finding, fault in errors if fault and handings and handings[0].time <= fault.time}


def unconfirmed(errors: set[Identity], wary: Sequence[Finding]) -> set[Identity]:
    """Those for which the wary run has no error of the rule on the failing line."""
    confirmed = {(each.rule, each.raises_at) for each in wary if each.severity is Severity.ERROR}
    return {each for each in errors if (each.rule, each.raises_at) not in confirmed}


def assumption(wary: Recording) -> str:
    """It names the calls whose values the program went on to ask about."""
    handings = wary.history.handings
    telling = [each for each in handings if any(map(_was_asked_about, each.unknowns))] or handings
    calls = list(dict.fromkeys(f"`{each.site.text}`" for each in telling))[:_MAX_NAMED] or ["unseen code"]
    return f"{' and '.join(calls)} {'changes' if len(calls) == 1 else 'change'} none of the values handed over"


def _was_asked_about(value: Unknown) -> bool:
    return bool(value.tests or value.constants or value.bounds or value.derived or value.number or value.proxy)


def hedged(finding: Finding, errors: set[Identity], condition: str) -> Finding:
    if finding.severity is not Severity.ERROR or Identity.of(finding) not in errors:
        return finding
    return replace(finding, severity=Severity.WARNING, message=f"{finding.message} This holds if {condition}.")
