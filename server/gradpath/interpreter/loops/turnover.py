"""Lists of a fixed length that a loop writes over in turn. A graph in one lasts until the index comes round."""

from __future__ import annotations

from gradpath.domain.integers import Number
from gradpath.domain.values import List, Value
from gradpath.interpreter.containers import lists
from gradpath.interpreter.machine import Machine

_MAX_LENGTH = 4_096
"""A longer ring is a replay buffer, whose entries outlive many updates."""


class Rings:
    """What one run of a loop has written by index."""

    def __init__(self) -> None:
        self._written: dict[List, list[tuple[Value, Number]]] = {}

    def note(self, items: List, values: list[Value], position: Number) -> None:
        """The pass at `position` wrote these values."""
        self._written.setdefault(items, []).extend((value, position) for value in values)

    def turn(self, vm: Machine, position: Number) -> None:
        """The pass at `position` is next. An entry lasts if less than a whole round has gone by since its write."""
        for items, written in self._written.items():
            size = lists.length(vm, items)
            if isinstance(size, int) and size <= _MAX_LENGTH:
                items.claims = None
                items.lasting = {
                    id(value): vm.numbers.less(vm.numbers.subtract(position, since), size)
                    for value, since in written
                    if lists.holds_graph(vm, value)
                }
