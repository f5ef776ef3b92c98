"""Which steps use the gradients of which backwards."""

from __future__ import annotations

from typing import NamedTuple

from gradpath.autograd.events import Backward, Clear, GradientRead, OptimizerStep, UnseenCall
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS, Guard, Logic
from gradpath.record.recording import Recording

_MAX_PENDING = 48


class Use(NamedTuple):
    backward: Backward
    step: OptimizerStep
    bits: int
    certain: bool
    """The step follows on every path, with no clearing between."""


class _Pending(NamedTuple):
    backward: Backward
    bits: int
    guard: Guard
    """Where those gradients are still there."""


class Ledger:
    def __init__(self, recording: Recording, logic: Logic) -> None:
        self.of_backward: dict[Backward, list[Use]] = {}
        self.of_step: dict[OptimizerStep, list[Use]] = {}
        self.read: dict[Backward, int] = {}
        """The leaves whose gradients the program, or an optimizer that we cannot see, may use in some other way."""
        self._logic = logic
        self._pending: list[_Pending] = []
        for event in recording.events:
            if isinstance(event, Backward):
                self._add(event)
            elif isinstance(event, Clear):
                self._clear(event)
            elif isinstance(event, OptimizerStep):
                self._step(event)
            elif isinstance(event, GradientRead) and event.leaf is not None:
                self._note_read(self._pending, event.leaf.bit)
            elif isinstance(event, UnseenCall) and event.method != "zero_grad":
                self._note_read(self._pending, -1)

    def _add(self, event: Backward) -> None:
        entry = _Pending(event, LeafSet.of(event.reached), event.guard)
        if event.functional:
            self._note_read([entry], -1)
        elif entry.bits:
            self._pending.append(entry)
            if len(self._pending) > _MAX_PENDING:
                self._note_read([self._pending.pop(0)], -1)

    def _note_read(self, entries: list[_Pending], bits: int) -> None:
        for entry in entries:
            self.read[entry.backward] = self.read.get(entry.backward, 0) | entry.bits & bits

    def _clear(self, event: Clear) -> None:
        cleared, left = LeafSet.of(event.leaves), []
        for backward, bits, guard in self._pending:
            if bits & ~cleared:
                left.append(_Pending(backward, bits & ~cleared, guard))
            if bits & cleared and (elsewhere := self._logic.and_not(guard, event.guard)):
                left.append(_Pending(backward, bits & cleared, elsewhere))
        self._pending = left

    def _step(self, event: OptimizerStep) -> None:
        stepped = LeafSet.of(event.updated)
        for backward, bits, guard in self._pending:
            if bits & stepped and (where := self._logic.and_(guard, event.guard)):
                reached = (here for leaf, here in backward.reached.items() if leaf.bit & bits & stepped)
                certain = where == backward.guard and all(here == ALWAYS for here in reached)
                use = Use(backward, event, bits & stepped, certain)
                self.of_backward.setdefault(backward, []).append(use)
                self.of_step.setdefault(event, []).append(use)

    def used(self, backward: Backward) -> int:
        """The leaves whose gradient from this backward may change some weights."""
        bits = self.read.get(backward, 0)
        for use in self.of_backward.get(backward, ()):
            bits |= use.bits
        return bits
