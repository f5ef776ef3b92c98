"""What the crash rules share: a check from the wording of one fault, and the traces of values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import UnionType
from typing import TypeGuard, TypeVar

from gradpath.autograd.faults import Cause, Fault
from gradpath.record.crashes import Crash, can_raise_despite, crashes_of
from gradpath.record.crossing import Crossing
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.results import Severity, Span
from gradpath.rules.declaration import Claim, Diagnosis
from gradpath.rules.trace import Trace

_MAX_HISTORY = 40
_Cause = TypeVar("_Cause", bound=Cause)
_Evidence = TypeVar("_Evidence")


def check_for(
    cause: type[_Cause] | UnionType,
    explain: Callable[[Recording, Fault[_Cause]], Diagnosis[_Evidence]],
    where: Callable[[_Cause], bool] = lambda _: True,
) -> Callable[[Recording, Claim], list[Diagnosis[_Evidence]]]:
    """The check that reports the crashes with a cause. `explain` need not say what they rest on, or how certain."""

    def is_selected(fault: Fault[Cause]) -> TypeGuard[Fault[_Cause]]:
        return isinstance(fault.cause, cause)

    def check(recording: Recording, claimed: Claim) -> list[Diagnosis[_Evidence]]:
        found = (
            (_completed(recording, explain(recording, crash.fault), crash), crash)
            for crash in recording.view(crashes_of)
            if is_selected(crash.fault) and where(crash.fault.cause)
        )
        return [each for each in _distinct(recording, found) if each.site.node not in claimed.values]

    return check


def _completed(recording: Recording, diagnosis: Diagnosis[_Evidence], crash: Crash) -> Diagnosis[_Evidence]:
    fault, site = crash.fault, diagnosis.site.user()
    site = site if site.frame.module.is_user_code else fault.site.user()
    conditions = (*crash.conditions, recording.assumption) if recording.assumption else crash.conditions
    diagnosis.trace.add_callers(fault.time, fault.site, fault.node.site)
    return replace(
        diagnosis,
        site=site,
        message=diagnosis.message + (f" This holds if {' and '.join(conditions[:3])}." if conditions else ""),
        claim=Claim(values=frozenset({site.node})),
        severity=Severity.WARNING if conditions else Severity.ERROR,
        fault=fault,
    )


def _distinct(recording: Recording, found: Iterable[tuple[Diagnosis[_Evidence], Crash]]) -> list[Diagnosis[_Evidence]]:
    """One place is told of once, unless a run can get past the line that raises first and raise at another."""
    by_start: dict[tuple[Path, int, int], list[tuple[Diagnosis[_Evidence], Span, list[Fault[Cause]]]]] = {}
    for new, crash in found:
        raises_at, is_error = crash.fault.site.user().span, new.severity is Severity.ERROR
        entry, span = (new, raises_at, [*crash.faults]), new.site.span
        told = by_start.setdefault((span.path, span.line, span.column), [])
        for position, (old, raised_at, faults) in enumerate(told):
            # The calls of a chain such as `weight.mul_(2).add_(1)` start together, and each raises where it stands.
            is_chained = (old.site.span, span) == (raised_at, raises_at)
            if not is_chained and old.site.span != span:
                continue
            if is_error and old.severity is Severity.WARNING:
                told[position] = entry
            elif is_error and raises_at != raised_at and can_raise_despite(recording, crash, faults):
                told.append(entry)
            else:
                faults += crash.faults
            break
        else:
            told.append(entry)
    return [diagnosis for told in by_start.values() for diagnosis, _, _ in told]


def history(fault: Fault[Cause]) -> Trace:
    """Where an attached value got its graph, and where it has been since."""
    trace = Trace()
    origin = node = fault.node
    for _ in range(_MAX_HISTORY):
        sources = [edge.node for edge in origin.inputs if edge.flows and edge.node.leaf is None]
        if not sources or any(edge.position < 0 and edge.flows for edge in origin.inputs):
            break
        trace.add_stores(origin, fault.site)
        origin = max(sources, key=lambda source: source.time)
    if origin.attached:
        trace.add_origin(origin, "gives a tensor with a graph", fault.site)
    trace.add_stores(origin, fault.site)
    trace.tell(node, "keeps that graph" if node.attached else "is a tensor", 1)
    return trace


def trace_across(crossing: Crossing, saves: str) -> Trace:
    """How the old graph was made, kept and used again."""
    trace, backward = Trace(), crossing.backward
    trace.add_origin(crossing.node, saves, backward.site)
    for node in crossing.old:
        trace.add_stores(node, backward.site, "the result, with its graph,")
        site = crossing.site_of(node)
        trace.add(node.time, site, f"{quote(site)} carries that graph on", 1 if node is crossing.carrier else 4)
        trace.add_callers(node.time, site, backward.site, 1)
    trace.add_callers(crossing.culprit.time, crossing.culprit.site, backward.site)
    for rank, node in enumerate(reversed(crossing.fresh)):
        for site in dict.fromkeys((crossing.site_of(node), node.site.user())):
            text = "uses the old graph again" if rank == 0 else "builds the new loss on it"
            trace.add(node.time, site, f"{quote(site)} {text}", 1 if rank == 0 else 3 + rank // 3)
    return trace
