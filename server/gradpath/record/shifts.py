"""How values move when an amount is added to one constant behind them, as to the maximum before an exponential."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import isclose, sqrt
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.domain.values import Unknown
from gradpath.record.comparisons import are_computed_alike
from gradpath.record.formulas import Operand, addends, carried, is_copy, meaning, operands
from gradpath.record.operations import ancestors

_FOLLOWS = frozenset({"mean", "nanmean", "max", "min", "amax", "amin", "maximum", "minimum"})
_ADDS_UP = frozenset({"sum", "nansum", "cumsum"})
_NORMALISES = frozenset({"softmax", "log_softmax", "logsoftmax", "cross_entropy", "crossentropyloss"})
_NEGLIGIBLE = 1e-5
"""An addend this small only keeps a logarithm or a quotient finite."""


class Response(NamedTuple):
    """Adding `t` to the constant turns a value `v` into `v * exp(growth * t) + slope * t`. One of the two is zero."""

    slope: float = 0
    growth: float = 0

    def matches(self, other: Response | None) -> bool:
        return other is not None and all(isclose(a, b, abs_tol=1e-12) for a, b in zip(self, other, strict=True))


STEADY = Response()


class Shift:
    """The response of each value behind `roots`. It is None where it has another form."""

    def __init__(self, constant: Node, roots: Iterable[Node]) -> None:
        self._symbols: dict[Hashable, float] = {}
        self._responses: dict[Node, Response | None] = {}
        behind = ancestors(roots, lambda _, edge: edge.node.influence & constant.influence)
        for node in sorted(behind, key=lambda node: node.time):
            if node.op == constant.op and not node.attached and are_computed_alike(node, constant):
                self._responses[node] = Response(slope=1)
            elif any(edge.node in self._responses for edge in node.inputs):
                response = self._after(node)
                if not STEADY.matches(response):
                    self._responses[node] = response

    def of(self, node: Node) -> Response | None:
        return self._responses.get(node, STEADY)

    def _common(self, nodes: Iterable[Node]) -> Response | None:
        first, *others = [*map(self.of, nodes)] or [STEADY]
        return first if first is not None and all(map(first.matches, others)) else None

    def _after(self, node: Node) -> Response | None:
        kind = meaning(node)
        if parts := addends(node):
            return self._of_sum(parts)
        if kind in ("mul", "div"):
            return self._of_product(node, 1 if kind == "mul" else -1)
        given = self._common(carried(node)[:1] if kind in _NORMALISES else carried(node))
        if given is None or is_copy(node) or kind in _FOLLOWS:
            return given
        if kind in _ADDS_UP:
            return given._replace(slope=given.slope * self._symbol("count"))
        if given.growth:
            return Response(slope=given.growth) if kind == "log" else None
        return {"exp": Response(growth=given.slope), "logsumexp": given, **dict.fromkeys(_NORMALISES, STEADY)}.get(kind)

    def _of_sum(self, parts: list[tuple[Operand, float | None]]) -> Response | None:
        slope, growths = 0.0, []
        for part, coefficient in parts:
            given = self._common(part.nodes)
            if given is None or coefficient is None:
                return None
            slope += coefficient * given.slope
            if part.number is None or abs(part.number) > _NEGLIGIBLE:
                growths.append(given.growth)
        return Response(slope, growths[0]) if growths and isclose(min(growths), max(growths)) else None

    def _of_product(self, node: Node, power: int) -> Response | None:
        """`power` is that of the right operand."""
        left, right = operands(node)
        first, second = self._common(left.nodes), self._common(right.nodes)
        if first is None or second is None:
            return None
        if not first.slope and not second.slope:
            return Response(growth=first.growth + power * second.growth)
        if second == STEADY and right.number != 0:
            return Response(slope=first.slope * self._factor(node, right) ** power)
        return Response(slope=second.slope * self._factor(node, left)) if first == STEADY and power > 0 else None

    def _factor(self, node: Node, factor: Operand) -> float:
        if factor.number is not None:
            return factor.number
        unknowns = (each for each in (node.arguments.values() if node.arguments else ()) if type(each) is Unknown)
        return self._symbol(tuple(factor.nodes or unknowns))

    def _symbol(self, key: Hashable) -> float:
        """A number in the place of one that we do not know. It cancels nothing but itself."""
        return self._symbols.setdefault(key, sqrt(len(self._symbols) + 0.3))
