"""The scale that a value certainly has: a layer's raw output, a probability or a log-probability."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.record.formulas import MAX_DEPTH, carried, is_blank, is_copy, meaning, operands
from gradpath.record.operations import CLAMPS, REDUCTIONS, SELECTIONS, is_layer, operand
from gradpath.record.scores import picks_action

_EPSILON = 1e-3
_MAX_PICKS = 8


class Scale(Enum):
    RAW = "the raw output of a layer"
    SQUASHED = "the output of a sigmoid"
    PROBABILITIES = "probabilities"
    LOG_PROBABILITIES = "log-probabilities"
    PROBABILITY = "a probability"
    """Of one given action."""
    LOG_PROBABILITY = "a log-probability"


class Scaled(NamedTuple):
    scale: Scale
    made: Node
    """The operation that gave it this scale."""
    picks: tuple[Node, ...] = ()
    """The operations that evaluate the given action, such as `log_prob` or `gather`."""
    is_stored: bool = False
    """It was plain data on the way."""


_MAKERS = {
    "softmax": Scale.PROBABILITIES,
    "log_softmax": Scale.LOG_PROBABILITIES,
    "logsoftmax": Scale.LOG_PROBABILITIES,
    "sigmoid": Scale.SQUASHED,
}
_LOGARITHM = {Scale.PROBABILITIES: Scale.LOG_PROBABILITIES, Scale.PROBABILITY: Scale.LOG_PROBABILITY}
_CHANGES = {"log": _LOGARITHM, "exp": {log: plain for plain, log in _LOGARITHM.items()}}
_PICKED = {Scale.PROBABILITIES: Scale.PROBABILITY, Scale.LOG_PROBABILITIES: Scale.LOG_PROBABILITY}


class Scales:
    def __init__(self) -> None:
        self._known: dict[Node, Scaled | None] = {}

    def of(self, nodes: list[Node], depth: int = 0) -> Scaled | None:
        """The scale on which all the alternatives agree."""
        found = []
        for node in nodes:
            if node not in self._known:
                self._known[node] = self._classify(node, depth + 1) if depth < MAX_DEPTH else None
            if scaled := self._known[node]:
                found.append(scaled)
            elif not _is_empty(node):
                return None
        if len({each.scale for each in found}) != 1:
            return None
        picks = tuple(dict.fromkeys(pick for each in found for pick in each.picks))[-_MAX_PICKS:]
        return found[-1]._replace(picks=picks, is_stored=any(each.is_stored for each in found))

    def _classify(self, node: Node, depth: int) -> Scaled | None:
        kind = meaning(node)
        if kind in _MAKERS:
            return Scaled(_MAKERS[kind], node)
        if kind == "log_prob":
            return Scaled(Scale.LOG_PROBABILITY, node, (node,))
        if is_layer(node):
            return Scaled(Scale.RAW, node) if kind == "linear" else None
        if is_copy(node):
            return self._copied(node, self.of(carried(node), depth))
        if kind == "add":
            left, right = sorted(operands(node), key=lambda part: not part.nodes)
            inner = self.of(left.nodes, depth) if right.number is not None and 0 <= right.number < _EPSILON else None
        elif kind in _CHANGES or kind in CLAMPS or kind in REDUCTIONS:
            inner = self.of(operand(node, 0), depth)
        else:
            return None
        if inner is None or inner.scale is Scale.RAW:
            return None
        if kind in _CHANGES:
            changed = _CHANGES[kind].get(inner.scale)
            return changed and inner._replace(scale=changed, made=node)
        return inner if kind not in REDUCTIONS or inner.scale is Scale.LOG_PROBABILITY else None

    def _copied(self, node: Node, inner: Scaled | None) -> Scaled | None:
        kind = meaning(node)
        if inner is None or (inner.scale is Scale.RAW and kind in ("setitem", "index_put")):
            return None
        if inner.scale in _PICKED and kind in SELECTIONS and picks_action(node) and not _picks_rows(node):
            return inner._replace(scale=_PICKED[inner.scale], picks=(node,))
        return inner._replace(is_stored=True) if node.op in ("unknown", "tensor") else inner


def _picks_rows(selection: Node) -> bool:
    return meaning(selection) == "getitem" and len(selection.type.axes or ()) > 1


def _is_empty(node: Node) -> bool:
    """Whether it is a buffer that is yet to be filled."""
    return is_blank(node) and meaning(node).startswith(("zeros", "empty", "new_zeros", "new_empty"))
