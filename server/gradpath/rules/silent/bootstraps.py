"""Finds regressions onto a bootstrapped target: a reward plus a network's estimate for another input."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node
from gradpath.rules.silent import algebra
from gradpath.rules.silent.algebra import (
    CHOICES,
    CLAMPS,
    CUTS,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    SUMS,
    Regression,
    Term,
    is_layer,
    name,
)

_KEEPS_ESTIMATE = RESHAPES | SELECTIONS | CUTS | CHOICES | CLAMPS | REDUCTIONS | PRODUCTS | SUMS | {"neg", "truediv"}


class Bootstrap(NamedTuple):
    estimates: list[Term]
    """The attached estimates on the reward's side."""
    target: Node | None
    """The operand of the regression that is all target, if there is one."""


def attached_bootstrap(regression: Regression) -> Bootstrap | None:
    sides = [[node for node in side if node.attached] for side in (regression.left, regression.right)]
    roots = [(node, sign) for side, sign in zip(sides, (1, -1), strict=True) for node in side]
    total = algebra.as_sum(roots, through=CLAMPS if all(sides) else frozenset())
    terms = [term for term in total.terms if algebra.producers(term.node)]
    if len({term.sign for term in terms}) < 2:
        return None
    offsets = [(term.sign, term.parent.site.node) for term in total.offsets if term.parent is not None]
    offsets += [(sign, regression.node.site.node) for side, sign in zip(sides, (1, -1), strict=True) if not side]
    # The same line adding something to both sides is a change of units, not a reward.
    rewards = {sign for sign, line in offsets if (-sign, line) not in offsets}
    for sign in sorted(rewards):
        estimates = [term for term in terms if term.sign == sign]
        predictions = [term for term in terms if term.sign != sign]
        # Without a discount, only a target that is written out as one tells it from a fitted difference.
        if not any(term.scaled for term in estimates) and (
            not all(sides) or _outputs(estimates) & _outputs(predictions) or all(term.scaled for term in predictions)
        ):
            continue
        if _outputs(estimates) == _outputs(predictions) and not _are_slices(estimates, predictions):
            continue
        return Bootstrap(estimates, _target(sides, estimates, predictions))
    return None


def _outputs(terms: list[Term]) -> set[Node]:
    return {layer for term in terms for layer in algebra.producers(term.node)}


def _are_slices(*sides: list[Term]) -> bool:
    """One forward over a whole trajectory gives both, at different steps."""
    return all(any(name(term.node) in SELECTIONS for term in side) for side in sides)


def _target(sides: list[list[Node]], estimates: list[Term], predictions: list[Term]) -> Node | None:
    if not all(sides):
        return None
    for side, other in (sides, sides[::-1]):
        inside, outside = (algebra.as_sum((node, 1) for node in nodes).spine for nodes in (side, other))
        if all(term.node in inside for term in estimates) and any(term.node in outside for term in predictions):
            return side[0]
    return None


def supplying_layers(target: list[Node], bits: int) -> Iterator[tuple[Node, Node]]:
    """The layer calls among `bits` whose output is added to something else in a target, each with that addition.

    The target may be detached, and may have been a Python number or an array on the way.
    """

    def follows(node: Node, edge: Edge) -> bool:
        keeps = name(node) in _KEEPS_ESTIMATE and not is_layer(node)
        return keeps and bool(edge.node.influence & bits) and algebra.carries_value(node, edge)

    found = algebra.ancestors(target, follows)
    for node in found:
        if is_layer(node) and algebra.weights(node) & bits:
            addition = next((each for each in algebra.route(found, node) if _may_add(each)), None)
            if addition is not None:
                yield node, addition


def _may_add(node: Node) -> bool:
    return name(node) == "add" or (name(node) in ("unknown", "tensor") and bool(node.inputs))
