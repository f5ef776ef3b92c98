"""Losses that draw two values together, and their bootstrapped targets: a reward plus an estimate for another input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node
from gradpath.record.formulas import meaning
from gradpath.record.operations import (
    ARITHMETIC,
    CHOICES,
    CLAMPS,
    CUTS,
    DISTANCES,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    ancestors,
    attached_operand,
    carries_value,
    is_layer,
    operand,
    operation,
    originals,
    producers,
    route,
    weights,
)
from gradpath.record.scores import Scores
from gradpath.record.terms import Term, as_sum, subtrahend_position
from gradpath.record.wording import outside_networks

MAGNITUDES = frozenset({"pow", "square", "abs", "norm", "vector_norm", "cosh"})
_CROSS_ENTROPIES = frozenset({"cross_entropy", "crossentropyloss", "kl_div", "kldivloss"})
_ZEROS = frozenset({"zeros", "zeros_like", "new_zeros"})
_NORMALISERS = frozenset({"softmax", "log_softmax", "logsoftmax"})
_MOVES_MASS = frozenset({"index_add", "scatter_add", "index_put", "put", "setitem", "bmm", "matmul", "einsum"})
_KEEPS_ESTIMATE = RESHAPES | SELECTIONS | CUTS | CHOICES | CLAMPS | REDUCTIONS | ARITHMETIC


class Regression(NamedTuple):
    node: Node
    """The loss function, or the subtraction whose result is squared."""
    left: list[Node]
    right: list[Node]

    def both_ways(self) -> tuple[tuple[list[Node], list[Node]], ...]:
        """The order of the operands does not tell which is the prediction."""
        return (self.left, self.right), (self.right, self.left)


def regressions(nodes: Iterable[Node]) -> Iterator[Regression]:
    seen = set()
    for node in nodes:
        kind = operation(node)
        residuals = _measured(node)
        if kind in DISTANCES and not residuals:
            yield Regression(node, operand(node, 0), operand(node, 1))
        for each in residuals:
            if each not in seen:
                seen.add(each)
                right = subtrahend_position(each)
                yield Regression(each, operand(each, 1 - right), operand(each, right))


def _measured(node: Node) -> list[Node]:
    """The differences whose size a node takes."""
    kind = operation(node)
    if kind in MAGNITUDES:
        return _residuals(node, 0)
    if kind in DISTANCES:
        others = operand(node, 1)
        return _residuals(node, 0) if others and all(meaning(each) in _ZEROS for each in others) else []
    if kind in ("max", "maximum"):
        # A pinball loss is the larger of two multiples of a difference, or the difference times a test of its sign.
        return [each for each in _residuals(node, 0) if each in _residuals(node, 1)]
    if kind != "mul":
        return []
    if operand(node, 0) == operand(node, 1):
        return _residuals(node, 0)
    tested = {each for edge in node.inputs if not edge.flows for each in _tested(edge.node)}
    return [each for at in (0, 1) for each in _residuals(node, at) if each in tested] if tested else []


def _residuals(node: Node, position: int) -> list[Node]:
    return [each for each in ancestors(operand(node, position), _keeps_residual, 60) if operation(each) == "sub"]


def _tested(constant: Node) -> set[Node]:
    """The values on whose sign or size a constant depends."""
    found = ancestors([constant], lambda node, _: not node.attached, 12)
    return originals(each for node in found if operation(node) in ("lt", "le", "gt", "ge") for each in operand(node, 0))


def _keeps_residual(node: Node, edge: Edge) -> bool:
    kind = operation(node)
    if kind in PRODUCTS or kind in ("div", "add"):
        return bool(edge.flows) and not any(other.flows and other.position != edge.position for other in node.inputs)
    return bool(edge.flows) and (kind in RESHAPES or kind in CLAMPS or kind in ("neg", "getitem"))


class Bootstrap(NamedTuple):
    estimates: list[Node]
    """The attached estimates on the reward's side."""
    target: Node | None
    """The operand of the regression that is all target, if there is one."""


def attached_bootstrap(regression: Regression) -> Bootstrap | None:
    left, right = ([node for node in side if node.attached] for side in (regression.left, regression.right))
    is_two_sided = bool(left and right)
    residual = as_sum(left, right, through=CLAMPS if is_two_sided else frozenset())
    outputs = [term for term in residual.terms if producers(term.node)]
    if len({term.sign for term in outputs}) < 2:
        return None
    offsets = [(term.sign, term.parent.site.node) for term in residual.offsets if term.parent is not None]
    offsets += [(sign, regression.node.site.node) for side, sign in ((left, 1), (right, -1)) if not side]
    # The same line adding something to both sides is a change of units, not a reward.
    for sign in sorted({sign for sign, line in offsets if (-sign, line) not in offsets}):
        estimates = [term for term in outputs if term.sign == sign]
        predictions = [term for term in outputs if term.sign != sign]
        rewards = [term.node for term in residual.offsets if term.sign == sign]
        target = _whole_target(left, right, estimates, predictions) if is_two_sided else None
        # With no discount, only a reward beside the estimate tells it from the prediction.
        is_written_out = is_two_sided and (target is None or bool(as_sum([target], through=CLAMPS).offsets))
        looks_ahead = _looks_ahead(estimates, predictions, is_written_out)
        if looks_ahead and _is_of_another_state(estimates, predictions, rewards):
            return Bootstrap([term.node for term in estimates], target)
    return None


def _looks_ahead(estimates: list[Term], predictions: list[Term], is_written_out: bool) -> bool:
    """Whether the terms on the reward's side estimate what follows, and are not part of a fitted difference."""
    estimated, predicted = (
        {layer for term in side for layer in producers(term.node)} for side in (estimates, predictions)
    )
    is_discounted = any(term.is_scaled for term in estimates)
    is_written_as_target = (
        is_written_out and estimated.isdisjoint(predicted) and not all(term.is_scaled for term in predictions)
    )
    # A value is one number a sample. A vector, such as successor features, is bootstrapped only with a discount.
    if all(_is_vector(term.node) for term in estimates):
        is_latent_dynamics = any(weights(b) & a.reach - weights(a) for a in estimated for b in predicted)
        return is_discounted and not is_latent_dynamics and estimated != predicted
    # One forward over a whole trajectory gives both, at different steps.
    are_slices = all(any(operation(term.node) in SELECTIONS for term in side) for side in (estimates, predictions))
    return (is_discounted or is_written_as_target) and (estimated != predicted or are_slices)


def _is_vector(output: Node) -> bool:
    width = output.type.shape[-1] if is_layer(output) and output.type.shape else None
    return type(width) is int and width > 1


def _is_of_another_state(estimates: list[Term], predictions: list[Term], rewards: list[Node]) -> bool:
    """Whether some estimate is of another input than the prediction is, and is added to more than its own input.

    A second output for the same input, such as the policy's own action, and a reconstruction of the data are not.
    """
    fitted = [layer for term in predictions for layer in producers(term.node)]
    added = _data(rewards)

    def is_ahead(layer: Node) -> bool:
        is_reconstruction = bool(added) and added <= _data_behind(layer)
        # One forward over a whole trajectory gives both, at different steps.
        return not is_reconstruction and (layer in fitted or not is_layer(layer) or looks_elsewhere(layer, fitted))

    return any(is_ahead(layer) for term in estimates for layer in producers(term.node))


def _data(nodes: Iterable[Node]) -> set[Node]:
    """What some values are copies of. Two results of unseen code differ, though both come from one action."""

    def is_copy(node: Node) -> bool:
        return bool(node.inputs) and operation(node) in (RESHAPES | CUTS) - {"unknown"}

    found = ancestors(nodes, lambda node, edge: is_copy(node) and carries_value(node, edge))
    return {node for node in found if not is_copy(node)}


def _data_behind(layer: Node) -> set[Node]:
    """The data that go straight into a layer, or into those before it."""
    layers = filter(is_layer, ancestors([layer], limit=100))
    return _data(node for each in layers for node in operand(each, 0) if not node.attached)


def _whole_target(left: list[Node], right: list[Node], estimates: list[Term], predictions: list[Term]) -> Node | None:
    for side, other in ((left, right), (right, left)):
        inside, outside = as_sum(side).spine, as_sum(other).spine
        if all(term.node in inside for term in estimates) and any(term.node in outside for term in predictions):
            return side[0]
    return None


class Projection(NamedTuple):
    """A cross-entropy whose target is a network's distribution, with its mass moved to other bins."""

    loss: Node
    prediction: Node
    target: Node
    layer: Node
    """The call that gives the distribution."""
    move: Node


def projections(nodes: Iterable[Node], scores: Scores) -> Iterator[Projection]:
    for node in nodes:
        kind = operation(node)
        if kind != "mul" and kind not in _CROSS_ENTROPIES:
            continue
        for position in (0, 1) if kind == "mul" else (0,):
            predicted, targets = attached_operand(node, position), operand(node, 1 - position)
            score = scores.of(predicted[0]) if predicted else None
            if not predicted or not targets or (kind == "mul" and not (score and score.is_logarithm)):
                continue
            found = ancestors(targets, _keeps_mass, 200)
            for layer in filter(weights, found):
                way = route(found, layer)
                move = next(filter(_moves_mass, way), None)
                if move and any(operation(each) in _NORMALISERS for each in way):
                    yield Projection(node, predicted[0], way[-1], layer, move)
                    break


def _moves_mass(node: Node) -> bool:
    """By indices, or by a product with a matrix of shares."""
    kind = operation(node)
    is_contraction = kind == "sum" and any(operation(each) == "mul" for each in operand(node, 0))
    adds_in_place = kind == "rebase" and any(operation(each) == "add" for each in operand(node, 1))
    return kind in _MOVES_MASS or is_contraction or adds_in_place


def _keeps_mass(node: Node, edge: Edge) -> bool:
    kind = operation(node)
    keeps = kind in _KEEPS_ESTIMATE or kind in _MOVES_MASS or kind in _NORMALISERS or kind == "exp"
    return keeps and not is_layer(node) and bool(edge.node.influence) and carries_value(node, edge)


def looks_elsewhere(layer: Node, fitted: Iterable[Node]) -> bool:
    """Whether a network was called on other data than those whose outputs are fitted, as a bootstrap's is."""
    inputs = network_inputs(layer)
    return not inputs or all(inputs != network_inputs(each) for each in fitted)


def network_inputs(layer: Node) -> set[Node]:
    """The data that the network of a layer was called on."""
    call = outside_networks(layer.site).node

    def is_inside(node: Node) -> bool:
        return outside_networks(node.site).node is call

    found = ancestors([layer], lambda node, edge: edge.position >= 0 and is_inside(node), 100)
    return _data(node for node in found if not is_inside(node))


def estimating_layers(target: list[Node]) -> Iterator[tuple[Node, Node]]:
    """The layer calls whose output is added to something else in a target, each with that addition.

    The target may be detached, and may have been a Python number or an array on the way.
    """

    def follows(node: Node, edge: Edge) -> bool:
        # The size of an error, such as an intrinsic reward, is no estimate, also if plain numbers compute it.
        keeps = operation(node) in _KEEPS_ESTIMATE and not is_layer(node) and meaning(node) not in MAGNITUDES
        return keeps and bool(edge.node.influence) and carries_value(node, edge)

    def may_add(node: Node) -> bool:
        return operation(node) == "add" or (operation(node) in ("unknown", "tensor") and bool(node.inputs))

    found = ancestors(target, follows)
    for layer in filter(weights, found):
        if addition := next(filter(may_add, route(found, layer)), None):
            yield layer, addition
