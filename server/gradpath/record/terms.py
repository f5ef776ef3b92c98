"""Reads a value as a signed sum of terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node
from gradpath.record.formulas import has_zero_coefficient
from gradpath.record.operations import (
    MAX_VISITS,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SUMS,
    carries_value,
    flows,
    is_layer,
    operand,
    operation,
)


class Term(NamedTuple):
    node: Node
    sign: int
    """Counts subtractions and negations. The sign of a factor is not known."""
    is_scaled: bool = False
    """It is multiplied by something that does not count."""
    is_reduced: bool = False
    """It is inside a sum or a mean over elements."""
    is_added: bool = False
    """It is inside an addition or a subtraction."""
    outer: Term | None = None
    """The part of the sum that it is an operand of."""
    position: int = 0
    """Which operand."""

    @property
    def parent(self) -> Node | None:
        return self.outer.node if self.outer else None

    def enclosing(self) -> Iterator[Node]:
        """The operations between it and the whole sum, the nearest first."""
        outer = self.outer
        while outer is not None:
            yield outer.node
            outer = outer.outer


@dataclass
class Sum:
    """A value as a signed sum of terms that count, and of offsets that do not."""

    terms: list[Term] = field(default_factory=list)
    offsets: list[Term] = field(default_factory=list)
    """Each is an input that is added and does not count or, for a number, the addition itself.

    A known number is an offset only beside a product, as a fixed reward is beside a discounted value.
    """
    parts: list[Term] = field(default_factory=list)
    """The value, its terms and the partial sums between them."""

    @cached_property
    def spine(self) -> set[Node]:
        return {part.node for part in self.parts}


def linear_inputs(
    node: Node, through: frozenset[str] = frozenset(), counts: Callable[[Node, Edge], bool] = flows
) -> list[Edge] | None:
    """The inputs that a node is linear in, or None if it is a term. A quotient is linear in its numerator."""
    kind = operation(node)
    if node.leaf is not None or is_layer(node):
        return None
    if kind == "mul" or (kind in PRODUCTS and kind in through):
        factors = [edge for edge in node.inputs if counts(node, edge)]
        return factors if factors and len({edge.position for edge in factors if edge.flows}) <= 1 else None
    if kind == "div" and node.op != "__rtruediv__":
        return [edge for edge in node.inputs if edge.position == 0 and counts(node, edge)] or None
    if kind in SUMS or kind == "neg" or kind in RESHAPES or kind in through:
        return [edge for edge in node.inputs if carries_value(node, edge)]
    return None


def as_sum(
    added: Iterable[Node],
    subtracted: Iterable[Node] = (),
    *,
    through: frozenset[str] = frozenset(),
    counts: Callable[[Node, Edge], bool] = flows,
    is_whole: Callable[[Term], bool] = lambda _: False,
) -> Sum:
    """Expand values along the edges that count, but not the terms that are to stay whole.

    `through` names further operations to treat as linear. What has a coefficient of zero is no part of the sum.
    """
    result = Sum()
    pending = [*(Term(node, 1) for node in added), *(Term(node, -1) for node in subtracted)]
    seen: set[tuple[Node, int, bool]] = set()
    while pending and len(seen) < MAX_VISITS:
        term = pending.pop()
        node = term.node
        result.parts.append(term)
        if term[:3] in seen:
            continue
        seen.add(term[:3])
        edges = None if is_whole(term) else linear_inputs(node, through, counts)
        if edges is None:
            result.terms.append(term)
            continue
        kind = operation(node)
        adds = kind in SUMS
        context = (
            term.is_scaled or kind in PRODUCTS or kind == "div",
            term.is_reduced or kind in REDUCTIONS,
            term.is_added or adds,
            term,
        )
        for edge in edges:
            if has_zero_coefficient(node, edge):
                continue
            part = Term(edge.node, term.sign * _sign(node, edge.position), *context, edge.position)
            if counts(node, edge):
                pending.append(part)
            elif not (adds and any(other.position == edge.position and counts(node, other) for other in edges)):
                result.offsets.append(part)
        if adds and not operand(node, 1) and (not node.has_constant or any(map(_is_product, edges))):
            result.offsets.append(Term(node, term.sign * _sign(node, 1), *context))
    return result


def subtrahend_position(subtraction: Node) -> int:
    return 0 if subtraction.op == "__rsub__" else 1


def _sign(node: Node, position: int) -> int:
    kind = operation(node)
    return -1 if kind == "neg" or (kind == "sub" and position == subtrahend_position(node)) else 1


def _is_product(edge: Edge) -> bool:
    return operation(edge.node) == "mul"
