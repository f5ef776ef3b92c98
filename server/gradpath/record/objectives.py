"""What one loss is made of. A fact about an objective that a rule needs belongs here."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.operations import (
    ARITHMETIC,
    CHOICES,
    CLAMPS,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    ancestors,
    attached_operand,
    flowing,
    is_layer,
    last_layers,
    operand,
    operation,
    weights,
)
from gradpath.record.regressions import (
    Projection,
    Regression,
    looks_elsewhere,
    network_inputs,
    projections,
    regressions,
)
from gradpath.record.scores import Kind, Score, Scores
from gradpath.record.terms import Sum, as_sum

_KEEPS_LOG_RATIO = RESHAPES | CLAMPS | REDUCTIONS
_POOLS_TERMS = RESHAPES | SELECTIONS | REDUCTIONS | CHOICES | CLAMPS | ARITHMETIC


class Weighting(NamedTuple):
    """A product of an action's attached log-probability, or of its ratio, and another factor."""

    product: Node
    scored: Node
    score: Score
    factors: list[Node]
    """What the other factor can be. Empty for a plain number."""


class Ratio(NamedTuple):
    """A quotient of two attached probabilities of given actions, or the exponentiated difference of their logs."""

    node: Node
    """The division or the subtraction."""
    old: Node
    new_score: Score
    old_score: Score


class Objective:
    """The graph that one backward walks. Each view of it is worked out on first use."""

    def __init__(self, backward: Backward, scores: Scores) -> None:
        self._backward, self._scores = backward, scores

    @cached_property
    def sum(self) -> Sum:
        return as_sum(self._backward.roots, through=REDUCTIONS)

    @cached_property
    def regressions(self) -> list[Regression]:
        return list(regressions(self._backward.nodes))

    def is_dual(self, regression: Regression, trained: LeafSet) -> bool:
        """Whether a squared residual is one half of a dual objective, as in DICE, and so is differentiated whole.

        The other half is linear in the same function at other data, the starting states, and nothing offsets it.
        """
        inside = last_layers([*regression.left, *regression.right])
        own = LeafSet.union(map(weights, inside)) & trained
        terms = as_sum(self._backward.roots, through=REDUCTIONS | SELECTIONS).terms
        others = [term for term in terms if term.node.reach & own and regression.node not in ancestors([term.node])]

        def is_start(term: Node) -> bool:
            is_of_data = not any(each.reach & trained for each in network_inputs(term))
            return bool(weights(term) & own) and is_of_data and looks_elsewhere(term, inside)

        return len({term.sign for term in others}) == 1 and all(is_start(term.node) for term in others)

    @cached_property
    def projections(self) -> list[Projection]:
        return list(projections(self._backward.nodes, self._scores))

    @cached_property
    def surrogate_ratios(self) -> list[Node]:
        """The divisions and subtractions that compare a probability with an old one, and are clamped or weighted."""
        nodes = self._backward.nodes
        clamped = [each for node in nodes if operation(node) in CLAMPS for each in attached_operand(node, 0)]
        products = (flowing(node) for node in nodes if operation(node) == "mul" and len(node.inputs) == 2)
        weighted = [edges[0].node for edges in products if len(edges) == 1]
        behind = ancestors([*clamped, *weighted], lambda node, _: operation(node) in _KEEPS_LOG_RATIO | {"exp"})
        # A density that is written by hand has no score, but nothing else is exponentiated in this way.
        return [
            node
            for node, kind in self._comparisons()
            if node in behind
            and attached_operand(node, 0)
            and (kind is Kind.LOG_PROBABILITY or self._half(node, 0, kind))
        ]

    @cached_property
    def weightings(self) -> list[Weighting]:
        """Those that the loss adds up. One that goes on into a layer or an error is a mixture, as of experts."""

        def pools(node: Node, edge: Edge) -> bool:
            is_square = operation(node) == "mul" and operand(node, 0) == operand(node, 1)
            return bool(edge.flows) and operation(node) in _POOLS_TERMS and not is_layer(node) and not is_square

        pooled = ancestors(self._backward.roots, pools, inf)
        return [
            Weighting(node, edge.node, score, operand(node, 1 - edge.position))
            for node in self._backward.nodes
            if node in pooled and operation(node) in PRODUCTS
            for edge in node.inputs
            if edge.flows and edge.position >= 0 and (score := self._scores.of(edge.node)) and score.picks
        ]

    @cached_property
    def ratios(self) -> list[Ratio]:
        found = []
        for node, kind in self._comparisons():
            new, old = self._half(node, 0, kind), self._half(node, 1, kind)
            if new and old:
                found.append(Ratio(node, old[0], new[1], old[1]))
        return found

    def _comparisons(self) -> Iterator[tuple[Node, Kind]]:
        for node in self._backward.nodes:
            if operation(node) == "div":
                yield node, Kind.PROBABILITY
            elif operation(node) == "exp":
                exponent = ancestors(operand(node, 0), lambda each, _: operation(each) in _KEEPS_LOG_RATIO, 20)
                yield from ((each, Kind.LOG_PROBABILITY) for each in exponent if operation(each) == "sub")

    def _half(self, comparison: Node, position: int, kind: Kind) -> tuple[Node, Score] | None:
        scored = ((node, self._scores.of(node)) for node in attached_operand(comparison, position))
        return next(((node, score) for node, score in scored if score and score.kind is kind), None)
