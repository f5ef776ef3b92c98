"""Recognises probabilities, log-probabilities and their ratios by how they were computed."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.record.operations import (
    ARITHMETIC,
    CLAMPS,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    SELECTIONS,
    flowing,
    operand,
    operation,
    originals,
)

_MAX_PICKS = 8


class Kind(Enum):
    PROBABILITIES = auto()
    """Of every action."""
    LOG_PROBABILITIES = auto()
    PROBABILITY = auto()
    """Of one given action."""
    LOG_PROBABILITY = auto()


class Score(NamedTuple):
    kind: Kind
    picks: tuple[Node, ...] = ()
    """The operations that evaluate the given action, such as `log_prob` or `gather`."""

    @property
    def is_logarithm(self) -> bool:
        return self.kind in _EXPONENTIAL

    @property
    def actions(self) -> set[Node]:
        return originals(action for pick in self.picks for action in action_of(pick))


_LOGARITHM = {Kind.PROBABILITIES: Kind.LOG_PROBABILITIES, Kind.PROBABILITY: Kind.LOG_PROBABILITY}
_EXPONENTIAL = {log: plain for plain, log in _LOGARITHM.items()}
_PICKED = {Kind.PROBABILITIES: Kind.PROBABILITY, Kind.LOG_PROBABILITIES: Kind.LOG_PROBABILITY}
_NORMALISERS = frozenset({"softmax", "probs"})
_LOG_NORMALISERS = frozenset({"log_softmax", "logsoftmax", "logits"})
_EVALUATIONS = frozenset({"log_prob", "cross_entropy", "nll_loss", "crossentropyloss", "nllloss"})
_KEEPS_SCORE = RESHAPES | SELECTIONS | REDUCTIONS | CLAMPS | ARITHMETIC | {"transform", "min", "minimum", "where"}


class Scores:
    """A ratio counts as a probability, and a difference of log-probabilities as a log-probability.

    A rule asks whether a value surely has a score in it. With `presuming`, the question is whether it may be nothing
    but a score, and any `log`, `exp` or `sigmoid` is taken for a density that is written by hand.
    """

    def __init__(self, presuming: bool = False) -> None:
        self._presuming = presuming
        self._known: dict[Node, Score | None] = {}

    def of(self, node: Node) -> Score | None:
        """What an attached value is."""
        if node not in self._known:
            self._known[node] = self._classify(node) if node.attached else None
        return self._known[node]

    def kind_of(self, node: Node) -> Kind | None:
        score = self.of(node)
        return score.kind if score else None

    def _classify(self, node: Node) -> Score | None:
        kind = operation(node)
        if kind in _NORMALISERS or (self._presuming and kind == "sigmoid"):
            return Score(Kind.PROBABILITIES)
        if kind in _LOG_NORMALISERS:
            return Score(Kind.LOG_PROBABILITIES)
        if kind in _EVALUATIONS:
            return Score(Kind.LOG_PROBABILITY, (node,))
        if kind not in _KEEPS_SCORE and kind not in ("log", "exp"):
            return None
        edges = flowing(node)
        scores = [score for edge in edges if (score := self.of(edge.node))]
        first = scores[0] if scores and (len(scores) == len(edges) or not self._presuming) else None
        if kind in ("log", "exp"):
            if first and (changed := (_LOGARITHM if kind == "log" else _EXPONENTIAL).get(first.kind)):
                return Score(changed, first.picks)
            return Score(Kind.LOG_PROBABILITY if kind == "log" else Kind.PROBABILITIES) if self._presuming else None
        is_two_sided = len({edge.position for edge in edges}) > 1
        if first is None or (kind in PRODUCTS and is_two_sided):
            return None
        if first.kind in _PICKED and (picks_action(node) or (self._presuming and kind == "div" and is_two_sided)):
            return Score(_PICKED[first.kind], (node,))
        picks = dict.fromkeys(pick for score in scores if score.kind is first.kind for pick in score.picks)
        return Score(first.kind, tuple(picks)[:_MAX_PICKS])


def picks_action(node: Node) -> bool:
    kind = operation(node)
    if kind == "getitem":
        index = node.site.node.slice if isinstance(node.site.node, ast.Subscript) else None
        parts = index.elts if isinstance(index, (ast.Tuple, ast.List)) else [index]
        return not all(isinstance(part, (ast.Slice, ast.Constant)) for part in parts)
    if kind in PRODUCTS:
        return any(operation(mask) in ("one_hot", "scatter", "eye") for mask in _masks(node))
    return kind in ("gather", "take_along_dim")


def _masks(product: Node) -> set[Node]:
    return originals(edge.node for edge in product.inputs if not edge.flows)


def own_draw(pick: Node) -> Node | None:
    """The action that a `log_prob` scores, if its own distribution drew it."""
    actions = originals(action_of(pick))
    are_own = all(operation(each) in ("sample", "rsample") and each.owner is pick.owner for each in actions)
    return next(iter(actions), None) if are_own else None


def action_of(pick: Node) -> list[Node]:
    """The action whose probability a pick evaluates."""
    if operation(pick) in PRODUCTS:
        return [edge.node for mask in _masks(pick) for edge in mask.inputs]
    last = max(edge.position for edge in pick.inputs)
    return operand(pick, last) if last else []
