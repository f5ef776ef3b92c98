"""Bellman backups: a prediction that is fitted to something added to a discounted estimate."""

from __future__ import annotations

from math import isclose
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node
from gradpath.record.formulas import addends, as_product, carried, is_copy, meaning, operands
from gradpath.record.networks import Networks
from gradpath.record.operations import (
    CHOICES,
    CLAMPS,
    CUTS,
    JOINS,
    REDUCTIONS,
    SELECTIONS,
    ancestors,
    is_layer,
    operation,
    producers,
)
from gradpath.record.regressions import Regression
from gradpath.record.signals import Signals

_MAX_VISITS = 200
_LEAST_DISCOUNT = 0.5
_KEEPS_ESTIMATE = CHOICES | CLAMPS | REDUCTIONS
_MOVES_ROWS = (SELECTIONS - {"gather"}) | {"roll", "flip", "setitem", "pick", "summary", "unknown", "tensor", "rebase"}


class Estimate(NamedTuple):
    node: Node
    """The last layer of the call that gives it."""
    discount: float = 1.0
    addition: Node | None = None
    """The outermost sum that it is in."""
    choice: Node | None = None
    """The minimum or maximum of it and another estimate."""
    is_moved: bool = False
    """It was indexed or stored, so it may stand for another step than the one that it was computed for."""
    is_cut: bool = False
    """It is dropped at the end of an episode."""

    @property
    def is_discounted(self) -> bool:
        return _LEAST_DISCOUNT <= self.discount < 1


class Fit(NamedTuple):
    """A regression of a network's output on a target that has the reward or a discounted estimate in it."""

    node: Node
    predictions: list[Node]
    """The last layers of the fitted calls."""
    estimates: list[Estimate]
    is_rewarded: bool


def fits(regression: Regression, signals: Signals) -> list[Fit]:
    found = []
    for prediction, target in regression.both_ways():
        layers = [each for node in prediction if node.attached for each in producers(node) if is_layer(each)]
        if layers and not signals.reward(prediction):
            is_rewarded = signals.reward(target) == 1
            estimates = [each for each in _estimates(target, signals) if each.addition and not _is_averaged(each)]
            if is_rewarded or any(each.is_discounted for each in estimates):
                found.append(Fit(regression.node, layers, estimates, is_rewarded))
    return found


def _estimates(target: list[Node], signals: Signals) -> list[Estimate]:
    pending = [Estimate(node) for node in target]
    seen = set(target)
    for each in pending:
        if len(pending) > _MAX_VISITS:
            return [each._replace(is_moved=True) for each in pending if is_layer(each.node)]
        nodes, inner = _parts(each, signals)
        pending += [inner._replace(node=node) for node in nodes if node not in seen]
        seen.update(nodes)
    return [each for each in pending if is_layer(each.node)]


def _parts(estimate: Estimate, signals: Signals) -> tuple[list[Node], Estimate]:
    node, kind = estimate.node, meaning(estimate.node)
    if is_layer(node):
        return [], estimate
    if kind == "mul":
        product = as_product(node)
        is_cut = any((mask := signals.mask([each])) and mask.cuts_at_end for each in product.factors)
        return product.factors, estimate._replace(
            discount=estimate.discount * product.coefficient,
            is_cut=estimate.is_cut or is_cut,
            is_moved=estimate.is_moved or node.op == "unknown",
        )
    if kind in ("add", "sub"):
        return carried(node), estimate._replace(addition=estimate.addition or node)
    if kind in ("min", "max", "minimum", "maximum") and all(part.nodes for part in operands(node)):
        return carried(node), estimate._replace(choice=node)
    if is_copy(node) or kind in _KEEPS_ESTIMATE:
        return carried(node), estimate._replace(is_moved=estimate.is_moved or operation(node) in _MOVES_ROWS)
    return [], estimate


def _is_averaged(estimate: Estimate) -> bool:
    """Whether the sum is a weighted mean of an old estimate and a new one."""
    parts = addends(estimate.addition) if estimate.addition else []
    return isclose(sum(as_product(part.nodes[0]).coefficient if part.nodes else 1 for part, _ in parts), 1)


class Call(NamedTuple):
    """One evaluation of a network."""

    layers: list[str]
    """Equal for a network and its copy."""
    inputs: list[Node]


def call_of(last: Node, networks: Networks) -> Call:
    """The call that ends with a layer."""

    def network_of(layer: Node) -> object:
        return next((networks.of_leaf[e.node.leaf] for e in layer.inputs if e.position < 0 and e.node.leaf), None)

    def is_own(node: Node) -> bool:
        return is_layer(node) and network_of(node) is network_of(last)

    def is_inside(node: Node, edge: Edge) -> bool:
        is_foreign = is_layer(node) and network_of(node) not in (None, network_of(last))
        return edge.position >= 0 and operation(node) not in CUTS and not is_foreign

    layers = sorted(filter(is_own, ancestors([last], is_inside, _MAX_VISITS)), key=lambda node: node.time)
    return Call([each.op for each in layers], _given(layers[0]) if layers else [])


def _given(node: Node) -> list[Node]:
    """The tensors that were joined, cast or rescaled to make the operands of a node, in order."""
    found = []
    for inner in carried(node):
        kind = operation(inner)
        is_rescaled = kind in ("mul", "div") and any(part.number for part in operands(inner))
        is_cast = is_copy(inner) and kind not in _MOVES_ROWS | SELECTIONS | {"output"} and bool(inner.inputs)
        found += _given(inner) if is_rescaled or is_cast or kind in JOINS else [inner]
    return found
