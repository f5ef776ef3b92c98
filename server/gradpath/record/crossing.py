"""Where the graph of a failing backward meets an older one, and what the older part is to the new loss."""

from __future__ import annotations

import ast
from bisect import bisect_right
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import Fault, FreedGraph, StaleSave
from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import Holder, Instance, List
from gradpath.record.crashes import about_to_step
from gradpath.record.operations import BOOKKEEPING, ancestors, flowing
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import outside_networks


class Reuse(Enum):
    """How a freed graph comes to be differentiated again."""

    SAME_LOSS = auto()
    SHARED = auto()
    NEVER_CLEARED = auto()
    BUFFER = auto()
    CARRIED_OVER = auto()
    KEPT = auto()
    OUTSIDE_LOOP = auto()


class Crossing:
    """Where the graph of a failing backward enters the part that was built before the culprit ran."""

    def __init__(self, recording: Recording, fault: Fault[FreedGraph | StaleSave]) -> None:
        assert fault.culprit is not None and fault.backward is not None
        self._recording, self._training, self.route = recording, recording.view(Training), fault.route
        self.backward, self.node, self.culprit = fault.backward, fault.node, fault.culprit
        split = next((i for i, node in enumerate(self.route) if node.time < self.culprit.time), len(self.route) - 1)
        self.fresh = [node for node in self.route[:split] if node.op not in BOOKKEEPING]
        """The operations made after the culprit, from the loss back."""
        self.old = self.route[split:]
        self.carrier = next((node for node in self.old if node.stores), self.old[0])
        """The older value that the newer operations use."""
        stores = [(node, store) for node in self.old for store in reversed(node.stores) if _keeps(store, node)]
        if any(node.site.node is self.carrier.site.node for node in self.fresh):
            # The next pass takes the value in directly, so a container that it has replaced plays no part.
            later = [store for node in self.fresh for store in node.stores]
            stores = [(node, store) for node, store in stores if not _is_replaced(store, later)]
        self.kept = stores[0][0] if stores else None
        """The value that a container keeps, if there is one on the way."""
        self.store = stores[0][1] if stores else None
        self.previous = next(reversed(self._training.events(Backward, before=self.culprit.time + 1)), None)
        """The culprit if it is a backward, or else the last one before it."""

    def site_of(self, node: Node) -> Site:
        while node.op in ("pick", "rebase") and node in self.route[:-1]:
            node = self.route[self.route.index(node) + 1]
        return outside_networks(node.site, self.backward.site)

    def is_stored(self, node: Node) -> bool:
        """Whether the value is the one in the container, or went into it."""
        return self.kept is not None and node.time <= self.kept.time

    def is_held_fixed(self, node: Node) -> bool:
        """Whether the failing loss takes the value in as a target, a weight or an old policy."""
        steps = pairwise(self.route[: self.route.index(node) + 1])
        return any(source not in self._predictions(user) for user, source in steps)

    def is_old_policy(self, node: Node) -> bool:
        """Whether the failing loss takes the value in as the denominator of a ratio to a newer probability."""
        return any(
            all(new is not source and new.time > node.time for new in self._predictions(user))
            for user, source in pairwise(self.route[: self.route.index(node) + 1])
            if self._training.roles.is_ratio(user) and user.time > self.culprit.time
        )

    def was_old_policy(self) -> bool:
        """Whether the backward that freed the graph went through it only as the denominator of a ratio."""
        return isinstance(self.culprit, Backward) and any(
            {edge.position for edge in flowing(ratio) if self.node in ancestors([edge.node])} == {1}
            for ratio in filter(self._training.roles.is_ratio, self.culprit.nodes)
        )

    def _predictions(self, user: Node) -> list[Node]:
        return [edge.node for edge in self._training.roles.predictions(user)]

    @cached_property
    def reuse(self) -> Reuse | None:
        """None if the culprit is a write."""
        earlier, carrier, nodes = self.culprit, self.carrier, self._recording.nodes
        if not isinstance(earlier, Backward):
            return None
        repeats = call_string(earlier.site) == call_string(self.backward.site)
        if self.route[0] in earlier.roots:
            return Reuse.SAME_LOSS
        if repeats and self.route[0].time < earlier.time:
            return Reuse.SHARED  # One line differentiates several losses that were all computed before.
        later = nodes[bisect_right(nodes, earlier.time, key=lambda node: node.time) :]
        if self.kept and self.store and repeats:
            if type(self.store.holder) is not List:
                return Reuse.BUFFER
            if any(each.site.node is self.kept.site.node for each in later):
                is_trained = self.kept.reach & about_to_step(self._recording, earlier.time)
                return Reuse.NEVER_CLEARED if is_trained else Reuse.BUFFER
        if any(node.site.node is carrier.site.node for node in self.fresh):
            return Reuse.CARRIED_OVER
        if not repeats or not self.fresh:
            return Reuse.SHARED
        again = (each for each in later if each.site.node is carrier.site.node and each.time < self.backward.time)
        is_made_again = any(call_string(each.site) == call_string(carrier.site) for each in again)
        return Reuse.KEPT if is_made_again else Reuse.OUTSIDE_LOOP


def _is_replaced(store: Store, later: list[Store]) -> bool:
    holders = [each.holder for each in later if each.site.node is store.site.node]
    return bool(holders) and all(holder is not store.holder for holder in holders)


def _keeps(store: Store, node: Node) -> bool:
    """A container made for the value, as by a comprehension or a `return`, is not a place where it is kept."""
    holder = store.holder
    if not isinstance(holder, Holder) or type(holder) is Instance:
        return isinstance(holder, Tensor)
    is_put_in = type(holder) is List or isinstance(store.site.node, (ast.Subscript, ast.Attribute, ast.AugAssign))
    return holder.time < node.time and is_put_in
