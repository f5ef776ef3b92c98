"""Replays the events on the gradient buffers: which backward's contribution each update uses, and what clears it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gradpath.autograd.events import (
    Backward,
    Clear,
    Clip,
    Event,
    GradientRead,
    GradientWrite,
    OptimizerStep,
    UnseenCall,
    Write,
)
from gradpath.autograd.graph import Leaf, Node
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.record.recording import Recording
from gradpath.rules.silent.algebra import CLAMPS

_MAX_PENDING = 6
_MAX_USES = 4
_MAX_TRACED = 64


class Use(NamedTuple):
    """An update of `leaf` used a contribution, where `guard` holds. A `Write` is an update by hand."""

    event: OptimizerStep | Write
    leaf: Leaf
    guard: Guard

    @property
    def updater(self) -> object:
        """The same for all the updates by one optimizer, or by one line."""
        return self.event.optimizer if isinstance(self.event, OptimizerStep) else self.event.site.node


@dataclass(eq=False, slots=True)
class Contribution:
    """What one backward added to the gradient of one leaf."""

    backward: Backward
    leaf: Leaf
    guard: Guard
    uses: list[Use] = field(default_factory=list)
    read: Guard = NEVER
    clears: list[tuple[Clear, Guard]] = field(default_factory=list)
    """What took it out of the leaf's own buffer, and where."""
    handed: GradientWrite | None = None
    """The first assignment that gave it to another leaf."""


class _Pending(NamedTuple):
    """A contribution that is in a buffer where `guard` holds."""

    contribution: Contribution
    guard: Guard
    clips: tuple[Clip, ...] = ()


def origins(nodes: Iterable[Node]) -> list[Node]:
    """The leaves, gradients and other starting points behind some values: the newest, as far as is cheap."""
    seen = set(nodes)
    pending = [(-node.time, id(node), node) for node in seen]
    heapq.heapify(pending)
    found = []
    while pending and len(seen) < _MAX_TRACED:
        node = heapq.heappop(pending)[2]
        if node.leaf is not None or not node.inputs:
            found.append(node)
            continue
        for edge in node.inputs:
            if edge.node not in seen:
                seen.add(edge.node)
                heapq.heappush(pending, (-edge.node.time, id(edge.node), edge.node))
    return found


class Ledger:
    """Leaves that every event treats alike form a group, and only the first of each group is replayed."""

    def __init__(self, recording: Recording) -> None:
        self._logic = recording.logic
        self.groups = _groups(recording)
        """The bits of the leaves that each replayed leaf stands for."""
        self.contributions: dict[Backward, list[Contribution]] = defaultdict(list)
        self.used_by: dict[tuple[Event, Leaf], list[tuple[Contribution, Guard]]] = defaultdict(list)
        self.clips: list[Clip] = []
        """The calls that clip, and the clamps by hand of single gradients."""
        self.effective_clips: set[Clip] = set()
        self.empty_clips: set[Clip] = set()
        """The clips that found no gradient at all."""
        self._buffers: dict[Leaf, list[_Pending]] = defaultdict(list)
        self._shared: dict[Leaf, dict[Leaf, Guard]] = defaultdict(dict)
        """Where two leaves' gradients are one tensor."""
        self._snapshots: dict[Node, list[_Pending]] = {}
        self._given: dict[Leaf, None] = {}
        handlers: dict[type, Any] = {
            Backward: self._backward,
            OptimizerStep: self._step,
            Write: self._write,
            Clear: self._clear,
            Clip: self._clip,
            GradientRead: self._read,
            GradientWrite: self._change,
            UnseenCall: self._unseen,
        }
        for event in recording.events:
            if type(event) in handlers:
                handlers[type(event)](event)

    def _replayed(self, leaves: Iterable[Leaf]) -> list[Leaf]:
        return [leaf for leaf in leaves if leaf in self.groups]

    def _holders(self, leaf: Leaf, guard: Guard) -> Iterator[tuple[Leaf, Guard]]:
        """The leaves that see an in-place change of this leaf's gradient."""
        yield leaf, guard
        for other, shared in self._shared[leaf].items():
            if both := self._logic.and_(guard, shared):
                yield other, both

    def _add(self, leaf: Leaf, pending: _Pending) -> None:
        buffer = self._buffers[leaf]
        buffer.append(pending)
        del buffer[:-_MAX_PENDING]

    def _backward(self, event: Backward) -> None:
        for leaf in () if event.functional else self._replayed(event.reached):
            contribution = Contribution(event, leaf, self._logic.and_(event.guard, event.reached[leaf]))
            self.contributions[event].append(contribution)
            for holder, guard in self._holders(leaf, contribution.guard):
                self._add(holder, _Pending(contribution, guard))

    def _use(self, event: OptimizerStep | Write, leaf: Leaf, buffer: list[_Pending]) -> None:
        for contribution, held, clips in buffer:
            guard = self._logic.and_(held, event.guard)
            if guard:
                self.effective_clips.update(clip for clip in clips if self._logic.and_(guard, clip.guard))
                if len(contribution.uses) < _MAX_USES:
                    contribution.uses.append(Use(event, leaf, guard))
                    self.used_by[event, leaf].append((contribution, guard))

    def _step(self, event: OptimizerStep) -> None:
        for leaf in self._replayed(event.leaves):
            self._use(event, leaf, self._buffers[leaf])

    def _gradients_in(self, sources: tuple[Node, ...]) -> list[Node]:
        """The latest reading of each gradient. An earlier one is a running average's history."""
        if not self._snapshots:
            return []
        readings = sorted((node for node in origins(sources) if node in self._snapshots), key=lambda node: node.time)
        return list({node.gradient_of: node for node in readings}.values())

    def _write(self, event: Write) -> None:
        if event.leaf is not None:
            for node in self._gradients_in(event.sources):
                self._use(event, event.leaf, self._snapshots[node])

    def _empty(self, leaf: Leaf, guard: Guard, clear: Clear | None) -> None:
        logic = self._logic
        kept = []
        for pending in self._buffers[leaf]:
            gone = logic.and_(pending.guard, guard)
            if gone and clear is not None and pending.contribution.leaf is leaf:
                pending.contribution.clears.append((clear, gone))
            if gone != pending.guard:
                kept.append(pending._replace(guard=logic.and_not(pending.guard, guard)) if gone else pending)
        self._buffers[leaf] = kept

    def _drop(self, leaf: Leaf, guard: Guard, clear: Clear | None) -> None:
        self._empty(leaf, guard, clear)
        for other, shared in self._shared[leaf].items():
            self._shared[leaf][other] = self._shared[other][leaf] = self._logic.and_not(shared, guard)

    def _clear(self, event: Clear) -> None:
        for leaf in self._replayed(event.leaves):
            if event.drops:
                self._drop(leaf, event.guard, event)
            else:
                for holder, guard in self._holders(leaf, event.guard):
                    self._empty(holder, guard, event)

    def _clip(self, event: Clip) -> None:
        self.clips.append(event)
        leaves = () if event.used_up else self._replayed(event.leaves)
        holders = [holder for leaf in leaves for holder, _ in self._holders(leaf, event.guard)]
        if not any(self._logic.and_(each.guard, event.guard) for leaf in holders for each in self._buffers[leaf]):
            self.empty_clips.add(event)
        for leaf in holders:
            self._buffers[leaf] = [each._replace(clips=(*each.clips[-2:], event)) for each in self._buffers[leaf]]

    def _read(self, event: GradientRead) -> None:
        if event.leaf in self.groups and event.node is not None:
            buffer = self._snapshots[event.node] = list(self._buffers[event.leaf])
            for contribution, guard, _ in buffer:
                contribution.read = self._logic.or_(contribution.read, self._logic.and_(guard, event.guard))

    def _unseen(self, event: UnseenCall) -> None:
        """An optimizer that we cannot see steps the unseen network that was just handed gradients."""
        given, self._given = self._given, {}
        if event.method == "step" and given:
            self._step(OptimizerStep(event.site, event.time, event.guard, event.site.node, tuple(given)))

    def _change(self, event: GradientWrite) -> None:
        leaf = event.leaf
        if leaf is None or leaf not in self.groups or event.shares is leaf:
            return
        if event.op.rstrip("_") in CLAMPS:
            self._clip(Clip(event.site, event.time, event.guard, (leaf,)))
        else:
            self._assign(event, leaf)

    def _assign(self, event: GradientWrite, leaf: Leaf) -> None:
        logic = self._logic
        if leaf.presumed and event.op == "assign":
            self._given[leaf] = None
        readings = self._gradients_in(event.sources)
        if event.op in ("assign", "copy_", "data", "fill_", "setitem"):
            if event.op == "assign":
                self._drop(leaf, event.guard, None)
            else:
                self._empty(leaf, event.guard, None)
        else:
            readings = [node for node in readings if node.gradient_of is not leaf]
        for node in readings:
            for contribution, held, clips in self._snapshots[node]:
                if guard := logic.and_(held, event.guard):
                    if node.gradient_of is not leaf:
                        contribution.handed = contribution.handed or event
                    self._add(leaf, _Pending(contribution, guard, clips))
        if event.shares is not None:
            shared = logic.or_(self._shared[leaf].get(event.shares, NEVER), event.guard)
            self._shared[leaf][event.shares] = self._shared[event.shares][leaf] = shared


def _groups(recording: Recording) -> dict[Leaf, int]:
    histories: dict[Leaf, list[object]] = {leaf: [] for leaf in recording.leaves}
    for event in recording.events:
        if isinstance(event, Backward):
            for leaf, guard in event.reached.items():
                histories[leaf].append((event, guard, not leaf.bit & event.doubtful))
        elif isinstance(event, (OptimizerStep, Clear, Clip)):
            mark = event if len(event.leaves) > 1 or not isinstance(event, Clear) else (event.site.node, event.guard)
            for leaf in event.leaves:
                histories[leaf].append(mark)
        elif isinstance(event, GradientRead) and event.leaf is not None:
            histories[event.leaf].append((event.site.node, ALWAYS))
        elif isinstance(event, GradientWrite) and event.leaf is not None:
            # A gradient that moves between leaves ties those very two together.
            givers = [node.gradient_of for node in origins(event.sources) if node.op == "grad"]
            moves = any(giver is not event.leaf for giver in givers)
            for leaf in (event.leaf, *givers):
                histories[leaf].append(leaf if moves else event.site.node)
    first: dict[tuple[object, ...], Leaf] = {}
    groups: dict[Leaf, int] = defaultdict(int)
    for leaf, history in histories.items():
        if history:
            groups[first.setdefault((recording.networks.of_leaf[leaf], leaf.escaped, *history), leaf)] |= leaf.bit
    return dict(groups)
