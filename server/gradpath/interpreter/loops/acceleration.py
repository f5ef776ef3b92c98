"""Moving numbers and lists on, as if more passes of a loop had run."""

from __future__ import annotations

from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from gradpath.domain import integers
from gradpath.domain.integers import INFINITY, Number, SymInt, bounds
from gradpath.domain.values import Choice, Content, List, Value, some
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.state import Growth, NumberSlot, WriteSet

_MAX_LENGTH = 4_096
"""The entries of a longer list outlive so many passes that we take them to last."""


class _Trend(Enum):
    RISING = auto()
    UNKNOWN = auto()


_Stride: TypeAlias = int | _Trend
"""How far one pass moves a number."""


def _stride(before: Number, after: Number, earlier: _Stride) -> _Stride:
    step = integers.difference(after, before)
    if step is None:
        # A reset on some paths only, as in `if n == 4: n = 0`, leaves the stride of earlier passes in force.
        return _Trend.RISING if integers.grows(after, before) else earlier if type(after) is not int else _Trend.UNKNOWN
    is_uneven = step != 0 and earlier not in (0, step, _Trend.UNKNOWN)
    if is_uneven and isinstance(after, int):
        return _Trend.RISING if step > 0 else _Trend.UNKNOWN
    return step


def integer_pair(operands: tuple[Value, ...] | None) -> tuple[int, int] | None:
    left, right = operands if operands and len(operands) == 2 else (None, None)
    return (left, right) if type(left) is int and type(right) is int else None


class Pace:
    """What the last pass of a loop did to each number and to the length of each list."""

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._strides: dict[Hashable, tuple[NumberSlot, _Stride]] = {}
        self._growth: dict[List, Growth] = {}

    def measure(self, write_set: WriteSet, started: int) -> None:
        earlier, self._strides = self._strides, {}
        for key, slot in write_set.numbers.items():
            before, after = self._number(slot.before), self._number(slot.content())
            if isinstance(before, (int, SymInt)) and isinstance(after, (int, SymInt)):
                self._strides[key] = slot, _stride(before, after, earlier[key][1] if key in earlier else _Trend.UNKNOWN)
            elif type(after) is float and before != after:
                self._strides[key] = slot, _Trend.UNKNOWN
        # A pass that took entries out shows no pace, so that of the pass before stays in force.
        self._growth = {
            items: self._growth.get(items, growth) if growth.is_replaced else growth
            for items, growth in write_set.growth.items()
            if items.time < started
        }

    def _number(self, content: Content) -> Value:
        """A slot's value, with a choice between two integers as one term."""
        value = self._vm.read(content)
        if type(value) is Choice and (pair := integer_pair(tuple(arm for _, arm in value.arms))):
            return self._vm.numbers.pick(value.arms[0][0], *pair)
        return None if type(value) is bool else value

    def steps(self) -> set[int]:
        return {abs(stride) for _, stride in self._strides.values() if isinstance(stride, int)}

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
            elif stride is _Trend.RISING:
                moved = vm.numbers.add(value, vm.havoc())
            else:
                moved = vm.havoc(0 if bounds(value)[0] >= 0 else -INFINITY)
            slot.write(moved)
        for items, growth in self._growth.items():
            if not growth.is_replaced:
                list_changes.accelerate(vm, items, growth, passes)
                if outer is not None:
                    outer.growth[items].is_unbounded = True


class _Write(NamedTuple):
    value: Value
    position: Number
    epoch: int
    """How many accelerations came before it."""


class Overwrites:
    """What one run of a loop has written by index. In a ring, an entry lasts until the index comes round."""

    def __init__(self) -> None:
        self._writes: dict[List, list[_Write]] = {}
        self._epoch = 0

    def note(self, items: List, values: list[Value], position: Number) -> None:
        """The pass at `position` wrote these values."""
        self._writes.setdefault(items, []).extend(_Write(value, position, self._epoch) for value in values)

    def accelerate(self, vm: Machine) -> None:
        for items, writes in self._writes.items():
            if recent := [write.value for write in writes if write.epoch == self._epoch]:
                list_changes.forget_others(vm, items, recent)
        self._epoch += 1

    def turn(self, vm: Machine, position: Number) -> None:
        """The pass at `position` is next. An entry lasts if less than a whole round has gone by since its write."""
        for items, writes in self._writes.items():
            size = lists.length(vm, items)
            if isinstance(size, int) and size <= _MAX_LENGTH:
                items.claims = None
                items.lasting = {
                    id(value): vm.numbers.less(vm.numbers.subtract(position, since), size)
                    for value, since, _ in writes
                    if lists.is_attached(vm, value)
                }
