"""What each operand is to its operation: something to train, or only a target, a weight, an index or data."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.operations import (
    CLAMPS,
    DISTANCES,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    SUMS,
    ancestors,
    attached_operand,
    carries_value,
    flowing,
    frontier,
    is_layer,
    operation,
)
from gradpath.record.regressions import Regression, attached_bootstrap, regressions
from gradpath.record.scores import MAY_GIVE_LOG_PROBABILITY, MAY_GIVE_PROBABILITY
from gradpath.record.terms import linear_inputs

_ARRANGING = RESHAPES | SELECTIONS
_AVERAGING = _ARRANGING | REDUCTIONS | {"neg"}
_ADDING = _AVERAGING | SUMS
_BOUNDING = _AVERAGING | CLAMPS | {"min", "minimum"}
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
        self._backwards = backwards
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
        if is_ratio(node):
            return 1, Role.REFERENCE
        if operation(node) in ("mul", "dot") and _is_score(left) != _is_score(right):
            position, factor = (1, right) if _is_score(left) else (0, left)
            is_entropy = _all_are(factor, MAY_GIVE_PROBABILITY)
            return None if is_entropy else (position, Role.WEIGHT)
        return None

    @cached_property
    def _regressions(self) -> dict[Node, Regression]:
        walked = dict.fromkeys(node for backward in self._backwards for node in backward.nodes)
        return {regression.node: regression for regression in regressions(walked)}

    def _is_linear(self, node: Node) -> bool:
        parts = linear_inputs(node, _LINEAR, self.is_prediction)
        return parts is not None and set(self.predictions(node)) <= set(parts)

    def partial_sums(self, roots: Iterable[Node]) -> list[Node]:
        """A loss, its terms, and the sums between them."""
        linear: dict[Node, bool] = {}

        def follows(node: Node, edge: Edge) -> bool:
            if node not in linear:
                linear[node] = self._is_linear(node)
            return linear[node] and self.is_prediction(node, edge)

        return list(ancestors(roots, follows, inf))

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


def is_ratio(node: Node) -> bool:
    """Whether it compares two attached probabilities of one policy: `new / old`, or `new - old` for their logs."""
    kinds = {"sub": MAY_GIVE_LOG_PROBABILITY, "div": MAY_GIVE_PROBABILITY}.get(operation(node))
    new, old = attached_operand(node, 0), attached_operand(node, 1)
    if kinds is None or not any(a.reach & b.reach for a in new for b in old):
        return False
    return _all_are(new, kinds) and _all_are(old, kinds)


def _behind(nodes: Iterable[Node], through: frozenset[str]) -> list[Node]:
    """The operations that give some values, leaving aside constant factors and the operations `through`."""

    def is_passed(node: Node) -> bool:
        kind, positions = operation(node), {edge.position for edge in flowing(node)}
        return kind in through or (kind in PRODUCTS and len(positions) < 2) or (kind == "div" and 1 not in positions)

    return frontier(nodes, is_passed)


def _all_are(nodes: list[Node], kinds: frozenset[str]) -> bool:
    found = _behind(nodes, _ADDING)
    return bool(found) and all(operation(node) in kinds for node in found)


def _is_sum(nodes: list[Node]) -> bool:
    return any(operation(node) in SUMS for node in _behind(nodes, _ARRANGING))


def _is_score(nodes: list[Node]) -> bool:
    """Whether a value is nothing but a log-probability, or a ratio of probabilities."""

    def is_exponentiated_ratio(node: Node) -> bool:
        exponent = attached_operand(node, 0) if operation(node) == "exp" else []
        is_difference = any(operation(each) == "sub" for each in _behind(exponent, _AVERAGING))
        return is_difference and _all_are(exponent, MAY_GIVE_LOG_PROBABILITY)

    found = _behind(nodes, _BOUNDING)
    return bool(found) and all(
        operation(node) in MAY_GIVE_LOG_PROBABILITY or is_ratio(node) or is_exponentiated_ratio(node) for node in found
    )
