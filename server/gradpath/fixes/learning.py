"""What each term of each loss trains, in a form that can be compared between a program and its edited copy."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.sites import call_string
from gradpath.record.recording import Recording
from gradpath.record.training import Training, by_place


class Name(NamedTuple):
    """Identifies a leaf in every run of nearly the same program."""

    is_parameter: bool
    is_copy: bool
    attribute: str
    ordinal: int
    is_only_reached: bool = False
    """It stands for a gradient that gets to the leaf, used or not."""


@dataclass
class _Flow:
    """Where the gradient goes of one place in the source that adds to one loss, over all passes."""

    trains: LeafSet = NO_LEAVES
    """The parameters of its loss that it is there to train."""
    feeds: LeafSet = NO_LEAVES
    """Every leaf that gets its gradient and is not known to discard it."""
    reaches: LeafSet = NO_LEAVES
    joins: LeafSet = NO_LEAVES
    """The parameters whose step takes its gradient along with a later loss's."""
    is_idle: bool = False
    """No step is seen to use its loss, so it need only go on reaching what it does."""
    later: _Flow | None = None
    """The same, without the first pass through its backward. A weight that only that one trains hardly learns."""

    def add(self, reach: LeafSet, meant: LeafSet, fate: _Fate, used: LeafSet) -> None:
        self.trains |= meant & fate.trained
        self.feeds |= reach & fate.fed
        self.reaches |= reach
        self.is_idle = fate.is_idle
        self.joins |= meant & fate.fed & used


class _Fate(NamedTuple):
    trained: LeafSet
    fed: LeafSet
    """All the leaves that may use the backward's gradients."""
    is_idle: bool


class Learning:
    def __init__(self, recording: Recording) -> None:
        training = self._training = recording.view(Training)
        self.roles, self.optimized, self.used = training.roles, training.optimized, training.stepped | training.read
        self.lagged = LeafSet.of(write.leaf for write in training.events(Write) if _follows_others(write)) - self.used
        """Copies that follow other weights, and are never stepped."""

    def trained_at(self, backward: Backward) -> LeafSet:
        """The parameters that a loss trains."""
        return self._fates[backward].trained

    def can_merge(self, first: Backward, second: Backward) -> bool:
        """Whether one backward for both would give each step the gradients that it has now, and no others."""

        def would_gain(own: Backward, other: Backward) -> LeafSet:
            return LeafSet.of(own.reached) & self.used & self._fates[other].fed - self._fates[own].fed

        return not would_gain(first, second) and not would_gain(second, first)

    @cached_property
    def _fates(self) -> dict[Backward, _Fate]:
        """One pass may end before its step, so all the passes through a call share one fate."""
        training = self._training
        fates: dict[Backward, _Fate] = {}
        for passes in by_place(training.events(Backward)):
            own, shared = map(LeafSet.union, zip(*map(self._takings, passes), strict=True))
            reached = LeafSet.of(leaf for backward in passes for leaf in backward.reached)
            unstepped = reached - self.used - self.lagged
            # A step that is missing, unseen or not typed yet must not make a loss look as if it trained nothing.
            trained = own | unstepped & (self.optimized | training.hidden) if own else reached
            fates |= dict.fromkeys(passes, _Fate(trained, trained | shared | unstepped, not own | shared))
        return fates

    def _takings(self, backward: Backward) -> tuple[LeafSet, LeafSet]:
        """The leaves whose gradients are used before a clear: as this loss's own, and after another loss took over."""
        if backward.functional:
            return LeafSet.of(backward.reached), NO_LEAVES
        taken = [each for each in self._training.ledger.contributions[backward] if each.first_taken < inf]
        begun = min((each.first_taken for each in taken), default=inf)
        shared = LeafSet.union(
            each.leaves
            for each in taken
            for later in self._training.events(Backward, begun, each.first_taken)
            if each.leaf in later.reached and not later.functional
        )
        return LeafSet.union(each.leaves for each in taken) - shared, shared

    @cached_property
    def flows(self) -> list[_Flow]:
        return self._flows(by_loss=False)

    @cached_property
    def _flows_by_loss(self) -> list[_Flow]:
        """A term that two losses share counts once for each, as it must if an edit computes it again for the second."""
        return self._flows(by_loss=True)

    def _flows(self, *, by_loss: bool) -> list[_Flow]:
        flows: dict[object, _Flow] = {}
        first_use: dict[tuple[Node, object], object] = {}
        first_passes = {passes[0] for passes in by_place(self._training.events(Backward))}
        for event in self._training.events(Backward):
            for node in self.roles.terms(event.roots):
                # A term that an earlier loss has used, and that is still in this one, is not a second term.
                loss = call_string(event.site)
                place = first_use.setdefault((node, by_loss and loss), (loss, call_string(node.site)))
                flow, meant = flows.setdefault(place, _Flow()), self.roles.trains(node)
                flow.add(node.reach, meant, self._fates[event], self.used)
                if event not in first_passes:
                    flow.later = flow.later or _Flow()
                    flow.later.add(node.reach, meant, self._fates[event], self.used)
        return list(flows.values())

    @cached_property
    def _names(self) -> dict[Leaf, Name]:
        counts: Counter[tuple[bool, bool, str]] = Counter()
        names = {}
        for leaf in self._training.recording.leaves:
            if leaf.is_parameter or leaf.presumed or leaf in self.used or leaf in self.optimized:
                kind = (leaf.is_parameter, leaf.copy_of is not None, leaf.name if leaf.is_parameter else "")
                counts[kind] += 1
                names[leaf] = Name(*kind, counts[kind])
        return names

    def names(self, leaves: LeafSet) -> frozenset[Name]:
        return frozenset(name for leaf, name in self._names.items() if leaf in leaves)

    def survives_in(self, after: Learning, releases: frozenset[Name] = frozenset()) -> bool:
        """Whether every term has one of its own in the edited program that reaches what it trained, on every pass."""
        released = releases & after.names(LeafSet.union(flow.trains for flow in after.flows))

        def are_matched(own: list[_Flow], others: list[_Flow]) -> bool:
            wanted = [(self.names(flow.trains or flow.joins), flow.is_idle) for flow in own]
            demands = [(_as_reached if is_idle else frozenset)(names - released or names) for names, is_idle in wanted]
            supplies = [after.names(flow.feeds) | _as_reached(after.names(flow.reaches)) for flow in others]
            return _all_matched(demands, supplies)

        return any(
            are_matched(own, others)
            and are_matched([each.later for each in own if each.later], [each.later or each for each in others])
            for own, others in ((self.flows, after.flows), (self._flows_by_loss, after._flows_by_loss))
        )

    def gains_nothing_in(self, after: Learning) -> bool:
        """Whether no term of the edited program feeds a step that it did not."""
        return any(
            _all_matched([after.names(flow.feeds) for flow in others], [self.names(flow.feeds) for flow in own])
            for own, others in ((self.flows, after.flows), (self._flows_by_loss, after._flows_by_loss))
        )

    def is_unchanged_in(self, after: Learning) -> bool:
        """Whether no term loses any leaf but those that certainly ignore its gradient."""
        supplies = [after.names(flow.reaches) for flow in after.flows]
        return _all_matched([self.names(flow.feeds) for flow in self.flows], supplies)


def _as_reached(names: frozenset[Name]) -> frozenset[Name]:
    return frozenset(name._replace(is_only_reached=True) for name in names)


def _follows_others(write: Write) -> bool:
    return write.op == "load_state_dict" or any(node.influence - LeafSet.of([write.leaf]) for node in write.sources)


def _all_matched(demands: list[frozenset[Name]], supplies: list[frozenset[Name]]) -> bool:
    """Terms are matched one to one by what they reach and not by their place, since a fix may move or merge them."""
    owners: dict[int, frozenset[Name]] = {}

    def assign(demand: frozenset[Name], tried: set[int]) -> bool:
        for index, supply in enumerate(supplies):
            if index not in tried and demand <= supply:
                tried.add(index)
                if index not in owners or assign(owners[index], tried):
                    owners[index] = demand
                    return True
        return False

    return all(assign(demand, set()) for demand in demands if demand)


def learning_of(recording: Recording) -> Learning:
    return recording.view(Learning)
