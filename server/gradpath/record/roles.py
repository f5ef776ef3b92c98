"""What each operand is to its operation: something to train, or only a target, a weight, an index or data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.formulas import meaning
from gradpath.record.operations import (
    CUTS,
    DISTANCES,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    SUMS,
    ancestors,
    attached_operand,
    carries_value,
    is_layer,
    operand,
    operation,
)
from gradpath.record.regressions import MAGNITUDES, Regression, attached_bootstrap, regressions
from gradpath.record.scores import Kind, Scores
from gradpath.record.terms import Term, as_sum, linear_inputs

_LINEAR = SELECTIONS | REDUCTIONS | PRODUCTS


class Role(Enum):
    PREDICTION = auto()
    """The operation is there to train it, or to pass gradient on to it."""
    TARGET = auto()
    """What a regression draws the prediction towards."""
    WEIGHT = auto()
    """A constant factor, or the advantage on a score."""
    REFERENCE = auto()
    """The old half of a probability ratio."""
    OFFSET = auto()
    """A constant that is added or subtracted, such as a baseline."""
    INDEX = auto()
    """An index, a label, a condition, a bound or a frozen weight: it tells what to do with the other operands."""
    DATA = auto()
    """A constant that a layer or a function is applied to."""


class Roles:
    """Every operand without a graph has a role other than `PREDICTION`, and so has one that should have none."""

    def __init__(self, backwards: Sequence[Backward]) -> None:
        self._backwards, self._scores = backwards, Scores(presuming=True)
        self._held_fixed: dict[Node, tuple[int, Role] | None] = {}
        self._reach: dict[Node, LeafSet] = {}

    def of(self, node: Node, edge: Edge) -> Role:
        if not edge.flows:
            return role_of_constant(node, edge)
        if node not in self._held_fixed:
            self._held_fixed[node] = self._fixed_operand(node)
        fixed = self._held_fixed[node]
        return fixed[1] if fixed and fixed[0] == edge.position else Role.PREDICTION

    def is_prediction(self, node: Node, edge: Edge) -> bool:
        return bool(edge.flows) and self.of(node, edge) is Role.PREDICTION

    def predictions(self, node: Node) -> list[Edge]:
        return [edge for edge in node.inputs if self.is_prediction(node, edge)]

    def _fixed_operand(self, node: Node) -> tuple[int, Role] | None:
        """Of two attached operands, the position and role of one that the operation is not there to train."""
        left, right = attached_operand(node, 0), attached_operand(node, 1)
        if not left or not right:
            return None
        if node in self._regressions:
            bootstrap = attached_bootstrap(self._regressions[node])
            if bootstrap and bootstrap.target:
                return int(bootstrap.target in right), Role.TARGET
            # Returns that we cannot take apart still differ from a network's plain output in being a sum.
            return (int(_is_sum(right)), Role.TARGET) if _is_sum(left) != _is_sum(right) else None
        if self.is_ratio(node):
            return 1, Role.REFERENCE
        kinds = [{self._scores.kind_of(each) for each in side} for side in (left, right)]
        # A product with every action's probability is an expectation, which trains both of its factors.
        if operation(node) not in ("mul", "dot") or {Kind.PROBABILITIES} in kinds:
            return None
        is_score = [side.isdisjoint((None, Kind.PROBABILITIES)) for side in kinds]
        return (is_score.index(False), Role.WEIGHT) if is_score[0] != is_score[1] else None

    def is_ratio(self, node: Node) -> bool:
        """Whether it compares two attached probabilities of one policy: `new / old`, or `new - old` for their logs."""
        kind, new, old = operation(node), attached_operand(node, 0), attached_operand(node, 1)
        if kind not in ("sub", "div") or not any(a.reach & b.reach for a in new for b in old):
            return False
        return all(score and score.is_logarithm == (kind == "sub") for score in map(self._scores.of, (*new, *old)))

    @cached_property
    def _regressions(self) -> dict[Node, Regression]:
        walked = dict.fromkeys(node for backward in self._backwards for node in backward.nodes)
        return {regression.node: regression for regression in regressions(walked)}

    def _is_linear(self, node: Node) -> bool:
        parts = linear_inputs(node, _LINEAR, self.is_prediction)
        return parts is not None and set(self.predictions(node)) <= set(parts)

    def partial_sums(self, roots: Iterable[Node]) -> list[Node]:
        """A loss, its terms, and the sums between them."""
        is_linear = cache(self._is_linear)
        return list(ancestors(roots, lambda node, edge: is_linear(node) and self.is_prediction(node, edge), inf))

    def terms(self, roots: Iterable[Node]) -> list[Node]:
        """The operations whose weighted sum is the loss."""
        return [node for node in self.partial_sums(roots) if node.reach and not self._is_linear(node)]

    def trains(self, start: Node) -> LeafSet:
        """The leaves that a node reaches by way of predictions only."""
        known = self._reach
        pending: list[tuple[Node, list[Edge] | None]] = [(start, None)]
        while pending:
            node, inputs = pending.pop()
            if inputs is not None:
                known[node] |= LeafSet.union(known[edge.node] for edge in inputs)
            elif node not in known:
                known[node] = LeafSet.of([node.leaf])
                inputs = self.predictions(node)
                pending += [(node, inputs), *((edge.node, None) for edge in inputs)]
        return known[start]


def role_of_constant(node: Node, edge: Edge) -> Role:
    kind = operation(node)
    if kind in DISTANCES:
        return Role.TARGET
    if kind in PRODUCTS or kind == "div":
        return Role.WEIGHT
    if kind in SUMS:
        return Role.OFFSET
    is_subject = edge.position == 0 or is_layer(node) or kind in RESHAPES
    return Role.DATA if is_subject and carries_value(node, edge) else Role.INDEX


def role_of_term(term: Term) -> Role:
    """A constant in a loss is an offset if it is the other half of an element-wise difference, as in `q - value`.

    With a coefficient it is data for each sample. An error's size, or what has its own reduction, is a term.
    """
    node = term.node
    if node.reach or term.parent is None or meaning(node) in MAGNITUDES:
        return Role.PREDICTION
    has_coefficient = operation(node) in PRODUCTS and not (operand(node, 0) and operand(node, 1))
    uncut = ancestors([node], lambda each, _: operation(each) in CUTS, 10)
    is_elementwise = term.is_reduced and not any(operation(each) in REDUCTIONS for each in uncut)
    if not has_coefficient and (is_elementwise or operation(term.parent) not in SUMS):
        return Role.OFFSET
    return Role.DATA if term.is_reduced else Role.PREDICTION


def _is_sum(nodes: list[Node]) -> bool:
    return any(term.is_added for term in as_sum(nodes, through=SELECTIONS).terms)
