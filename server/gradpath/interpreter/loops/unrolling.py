"""How many passes a loop runs, and what stands in for the rest.

A loop runs two exact passes, or all of them if they are cheap or walk the program's structure. It runs a third if
the first was a special case. If a test in it was settled only because a counter was still small, it skips
an unknown number of passes and runs another, twice. Last, its counters and lists are moved on to where the whole loop
would leave them.

So that nested loops do not multiply, a costly loop that has run that way twice, and shows nothing new, runs half of
those passes from then on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gradpath.domain import integers
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.history import SoundnessGap
from gradpath.domain.integers import INFINITY, Number, Symbol, SymInt, bounds
from gradpath.domain.sites import call_string
from gradpath.domain.values import Consumer, List, Part, Value, datum, is_structural
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.loops import turnover
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.state import MAX_WORK, WriteSet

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


class Loop:
    """One run of a loop. A pass leaves in `vm.path_condition` the paths that go on to the next."""

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._outer = vm.passes.write_set
        self._node = vm.node
        self._write_sets: list[WriteSet] = []
        self._starts: list[int] = []
        self._strides: dict[Any, tuple[dict[Any, Value], Any, Value]] = {}
        self._growth: dict[List, list[Guard]] = {}
        self._started, self._built = vm.budget.steps, vm.counts.built
        self._overwritten: dict[List, list[Value]] = {}
        self._rings = turnover.Rings()
        self._passed: Number = 0
        """How many passes have run or been skipped."""
        self._gaps: list[Symbol] = []
        self._cycling: dict[List, None] = {}
        """The lists that an exact pass emptied for certain, and the first did not."""
        self._first_tests: dict[ast.AST, tuple[Any, ...]] = {}
        self._work, self._faults = vm.work, vm.host.faults
        key = (Loop, *call_string(vm.site()))
        self._history: _History = vm.answers.get(key) or vm.answers.setdefault(key, _History())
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
                self._measure(write_set, started)
            self._pass_up(write_set)
            self._compare(write_set)
            if write_set.emptied and len(self._write_sets) > 1 and not self._gaps:
                later = write_set.emptied - self._write_sets[0].emptied
                self._cycling.update((each, None) for each in later if lists.exact(vm, each) is not None)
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
                and not any(type(items.limit) is int and items.limit <= _SMALL_WINDOW for items in write_set.appended)
                and history.tests.issuperset(write_set.tests)
            )
        elif len(self._write_sets) == 2 and not self.is_short:
            history.full_runs += 1
            history.widened = history.widened or self._varies("tests")
        if not self.is_short and len(self._write_sets) > 1:
            history.tests.update(write_set.tests, self._write_sets[0].tests)

    def _pass_up(self, write_set: WriteSet) -> None:
        for items, values in write_set.overwritten.items():
            if items.time < self._starts[0]:
                self._overwritten.setdefault(items, []).extend(values)
                self._rings.note(items, values, self._passed)
        outer = self._outer
        if outer is not None:
            for key, change in write_set.numbers.items():
                outer.numbers.setdefault(key, change)
            for items, count in write_set.taken.items():
                outer.taken[items] = outer.taken.get(items, 0) + count
            for items, guards in write_set.appended.items():
                outer.appended.setdefault(items, []).extend(guards)
            # The operands of later passes hold this run's own symbols, which would look new to the outer loop.
            for place, operands in write_set.tests.items():
                outer.tests[place] = operands and self._first_tests.setdefault(place, operands)
            outer.lookups.update(write_set.lookups)

    def _measure(self, write_set: WriteSet, started: int) -> None:
        """Note how far the pass moved each number: a whole step, "up" for some growth, or None if we cannot tell.

        A reset on some paths only, as in `if n == 4: n = 0`, leaves the pace of earlier passes in force.
        """
        strides = {}
        for key, (slots, name, older) in write_set.numbers.items():
            before, after = self._number(older), self._number(slots.get(name))
            earlier = self._strides[key][2] if key in self._strides else None
            if isinstance(before, (int, SymInt)) and isinstance(after, (int, SymInt)):
                stride: Value = integers.difference(after, before)
                if stride is None:
                    stride = "up" if integers.grows(after, before) else earlier if isinstance(after, SymInt) else None
                elif stride and earlier and stride != earlier and isinstance(after, int):
                    stride = "up" if stride > 0 else None
                strides[key] = (slots, name, stride)
            elif type(after) is float and before != after:
                strides[key] = (slots, name, None)
        self._strides = strides
        self._growth = {
            items: self._growth.get(items, guards) if NEVER in guards else guards
            for items, guards in write_set.appended.items()
            if items.time < started
        }

    def _number(self, content: Value) -> Value:
        value = self._vm.read(content)
        arms = getattr(value, "arms", None)
        if arms and len(arms) == 2 and type(arms[0][1]) is int and type(arms[1][1]) is int:
            return self._vm.numbers.pick(arms[0][0], arms[0][1], arms[1][1])
        return None if type(value) is bool else value

    def _varies(self, field: str) -> bool:
        if len(self._write_sets) < 2:
            return bool(self._write_sets and any(getattr(self._write_sets[-1], field).values()))
        earlier, last = getattr(self._write_sets[-2], field), getattr(self._write_sets[-1], field)
        return any(seen is not None and earlier.get(place) != seen for place, seen in last.items())

    def passes_left(self, test: ast.expr) -> int | None:
        """For a test such as `i < 10`, whose sides have come closer in a pass: how many more passes it allows."""
        operands = [write_set.tests.get(test) for write_set in self._write_sets]
        if not isinstance(test, ast.Compare) or len(test.ops) > 1 or len(operands) != 2:
            return None
        distances = [abs(pair[0] - pair[1]) for pair in operands if pair and all(type(each) is int for each in pair)]
        paces = {abs(stride) for _, _, stride in self._strides.values() if isinstance(stride, int)}
        if len(distances) < 2 or (pace := distances[0] - distances[1]) not in paces or not pace:
            return None
        inclusive = isinstance(test.ops[0], (ast.LtE, ast.GtE))
        return max(0, int(distances[1] + inclusive - 1) // int(pace))

    def wants_widening(self) -> bool:
        if not (self._history.widened if self.is_short else self._varies("tests")):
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
        if self._vm.counts.built > self._built or self._varies("lookups"):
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

        It may have begun from a state with no graph, and so have saved less, or from None, and so have done less.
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
        """Whether cheap passes are filling a small window, as in `len(steps) == 3`, or have only just filled it."""
        done = len(self._write_sets)
        if done > _SMALL_THRESHOLD + 1 or self._vm.work > _SHORTEN_AT:
            return False
        first, second = (write_set.tests for write_set in self._write_sets[:2])
        pairs = ((first.get(place) or (), operands or ()) for place, operands in second.items())
        return any(
            before != now and len(now) == 2 and all(type(each) is int for each in now) and done <= max(now) + 1
            for before, now in pairs
            if 2 <= max((each for each in now if type(each) is int), default=0) <= _SMALL_THRESHOLD
        )

    def accelerate(self, passes: Number) -> None:
        """Move counters and lists on, as if more passes like the last had run."""
        vm = self._vm
        if not self._write_sets or not vm.path_condition or passes == 0:
            return
        for slots, name, stride in self._strides.values():
            value = self._number(slots.get(name))
            if stride == 0 or not isinstance(value, (int, float, SymInt)):
                continue
            if isinstance(value, float):
                moved: Value = datum()
            elif isinstance(stride, int):
                moved = vm.numbers.add(value, vm.numbers.apply("mul", passes, stride))
            elif stride == "up":
                moved = vm.numbers.add(value, vm.havoc())
            else:
                moved = vm.havoc(0 if bounds(value)[0] >= 0 else -INFINITY)
            vm.write(slots, name, moved, ALWAYS)
        for items, guards in self._growth.items():
            list_changes.skip_passes(vm, items, guards, passes)
            if self._outer is not None and NEVER not in guards:
                # For the outer loop, the list now grows by an amount that its entries alone do not show.
                self._outer.appended[items].append(list_changes.SOME_MORE)
        for items in self._drained():
            list_changes.take_some(vm, items)
        for items, values in self._overwritten.items():
            list_changes.forget_others(vm, items, values)
        self._overwritten = {}
        self._passed = vm.numbers.add(self._passed, passes)

    def finish(self, left: Number) -> None:
        """Skip the passes that are left."""
        now = self._vm.tick() if self._gaps else 0
        for gap in self._gaps:
            gap.finished_at, gap.trailing = now, left if gap is self._gaps[-1] else None
        self.accelerate(self._vm.numbers.apply("max", left, 0))
        for items in sorted(self._cycling, key=lambda each: each.time) if self._vm.path_condition and left != 0 else ():
            list_changes.doubt_leftovers(self._vm, items)

    def run_later_pass(self, limit: Number | None, action: Callable[[Symbol], None]) -> Symbol:
        """Skip up to `limit` passes and run the next. Returns how many were skipped, which `action` is given too."""
        vm = self._vm
        gap = vm.numbers.symbol(0, INFINITY if limit is None else max(bounds(limit)[1], 0))
        gap.skips, gap.limit = True, limit
        self._gaps.append(gap)
        self.accelerate(gap)
        self._rings.turn(vm, self._passed)
        vm.passes.accelerated.append((gap, vm.clock, vm.path_condition))
        self.run_pass(partial(action, gap))
        vm.passes.accelerated.pop()
        return gap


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
            gap = loop.run_later_pass(limit, partial(_visit_after, vm, body, part, position))
            position = numbers.add(numbers.add(position, gap), 1)
        left = numbers.subtract(part.size, position)
    loop.finish(left)
    return ended


def _visit(body: Consumer, part: Part, position: Number) -> None:
    body(part.at(position))


def _visit_after(vm: Machine, body: Consumer, part: Part, position: Number, gap: Symbol) -> None:
    _visit(body, part, vm.numbers.add(position, gap))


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
            gap = loop.run_later_pass(
                None if left is None else vm.numbers.subtract(left, reserved), lambda _: one_pass()
            )
            left = None if left is None else vm.numbers.subtract(vm.numbers.subtract(left, gap), 1)
    if vm.path_condition:
        loop.finish(vm.havoc() if left is None else left)
