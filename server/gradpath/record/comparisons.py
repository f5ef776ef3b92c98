"""Where a loss sets the probability of an action against that under an old or a reference policy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.domain.values import is_constant
from gradpath.record.formulas import addends, carried, is_copy, meaning, operands, sign
from gradpath.record.operations import CLAMPS, operand
from gradpath.record.scales import Scale, Scaled, Scales

_MAX_DEPTH = 8
_MAX_COMPARED = 400
_PREFERENCES = frozenset({"logsigmoid", "log_sigmoid", "sigmoid", "softplus"})


class Half(NamedTuple):
    node: Node
    sign: int
    scaled: Scaled


class Comparison(NamedTuple):
    node: Node
    """The exponential, the quotient, or the sigmoid of a preference loss."""
    new: Half
    old: Half
    """The half with no graph."""
    halves: list[Half]
    """These two, and the other scores in the same sum."""

    @property
    def is_ratio(self) -> bool:
        """Whether it is an importance weight: the new probability over the old."""
        return meaning(self.node) not in _PREFERENCES and self.new.sign > 0


def comparisons(backward: Backward, scales: Scales) -> Iterator[Comparison]:
    for node in backward.nodes:
        kind = meaning(node)
        if kind == "div":
            parts = zip(operands(node), (1, -1), strict=True)
            found = (half for part, way in parts for half in _halves(part.nodes, way, scales, 0))
            halves = [half for half in found if half.scaled.picks]
        elif kind == "exp" or kind in _PREFERENCES:
            halves = list(_halves(operand(node, 0), 1, scales, _MAX_DEPTH))
        else:
            continue
        for new in halves:
            olds = (old for old in halves if new.node.attached and not old.node.attached and old.sign != new.sign)
            yield from (Comparison(node, new, old, halves) for old in olds)


def _halves(nodes: list[Node], way: int, scales: Scales, depth: int) -> Iterator[Half]:
    """The scores that a value is a signed sum of."""
    if scaled := scales.of(nodes):
        if scaled.scale not in (Scale.RAW, Scale.SQUASHED):
            yield Half(nodes[-1], way, scaled)
        return
    if len(nodes) != 1 or not depth:
        return
    node = nodes[0]
    parts = [(part.nodes, sign(coefficient)) for part, coefficient in addends(node)]
    if meaning(node) == "mul":
        scored, factor = sorted(operands(node), key=lambda part: not part.nodes)
        parts = [(scored.nodes, 0 if factor.nodes else sign(factor.number or 1))]
    elif is_copy(node) or meaning(node) in CLAMPS | {"sum"}:
        parts = [(carried(node), 1)]
    for inner, turn in parts:
        if turn:
            yield from _halves(inner, way * turn, scales, depth - 1)


def are_computed_alike(first: Node, second: Node) -> bool:
    """Whether the same operations made both from the very same weights and data."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        is_start = not a.inputs or a.leaf is not None or a.op in ("unknown", "tensor")
        is_alike = a.op == b.op and len(a.inputs) == len(b.inputs) and _constants(a) == _constants(b)
        if is_start or not is_alike or len(seen) > _MAX_COMPARED:
            return False
        pending += [(x.node, y.node) for x, y in zip(a.inputs, b.inputs, strict=True)]
    return True


def _constants(node: Node) -> object:
    """A subscript's place in the source stands for its key."""
    if node.op == "__getitem__":
        return node.site.node
    return [value for value in node.arguments.values() if is_constant(value)] if node.arguments else None
