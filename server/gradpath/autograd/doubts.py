"""Holds back the faults that depend on whether a network is frozen, once unseen code has had that network."""

from __future__ import annotations

from bisect import insort
from dataclasses import replace

from gradpath.autograd.events import Escape
from gradpath.autograd.faults import Cause, Fault, MissingGraph, NeedsGraph
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.guards import ALWAYS


class Doubts:
    """Unseen code may freeze a network, or thaw one. Those that the program trains are taken not to be frozen."""

    def __init__(self, faults: list[Fault[Cause]]) -> None:
        self._faults = faults
        self._first_escapes: list[tuple[LeafSet, Escape]] = []
        self.handed = self._trained = NO_LEAVES

    def hand_over(self, escape: Escape, leaves: LeafSet) -> None:
        if not leaves <= self.handed:
            self._first_escapes.append((leaves, escape))
            self.handed |= leaves

    def settle(self, leaves: LeafSet) -> None:
        """The program itself has just said whether these require grad."""
        self.handed -= leaves

    def trains(self, leaves: LeafSet) -> None:
        """The program means to train these, so the faults that only their freezing would prevent stand."""
        if leaves <= self._trained:
            return
        self._trained |= leaves
        for _, escape in self._first_escapes:
            for fault in [fault for fault in escape.undecided if fault.node.reach & leaves]:
                escape.undecided.remove(fault)
                insort(self._faults, _assuming(fault, escape), key=lambda each: each.time)

    def report(self, fault: Fault[Cause]) -> None:
        deciding = self._deciding(fault) if self.handed else NO_LEAVES
        escape = next((escape for leaves, escape in self._first_escapes if leaves & deciding), None)
        if escape is None:
            self._faults.append(fault)
        elif isinstance(fault.cause, NeedsGraph) and deciding & self._trained:
            self._faults.append(_assuming(fault, escape))
        else:
            escape.undecided.append(fault)

    def _deciding(self, fault: Fault[Cause]) -> LeafSet:
        """The leaves by freezing or thawing which unseen code could have prevented a fault."""
        node = fault.node
        if isinstance(fault.cause, NeedsGraph) and node.reach <= self.handed:
            return node.reach
        if isinstance(fault.cause, MissingGraph):
            return LeafSet.of(leaf for leaf in uncut_behind(node, self.handed) if leaf.tensor.trainable != ALWAYS)
        return NO_LEAVES


def uncut_behind(start: Node, among: LeafSet) -> list[Leaf]:
    """Those of the leaves, frozen or not, that a value was computed from, but for those behind a visible cut."""
    seen, pending = {start}, [start]
    while pending:
        node = pending.pop()
        for source, _, flows, _ in node.inputs if node.cut is None else ():
            if source not in seen and source.influence & among and (flows or not source.attached):
                seen.add(source)
                pending.append(source)
    return [node.leaf for node in seen if node.leaf and node.leaf in among]


def _assuming(fault: Fault[Cause], escape: Escape) -> Fault[Cause]:
    return replace(fault, assumption=fault.assumption or f"`{escape.site.user().text}` freezes no weights")
