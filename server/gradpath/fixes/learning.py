"""What each term of each loss trains, in a form that can be compared between a program and its edited copy."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gradpath.autograd.events import Backward, Clear, GradientRead, NewOptimizer, OptimizerStep, Write
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import call_string
from gradpath.fixes.roles import Roles
from gradpath.record.recording import Recording

Name = tuple[Any, ...]
"""Identifies a leaf in every run of nearly the same program."""
_MAX_LOOKAHEAD = 4_000


@dataclass
class Term:
    """One place in the source that adds to one loss, over all passes. Each field is a set of leaf bits."""

    trains: int = 0
    """The parameters of its loss that it is there to train."""
    feeds: int = 0
    """Every leaf that gets its gradient and is not known to discard it."""
    reaches: int = 0
    joins: int = 0
    """The parameters whose step takes its gradient along with a later loss's."""


class Learning:
    def __init__(self, recording: Recording) -> None:
        self._recording, self._logic = recording, recording.logic
        events = self._events = recording.events
        self.used = LeafSet.of(leaf for event in events if isinstance(event, OptimizerStep) for leaf in event.leaves)
        self.used |= LeafSet.of(event.leaf for event in events if isinstance(event, GradientRead))
        self.optimized = LeafSet.of(
            leaf for event in events if isinstance(event, NewOptimizer) for leaf in event.leaves
        )
        self.lagged = ~self.used & LeafSet.of(
            event.leaf
            for event in events
            if isinstance(event, Write)
            and event.leaf is not None
            and (event.op == "load_state_dict" or any(node.influence & ~event.leaf.bit for node in event.sources))
        )
        """Copies that follow other weights, and are never stepped."""
        self._escaped = LeafSet.of(leaf for leaf in recording.leaves if leaf.escaped or leaf.presumed)
        self._fates: dict[Backward, tuple[int, int]] = {}
        self.roles = Roles()

    def trained_at(self, backward: Backward) -> int:
        """The parameters that a loss trains. One pass may end before its step, so all passes through the call count."""
        bits = 0
        for event in self._positions:
            if event.site.node is backward.site.node and call_string(event.site) == call_string(backward.site):
                bits |= self._fate(event)[0]
        return bits

    def can_merge(self, first: Backward, second: Backward) -> bool:
        """Whether one backward for both would give each step the gradients that it has now, and no others."""
        stepped = [self._fate(each)[1] & self.used for each in (first, second)]
        reached = [LeafSet.of(each.reached) for each in (first, second)]
        return not any(reached[own] & stepped[1 - own] & ~stepped[own] for own in (0, 1))

    def _fate(self, backward: Backward) -> tuple[int, int]:
        """The leaves that a backward trains, and all that may use its gradients."""
        if backward not in self._fates:
            reached = LeafSet.of(backward.reached)
            own, side_effects = (reached, 0) if backward.functional else self._follow(backward, reached)
            idle = reached & ~self.used
            # A step that is missing, unseen or not typed yet must not make a loss look as if it trained nothing.
            own |= idle & (self.optimized | self._escaped) & ~self.lagged if self._trains_any(backward) else reached
            self._fates[backward] = own, own | side_effects | idle & ~self.lagged
        return self._fates[backward]

    def _trains_any(self, backward: Backward) -> bool:
        return backward.functional or call_string(backward.site) in self._effective

    @cached_property
    def _effective(self) -> set[Name]:
        """The backward calls whose gradients are used on some pass."""
        found = set()
        for event in self._positions:
            if call_string(event.site) not in found and self._follow(event, LeafSet.of(event.reached))[0]:
                found.add(call_string(event.site))
        return found

    @cached_property
    def _positions(self) -> dict[Backward, int]:
        return {event: index for index, event in enumerate(self._events) if isinstance(event, Backward)}

    def _follow(self, backward: Backward, reached: int) -> tuple[int, int]:
        """The leaves whose gradients are used before a clear: as this loss's own, and after another loss took over."""
        logic = self._logic
        alive = {backward.guard: reached & self.used}
        own = side_effects = taken_over = 0
        start = self._positions.get(backward, len(self._events)) + 1
        for event in self._events[start : start + _MAX_LOOKAHEAD]:
            if isinstance(event, Backward):
                taken_over |= LeafSet.of(event.reached) if own and not event.functional else 0
            elif isinstance(event, (OptimizerStep, GradientRead, Clear)):
                touched = LeafSet.of([event.leaf] if isinstance(event, GradientRead) else event.leaves)
                before, alive = alive, {}
                for guard, bits in before.items():
                    hit = bits & touched if logic.and_(guard, event.guard) else 0
                    rest = logic.and_not(guard, event.guard) if hit and isinstance(event, Clear) else 0
                    if not isinstance(event, Clear):
                        own, side_effects = own | hit & ~taken_over, side_effects | hit & taken_over
                    for where, left in ((guard, bits & ~hit), (rest, hit)):
                        if where and left:
                            alive[where] = alive.get(where, 0) | left
                if not alive:
                    break
        return own, side_effects

    @cached_property
    def terms(self) -> list[Term]:
        terms: dict[Name, Term] = {}
        first_use: dict[Node, Name] = {}
        for event in self._positions:
            trained, fed = self._fate(event)
            for node in self.roles.terms(event.roots):
                # A term that an earlier loss has used, and that is still in this one, is not a second term.
                term = terms.setdefault(
                    first_use.setdefault(node, (call_string(event.site), call_string(node.site))), Term()
                )
                term.trains |= self.roles.reach(node) & trained
                term.feeds |= node.reach & fed
                term.reaches |= node.reach
                term.joins |= self.roles.reach(node) & fed & self.used
        return list(terms.values())

    @cached_property
    def _names(self) -> dict[int, Name]:
        counts: Counter[Name] = Counter()
        names = {}
        for leaf in self._recording.leaves:
            if leaf.is_parameter or leaf.presumed or leaf.bit & (self.used | self.optimized):
                kind = (leaf.is_parameter, leaf.copy_of is None, leaf.name if leaf.is_parameter else "")
                counts[kind] += 1
                names[leaf.bit] = (*kind, counts[kind])
        return names

    def names(self, bits: int) -> frozenset[Name]:
        return frozenset(name for bit, name in self._names.items() if bit & bits)

    def survives_in(self, after: Learning, releases: frozenset[Name] = frozenset()) -> bool:
        """Whether every term has a term of its own in the edited program that reaches what it trained."""
        supplies = [after.names(term.feeds) for term in after.terms]
        still_trained = frozenset().union(*(after.names(term.trains) for term in after.terms))
        released = releases & still_trained
        demands = [self.names(term.trains or term.joins) for term in self.terms]
        return _all_matched([demand - released or demand for demand in demands], supplies)

    def gains_nothing_in(self, after: Learning) -> bool:
        """Whether no term of the edited program feeds a step that it did not."""
        known = [self.names(term.feeds) for term in self.terms]
        return all(any(after.names(term.feeds) <= fed for fed in known) for term in after.terms if term.feeds)

    def is_unchanged_in(self, after: Learning) -> bool:
        """Whether no term loses any leaf but those that certainly ignore its gradient."""
        supplies = [after.names(term.reaches) for term in after.terms]
        return _all_matched([self.names(term.feeds) for term in self.terms], supplies)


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
