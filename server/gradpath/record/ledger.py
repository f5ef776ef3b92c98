"""Replays the events on the gradient buffers: which backward's contribution each update uses, and what clears it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from gradpath.autograd.events import (
    Backward,
    Clear,
    Clip,
    Escape,
    Event,
    GradientRead,
    GradientWrite,
    OptimizerStep,
    OwnStep,
    UnseenCall,
    Write,
)
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS, NEVER, Guard, Logic
from gradpath.record.operations import CLAMPS, origins
from gradpath.record.recording import Recording

_MAX_PENDING = 6
_MAX_USES = 4
_MAX_EXCLUSIVE_USES = 16
_OVERWRITES = frozenset({"copy_", "data", "fill_", "setitem"})

Update = OptimizerStep | Write
"""A `Write` is an update by hand."""


class Use(NamedTuple):
    """An update of `leaf` used a contribution of `backward`, where `guard` holds."""

    backward: Backward
    update: Update
    leaf: Leaf
    guard: Guard

    @property
    def updater(self) -> object:
        """The same for all the updates by one optimizer, or by one line."""
        optimizer = self.update.optimizer if isinstance(self.update, OptimizerStep) else None
        return self.update.site.node if optimizer is None else optimizer


class Delivery(NamedTuple):
    """All the uses of one backward by one step."""

    backward: Backward
    step: OptimizerStep
    leaves: LeafSet
    is_certain: bool
    """The step follows on every path, with no clearing between."""


@dataclass(eq=False, slots=True)
class Contribution:
    """What one backward added to the gradients of one group of leaves, for which `leaf` stands."""

    backward: Backward
    leaf: Leaf
    leaves: LeafSet
    guard: Guard
    uses: list[Use] = field(default_factory=list)
    read: Guard = NEVER
    first_taken: float = inf
    """When it was first used or read."""
    clears: list[tuple[Clear, Guard]] = field(default_factory=list)
    """What took it out of the leaf's own buffer, and where."""
    handed: GradientWrite | None = None
    """The first assignment that gave it to another leaf."""
    is_exposed: bool = False
    """It was in a buffer while code ran that we cannot see."""


class _Pending(NamedTuple):
    """A contribution that is in a buffer where `guard` holds."""

    contribution: Contribution
    guard: Guard
    clips: tuple[Clip, ...] = ()


class Ledger:
    """Leaves that every event treats alike form a group, and only the first of each group is replayed."""

    def __init__(self, recording: Recording, logic: Logic | None = None, apart: Iterable[LeafSet] = ()) -> None:
        """Combining guards adds to a diagram, so a thread that does not own the run brings its own copy as `logic`.

        No group has leaves both inside and outside one of the sets in `apart`.
        """
        self._logic = logic or recording.logic
        self._groups = _groups(recording, apart)
        self.contributions: dict[Backward, list[Contribution]] = defaultdict(list)
        self.uses: dict[tuple[Update, Leaf], list[Use]] = defaultdict(list)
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
        for event in recording.events:
            self._replay(event)

    def trained_by(self, backward: Backward) -> LeafSet:
        """The leaves whose gradient from this backward an update uses."""
        return LeafSet.union(each.leaves for each in self.contributions[backward] if each.uses)

    def may_use(self, backward: Backward) -> LeafSet:
        """The leaves whose gradient from this backward may change some weights, in ways that we see or do not."""
        if backward.functional:
            return LeafSet.of(backward.reached)
        contributions = self.contributions[backward]
        return LeafSet.union(each.leaves for each in contributions if each.uses or each.read or each.is_exposed)

    def deliveries(self, event: Backward | OptimizerStep) -> list[Delivery]:
        """Those from a backward, or those to a step, in order."""
        return self._deliveries.get(event, [])

    @cached_property
    def _deliveries(self) -> dict[Event, list[Delivery]]:
        pairs: dict[tuple[OptimizerStep, Backward], list[Use]] = defaultdict(list)
        for (update, leaf), uses in self.uses.items():
            if isinstance(update, OptimizerStep) and leaf in update.updated:
                for use in uses:
                    pairs[update, use.backward].append(use)
        found: dict[Event, list[Delivery]] = {}
        for step, backward in sorted(pairs, key=lambda pair: (pair[0].time, pair[1].time)):
            uses = pairs[step, backward]
            leaves = LeafSet.union(self._groups[use.leaf] for use in uses)
            delivery = Delivery(backward, step, leaves, all(use.guard == backward.guard for use in uses))
            for event in (step, backward):
                found.setdefault(event, []).append(delivery)
        return found

    def _replay(self, event: Event) -> None:
        match event:
            case Write():
                self._write(event)
            case Backward(functional=False):
                self._backward(event, event.reached)
            case OptimizerStep():
                self._step(event)
            case Clear():
                self._clear(event)
            case Clip():
                self._clip(event)
            case GradientRead():
                self._read(event)
            case GradientWrite():
                self._change(event)
            case UnseenCall():
                self._unseen(event)

    def _replayed(self, leaves: Iterable[Leaf]) -> list[Leaf]:
        return [leaf for leaf in leaves if leaf in self._groups]

    def _holders(self, leaf: Leaf, guard: Guard) -> Iterator[tuple[Leaf, Guard]]:
        """The leaves that see an in-place change of this leaf's gradient."""
        yield leaf, guard
        for other, shared in self._shared[leaf].items():
            if both := self._logic.and_(guard, shared):
                yield other, both

    def _add(self, leaf: Leaf, pending: _Pending) -> None:
        buffer = self._buffers[leaf]
        buffer.append(pending)
        if len(buffer) > _MAX_PENDING:
            # The commonest call loses a pass, so each loss stays in sight. Its first and last are kept longest.
            calls = [each.contribution.backward.site.node for each in buffer]
            commonest = max(calls, key=calls.count)
            older = [index for index, call in enumerate(calls) if call is commonest][:-1]
            if older:
                del buffer[older[:2][-1]]

    def _backward(self, event: Backward, reached: Mapping[Leaf, Guard]) -> None:
        for leaf in self._replayed(reached):
            reaches = self._logic.and_(event.guard, reached[leaf])
            contribution = Contribution(event, leaf, self._groups[leaf], reaches)
            self.contributions[event].append(contribution)
            for holder, guard in self._holders(leaf, contribution.guard):
                self._add(holder, _Pending(contribution, guard))

    def _use(self, event: Update, leaf: Leaf, buffer: list[_Pending]) -> None:
        for contribution, held, clips in buffer:
            guard = self._logic.and_(held, event.guard)
            if guard:
                self.effective_clips.update(clip for clip in clips if self._logic.and_(guard, clip.guard))
                contribution.first_taken = min(contribution.first_taken, event.time)
                if self._has_room(contribution.uses):
                    use = Use(contribution.backward, event, leaf, guard)
                    contribution.uses.append(use)
                    self.uses[event, leaf].append(use)

    def _has_room(self, uses: list[Use]) -> bool:
        """Uses on paths that exclude each other, as by the optimizers that a flag chooses from, show no repetition."""
        if len(uses) < _MAX_USES:
            return True
        return len(uses) < _MAX_EXCLUSIVE_USES and not any(
            self._logic.and_(uses[-1].guard, each.guard) for each in uses[:-1]
        )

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
        if event.leaf is not None and event.leaf in self._groups and event.node is not None:
            buffer = self._snapshots[event.node] = list(self._buffers[event.leaf])
            for contribution, guard, _ in buffer:
                if seen := self._logic.and_(guard, event.guard):
                    contribution.read = self._logic.or_(contribution.read, seen)
                    contribution.first_taken = min(contribution.first_taken, event.time)

    def _unseen(self, event: UnseenCall) -> None:
        if event.method != "zero_grad":
            for buffer in self._buffers.values():
                for pending in buffer:
                    pending.contribution.is_exposed = True
        # An optimizer that we cannot see steps the unseen network that was just handed gradients.
        given, self._given = self._given, {}
        if event.method == "step" and given:
            self._step(OptimizerStep(event.site, event.time, event.guard, leaves=tuple(given)))

    def _change(self, event: GradientWrite) -> None:
        leaf = event.leaf
        if leaf is None or leaf not in self._groups or event.shares is leaf:
            return
        if event.op.rstrip("_") in CLAMPS:
            self._clip(Clip(event.site, event.time, event.guard, (leaf,)))
        else:
            self._assign(event, leaf)

    def _may_come_back(self, event: GradientWrite, leaf: Leaf) -> bool:
        """Whether a gradient was read, and is now set from data that we lost track of, as when MPI averages it."""
        is_read = any(pending.contribution.read for pending in self._buffers[leaf])
        return is_read and any(node.opaque or node.op == "tensor" for node in origins(event.sources))

    def _assign(self, event: GradientWrite, leaf: Leaf) -> None:
        logic = self._logic
        if leaf.presumed and event.op == "assign":
            self._given[leaf] = None
        readings = self._gradients_in(event.sources)
        if not readings and self._may_come_back(event, leaf):
            return
        if event.op == "assign":
            self._drop(leaf, event.guard, None)
        elif event.op in _OVERWRITES:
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


def _groups(recording: Recording, apart: Iterable[LeafSet]) -> dict[Leaf, LeafSet]:
    histories: dict[Leaf, list[object]] = {leaf: [] for leaf in recording.leaves}
    for event in recording.events:
        if isinstance(event, Backward):
            for leaf, guard in event.reached.items():
                histories[leaf].append((event, guard, leaf in event.doubtful))
        elif isinstance(event, (OptimizerStep, OwnStep, UnseenCall, Clear, Clip)):
            mark = event if len(event.leaves) > 1 or not isinstance(event, Clear) else (event.site.node, event.guard)
            for leaf in event.leaves:
                histories[leaf].append(mark)
        elif isinstance(event, GradientRead) and event.leaf is not None:
            histories[event.leaf].append((event.site.node, ALWAYS))
        elif isinstance(event, GradientWrite) and event.leaf is not None:
            # A gradient that moves between leaves ties those very two together.
            givers = [node.gradient_of for node in origins(event.sources) if node.gradient_of is not None]
            moves = any(giver is not event.leaf for giver in givers)
            for leaf in (event.leaf, *givers):
                histories[leaf].append(leaf if moves else event.site.node)
    handed = {event.leaves for event in recording.events if isinstance(event, Escape)}.union(apart)
    first: dict[tuple[object, ...], Leaf] = {}
    groups: dict[Leaf, list[Leaf]] = defaultdict(list)
    for leaf, history in histories.items():
        if history:
            key = (recording.networks.of_leaf[leaf], *(leaf in each for each in handed), *history)
            groups[first.setdefault(key, leaf)].append(leaf)
    return {leaf: LeafSet.of(group) for leaf, group in groups.items()}
