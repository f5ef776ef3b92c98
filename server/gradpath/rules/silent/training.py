"""What the silent rules share: who updates what in a run, whether a story can happen, and what is blamed already."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from gradpath.autograd.events import Backward, Event, OptimizerStep, UnseenCall, Write
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import Guard
from gradpath.domain.sites import Frame, Site, call_string
from gradpath.record.crashes import crashes_of
from gradpath.record.recording import Recording
from gradpath.results import Severity
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent.ledger import Ledger, Use
from gradpath.rules.silent.scores import Scores
from gradpath.rules.story import Trace, networks_in, quote

_Event = TypeVar("_Event", bound=Event)
_SAMPLED_FIRST, _SAMPLED_LAST = 3, 2
_MAX_JUDGEMENTS = 4
_MAX_PASSES_JUDGED = 8


def outermost_call(site: Site) -> Frame:
    return next((each.frame for each in reversed(list(site.stack())) if each.frame.depth), site.frame)


def by_place(events: Iterable[_Event]) -> list[list[_Event]]:
    groups: dict[tuple[ast.AST, ...], list[_Event]] = defaultdict(list)
    for event in events:
        groups[call_string(event.site)].append(event)
    return list(groups.values())


class Training:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.logic, self.networks = recording, recording.logic, recording.networks
        self.leaves = recording.leaves
        self._events: dict[type, list[Any]] = defaultdict(list)
        for event in recording.events:
            self._events[type(event)].append(event)
        self.backwards = [event for event in self.events(Backward) if not event.functional]
        self.ledger = Ledger(recording)
        self.scores = Scores()
        self.hidden = LeafSet.of(leaf for leaf in self.leaves if leaf.escaped or leaf.presumed)
        """The leaves about which nothing can be said never to happen."""
        self.blamed: dict[str, int] = defaultdict(int)
        """For each rule, the leaves whose training its findings explain."""
        self.explained: dict[str, set[object]] = defaultdict(set)
        """For each rule, the syntax nodes of the backward calls and values that its findings explain."""
        self._verdicts: dict[tuple[Guard, Guard, int, int], tuple[str, ...] | None] = {}

    def events(self, kind: type[_Event]) -> list[_Event]:
        return self._events[kind]

    def names(self, bits: int) -> str:
        return networks_in(self.networks, bits)

    @cached_property
    def stepped(self) -> int:
        """The leaves of the optimizers that step."""
        return LeafSet.of(leaf for leaves in {step.leaves for step in self.events(OptimizerStep)} for leaf in leaves)

    @cached_property
    def reached(self) -> int:
        """The leaves that some backward or `autograd.grad` may reach."""
        return LeafSet.of({leaf for event in self.events(Backward) for leaf in event.reached})

    @cached_property
    def updates(self) -> list[OptimizerStep | Write]:
        """The steps and the updates by hand, in order."""
        by_hand = [event for event, _ in self.ledger.used_by if isinstance(event, Write)]
        return sorted({*self.events(OptimizerStep), *by_hand}, key=lambda event: event.time)

    @cached_property
    def _update_times(self) -> list[int]:
        return [event.time for event in self.updates]

    def updates_between(self, since: float, until: float) -> list[OptimizerStep | Write]:
        return self.updates[bisect_left(self._update_times, since) : bisect_left(self._update_times, until)]

    @cached_property
    def rewritten(self) -> int:
        """The leaves that something other than an optimizer changes once training has begun."""
        start = min((event.time for event in self.events(Backward)), default=0)
        return LeafSet.of(event.leaf for event in self.events(Write) if event.leaf and event.time > start)

    @cached_property
    def trained(self) -> int:
        """The leaves whose gradients an update uses."""
        bits = 0
        for backward in self.backwards:
            bits |= self.trained_by(backward)
        return bits

    def trained_by(self, backward: Backward) -> int:
        groups = self.ledger.groups
        return sum(groups[each.leaf] for each in self.ledger.contributions[backward] if each.uses)

    def use_of(self, backward: Backward, bits: int) -> Use | None:
        """An update that really uses what the backward gave to one of these leaves."""
        groups = self.ledger.groups
        uses = [
            use
            for each in self.ledger.contributions[backward]
            if groups[each.leaf] & bits & ~backward.doubtful
            for use in each.uses
        ]
        return next((use for use in uses[:_MAX_JUDGEMENTS] if self.happens(use.guard, backward, use.event)), None)

    def happens(self, guard: Guard, first: Event, last: Event, guessing: bool = False) -> bool:
        """Whether a run that gets to `last` can satisfy `guard` with nothing more assumed since `first`.

        With `guessing`, it may take the methods of a class in the order that we chose.
        """
        needed = self._conditions(guard, last.guard, last.time if guessing else first.time, last.time)
        if needed is None or (guessing and self._conditions(last.guard, last.guard, first.time, last.time) is None):
            return False
        return not needed or set(needed) <= set(self._conditions(last.guard, last.guard, last.time, last.time) or ())

    def _conditions(self, guard: Guard, reached: Guard, since: int, until: int) -> tuple[str, ...] | None:
        key = (guard, reached, since, until)
        if key not in self._verdicts:
            self._verdicts[key] = self.recording.conditions(*key)
        return self._verdicts[key]

    def has_unseen(self, *methods: str) -> bool:
        return any(event.method in methods for event in self.events(UnseenCall))

    @cached_property
    def crashing(self) -> set[ast.AST]:
        """The backward calls that take part in a crash."""
        faults = [fault for crash in self.recording.view(crashes_of) for fault in crash.faults]
        return {
            each.site.node for fault in faults for each in (fault.backward, fault.culprit) if isinstance(each, Backward)
        }

    @cached_property
    def passes(self) -> list[list[Backward]]:
        """The passes through each `backward()` that takes no part in a crash."""
        return [
            self._possible(events)
            for events in by_place(event for event in self.backwards if event.site.node not in self.crashing)
        ]

    def _possible(self, events: list[Backward]) -> list[Backward]:
        """Without the first passes, if no values of the counters lead to them."""
        guards: set[Guard] = set()
        for position, event in enumerate(events):
            if event.guard not in guards and len(guards) < _MAX_PASSES_JUDGED:
                guards.add(event.guard)
                if self.recording.can_reach(event.guard, event.time):
                    return events[position:]
        return events

    @cached_property
    def losses(self) -> list[Backward]:
        """A few passes through each `backward()`. The others have graphs of the same kind."""
        return [event for events in self.passes for event in sample(events)]

    @cached_property
    def last_walked(self) -> dict[Node, int]:
        """When a backward last went through each node."""
        walked: dict[Node, int] = {}
        for event in self.events(Backward):
            walked.update(dict.fromkeys(event.nodes, event.time))
        return walked

    @cached_property
    def sees_every_backward(self) -> bool:
        roots = [root for event in self.events(Backward) for root in event.roots]
        return self.recording.is_complete and all(root.attached or not root.opaque for root in roots)


def sample(events: list[_Event]) -> list[_Event]:
    return events[:_SAMPLED_FIRST] + events[_SAMPLED_FIRST:][-_SAMPLED_LAST:]


def tell(story: Trace, event: Event, what: str, priority: int = 0) -> None:
    story.add(event.time, event.site, f"{quote(event.site)} {what}", priority)


def diagnosis(
    rule: str, site: Site, message: str, story: Trace, severity: Severity = Severity.WARNING, **evidence: Any
) -> Iterator[Diagnosis]:
    """The finding, unless the place to change is outside the user's code."""
    yield Diagnosis(site, message, story, evidence, severity=severity)
