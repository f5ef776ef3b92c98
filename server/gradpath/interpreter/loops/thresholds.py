"""What the tests of numbers in a loop say about its later passes. Only their operands count, not their spelling."""

from __future__ import annotations

import ast
from functools import cache
from typing import TypeAlias

from gradpath.domain.guards import ALWAYS, NEVER, Guard, is_open, negate
from gradpath.domain.integers import (
    Number,
    Symbol,
    SymInt,
    bounds,
    coefficient,
    difference,
    direction,
    gain,
    symbols_in,
)
from gradpath.domain.search import Found, Search
from gradpath.domain.values import Value
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.state import Test, WriteSet

_SOLVER_WORK = 600
"""For a question that only saves passes. Beyond this, the passes cost less than the answer."""

Drifts: TypeAlias = dict[ast.AST, int | None]
"""The tests that are not the same in every pass. A comparison has its `_drift`, if all the passes agree on one."""


def add_drift(drifts: Drifts, place: ast.AST, drift: int | None) -> None:
    drifts[place] = drift if drifts.get(place, drift) == drift else None


class Tests:
    """The tests that one run of a loop has made."""

    def __init__(self, vm: Machine, outer: WriteSet | None) -> None:
        self._vm, self._outer = vm, outer
        self._passes: list[dict[ast.AST, Test]] = []
        self._first: dict[ast.AST, Test] = {}
        self._latest: dict[ast.AST, Test] = {}
        self.moving: Drifts = {}

    def note(self, write_set: WriteSet) -> None:
        for place, test in write_set.tests.items():
            is_new = place not in self._first
            first = self._first.setdefault(place, test)
            has_moved = (first.opening, first.operands) != (test.opening, test.operands)
            self._latest[place] = test
            if self._passes and (is_new or has_moved):
                add_drift(self.moving, place, _drift(self._passes[-1].get(place), test))
            if self._outer is not None:
                # The operands of later passes hold this run's own symbols, which would look new to the outer loop.
                self._outer.tests[place] = first._replace(outcome=test.outcome)
        self._passes.append(write_set.tests)
        self._vm.history.moving_tests.update(self.moving)

    def may_turn(self, drifts: Drifts) -> bool:
        """Whether at one of these tests a later pass may take a way that no pass so far is proved to take."""
        latest = ((drifts[place], test) for place, test in self._latest.items() if place in drifts)
        outcomes = sorted(test.outcome for drift, test in latest if not self._recedes(test, drift))
        return not all(is_open(outcome) and _goes_both_ways(self._vm, outcome) for outcome in outcomes)

    def _recedes(self, test: Test, drift: int | None) -> bool:
        """Whether the operands are past each other, and the passes only take them further apart."""
        if drift is None or is_open(test.outcome):
            return False
        pairs = (_integers(test.opening), _integers(test.operands))
        leads = (pair and bounds(self._vm.numbers.subtract(*pair[::drift]))[0] for pair in pairs)
        return all(lead is not None and lead > 0 for lead in leads)

    def awaits_a_count(self) -> bool:
        """Whether a comparison of a number that the passes count has not yet gone both ways for certain."""
        before, last = [{}, {}, *self._passes][-2:]
        outcomes = self._vm.history.outcomes
        return any(
            any(map(_has_counted, before[place].operands, last[place].operands))
            and not outcomes[place] >= {ALWAYS, NEVER}
            for place in before.keys() & last.keys() & outcomes.keys()
        )

    def passes_to_threshold(self) -> int | None:
        """In how many passes, at the pace of the last, the operands of some test will have crossed."""
        before, last = self._passes[-2:]
        found = []
        for place in self.moving.keys() & before.keys() & last.keys():
            was, gap = _gap(before[place]), _gap(last[place])
            if was is not None and gap is not None and was != gap and gap * (was - gap) >= 0:
                found.append(gap // (was - gap) + 1)
        return min(found, default=None)


def _integers(operands: tuple[Value, ...]) -> tuple[Number, Number] | None:
    left, right = operands if len(operands) == 2 else (None, None)
    return (left, right) if isinstance(left, (int, SymInt)) and isinstance(right, (int, SymInt)) else None


def _drift(before: Test | None, after: Test) -> int | None:
    """1 if the left operand has certainly not fallen nor the right risen, and -1 for the reverse."""
    if before is None or not after.is_comparison:
        return None
    ways = {1, -1}
    for operands in ((before.opening, after.opening), (before.operands, after.operands)):
        was, now = map(_integers, operands)
        if was is None or now is None:
            return None
        (left_least, left_most), (right_least, right_most) = map(gain, now, was)
        ways &= {1} if left_least >= 0 >= right_most else {-1} if left_most <= 0 <= right_least else set()
    return next(iter(ways), None)


def _has_counted(was: Value, now: Value) -> bool:
    return isinstance(was, (int, SymInt)) and isinstance(now, (int, SymInt)) and bool(difference(now, was))


def _gap(test: Test) -> int | None:
    pair = _integers(test.operands)
    return None if pair is None else difference(pair[1], pair[0])


@per_run
def _search(vm: Machine, guard: Guard) -> Found:
    return Search(vm.logic, vm.clock, (), _SOLVER_WORK).run(guard)


def _goes_both_ways(vm: Machine, outcome: Guard) -> bool:
    return all(_search(vm, way) is Found.WITNESS for way in (outcome, negate(outcome)))


def may_hold(vm: Machine, guard: Guard) -> bool:
    return _search(vm, guard) in (Found.WITNESS, Found.GAVE_UP)


def seldom_moves(vm: Machine, before: Number, after: Number) -> bool:
    """Whether few passes, or none, can raise a number as one pass did from `before` to `after`."""
    if not isinstance(after, SymInt):
        return False
    rises = vm.numbers.less(before, after)
    return Search(vm.logic, vm.clock, ()).run(rises) is Found.NOTHING or _moves_in_window(vm, before, after)


def moves_only_where(vm: Machine, before: Number, after: Number, guard: Guard) -> bool:
    """Whether the pass that took a number from `before` to `after` left it as it was wherever the guard fails."""

    @cache
    def elsewhere(term: Number) -> Number:
        if not isinstance(term, SymInt) or isinstance(term, Symbol):
            return term
        left, right = elsewhere(term.left), elsewhere(term.right)
        if term.operator != "pick":
            return vm.numbers.apply(term.operator, left, right)
        return vm.numbers.pick(vm.logic.restrict(negate(guard), term.guard), left, right)

    return difference(elsewhere(after), elsewhere(before)) == 0


def _moves_in_window(vm: Machine, before: Number, after: Number) -> bool:
    """Whether a pass moves a number only while counters lie between two bounds, as under `if 50 <= step < 60`."""
    numbers, logic = vm.numbers, vm.logic

    @cache
    def at_the_end(term: Number, side: int) -> Number:
        """With all counters very large, or very small."""
        if not isinstance(term, SymInt) or isinstance(term, Symbol):
            return 0 if isinstance(term, Symbol) and term.is_loose() else term
        left, right = at_the_end(term.left, side), at_the_end(term.right, side)
        if term.operator != "pick":
            return numbers.apply(term.operator, left, right)
        outcomes: dict[int, bool | None] = {}
        for index in logic.support(term.guard):
            test = logic.decisions[index].test
            if test is not None and (sign := direction(numbers.subtract(test.right, test.left))):
                outcomes[index] = test.operator == "lt" and sign == side
        return numbers.pick(logic.cofactor(term.guard, outcomes), left, right)

    return all(difference(at_the_end(after, side), at_the_end(before, side)) == 0 for side in (1, -1))


def passes_before_exit(vm: Machine, path: Guard, skipped: Symbol, since: int) -> Number | None:
    """How many passes can be skipped before one that no path gets through, if a counter decides that.

    The pass after `skipped` has just run, and has made the decisions from index `since` on. `path` gets through it.
    """
    numbers = vm.numbers
    fewest: Number | None = None
    for index in vm.logic.support(path):
        test = vm.logic.decisions[index].test
        if index < since or test is None:
            continue
        gap = numbers.subtract(test.right, test.left)
        pace = coefficient(gap, skipped)
        start = numbers.subtract(gap, numbers.apply("mul", skipped, pace))
        is_linear = pace != 0 and all(symbol.order < skipped.order for symbol in symbols_in([start]))
        final_outcome = test.operator == "eq" or pace > 0
        if not is_linear or vm.logic.cofactor(path, {index: final_outcome}) != NEVER:
            continue
        distance = start if pace < 0 else numbers.subtract(int(test.operator == "lt"), start)
        if abs(pace) > 1:
            if not isinstance(distance, int) or (test.operator == "eq" and distance % pace):
                continue
            distance = -(-distance // abs(pace))
        if bounds(distance)[1] > 0:
            fewest = distance if fewest is None else numbers.apply("min", fewest, distance)
    return fewest
