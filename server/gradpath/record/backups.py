"""Bellman backups: a prediction that is fitted to something added to a discounted estimate."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from math import isclose
from typing import NamedTuple

from gradpath.autograd.graph import Node, Signal
from gradpath.autograd.types import AxisKind
from gradpath.domain.values import List, Slice
from gradpath.record.calls import MOVES_ROWS
from gradpath.record.formulas import addends, as_product, carried, is_copy, meaning, operands, sign
from gradpath.record.operations import (
    CHOICES,
    CLAMPS,
    JOINS,
    REDUCTIONS,
    is_layer,
    last_layers,
    operand,
    operation,
    producers,
)
from gradpath.record.regressions import Projection, Regression
from gradpath.record.signals import Mask, Signals

EXTREMES = frozenset({"min", "max", "minimum", "maximum"})
LEAST_DISCOUNT = 0.5
_MAX_VISITS = 200
_KEEPS_ESTIMATE = CHOICES | CLAMPS | REDUCTIONS


class Part(NamedTuple):
    """Something that a target is a weighted sum of. For an estimate, `node` is the last layer of the call."""

    node: Node
    discount: float = 1.0
    """The product of the numbers that we know."""
    is_exact: bool = True
    sign: int = 1
    """0 if we cannot tell."""
    addition: Node | None = None
    """The outermost sum that it is in."""
    choice: Node | None = None
    """The minimum or maximum of it and another estimate."""
    choosers: tuple[Node, ...] = ()
    """The indices that select from it, and the probabilities that weight it."""
    is_moved: bool = False
    """It was indexed or stored, so it may stand for another step than the one that it was computed for."""
    is_cut: bool = False
    """It is dropped at the end of an episode."""
    is_only_at_end: bool = False
    selection: Node | None = None
    """The operation that takes or leaves it by whether the episode ends, if that is no product."""
    is_beside_reward: bool = False
    """The reward is added to it whole, so a factor of it that we cannot see is a discount."""

    @property
    def is_discounted(self) -> bool:
        is_scaled = self.discount < 1 or self.is_cut or (self.is_beside_reward and not self.is_exact)
        return self.discount >= LEAST_DISCOUNT and is_scaled


class Fit(NamedTuple):
    """A regression of a network's output on a target that has the reward or a discounted estimate in it."""

    node: Node
    predictions: list[Node]
    """The last layers of the fitted calls."""
    target: list[Node]
    estimates: list[Part]
    bonuses: list[Part]
    """The log-probabilities in the target."""
    is_rewarded: bool


def fits(regression: Regression, signals: Signals) -> Iterator[Fit]:
    for prediction, target in regression.both_ways():
        layers = [each for node in prediction if node.attached for each in producers(node) if is_layer(each)]
        if layers and not signals.reward(prediction):
            is_rewarded, parts = signals.reward(target) == 1, parts_of(target, signals)
            is_whole = any(each.node.signal is Signal.REWARD and each.is_exact and each.discount == 1 for each in parts)
            outputs = (each for each in parts if is_layer(each.node) and each.addition and not _is_averaged(each))
            estimates = [each._replace(is_beside_reward=is_whole) for each in outputs]
            bonuses = [each for each in parts if meaning(each.node) == "log_prob"]
            if is_rewarded or any(each.is_discounted for each in estimates):
                yield Fit(regression.node, layers, target, estimates, bonuses, is_rewarded)


def projected(projection: Projection) -> Fit:
    """A distributional target, whose discount is in where the mass is moved to."""
    estimate = Part(projection.layer, LEAST_DISCOUNT)
    return Fit(projection.loss, last_layers([projection.prediction])[:1], [projection.target], [estimate], [], False)


def parts_of(target: list[Node], signals: Signals) -> list[Part]:
    """Each value on the way from a target down to its rewards and estimates."""
    found, seen = [Part(node) for node in target], set(target)
    for each in found:
        if len(found) > _MAX_VISITS:
            return [part._replace(is_moved=True) for part in found]
        for nodes, inner in _inside(each, signals):
            found += [inner._replace(node=node) for node in nodes if node not in seen]
            seen.update(nodes)
    return found


def _inside(part: Part, signals: Signals) -> Iterator[tuple[list[Node], Part]]:
    node, kind = part.node, meaning(part.node)
    if is_layer(node):
        return
    if kind == "mul":
        yield from _factors(part, signals)
    elif terms := addends(node):
        addition = part.addition or (None if kind == "neg" else node)
        yield from ((each.nodes, part._replace(addition=addition, sign=part.sign * sign(way))) for each, way in terms)
    elif arms := signals.arms(node):
        yield from ((nodes, _masked(part._replace(selection=node), mask)) for nodes, mask in arms)
    elif kind in EXTREMES and (all(each.nodes for each in operands(node)) or _is_over_join(node)):
        yield carried(node), part._replace(choice=node)
    elif kind == "gather" or _picks_feature(node):
        indices = tuple(edge.node for edge in node.inputs if edge.position > 0)
        yield carried(node), part._replace(choosers=part.choosers + indices)
    elif node.op == "rebase":
        yield operand(node, 1) or carried(node), part
    elif is_copy(node) or kind in _KEEPS_ESTIMATE:
        yield carried(node), part._replace(is_moved=part.is_moved or operation(node) in MOVES_ROWS)


def _is_over_join(extreme: Node) -> bool:
    return any(operation(each) in JOINS for each in operand(extreme, 0))


def _masked(part: Part, mask: Mask) -> Part:
    is_only_at_end = part.is_only_at_end or mask.keeps_only_end
    return part._replace(is_cut=part.is_cut or mask.cuts_at_end, is_only_at_end=is_only_at_end)


def _factors(part: Part, signals: Signals) -> Iterator[tuple[list[Node], Part]]:
    product, weights, masks, unsigned = signals.factors(part.node)
    scaled = part._replace(
        discount=part.discount * product.coefficient,
        is_exact=part.is_exact and product.is_exact,
        choosers=part.choosers + weights,
        is_moved=part.is_moved or part.node.op == "unknown",
    )
    scaled = reduce(_masked, masks, scaled)
    for factor in product.factors:
        is_known = all(each is factor for each in unsigned)
        yield [factor], scaled._replace(sign=part.sign * sign(product.coefficient) * is_known)


def _picks_feature(node: Node) -> bool:
    """Whether a subscript keeps each row where it is, as `q[:, 0]`, `q[:, None]` and `q[rows, best]` do."""
    key = node.arguments.get(1) if node.arguments and node.op == "__getitem__" else None
    if type(key) is not List or key.kind != "tuple" or not key.is_exact or len(key.entries) != 2:
        return False
    (rows, column), (whole, *_) = key.elements, operand(node, 0)
    if column is None:
        return rows == Slice()
    axes = whole.type.axes or ()
    is_counting = any(meaning(each) == "arange" for each in operand(node, 1))
    has_features = len(axes) > 1 and (axes[1].kind is AxisKind.FEATURES or axes[1].size == 1)
    return has_features and (rows == Slice() or is_counting)


def _is_averaged(estimate: Part) -> bool:
    """Whether the sum is a weighted mean of an old estimate and a new one."""
    parts = addends(estimate.addition) if estimate.addition else []
    return isclose(sum(as_product(part.nodes[0]).coefficient if part.nodes else 1 for part, _ in parts), 1)
