"""Why a value that is differentiated has no graph."""

from __future__ import annotations

import heapq

from gradpath.autograd.faults import Fault, MissingGraph, PlainInput, UnusedInput
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import Distribution
from gradpath.domain.values import Instance
from gradpath.record.crashes import about_to_step
from gradpath.record.operations import is_layer
from gradpath.record.recording import Recording

_MAX_SEARCH = 400
_MAX_CUTS = 3


class Disconnection:
    def __init__(self, recording: Recording, fault: Fault[MissingGraph]) -> None:
        self.fault, cause = fault, fault.cause
        stepped = about_to_step(recording, fault.time) & fault.node.influence
        self.wanted = cause.leaves if isinstance(cause, UnusedInput) else stepped or LeafSet.of(recording.leaves)
        """The leaves that the gradient is for. A cut on the way to others is not the cause."""
        self.cuts = [] if isinstance(cause, PlainInput) else self._newest_cuts(fault.node)
        """The newest operations at which an input with a graph to those leaves gave a result without."""

    def _newest_cuts(self, root: Node) -> list[Node]:
        cuts: list[Node] = []
        frozen: list[Node] = []
        queue, seen = [(-root.time, 0, root)], {root}
        while queue and len(seen) < _MAX_SEARCH and len(cuts) < _MAX_CUTS:
            node = heapq.heappop(queue)[2]
            if node.op != "pick" and any(map(self._is_cut, node.inputs)):
                if node.cut or not is_layer(node) or any(edge.node.attached for edge in node.inputs):
                    cuts.append(node)
                    continue
                # A frozen network passes gradient on, so it is the cut only if nothing behind it was cut.
                frozen.append(node)
            for edge in node.inputs:
                if edge.node not in seen and edge.node.influence & self.wanted:
                    seen.add(edge.node)
                    heapq.heappush(queue, (-edge.node.time, len(seen), edge.node))
        return cuts or frozen[:_MAX_CUTS]

    def _is_cut(self, edge: Edge) -> bool:
        requires_grad = edge.node.attached or (edge.node.leaf and edge.node.leaf.tensor.trainable)
        return bool(requires_grad and edge.node.reach & self.wanted) and edge.flows != edge.present


def is_discrete_draw(node: Node) -> bool:
    """Whether it is a sample of a distribution that has no `rsample`."""
    state = node.owner.state if isinstance(node.owner, Instance) else None
    return node.op.endswith(".sample") and isinstance(state, Distribution) and not state.has_rsample
