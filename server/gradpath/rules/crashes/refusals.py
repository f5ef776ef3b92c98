"""What the rules for refused calls share: which refusals are told, and how surely."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import HAS_GPU, Problem, Refusal
from gradpath.domain.guards import ALWAYS
from gradpath.domain.sites import Site
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.results import Severity
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Claim, Diagnosis

Refused = Diagnosis[Fault[Refusal]]


def raises(fault: Fault[Refusal]) -> str:
    refusal = fault.cause
    return f'raise "{refusal.text.rstrip(".")}"' if refusal.text else f"raise a `{refusal.error}`"


def ending(fault: Fault[Refusal]) -> str:
    return f"{quote(fault.site)} raises"


def check_refusals(
    problem: Problem,
    explain: Callable[[Recording, Fault[Refusal]], Refused],
    root: Callable[[Recording, Fault[Refusal]], Site | None],
) -> Callable[[Recording, Claim], Iterator[Refused]]:
    """The check for one problem. Refusals with the same `root` are told of once, where the first is."""
    crashes = check_for(Refusal, explain, lambda refusal: refusal.problem is problem)

    def check(recording: Recording, claimed: Claim) -> Iterator[Refused]:
        told = set()
        found = (each for crash in crashes(recording, claimed) if (each := _judged(recording, crash)))
        for each in sorted(found, key=lambda each: (each.severity is not Severity.ERROR, each.evidence.time)):
            cause = root(recording, each.evidence) or each.site
            if cause.node not in told:
                told.add(cause.node)
                yield each

    return check


def _judged(recording: Recording, diagnosis: Refused) -> Refused | None:
    """A refusal may rest on having a GPU, and on nothing else, even if that only decides whether the line runs.

    Sizes are those of the default settings, which someone who changes a switch may change too. And programs test types
    in ways that we cannot see, so a branch that is not meant for this type may well refuse it.
    """
    fault = diagnosis.evidence
    conditions = recording.conditions(fault.guard, ALWAYS, fault.time, fault.time)
    if conditions not in ((), (HAS_GPU,)):
        return None
    if conditions and diagnosis.severity is Severity.ERROR:
        return replace(diagnosis, message=f"{diagnosis.message} This holds if {HAS_GPU}.", severity=Severity.WARNING)
    return diagnosis
