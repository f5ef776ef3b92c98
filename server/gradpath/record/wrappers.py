"""Which faults an unseen decorator or context manager would prevent if it switched the grad mode."""

from __future__ import annotations

import ast
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import Cause, Fault, InferenceTensor, InferenceUse, MissingGraph, NeedsGraph
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.record.operations import ancestors
from gradpath.record.recording import Recording


def deciding_wrapper(recording: Recording, fault: Fault[Cause]) -> Site | None:
    """One that would prevent a fault by switching the grad mode, and that the program could then do with."""
    if isinstance(fault.cause, MissingGraph):
        behind = ancestors([fault.node], lambda node, edge: node.cut is None and edge.node.influence)
        return next((node.wrappers[-1] for node in behind if node.cut and node.wrappers), None)
    return next((each for each in _sparing(fault) if each.node not in recording.view(_needed)), None)


def _sparing(fault: Fault[Cause]) -> list[Site]:
    """Those that would prevent a fault if they turned gradients off."""
    cause = fault.cause
    if isinstance(cause, NeedsGraph):
        return [*fault.wrappers, *_sources_of_graph(fault.node)]
    if isinstance(cause, InferenceTensor):
        return [*fault.wrappers] if cause.use is InferenceUse.SAVED else []
    on_route = [each for node in fault.route for each in node.wrappers]
    return [*on_route, *_sources_of_graph(fault.node)] if fault.backward else []


def _needed(recording: Recording) -> set[ast.AST]:
    """The wrappers that leave gradients on, or else some backward would find no graph."""
    backwards = {event.site.node: event for event in recording.events if isinstance(event, Backward)}
    return {each.node for event in backwards.values() for root in event.roots for each in _sources_of_graph(root)}


def _sources_of_graph(start: Node) -> list[Site]:
    """The wrappers inside which every way from a value to a leaf has a node."""
    if not start.attached:
        return []
    met = {each.node: each for node in ancestors([start], limit=inf) for each in node.wrappers}

    def can_avoid(wrapper: ast.AST) -> bool:
        outside = ancestors([start], lambda node, edge: edge.flows and not _is_inside(node, wrapper), inf)
        return any(node.leaf for node in outside)

    return [site for wrapper, site in met.items() if not can_avoid(wrapper)]


def _is_inside(node: Node, wrapper: ast.AST) -> bool:
    return any(each.node is wrapper for each in node.wrappers)
