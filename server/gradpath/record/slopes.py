"""Which way a loss pushes the values that it is made of."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.record.formulas import Operand, addends, carried, is_copy, meaning, operands, sign, sources
from gradpath.record.operations import CHOICES, CLAMPS, MAX_VISITS, REDUCTIONS, is_layer
from gradpath.record.signals import Signals

_RISING = REDUCTIONS | CLAMPS | CHOICES | {"exp", "log", "tanh", "transform"}


class Slope(NamedTuple):
    """A step lowers (`sign` is 1) or raises a value. Where there is a `weight`, that is for a high reward."""

    node: Node
    sign: int
    weight: Node | None = None
    """The product that weights the value by the reward."""
    is_transformed: bool = False
    """The way from the loss leads through a logarithm or a ratio."""
    turn: Node | None = None
    """The outermost operation on the way that changes the sign."""


def slopes(backward: Backward, way: int, signals: Signals) -> list[Slope]:
    """Those whose sign is certain, from the loss down to the first operation that is not monotone."""
    found = [Slope(root, way) for root in backward.roots]
    seen = {each[:2] for each in found}
    for slope in found:
        if len(found) > MAX_VISITS:
            break
        attached = {edge.node for edge in slope.node.inputs if edge.flows}
        for nodes, inner in _parts(slope, signals):
            for node in filter(attached.__contains__, nodes):
                if inner.sign and (node, inner.sign) not in seen:
                    seen.add((node, inner.sign))
                    found.append(inner._replace(node=node))
    return found


def _parts(slope: Slope, signals: Signals) -> Iterator[tuple[list[Node], Slope]]:
    node, kind = slope.node, meaning(slope.node)

    def times(factor: int) -> Slope:
        return slope._replace(sign=slope.sign * factor, turn=slope.turn or (node if factor < 0 else None))

    if is_layer(node):
        return
    if is_copy(node) or kind in _RISING:
        yield carried(node), slope._replace(is_transformed=slope.is_transformed or kind in ("exp", "log"))
    elif kind in ("mul", "dot"):
        left, right = operands(node)
        for own, other in ((left, right), (right, left)):
            if any(each.attached for each in own.nodes):
                reward = None if slope.weight else signals.reward(other.nodes)
                yield own.nodes, times(reward)._replace(weight=node) if reward else times(signals.sign_of(other))
    elif kind == "div":
        top, bottom = operands(node)
        yield (
            top.nodes,
            times(_sign_of_divisor(bottom))._replace(is_transformed=slope.is_transformed or bool(bottom.nodes)),
        )
    else:
        for part, coefficient in addends(node):
            yield part.nodes, times(sign(coefficient))


def _sign_of_divisor(divisor: Operand) -> int:
    """One that is computed is a count, a spread or a probability, unless it is a logarithm."""
    if any(meaning(each).startswith("log") for each in sources(divisor.nodes)):
        return 0
    return 1 if divisor.number is None else sign(divisor.number)
