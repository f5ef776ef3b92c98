"""The weak update of what a loop wrote: numbers and lists are moved on, as if more passes had run."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from gradpath.domain import integers
from gradpath.domain.guards import ALWAYS
from gradpath.domain.integers import INFINITY, Number, SymInt, bounds
from gradpath.domain.values import Choice, Content, Dict, List, Segment, Value, datum, some
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.heap import is_resized
from gradpath.interpreter.loops import thresholds
from gradpath.interpreter.loops.rounds import Rounds
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model
from gradpath.interpreter.state import Growth, NumberSlot, WriteSet

_MAX_LENGTH = 4_096
"""The entries of a longer list outlive so many passes that we take them to last."""


class _Rising(NamedTuple):
    most: float
    before: Number
    after: Number


class _Wrapping(NamedTuple):
    step: int
    period: int


_Stride: TypeAlias = int | _Rising | _Wrapping | None
"""How far one pass moves a number: by a fixed step, upwards, round a ring, or in some unknown way."""


def _wrapping(before: Number, after: Number) -> _Wrapping | None:
    """For a count like `(n + 1) % 20`. Once it has wrapped, only the dividends differ by a constant."""
    if not isinstance(after, SymInt) or after.operator != "mod" or not isinstance(after.right, int):
        return None
    if isinstance(before, SymInt) and (before.operator, before.right) == ("mod", after.right):
        before = before.left
    step = integers.difference(after.left, before)
    return None if step is None else _Wrapping(step, after.right)


def _stride(before: Number, after: Number, earlier: _Stride) -> _Stride:
    step = integers.difference(after, before)
    if step is None:
        if wrapping := _wrapping(before, after):
            return wrapping
        least, most = integers.gain(after, before)
        # A reset on some paths only, as in `if n == 4: n = 0`, leaves the stride of earlier passes in force.
        return _Rising(most, before, after) if least >= 0 else earlier if type(after) is not int else None
    is_uneven = step != 0 and earlier not in (0, step, None)
    if is_uneven and isinstance(after, int):
        return _Rising(INFINITY, before, after) if step > 0 else None
    return step


class Effects:
    """What one run of a loop has written."""

    def __init__(self, vm: Machine, outer: WriteSet | None) -> None:
        self._vm, self._outer, self._started = vm, outer, vm.clock
        self._pace, self._overwrites, self._rounds = _Pace(vm), _Overwrites(), Rounds(vm)
        self._passed: Number = 0
        """How many passes have run or been skipped."""
        self._drained: list[List] = []
        """The lists from before the loop that its last pass made shorter."""
        self.padded_queues: list[List] = []
        """Those that it added to and took from alike, and that still hold padding which later passes will push out."""
        self._extended: set[Dict] = set()
        self._filling: list[Dict] = []
        """The dictionaries to which each of its last two passes added a key."""

    def note(self, write_set: WriteSet, started: int) -> None:
        vm = self._vm
        if vm.path_condition:
            self._pace.measure(write_set, started)
        for items, writes in write_set.overwritten.items():
            if items.time <= self._started:
                self._overwrites.note(items, writes, self._passed)
        self._drained = [items for items, count in write_set.taken.items() if count > 0 and items.time <= self._started]
        turning = (items for items, growth in write_set.growth.items() if growth.is_replaced and growth.appends)
        queues = (items for items in turning if write_set.taken.get(items) == 0 and items.time <= self._started)
        self.padded_queues = [each for each in queues if lists.present(list_changes.padding(vm, each))]
        self._pace.hold(self.padded_queues)
        self._filling = [each for each in dict.fromkeys(write_set.extended) if each in self._extended]
        self._extended = set(write_set.extended)
        self._passed = vm.numbers.add(self._passed, 1)
        if vm.path_condition and vm.passes.accelerated and vm.passes.accelerated[-1].start >= self._started:
            self._rounds.note(write_set, self._passed)
        if self._outer is not None:
            self._outer.include(write_set)

    def is_draining(self) -> bool:
        """Whether the passes take the known entries of a list out one by one."""
        return any(items.is_exact and items.entries for items in self._drained)

    def is_mid_round(self) -> bool:
        """Whether every other pass empties a list, and the next will. After a skip from here, every pass would."""
        return self._pace.round_ends[-4:] == [True, False, True, False]

    def skip(self, passes: Number) -> None:
        """Accelerate over some passes, before another is run."""
        if self._accelerate(passes):
            self._pace.refill(passes)
        self._overwrites.turn(self._vm, self._passed)

    def finish(self, passes: Number) -> None:
        """Accelerate over the last passes."""
        if self._accelerate(passes) and isinstance(self._passed, int):
            self._rounds.finish(self._passed, passes)

    def _accelerate(self, passes: Number) -> bool:
        vm = self._vm
        if not vm.path_condition or passes == 0:
            return False
        self._pace.accelerate(passes, self._outer)
        for items in self._drained:
            list_changes.take_some(vm, items)
        for items in self.padded_queues:
            list_changes.move_up(vm, items, passes)
        for mapping in self._filling:
            mapping.open, mapping.skipped = True, vm.havoc()
        self._overwrites.accelerate(vm)
        self._passed = vm.numbers.add(self._passed, passes)
        return True


class _Pace:
    """What the last pass of a loop did to each number, to the length of each list and to the shape in each slot."""

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._strides: dict[Hashable, tuple[NumberSlot, _Stride]] = {}
        self._growth: dict[List, Growth] = {}
        self._has_measured = False
        self._empty: set[List] = set()
        self.round_ends = [True]
        """For the start of the loop and for each pass, whether a list that had been filling starts afresh."""
        self._inherited: dict[List, Growth] = {}
        self._resized: dict[Hashable, NumberSlot] = {}
        self._drifting: list[NumberSlot] = []
        """Those that the pass before resized too, as `x = pool(x)` does."""

    def measure(self, write_set: WriteSet, started: int) -> None:
        # A list that lasts for one pass only is no buffer that fills up.
        replacements = {new: old for new, old in write_set.replacements.items() if old in self._growth}
        was_empty, self._empty = self._empty, {items for items in write_set.growth if not items.entries}
        self.round_ends.append(bool(replacements or self._empty - was_empty))
        self._measure_numbers(write_set, self.round_ends[-1])
        for items, growth in write_set.growth.items() if self._has_measured else ():
            # An inner loop whose length changes from pass to pass gives no pace.
            growth.is_unbounded |= growth.nested != self._growth.get(items, Growth()).nested and items.time < started
        self._has_measured = True
        # A pass that took entries out shows no pace, so that of the pass before stays in force, unless both left none.
        stays_empty = was_empty & self._empty
        self._growth = {
            items: self._growth.get(items, growth) if growth.is_replaced and items not in stays_empty else growth
            for items, growth in write_set.growth.items()
            if items.time < started
        }
        successors = write_set.successors | replacements
        self._inherited = {new: self._growth[old] for new, old in successors.items() if old in self._growth}

    def _measure_numbers(self, write_set: WriteSet, ends_round: bool) -> None:
        """A count that falls back in a pass that empties a list keeps its stride, as the list keeps its pace."""
        earlier, self._strides = self._strides, {}
        resized, self._resized = self._resized, {}
        for key, slot in write_set.numbers.items():
            before, after = self._number(slot.before), self._number(slot.content())
            if isinstance(before, (int, SymInt)) and isinstance(after, (int, SymInt)):
                last = earlier[key][1] if key in earlier else None
                is_reset = ends_round and last == 1 and type(before) is int and after == 0 < before
                self._strides[key] = slot, last if is_reset else _stride(before, after, last)
            elif type(after) is float and before != after:
                self._strides[key] = slot, None
            elif is_resized(before, after):
                self._resized[key] = slot
        self._drifting = [slot for key, slot in self._resized.items() if key in resized]

    def hold(self, queues: list[List]) -> None:
        """These are full, so they no longer grow as they did in an earlier pass."""
        for items in queues:
            self._growth.pop(items, None)

    def refill(self, passes: Number) -> None:
        """A list that has taken the place of another grows as that one did."""
        for items, growth in self._inherited.items():
            if not growth.is_replaced and items not in self._growth:
                list_changes.accelerate(self._vm, items, growth, passes)

    def _number(self, content: Content) -> Value:
        """A slot's value, with a choice between two integers as one term."""
        value = self._vm.read(content)
        if type(value) is Choice and len(value.arms) == 2:
            (guard, then), (_, otherwise) = value.arms
            if type(then) is int and type(otherwise) is int:
                return self._vm.numbers.pick(guard, then, otherwise)
        return None if type(value) is bool else value

    def accelerate(self, passes: Number, outer: WriteSet | None) -> None:
        vm = self._vm
        for slot, stride in self._strides.values():
            value = self._number(slot.content())
            if stride == 0 or not isinstance(value, (int, float, SymInt)):
                continue
            if isinstance(value, float):
                moved: Value = some("float")
            elif isinstance(stride, int):
                moved = vm.numbers.add(value, vm.numbers.apply("mul", passes, stride))
            elif isinstance(stride, _Wrapping):
                unwrapped = vm.numbers.add(value, vm.numbers.apply("mul", passes, stride.step))
                moved = vm.numbers.apply("mod", unwrapped, stride.period)
            elif stride is not None:
                is_bounded = 0 < stride.most < INFINITY
                most = vm.numbers.apply("mul", passes, int(stride.most)) if is_bounded else None
                amount = vm.havoc(0, INFINITY if most is None else bounds(most)[1])
                amount.limit = most
                amount.is_loose = cache(partial(thresholds.seldom_moves, vm, stride.before, stride.after))
                amount.needs = cache(partial(thresholds.moves_only_where, vm, stride.before, stride.after))
                moved = vm.numbers.add(value, amount)
            else:
                moved = anything = vm.havoc(0 if bounds(value)[0] >= 0 else -INFINITY)
                anything.start = value
            slot.write(moved)
        for slot in self._drifting:
            if type(last := vm.read(slot.content())) is List:
                slot.write(List(vm, [*last.entries, Segment(ALWAYS, vm.havoc())], last.kind))
            elif type(last) is str:
                slot.write(datum())
            elif isinstance(last, Model):
                slot.write(last.among(vm, [vm.read(slot.before)]))
        for items, growth in self._growth.items():
            if not growth.is_replaced:
                list_changes.accelerate(vm, items, growth, passes)
                if outer is not None:
                    outer.growth[items].is_unbounded = True


class _Write(NamedTuple):
    at: Value
    value: Value
    position: Number
    epoch: int
    """How many accelerations came before it."""


class _Overwrites:
    """What one run of a loop has written by index. In a ring, an entry lasts until the index comes round."""

    def __init__(self) -> None:
        self._writes: dict[List, list[_Write]] = {}
        self._epoch = 0

    def note(self, items: List, writes: list[tuple[Value, Value]], position: Number) -> None:
        """The pass at `position` wrote these values at these indices."""
        self._writes.setdefault(items, []).extend(_Write(*write, position, self._epoch) for write in writes)

    def _moving(self) -> dict[List, list[_Write]]:
        """Without the lists of which every pass writes the same fields, so that the other fields stay."""
        moving = {}
        for items, writes in self._writes.items():
            by_pass = [{write.at for write in same} for _, same in groupby(writes, attrgetter("position"))]
            if len(by_pass) == 1 or any(indices != by_pass[0] for indices in by_pass):
                moving[items] = [write for write in writes if isinstance(write.at, int)]
        return moving

    def accelerate(self, vm: Machine) -> None:
        for items, writes in self._moving().items():
            if recent := [write.value for write in writes if write.epoch == self._epoch]:
                list_changes.forget_others(vm, items, recent)
        self._epoch += 1

    def turn(self, vm: Machine, position: Number) -> None:
        """The pass at `position` is next. An entry lasts if less than a whole round has gone by since its write."""
        for items, writes in self._moving().items():
            size = lists.length(vm, items)
            if isinstance(size, int) and size <= _MAX_LENGTH:
                items.claims = None
                items.lasting = (items.lasting or {}) | {
                    id(write.value): vm.numbers.less(vm.numbers.subtract(position, write.position), size)
                    for write in writes
                    if lists.is_attached(vm, write.value)
                }
