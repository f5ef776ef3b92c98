"""What code that we cannot see may have done to some weights, and when."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

from gradpath.autograd.events import Backward, Escape
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_standard
from gradpath.domain import reasons
from gradpath.domain.guards import Guard, Logic
from gradpath.results import BlockerKind


class Proviso(NamedTuple):
    """A diagnosis is wrong if unseen code did something, so the step of `backward` is undecided."""

    escape: Escape
    backward: Backward
    question: str
    """What is not known, in words that can follow "whether"."""


def proviso(escape: Escape | None, backward: Backward, question: str) -> Proviso | None:
    return Proviso(escape, backward, question) if escape else None


def _is_foreign(escape: Escape) -> bool:
    """False if only the program's own source could ask for a clear: neither torch nor Python does one unasked."""
    if escape.callee is None:
        return False
    return reasons.of_label(escape.callee.label).kind is not BlockerKind.LIMIT and not is_standard(escape.callee)


class Unseen:
    """Unseen code can do anything with what it has, but only while it runs."""

    def __init__(self, escapes: Sequence[Escape], logic: Logic, source_clears: bool) -> None:
        self._escapes, self._logic, self._source_clears = escapes, logic, source_clears

    def on(self, path: Guard) -> Unseen:
        """Without what runs only on other paths, as under another setting."""
        return Unseen(
            [each for each in self._escapes if self._logic.and_(each.guard, path)], self._logic, self._source_clears
        )

    @cached_property
    def leaves(self) -> LeafSet:
        """Those that it has at some time."""
        return LeafSet.union(each.leaves for each in self._escapes)

    @cached_property
    def reach(self) -> LeafSet:
        """Those to which it may send gradient at some time."""
        return self.leaves | LeafSet.union(each.reach for each in self._escapes)

    def changing(self, leaves: LeafSet, since: float = -inf, until: float = inf) -> Escape | None:
        """The first call in that time which may step, clear, write or freeze one of these leaves."""
        return next((each for each in self._running(since, until) if each.leaves & leaves), None)

    def clearing(self, leaves: LeafSet, since: float, until: float) -> list[Escape]:
        """The calls in that time which may clear the gradient of one of these leaves."""
        able = (each for each in self._running(since, until) if each.clears and each.leaves & leaves)
        return [each for each in able if self._source_clears or _is_foreign(each)]

    def reaching(self, leaves: LeafSet, since: float = -inf, until: float = inf) -> Escape | None:
        """The first call in that time which may run a backward into one of these leaves."""
        return next((each for each in self._running(since, until) if (each.leaves | each.reach) & leaves), None)

    def _running(self, since: float, until: float) -> Iterator[Escape]:
        # What a model gave up, as to a hook or another process, may be used at any later time.
        return (each for each in self._escapes if each.time < until and (each.callee is None or each.time > since))
