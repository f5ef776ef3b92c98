"""Which containers are buffers: those that are made first, and filled as networks run."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property

from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.domain.values import Dict, List, Value
from gradpath.record.recording import Recording
from gradpath.record.wording import outside_networks

_REWRITES = frozenset({"setitem", "pick", "rebase", "to", "__getitem__"})


def identity(holder: Value) -> Value:
    return holder.base or holder if isinstance(holder, Tensor) else holder


class Buffers:
    def __init__(self, recording: Recording) -> None:
        self._nodes = recording.nodes
        self._allocations: dict[Tensor, Node] = {}
        self.contents: dict[Value, list[tuple[Node, Store]]] = {}
        """What was put in each list, dictionary or tensor, be it a buffer or not."""
        seen = set()
        for node in recording.nodes:
            for store in node.stores:
                # A tensor that is changed in place hands its stores on to its next node.
                if isinstance(store.holder, (List, Dict, Tensor)) and (node.time <= store.time or store not in seen):
                    seen.add(store)
                    self.contents.setdefault(identity(store.holder), []).append((node, store))

    @cached_property
    def _network_calls(self) -> list[int]:
        return [node.time for node in self._nodes for edge in node.inputs if edge.node.leaf is not None]

    def keeps(self, store: Store) -> bool:
        """Whether a store is into a buffer, as opposed to a container that serves one computation."""
        holder = identity(store.holder)
        if isinstance(holder, Tensor):
            allocation = self._allocation(holder)
            if allocation.influence:
                return False
            made = allocation.time
        elif isinstance(holder, (List, Dict)) and store.site.frame.module.is_user_code:
            made = holder.time
        else:
            return False
        calls = self._network_calls
        if bisect_right(calls, made) == bisect_right(calls, store.time):
            return False
        return outside_networks(store.site).node is store.site.user().node

    def _allocation(self, tensor: Tensor) -> Node:
        if tensor not in self._allocations:
            node = tensor.node
            while node.op in _REWRITES and node.inputs:
                node = min(node.inputs, key=lambda edge: (edge.position != 0, edge.node.time)).node
            self._allocations[tensor] = node
        return self._allocations[tensor]
