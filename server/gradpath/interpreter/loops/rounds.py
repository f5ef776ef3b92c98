"""Lists and counts that start afresh every so many passes, and what a loop of a known length leaves in them.

An acceleration only adds to them. The first pass after one shows the test that ends a round, and so the round's length.
"""

from __future__ import annotations

import ast
from functools import partial
from typing import NamedTuple

from gradpath.domain.guards import ALWAYS, NEVER, Guard, negate
from gradpath.domain.history import Kill
from gradpath.domain.integers import Number, Symbol, SymInt, coefficient, difference, split
from gradpath.domain.values import Entry, List, Segment, Value
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.state import NumberSlot, WriteSet


class _Count(NamedTuple):
    """A number, or the length of a list, at the end of a pass."""

    holder: NumberSlot | List
    fresh: int
    """If the pass ends a round."""
    running: SymInt
    """If it does not."""
    pace: int


class _Round(NamedTuple):
    length: int
    start: int
    """With the number of passes that have gone by, this gives the place in the round."""
    counts: list[_Count]
    timer: ast.AST | None = None
    """Its test, if that compares a number to a bound. It repeats only if the number starts afresh."""
    is_open_ended: bool = False
    """The test also holds beyond the bound."""


class Rounds:
    """For one run of a loop."""

    def __init__(self, vm: Machine) -> None:
        self._vm, self._known = vm, len(vm.history.kills)
        self._skips: set[SymInt] = set()
        self._rounds: list[_Round] = []
        self._kills: list[Kill] = []
        self._predecessors: dict[List, List] = {}
        self._restarting: set[ast.AST] = set()
        """The tests whose operands have fallen out of step with the passes, unlike those of `step >= 100`."""

    def note(self, write_set: WriteSet, passed: Number) -> None:
        """A pass that follows skipped ones has ended. With it, `passed` have gone by."""
        vm, skipped = self._vm, self._vm.passes.accelerated[-1].skipped
        self._skips.add(skipped)
        if not (kills := [each for each in vm.history.kills[self._known :] if each.skipped is skipped]):
            return
        self._kills += kills
        self._predecessors |= write_set.successors
        for place, test in write_set.tests.items():
            leads = (vm.numbers.subtract(each, passed) for each in test.operands if isinstance(each, SymInt))
            if all(isinstance(each, SymInt) for each in leads):
                self._restarting.add(place)
        if not self._rounds:
            ends = dict.fromkeys(vm.restrict(each.guard) for each in kills)
            found = (self._round(end, write_set, skipped, passed) for end in ends if len(vm.logic.support(end)) == 1)
            self._rounds = [each for each in found if each]

    def _round(self, end: Guard, write_set: WriteSet, skipped: Symbol, passed: Number) -> _Round | None:
        vm, index = self._vm, self._vm.logic.top(end)
        test, outcome = vm.logic.decisions[index].test, vm.logic.cofactor(end, {index: True}) == ALWAYS
        if test is None:
            return None
        term, bound = (test.right, test.left) if isinstance(test.left, int) else (test.left, test.right)
        is_strict = test.operator == "lt" and term is test.right
        if (
            not isinstance(term, SymInt)
            or not isinstance(bound, int)
            or outcome != (is_strict or test.operator == "eq")
        ):
            return None
        counts = self._counts(end, write_set, skipped)
        if term.operator == "mod" and isinstance(term.right, int) and test.operator == "eq":
            start = self._lead(vm.numbers.subtract(term.left, bound), passed)
            return None if start is None or term.right < 1 else _Round(term.right, start % term.right, counts)
        timer = next((place for place, each in write_set.tests.items() if each.outcome in (end, negate(end))), None)
        timings = {
            (bound + is_strict + ahead - each.fresh, self._lead(vm.numbers.subtract(each.running, each.fresh), passed))
            for each in counts
            if each.pace == 1 and (ahead := difference(each.running, term)) is not None
        }
        length, start = timings.pop() if len(timings) == 1 else (0, None)
        is_found = timer is not None and length > 0
        return _Round(length, start, counts, timer, test.operator == "lt") if is_found and start is not None else None

    def _lead(self, count: Number, passed: Number) -> int | None:
        """How far a count is ahead of the passes where none was skipped before, so that the run is exact."""
        base, offset = split(self._vm.numbers.subtract(count, passed))
        return offset if base is None or self._skips.issuperset(base.terms or [base]) else None

    def _counts(self, end: Guard, write_set: WriteSet, skipped: Symbol) -> list[_Count]:
        vm = self._vm
        successors = {old: new for new, old in write_set.successors.items()}
        killed = dict.fromkeys(each.value for each in self._kills if type(each.value) is List)
        holders: list[NumberSlot | List] = [*killed, *write_set.numbers.values()]
        counts = []
        for holder in holders:
            successor = successors.get(holder, holder) if isinstance(holder, List) else holder
            if type(fresh := vm.under(end, partial(_size_of, vm, successor))) is int:
                running = vm.under(negate(end), partial(_size_of, vm, holder))
                if isinstance(running, SymInt) and (pace := coefficient(running, skipped)) > 0:
                    counts.append(_Count(holder, fresh, running, pace))
        return counts

    def finish(self, total: int, trailing: Number) -> None:
        """The loop has had `total` passes, and has skipped the last `trailing`."""
        for each in self._rounds:
            if (passes := self._since_last_end(each, total)) is None:
                continue
            for holder, fresh, _, pace in each.counts:
                if isinstance(holder, List):
                    self._leave(holder, fresh + pace * passes, self._vm.numbers.less(trailing, passes))
                else:
                    holder.write(fresh + pace * passes)

    def _since_last_end(self, found: _Round, total: int) -> int | None:
        """None if no round has ended, or we cannot tell."""
        beyond = found.start + total - found.length
        if beyond >= 0 and (found.timer is None or found.timer in self._restarting):
            return beyond % found.length
        return None if beyond < 0 or len(self._skips) < 2 else 0 if found.is_open_ended else beyond

    def _leave(self, first: List, size: int, is_recent: Guard) -> None:
        """Give that size to a list, or to whichever has its place. `is_recent` puts the last pass in the last round."""
        vm, line = self._vm, [first]
        for new, old in self._predecessors.items():
            line += [new] * (old in line)
        peers = [value for items in line for value in items.elements]
        for items in line if peers else ():
            entries: list[Entry] = []
            if size:
                guard, newest = next(reversed(lists.present(items.entries)), (NEVER, peers[-1]))
                stays = vm.logic.and_(guard, is_recent)
                entries = [*[Segment(ALWAYS, size - 1)] * (size > 1)]
                entries.append(vm.select(stays, newest, lists.summary_among(vm, newest, peers)))
            replaced = (each.guard for each in self._kills if each.value is items and len(line) > 1)
            vm.under(negate(vm.logic.any_of(replaced)), partial(list_changes.replace, vm, items, entries))


def _size_of(vm: Machine, holder: NumberSlot | List) -> Value:
    return lists.length(vm, holder) if isinstance(holder, List) else vm.read(holder.content())
