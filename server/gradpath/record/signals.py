"""What a value is to the environment: how it moves with the reward, and what it is at the end of an episode."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from gradpath.autograd.graph import Node, Signal
from gradpath.record.formulas import (
    MAX_DEPTH,
    Operand,
    Product,
    addends,
    as_product,
    carried,
    is_blank,
    is_copy,
    meaning,
    operands,
    sign,
    sources,
)
from gradpath.record.operations import CLAMPS, REDUCTIONS, is_layer, operand

_RISING = CLAMPS | REDUCTIONS | {"cumsum", "sign", "tanh"}
_POSITIVE = frozenset({"exp", "sigmoid", "softmax", "softplus"})
_COMPLEMENTS = frozenset({"invert", "logical_not", "bitwise_not"})
_SELECTS = {"where": (0, 1, 2), "Tensor.where": (1, 0, 2), "masked_fill": (1, 2, 0), "setitem": (1, 2, 0)}
"""The positions of the condition, of what is taken where it holds, and of what is taken elsewhere."""
_ON_MASKS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "or": max,
    "logical_or": max,
    "maximum": max,
    "eq": operator.eq,
    "ne": operator.ne,
}


class Mask(NamedTuple):
    """A function of nothing but whether the episode ends."""

    at_end: float
    otherwise: float
    terminates: bool = False
    """The end can be a terminal state, and not only a time limit."""

    @property
    def cuts_at_end(self) -> bool:
        return not self.at_end and bool(self.otherwise)

    @property
    def keeps_only_end(self) -> bool:
        return self.terminates and bool(self.at_end) and not self.otherwise

    @property
    def complement(self) -> Mask:
        return Mask(not self.at_end, not self.otherwise, self.terminates)


class Factors(NamedTuple):
    """A product, with its factors by what they are."""

    product: Product
    probabilities: tuple[Node, ...]
    masks: list[Mask]
    unsigned: list[Node]
    """Those that may be negative."""


class Signals:
    def __init__(self) -> None:
        self._rewards: dict[Node, int | None] = {}
        self._masks: dict[Node, Mask | None] = {}
        self._factors: dict[Node, Factors] = {}

    def reward(self, nodes: list[Node], depth: int = 0) -> int | None:
        """1 if a value rises with the reward, -1 if it falls, 0 for an estimate or a constant, and else None."""
        for node in nodes:
            if node not in self._rewards:
                self._rewards[node] = self._reward(node, depth + 1) if depth < MAX_DEPTH else None
        signs = {self._rewards[node] for node in nodes} - {0}
        return 0 if not signs else signs.pop() if len(signs) == 1 else None

    def _reward(self, node: Node, depth: int) -> int | None:
        kind = meaning(node)
        if node.signal is not None:
            return 1 if node.signal is Signal.REWARD else None
        if is_layer(node) or is_blank(node):
            return 0
        if is_copy(node) or kind in ("where", "masked_fill"):
            return self.reward(carried(node), depth)
        if kind in _RISING:
            return self.reward(operand(node, 0), depth)
        if parts := addends(node):
            return self._of_sum(parts, depth)
        if kind not in ("mul", "div"):
            return None
        left, right = operands(node)
        if kind == "mul" and not self.reward(left.nodes, depth) and right.nodes:
            left, right = right, left
        # A divisor is a count or a spread, and a plain factor that we cannot see is a discount or a scale.
        is_scale = right.number is None and (kind == "div" or not right.nodes)
        return self._scaled(left, 1 if is_scale else self.sign_of(right), depth)

    def _scaled(self, part: Operand, factor: int, depth: int) -> int | None:
        own = self.reward(part.nodes, depth)
        if own and factor < 0 and all(each.signal for each in sources(part.nodes)):
            return None  # A program that negates the reward itself has said what it wants to minimise.
        return own and (own * factor or None)

    def _of_sum(self, parts: list[tuple[Operand, float | None]], depth: int) -> int | None:
        signs = [self._scaled(part, sign(coefficient), depth) for part, coefficient in parts]
        if {1, -1} <= set(signs):
            # Subtracting the mean moves no sample past another. A sum taken from a bare reward is a running mean.
            kinds = [{each.signal or meaning(each) for each in sources(part.nodes)} for part, _ in parts]
            is_mean = [each == {"mean"} or ("add" in each and kinds[0] == {Signal.REWARD}) for each in kinds]
            return signs[is_mean.index(False)] if is_mean.count(False) == 1 else None
        return next(filter(None, signs), None if None in signs else 0)

    def sign_of(self, factor: Operand) -> int:
        """The sign that a factor has wherever it is not zero, or 0 if we cannot tell."""
        if not factor.nodes:
            return sign(factor.number)
        if mask := self.mask(factor.nodes):
            return sign(mask.at_end + mask.otherwise) if mask.at_end * mask.otherwise >= 0 else 0
        found = sources(factor.nodes)
        if len(found) == 1 and meaning(found[0]) == "neg":
            return -self.sign_of(operands(found[0])[0])
        return int(bool(found) and all(meaning(each) in _POSITIVE for each in found))

    def mask(self, nodes: list[Node], depth: int = 0) -> Mask | None:
        masks = []
        for node in sources(nodes):
            if node not in self._masks:
                self._masks[node] = self._mask(node, depth + 1) if depth < MAX_DEPTH / 10 else None
            if (mask := self._masks[node]) is None:
                return None
            masks.append(mask)
        return max(masks) if len({mask[:2] for mask in masks}) == 1 else None

    def factors(self, node: Node) -> Factors:
        if node not in self._factors:
            product = as_product(node)
            self._factors[node] = Factors(
                product,
                tuple(each for each in product.factors if {*map(meaning, sources([each]))} == {"softmax"}),
                [mask for each in product.factors if (mask := self.mask([each]))],
                [each for each in product.factors if self.sign_of(Operand([each], None)) <= 0],
            )
        return self._factors[node]

    def arms(self, node: Node) -> list[tuple[list[Node], Mask]]:
        """What an operation selects between by the end of an episode, each with where it is taken."""
        layout = _SELECTS.get(node.op if node.op == "Tensor.where" else meaning(node))
        mask = layout and self.mask(operand(node, layout[0]))
        if not layout or not mask:
            return []
        return [(operand(node, layout[1]), mask), (operand(node, layout[2]), mask.complement)]

    def _mask(self, node: Node, depth: int) -> Mask | None:
        kind = meaning(node)
        if node.signal in (Signal.TERMINATION, Signal.TRUNCATION):
            return Mask(1, 0, node.signal is Signal.TERMINATION)
        if kind in _COMPLEMENTS:
            inner = self.mask(operand(node, 0), depth)
            return inner and inner.complement
        if kind not in _ON_MASKS or node.attached:
            return None
        a, b = (
            self.mask(part.nodes, depth) if part.number is None else Mask(part.number, part.number)
            for part in operands(node)
        )
        apply = _ON_MASKS[kind]
        return a and b and Mask(apply(a.at_end, b.at_end), apply(a.otherwise, b.otherwise), a.terminates | b.terminates)
