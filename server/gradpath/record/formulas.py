"""Reads how a value was computed, whether or not gradient flows: in tensors, arrays and plain numbers alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node
from gradpath.domain.values import Value
from gradpath.record.operations import CUTS, RESHAPES, SELECTIONS, SUMS, ancestors, carries_value, operand, operation

MAX_DEPTH = 120
_MAX_PARTS = 60
_ON_DATA = {"truediv": "div", "divide": "div", "multiply": "mul", "subtract": "sub", "negative": "neg"}
_ARRAY_COPIES = frozenset({"array", "asarray", "ascontiguousarray", "astype", "expand_dims", "append", "tolist"})
_COPIES = RESHAPES | SELECTIONS | CUTS | _ARRAY_COPIES
_REFLECTED = frozenset({"__radd__", "__rsub__", "__rmul__", "__rtruediv__", "__rpow__"})


class Operand(NamedTuple):
    nodes: list[Node]
    """What it can be. Empty for plain data with no provenance."""
    number: float | None


class Product(NamedTuple):
    coefficient: float
    """The product of the numbers that we know."""
    is_exact: bool
    """We know all of its numbers."""
    factors: list[Node]


def meaning(node: Node) -> str:
    """The operation, also for one on plain data."""
    return _ON_DATA.get(node.computes, node.computes) or operation(node)


def number(value: Value) -> float | None:
    return float(value) if isinstance(value, (int, float)) and abs(value) < 1e300 else None


def option(node: Node, name: str, position: int | None = None) -> Value:
    """An option of a function, or of the layer that does the same."""
    if node.arguments is not None:
        return node.arguments.get(position, name)
    content = node.owner.attrs.get(name) if node.owner is not None else None
    return content if isinstance(content, (str, int, float)) else None


def operands(node: Node) -> tuple[Operand, Operand]:
    """Those of a binary operation, in the order of the source."""
    values = [*(node.arguments.values() if node.arguments else ()), None, None]
    left, right = (Operand(operand(node, position), number(values[position])) for position in (0, 1))
    if meaning(node) == "mul":
        left, right = (Operand([], None) if _is_unseen_number(each) else each for each in (left, right))
    return (right, left) if node.op in _REFLECTED else (left, right)


def _is_unseen_number(factor: Operand) -> bool:
    """Whether it comes from nothing that we know, as a setting that cannot be seen does."""
    return (
        len(factor.nodes) == 1
        and factor.nodes[0].op == "unknown"
        and not (factor.nodes[0].inputs or factor.nodes[0].signal)
    )


def addends(node: Node) -> list[tuple[Operand, float | None]]:
    """The operands of a sum, a difference or a negation, each with its coefficient. Empty for another operation."""
    kind = meaning(node)
    if kind not in ("add", "sub", "neg"):
        return []
    left, right = operands(node)
    if kind == "neg":
        return [(left, -1.0)]
    alpha = option(node, "alpha")
    scale = 1.0 if alpha is None else number(alpha)
    return [(left, 1.0), (right, scale and (scale if kind == "add" else -scale))]


def has_zero_coefficient(node: Node, edge: Edge) -> bool:
    """Whether an input is multiplied by zero, so that the result does not depend on it."""
    if meaning(node) == "mul":
        return node.arguments is not None and any(part.number == 0 for part in operands(node))
    return edge.position == 1 and meaning(node) in SUMS and number(option(node, "alpha")) == 0


def is_copy(node: Node) -> bool:
    """Whether it only moves values. What unseen code gave is no copy of what it was given."""
    is_unseen = node.op == "unknown" and bool(node.opaque)
    return meaning(node) in _COPIES and node.leaf is None and node.signal is None and not is_unseen


def carried(node: Node) -> list[Node]:
    return [edge.node for edge in node.inputs if carries_value(node, edge)]


def sources(nodes: Iterable[Node]) -> list[Node]:
    """What some values are copies of, leaving out constants such as the zeros that a buffer starts with."""
    found = ancestors(nodes, lambda node, edge: is_copy(node) and carries_value(node, edge), 2 * _MAX_PARTS)
    return [node for node in found if not is_copy(node) and not is_blank(node)]


def is_blank(node: Node) -> bool:
    """Whether it has no provenance."""
    return node.leaf is None and node.signal is None and not node.opaque and not carried(node)


def as_product(node: Node) -> Product:
    coefficient, is_exact, factors = 1.0, True, []
    pending = [node]
    for _ in range(_MAX_PARTS):
        if not pending:
            break
        each = pending.pop()
        if meaning(each) == "mul":
            for part in operands(each):
                pending += part.nodes[-1:]
                coefficient *= 1.0 if part.number is None else part.number
                is_exact = is_exact and (bool(part.nodes) or part.number is not None)
        elif (inner := _only_source(each)) is not each and meaning(inner) == "mul":
            pending.append(inner)
        else:
            factors.append(each)
    return Product(coefficient, is_exact, factors + pending)


def _only_source(node: Node) -> Node:
    while is_copy(node) and len(inner := carried(node)) == 1 and meaning(node) not in SELECTIONS:
        node = inner[0]
    return node


def sign(value: float | None) -> int:
    return 0 if not value else 1 if value > 0 else -1
