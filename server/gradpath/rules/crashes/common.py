"""What the crash rules share: judging faults, and following a graph to where it meets an older one."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from operator import attrgetter
from typing import Any

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.faults import Fault
from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.domain.guards import Guard
from gradpath.domain.sites import Site
from gradpath.domain.values import Holder, Instance, List
from gradpath.record.recording import Diagnosis, Recording
from gradpath.results import Finding, Severity
from gradpath.rules.crashes.skipped_passes import releases_of, surely_bare
from gradpath.rules.story import BOOKKEEPING, Trace, outside_networks, quote

_MAX_ATTEMPTS = 24
_MAX_HISTORY = 40


@dataclass
class Account:
    """A rule's explanation of one fault."""

    location: Site
    message: str
    story: Trace
    ending: str
    evidence: dict[str, Any] = field(default_factory=dict)


def _start_of(recording: Recording, fault: Fault) -> int:
    """When a fault's story begins. A step changes weights only if an earlier backward has left them gradients."""
    start = fault.node.time if fault.node is not None and fault.node.leaf is None else fault.time
    if isinstance(fault.culprit, Write) and fault.culprit.op == "step":
        events = recording.events
        position = bisect_left(events, fault.culprit.time, key=attrgetter("time"))
        earlier = (events[index] for index in reversed(range(position)))
        fed = (each for each in earlier if isinstance(each, Backward) and fault.culprit.leaf in each.reached)
        start = min(start, next((each.time for each in fed), start))
    return start


def _conditions(recording: Recording, fault: Fault, guard: Guard) -> tuple[str, ...] | None:
    since = _start_of(recording, fault)
    if fault.rule == "no-graph":
        guard = surely_bare(recording, fault, guard)
    return recording.conditions(guard, fault.reached, since, fault.time, releases_of(recording, fault))


def diagnoses(recording: Recording, rule: str, explain: Callable[[Recording, Fault], Account]) -> Iterator[Diagnosis]:
    """One diagnosis for each line that raises and each cause, told from its most certain fault."""
    groups: dict[tuple[Any, ...], list[Fault]] = {}
    for fault in recording.faults:
        if fault.rule == rule and fault.site.user().frame.module.is_user_code:
            groups.setdefault((fault.site.user().node, fault.culprit and fault.culprit.site.user().node), []).append(
                fault
            )
    found: list[Diagnosis] = []
    for faults in groups.values():
        best = _most_certain(recording, faults)
        if best is None:
            continue
        fault, conditions = best
        conditions += (recording.assumption,) * bool(recording.assumption)
        diagnosis = _diagnosis(rule, explain(recording, fault), fault, conditions, faults)
        earlier = next((each for each in found if _is_same_place(each.finding, diagnosis.finding)), None)
        if earlier is None:
            found.append(diagnosis)
        elif (earlier.finding.severity, diagnosis.finding.severity) == (Severity.WARNING, Severity.ERROR):
            found[found.index(earlier)] = diagnosis
        elif _can_come_first(recording, diagnosis, earlier):
            found.append(diagnosis)
        else:
            earlier.faults += faults
    return iter(found)


def _is_same_place(first: Finding, second: Finding) -> bool:
    """Also true of the calls in a chain such as `weight.mul_(2).add_(1)`, which each raise where they stand."""
    a, b = first.location, second.location
    is_chained = (a, b) == (first.raises_at, second.raises_at) and (a.path, a.line, a.column) == (
        b.path,
        b.line,
        b.column,
    )
    return a == b or is_chained


def _most_certain(recording: Recording, faults: list[Fault]) -> tuple[Fault, tuple[str, ...]] | None:
    best: tuple[Fault, tuple[str, ...]] | None = None
    # Many faults lie on passes that no values of the counters lead to.
    possible = (each for each in faults if recording.can_reach(each.reached, each.time))
    for fault in islice(possible, _MAX_ATTEMPTS):
        conditions = _conditions(recording, fault, fault.guard)
        if conditions is not None:
            conditions += (fault.assumption,) * bool(fault.assumption)
            if best is None or len(conditions) < len(best[1]):
                best = fault, conditions
            if not conditions:
                return best
    return _together(recording, faults) or best


def _together(recording: Recording, faults: list[Fault]) -> tuple[Fault, tuple[str, ...]] | None:
    """One backward can raise at one operation on some paths and at another on the rest, and so on all of them."""
    first = next((fault for fault in faults if fault.backward is not None and not fault.assumption), None)
    if first is None:
        return None
    alike = [each for each in recording.faults if each.backward is first.backward and not each.assumption]
    guards = (surely_bare(recording, each, each.guard) if each.rule == "no-graph" else each.guard for each in alike)
    guard = reduce(recording.logic.or_, guards)
    since = min(_start_of(recording, each) for each in alike)
    avoid = list(dict.fromkeys(release for each in alike for release in releases_of(recording, each)))
    is_certain = len(alike) > 1 and recording.conditions(guard, first.reached, since, first.time, avoid) == ()
    return (
        (first, ()) if is_certain and recording.conditions(first.guard, first.guard, since, first.time) == () else None
    )


def _can_come_first(recording: Recording, later: Diagnosis, earlier: Diagnosis) -> bool:
    """One cause is told once, unless a run can get past the line first told of and raise at another."""
    fault = later.faults[0]
    if later.finding.raises_at == earlier.finding.raises_at or later.finding.severity is not Severity.ERROR:
        return False
    alike = [each.guard for each in later.faults if each.time >= fault.time and each.backward is fault.backward]
    guard = reduce(recording.logic.or_, alike) if fault.backward else fault.guard
    for other in earlier.faults:
        if other.time < fault.time:
            guard = recording.logic.and_not(guard, other.guard)
    return _conditions(recording, fault, guard) == ()


def _diagnosis(
    rule: str, account: Account, fault: Fault, conditions: tuple[str, ...], faults: list[Fault]
) -> Diagnosis:
    message = account.message + (f" This holds if {' and '.join(conditions[:3])}." if conditions else "")
    account.story.add_callers(fault.time, fault.site, fault.node.site if fault.node else None)
    location = account.location.user()
    finding = Finding(
        rule,
        Severity.WARNING if conditions else Severity.ERROR,
        message,
        (location if location.frame.module.is_user_code else fault.site.user()).span,
        account.story.steps(fault.site, account.ending),
        fault.site.user().span,
    )
    return Diagnosis(finding, [fault, *(other for other in faults if other is not fault)], account.evidence)


class Crossing:
    """Where the graph of a failing backward enters the part that was built before the culprit ran."""

    def __init__(self, fault: Fault) -> None:
        assert fault.culprit is not None and fault.node is not None
        self.fault, self.node, self.culprit = fault, fault.node, fault.culprit
        route = fault.route
        split = next((i for i, node in enumerate(route) if node.time < self.culprit.time), len(route) - 1)
        self.fresh = [node for node in route[:split] if node.op not in BOOKKEEPING]
        """The operations made after the culprit, from the loss back."""
        self.old = route[split:]
        self.carrier = next((node for node in self.old if node.stores), self.old[0])
        """The older value that the newer operations use."""
        self.kept: tuple[Node, Store] | None = next(
            (
                (node, store)
                for node in self.old
                for store in reversed(node.stores)
                if store.holder is not None and type(store.holder) is not Instance and _outlives(store, node)
            ),
            None,
        )
        """The value that a container keeps, if there is one on the way."""

    def site_of(self, node: Node) -> Site:
        while node.op in ("pick", "rebase") and node in self.fault.route[:-1]:
            node = self.fault.route[self.fault.route.index(node) + 1]
        return outside_networks(node.site, self.fault.site)

    def story(self, saves: str) -> Trace:
        story, fault = Trace(), self.fault
        story.add_origin(self.node, saves, fault.site)
        for node in self.old:
            story.add_stores(node, fault.site, "the result, with its graph,")
            site = self.site_of(node)
            story.add(node.time, site, f"{quote(site)} carries that graph on", 1 if node is self.carrier else 4)
            story.add_callers(node.time, site, fault.site, 1)
        story.add_callers(self.culprit.time, self.culprit.site, fault.site)
        for rank, node in enumerate(reversed(self.fresh)):
            for site in dict.fromkeys((self.site_of(node), node.site.user())):
                text = "uses the old graph again" if rank == 0 else "builds the new loss on it"
                story.add(node.time, site, f"{quote(site)} {text}", 1 if rank == 0 else 3 + rank // 3)
        return story


def _outlives(store: Store, node: Node) -> bool:
    """A container made for the value, as by a comprehension or a `return`, is not a place where it is kept."""
    holder = store.holder
    return isinstance(holder, Tensor) or (
        isinstance(holder, Holder) and holder.time < node.time and not _is_literal(store)
    )


def _is_literal(store: Store) -> bool:
    node = store.site.node
    return not isinstance(node, (ast.Subscript, ast.Attribute, ast.AugAssign)) and type(store.holder) is not List


def history(fault: Fault, node: Node) -> Trace:
    """Where an attached value got its graph, and where it has been since."""
    story = Trace()
    origin = node
    for _ in range(_MAX_HISTORY):
        sources = [edge.node for edge in origin.inputs if edge.flows and edge.node.leaf is None]
        if not sources or any(edge.position < 0 and edge.flows for edge in origin.inputs):
            break
        story.add_stores(origin, fault.site)
        origin = max(sources, key=lambda source: source.time)
    if origin.attached:
        story.add_origin(origin, "gives a tensor with a graph", fault.site)
    story.add_stores(origin, fault.site)
    story.add(
        node.time,
        node.site,
        f"{quote(node.site)} keeps that graph" if node.attached else f"{quote(node.site)} is a tensor",
        1,
    )
    return story
