"""Collects the parts of a gradient map, and leaves out those that would only crowd it."""

from __future__ import annotations

from dataclasses import replace

from gradpath.domain.sites import Site
from gradpath.explain.wording import one_line
from gradpath.results import GradientMap, MapEdge, MapNode, Span

HOLDS = "holds"
"""The label of an optimizer's edge, if it was not seen to step."""
_DELIBERATE_CUTS = frozenset({"no_grad", "inference_mode", "set_grad_enabled", "detach", ".data"})


class Picture:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str, Span | None], MapNode] = {}
        self._edges: dict[tuple[str, str, str], MapEdge] = {}
        self._trained: set[tuple[str, str]] = set()

    def node(self, kind: str, label: str, span: Span | None, has_finding: bool = False) -> str:
        # One attribute that the arms of a branch set in different ways is still one thing to the reader.
        is_attribute = kind != "loss" and "." in label
        key = (kind, label, None if kind == "buffer" or is_attribute else span)
        node = self._nodes.setdefault(key, MapNode(f"n{len(self._nodes) + 1}", kind, one_line(label), span))
        if has_finding:
            self._nodes[key] = replace(node, has_finding=True)
        return node.id

    def edge(self, source: str, target: str, kind: str, label: str, site: Site, has_finding: bool = False) -> None:
        """Of the edges of one kind between two nodes, the most telling is kept."""
        known = self._edges.get((source, target, kind))
        if source != target and (known is None or _rank(has_finding, label) > _rank(known.has_finding, known.label)):
            edge = MapEdge(source, target, kind, one_line(label), site.user().span, has_finding)
            self._edges[source, target, kind] = edge

    def trains(self, loss: str, network: str) -> None:
        """Some step may use the gradient that the loss sends to the network."""
        self._trained.add((loss, network))

    def _is_unused(self, edge: MapEdge, nodes: dict[str, MapNode]) -> bool:
        ends = (nodes[edge.source].kind, nodes[edge.target].kind)
        return (
            edge.kind == "gradient" and ends == ("loss", "network") and (edge.source, edge.target) not in self._trained
        )

    def finished(self) -> GradientMap:
        nodes = {node.id: node for node in self._nodes.values()}
        copies = {edge.target for edge in self._edges.values() if edge.kind == "copy"}
        edges = [
            replace(edge, is_unused=self._is_unused(edge, nodes))
            for edge in self._edges.values()
            if self._tells(edge, nodes, copies)
        ]
        while True:
            sources, targets = {edge.source for edge in edges}, {edge.target for edge in edges}
            idle = [node.id for node in nodes.values() if _is_idle(node, node.id in sources, node.id in targets)]
            if not idle:
                return GradientMap(tuple(nodes.values()), tuple(edges))
            nodes = {key: node for key, node in nodes.items() if key not in idle}
            edges = [edge for edge in edges if edge.source in nodes and edge.target in nodes]

    def _tells(self, edge: MapEdge, nodes: dict[str, MapNode], copies: set[str]) -> bool:
        if edge.kind == "update":
            return edge.has_finding or edge.label != HOLDS or edge.target not in copies
        if edge.kind != "cut":
            return True
        from_buffer = nodes[edge.source].kind == "buffer"
        beside = self._edges.get((edge.source, edge.target, "gradient"))
        if beside is not None:
            is_deliberate = edge.label in _DELIBERATE_CUTS and not from_buffer
            return (is_deliberate or edge.has_finding) and not (beside.has_finding and edge.has_finding)
        # Each observation follows from an earlier action, which would tie every buffer to every other.
        return not (from_buffer and nodes[edge.target].kind == "buffer")


def _rank(has_finding: bool, label: str) -> tuple[bool, bool, bool]:
    return has_finding, label != HOLDS, label in _DELIBERATE_CUTS


def _is_idle(node: MapNode, leads_on: bool, is_used: bool) -> bool:
    """A buffer is shown if it lies between a loss and a network."""
    if node.has_finding:
        return False
    return not (leads_on and is_used) if node.kind == "buffer" else node.kind == "optimizer" and not leads_on
