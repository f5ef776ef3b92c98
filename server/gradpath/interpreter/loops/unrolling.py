"""How many passes a loop runs, and how it is accelerated over the rest.

A loop runs two exact passes, or all of them if they are cheap or walk the program's structure. It runs a third if
the first was a special case. If a test in it was settled only because a counter was still small, it skips
an unknown number of passes and runs another, twice. Last, its counters and lists are moved on to where the whole loop
would leave them.

So that nested loops do not multiply, a costly loop that has run that way twice, and shows nothing new, runs half of
those passes from then on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.history import SoundnessGap
from gradpath.domain.integers import INFINITY, Number, Symbol, bounds
from gradpath.domain.sites import call_string
from gradpath.domain.values import Consumer, List, Part, Value, is_structural
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.loops.acceleration import Overwrites, Pace, integer_pair
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.state import MAX_WORK, AcceleratedPass, WriteSet

_CHEAP_RANGE = 8
_CHEAP_RANGE_WORK = 400
_LISTED_STEPS = 1_200
_STRUCTURE_PASSES = 16
_STRUCTURE_STEPS = 6_000
_FULL_RUNS = 2
_SMALL_WINDOW = 16
_SMALL_THRESHOLD = 5
_COSTLY_PASS = 50
_SHORTEN_AT = 1_500
_STOP_WIDENING_AT = MAX_WORK * 3 // 10
_STOP_REPEATING_AT = MAX_WORK // 2
_FEWER_PASSES = "the work limit is near, so from here on loops run fewer passes"


@dataclass(slots=True)
class _History:
    """What the earlier runs of one loop, under one stack of calls, have shown."""

    full_runs: int = 0
    tests: set[object] = field(default_factory=set)
    """The places of the tests that counters settled."""
    widened: bool = False


@per_run
def _history_of(vm: Machine, calls: tuple[ast.AST, ...]) -> _History:
    return _History()


def _differs(earlier: Mapping[ast.AST, object], last: Mapping[ast.AST, object]) -> bool:
    return any(seen is not None and earlier.get(place) != seen for place, seen in last.items())


class Loop:
    """One run of a loop. A pass leaves in `vm.path_condition` the paths that go on to the next."""

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._outer = vm.passes.write_set
        self._node = vm.node
        self._write_sets: list[WriteSet] = []
        self._starts: list[int] = []
        self._pace = Pace(vm)
        self._started, self._built = vm.budget.steps, vm.counts.built
        self._overwrites = Overwrites()
        self._passed: Number = 0
        """How many passes have run or been skipped."""
        self._skipped: list[Symbol] = []
        """How many passes each acceleration left out before a later pass."""
        self._cycling: list[List] = []
        """The lists that an exact pass emptied for certain, and the first did not."""
        self._first_tests: dict[ast.AST, tuple[Value, ...]] = {}
        self._work, self._faults = vm.work, vm.host.faults
        self._history = _history_of(vm, call_string(vm.site()))
        self.is_short = False
        """Its first pass showed nothing that earlier runs had not."""

    @property
    def has_run(self) -> bool:
        return bool(self._write_sets)

    def run_pass(self, action: Callable[[], None]) -> None:
        vm = self._vm
        if vm.path_condition:
            vm.step()
            started = vm.tick()
            self._starts.append(started)
            write_set = vm.passes.write_set = WriteSet()
            action()
            vm.passes.write_set = self._outer
            self._write_sets.append(write_set)
            if vm.path_condition:
                self._pace.measure(write_set, started)
            self._pass_up(write_set)
            self._compare(write_set)
            for items in write_set.emptied:
                is_new = items not in self._write_sets[0].emptied and items not in self._cycling
                if is_new and not self._skipped and lists.exact(vm, items) is not None:
                    self._cycling.append(items)
            self._passed = vm.numbers.add(self._passed, 1)

    def _compare(self, write_set: WriteSet) -> None:
        vm, history = self._vm, self._history
        if len(self._write_sets) == 1:
            self.is_short = (
                history.full_runs >= _FULL_RUNS
                and self._work >= _SHORTEN_AT
                and vm.work - self._work >= _COSTLY_PASS
                and (vm.counts.built, vm.host.faults) == (self._built, self._faults)
                and not write_set.lookups
                and not any(type(items.limit) is int and items.limit <= _SMALL_WINDOW for items in write_set.growth)
                and history.tests.issuperset(write_set.tests)
            )
        elif len(self._write_sets) == 2 and not self.is_short:
            history.full_runs += 1
            history.widened = history.widened or self._tests_vary()
        if not self.is_short and len(self._write_sets) > 1:
            history.tests.update(write_set.tests, self._write_sets[0].tests)

    def _pass_up(self, write_set: WriteSet) -> None:
        for items, values in write_set.overwritten.items():
            if items.time < self._starts[0]:
                self._overwrites.note(items, values, self._passed)
        outer = self._outer
        if outer is not None:
            for key, change in write_set.numbers.items():
                outer.numbers.setdefault(key, change)
            for items, count in write_set.taken.items():
                outer.taken[items] = outer.taken.get(items, 0) + count
            for items, growth in write_set.growth.items():
                outer.growth[items].extend(growth)
            # The operands of later passes hold this run's own symbols, which would look new to the outer loop.
            for place, operands in write_set.tests.items():
                outer.tests[place] = operands and self._first_tests.setdefault(place, operands)
            outer.lookups.update(write_set.lookups)

    def _tests_vary(self) -> bool:
        """Whether the last pass settled a test with other operands than the pass before."""
        passes = self._write_sets
        return bool(passes) and _differs(passes[-2].tests if len(passes) > 1 else {}, passes[-1].tests)

    def passes_left(self, test: ast.expr) -> int | None:
        """For a test such as `i < 10`, whose sides have come closer in a pass: how many more passes it allows."""
        if not isinstance(test, ast.Compare) or len(test.ops) > 1 or len(self._write_sets) != 2:
            return None
        pairs = [integer_pair(write_set.tests.get(test)) for write_set in self._write_sets]
        distances = [abs(pair[0] - pair[1]) for pair in pairs if pair]
        if len(distances) < 2 or (pace := distances[0] - distances[1]) not in self._pace.steps() or not pace:
            return None
        inclusive = isinstance(test.ops[0], (ast.LtE, ast.GtE))
        return max(0, (distances[1] + inclusive - 1) // pace)

    def wants_widening(self) -> bool:
        if not (self._history.widened if self.is_short else self._tests_vary()):
            return False
        if self._vm.work > _STOP_WIDENING_AT:
            self._cut_short()
            return False
        return True

    def may_repeat(self) -> bool:
        if self._vm.work > _STOP_REPEATING_AT and self._write_sets:
            self._cut_short()
            return False
        return True

    def _cut_short(self) -> None:
        vm = self._vm
        if any(reason == _FEWER_PASSES for _, reason in vm.history.exhaustions.values()):
            vm.history.soundness_gaps.append(SoundnessGap(vm.tick(), ""))
        else:
            vm.node = self._node
            vm.note_exhaustion(_FEWER_PASSES)

    def runs_on(self, part: Part, done: int, element: Value) -> bool:
        """Whether the next pass should be an exact one too."""
        if part.listed or (isinstance(part.size, int) and part.size <= 3):
            self.is_short = False
        if len(self._write_sets) < 2:
            return not self.is_short and self.may_repeat()
        spent = self._vm.budget.steps - self._started
        if part.listed and (spent < _LISTED_STEPS or (is_structural(element) and spent < _STRUCTURE_STEPS * 4)):
            return True
        if self._has_more_to_show():
            return True
        if not isinstance(part.size, int):
            return False
        if self._vm.counts.built > self._built or _differs(*(each.lookups for each in self._write_sets[-2:])):
            return part.size <= _STRUCTURE_PASSES and spent < _STRUCTURE_STEPS
        if part.size - done <= 2 and self.wants_widening():
            return True
        return self._is_cheap(part.size)

    def runs_on_while(self, left: int | None) -> bool:
        """Likewise for a loop that ends itself, with `left` more passes if that is known."""
        done = len(self._write_sets)
        is_cheap = left is not None and self._is_cheap(done + left)
        return done >= 2 and (is_cheap or self._has_more_to_show())

    def _has_more_to_show(self) -> bool:
        is_draining = any(items.is_exact and items.entries for items in self._drained())
        if is_draining and self._vm.budget.steps - self._started < _LISTED_STEPS:
            return True
        return self._is_near_threshold() or self._first_pass_differs()

    def _drained(self) -> list[List]:
        """The lists from before the loop that its last pass made shorter."""
        taken = self._write_sets[-1].taken
        return [items for items, count in taken.items() if count > 0 and items.time < self._starts[0]]

    def _first_pass_differs(self) -> bool:
        """Whether the first pass was a special case, so that only a third shows what one pass does to the next.

        It may have begun from an unattached value, and so have kept less, or from None, and so have done less.
        """
        vm = self._vm
        if len(self._starts) != 2 or vm.host.faults != self._faults or vm.work > _STOP_WIDENING_AT:
            return False
        is_cheap = vm.work - self._work <= _CHEAP_RANGE_WORK
        return vm.host.reached_back(*self._starts) or (is_cheap and vm.host.did_more(*self._starts))

    def _is_cheap(self, size: int) -> bool:
        work = self._vm.work - self._work
        return size <= _CHEAP_RANGE and work * size <= _CHEAP_RANGE_WORK * max(len(self._write_sets), 1)

    def _is_near_threshold(self) -> bool:
        """Whether a counter is being compared to a small constant, as in `len(steps) == 3`, and is not yet past it.

        While work is cheap, we run exactly up to such a threshold and one pass beyond.
        """
        if self._vm.work > _SHORTEN_AT:
            return False
        first, second = self._write_sets[0].tests, self._write_sets[1].tests
        moving = [integer_pair(operands) for place, operands in second.items() if operands != first.get(place)]
        thresholds = [max(pair) for pair in moving if pair]
        return any(2 <= each <= _SMALL_THRESHOLD and len(self._write_sets) <= each + 1 for each in thresholds)

    def accelerate(self, passes: Number) -> None:
        """Move counters and lists on, as if more passes like the last had run."""
        vm = self._vm
        if not self._write_sets or not vm.path_condition or passes == 0:
            return
        self._pace.accelerate(passes, self._outer)
        for items in self._drained():
            list_changes.take_some(vm, items)
        self._overwrites.accelerate(vm)
        self._passed = vm.numbers.add(self._passed, passes)

    def finish(self, left: Number) -> None:
        """Accelerate over the passes that are left."""
        now = self._vm.tick() if self._skipped else 0
        for skipped in self._skipped:
            skipped.finished_at, skipped.trailing = now, left if skipped is self._skipped[-1] else None
        self.accelerate(self._vm.numbers.apply("max", left, 0))
        if self._vm.path_condition and left != 0:
            for items in self._cycling:
                list_changes.doubt_leftovers(self._vm, items)

    def run_later_pass(self, limit: Number | None, action: Callable[[Symbol], None]) -> Symbol:
        """Skip up to `limit` passes and run the next. Returns how many were skipped, which `action` is given too."""
        vm = self._vm
        skipped = vm.numbers.symbol(0, INFINITY if limit is None else max(bounds(limit)[1], 0))
        skipped.counts_passes, skipped.limit = True, limit
        self._skipped.append(skipped)
        self.accelerate(skipped)
        self._overwrites.turn(vm, self._passed)
        vm.passes.accelerated.append(AcceleratedPass(skipped, vm.clock, vm.path_condition))
        self.run_pass(partial(action, skipped))
        vm.passes.accelerated.pop()
        return skipped


def over_parts(vm: Machine, parts: Sequence[Part], body: Consumer) -> None:
    loop = Loop(vm)
    for part in parts:
        outside = vm.logic.and_not(vm.path_condition, part.guard)
        vm.path_condition = vm.logic.and_(vm.path_condition, part.guard)
        entry = vm.path_condition
        ended = _over_part(vm, loop, part, body) if entry else NEVER
        if part.endless and vm.path_condition not in (entry, NEVER):
            vm.history.aborted.append(vm.path_condition)
        vm.path_condition = vm.logic.or_(vm.logic.or_(vm.path_condition, outside), ended)


def _over_part(vm: Machine, loop: Loop, part: Part, body: Consumer) -> Guard:
    """Run one part, and return the paths on which it turned out to be shorter."""
    numbers = vm.numbers
    repeats = unknowns.assume_repeats(part.size)
    ended = NEVER
    done = 0
    element: Value = None
    while vm.path_condition and done < bounds(part.size)[1] and not (part.is_summary and loop.has_run):
        if part.listed:
            element = part.at(done)
        if not loop.runs_on(part, done, element):
            break
        if not repeats:
            more = numbers.less(done, part.size)
            ended = vm.logic.or_(ended, vm.logic.and_not(vm.path_condition, more))
            vm.path_condition = vm.logic.and_(vm.path_condition, more)
        loop.run_pass(partial(_visit, body, part, done))
        done += 1
    left = numbers.subtract(part.size, done)
    if not vm.path_condition or bounds(left)[1] <= 0:
        return ended
    if bounds(left)[1] >= 2 and loop.wants_widening():
        position: Number = done
        for reserved in (1,) if loop.is_short else (2, 1):
            limit = numbers.subtract(numbers.subtract(part.size, position), reserved)
            skipped = loop.run_later_pass(limit, partial(_visit_after, vm, body, part, position))
            position = numbers.add(numbers.add(position, skipped), 1)
        left = numbers.subtract(part.size, position)
    loop.finish(left)
    return ended


def _visit(body: Consumer, part: Part, position: Number) -> None:
    body(part.at(position))


def _visit_after(vm: Machine, body: Consumer, part: Part, position: Number, skipped: Symbol) -> None:
    _visit(body, part, vm.numbers.add(position, skipped))


def while_true(vm: Machine, test: ast.expr, one_pass: Callable[[], None]) -> None:
    """Run a loop whose passes end it themselves. Each starts with `test`."""
    loop = Loop(vm)
    for _ in range(2):
        if not loop.is_short and loop.may_repeat():
            loop.run_pass(one_pass)
    exact = loop.passes_left(test)
    while vm.path_condition and exact != 0 and loop.runs_on_while(exact):
        loop.run_pass(one_pass)
        exact = None if exact is None else exact - 1
    left: Number | None = exact
    if isinstance(left, int) and left <= 2:
        for _ in range(left + 1):
            loop.run_pass(one_pass)
        left = None
    if vm.path_condition and loop.wants_widening():
        for reserved in (1,) if loop.is_short else (2, 1):
            skipped = loop.run_later_pass(
                None if left is None else vm.numbers.subtract(left, reserved), lambda _: one_pass()
            )
            left = None if left is None else vm.numbers.subtract(vm.numbers.subtract(left, skipped), 1)
    if vm.path_condition:
        loop.finish(vm.havoc() if left is None else left)
