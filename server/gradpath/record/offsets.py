"""What a part of a loss that trains nothing is there for, by how it relates to the parts that do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import call_string
from gradpath.record.formulas import addends, carried, is_copy, meaning, operands
from gradpath.record.operations import (
    REDUCTIONS,
    SELECTIONS,
    ancestors,
    carries_value,
    is_layer,
    operation,
    weights,
)
from gradpath.record.shifts import STEADY, Shift
from gradpath.record.terms import Sum, Term

_MAX_COPIES = 30
_MAX_SHIFTS = 12


class Offsets:
    """The parts of one loss, as far as the `trained` leaves go: a live one reaches them, and a dead one does not."""

    def __init__(self, backward: Backward, total: Sum, trained: LeafSet, last_pass: Backward) -> None:
        """`last_pass` is the latest through the same call that trains them."""
        self._backward, self._total, self._trained, self._last_pass = backward, total, trained, last_pass
        parts = (term for term in (*total.terms, *total.offsets) if term.node.influence & trained)
        self.dead = [term for term in parts if not self._is_live(term.node) and not term.node.opaque]
        """Those that are computed from the leaves all the same."""

    def _is_live(self, node: Node) -> bool:
        return bool(node.reach & self._trained)

    def corrects_value(self, constant: Term) -> bool:
        """Whether it belongs to a sum in which a live part's value is taken away or made up without its gradient.

        That is a straight-through estimator, or a scaled gradient. The constants beside it give the value to be used.
        """
        return any(_reduction_of(each) is _reduction_of(constant) for each in self._restated)

    @cached_property
    def _restated(self) -> list[Term]:
        """The constants that have a live part in them, times a number, and are weighted as that part is."""
        live = {(part.node, _weighting_of(part)) for part in self._total.parts if part.node.attached}
        return [
            term
            for term in self.dead
            if not term.node.reach
            and any((node, _weighting_of(term)) in live for node in ancestors([term.node], _is_linear, _MAX_COPIES))
        ]

    def undoes_shift(self, term: Term, constants: Sequence[Node]) -> bool:
        """Whether it makes up for what one of some constants behind it does to live parts.

        The sum then either does not depend on that constant, or has a power of it as a weight.
        """
        for constant in constants[:_MAX_SHIFTS]:
            shift = Shift(constant, self._backward.roots)
            own = shift.of(term.node)
            if own and own.growth and any(own.matches(shift.of(node)) for node in self._total.spine if node.attached):
                return True
            moved = (each for each in self._total.terms if self._is_live(each.node) and shift.of(each.node) != STEADY)
            sums = {node for each in moved for node in each.enclosing()}.intersection(term.enclosing())
            if own != STEADY and any(shift.of(node) == STEADY for node in sums):
                return True
        return False

    def ends_family(self, term: Term) -> bool:
        """Whether it is one of a series whose others are live, as the bootstrap is among a rollout's values.

        A series goes on in later passes, where a term comes to life once a queue has lost its padding.
        """
        return not self._live_families.isdisjoint(_families(term))

    @cached_property
    def _live_families(self) -> set[Hashable]:
        made = (Term(node, 1) for node in {*self._backward.nodes, *self._last_pass.nodes})
        return {each for term in (*made, *self._total.parts) if self._is_live(term.node) for each in _families(term)}


def _families(term: Term) -> Iterator[Hashable]:
    """The results of one operation in the program make a series. So do one layer's outputs that are used alike."""
    node = term.node
    if not is_layer(node):
        yield call_string(node.site), operation(node)
    while is_copy(node) and len(inner := carried(node)) == 1:
        node = inner[0]
    if term.parent is not None and weights(node):
        yield call_string(term.parent.site), term.position, weights(node)


def _is_linear(node: Node, edge: Edge) -> bool:
    """Whether a constant is a sum of whole inputs, each times a number."""
    kind = meaning(node)
    if node.attached or not carries_value(node, edge):
        return False
    if kind in ("mul", "div"):
        left, right = operands(node)
        return not right.nodes or (kind == "mul" and not left.nodes)
    return bool(addends(node)) or kind in REDUCTIONS or (is_copy(node) and kind not in SELECTIONS)


def _reduction_of(term: Term) -> Node | None:
    return next((node for node in term.enclosing() if operation(node) in REDUCTIONS), None)


def _weighting_of(term: Term) -> Node | None:
    """The nearest product around it whose other factor is more than a number."""
    products = (node for node in term.enclosing() if operation(node) in ("mul", "div"))
    return next((node for node in products if all(part.nodes for part in operands(node))), None)
