"""Lists that a loop writes over by index. In one of a fixed length, an entry lasts until the index comes round."""

from __future__ import annotations

from typing import NamedTuple

from gradpath.domain.integers import Number
from gradpath.domain.values import List, Value
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.machine import Machine

_MAX_LENGTH = 4_096
"""The entries of a longer list outlive so many passes that we take them to last."""


class _Write(NamedTuple):
    value: Value
    position: Number
    epoch: int
    """How many accelerations came before it."""


class Overwrites:
    """What one run of a loop has written by index."""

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
