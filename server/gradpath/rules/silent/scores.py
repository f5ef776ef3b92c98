"""Recognises probabilities, log-probabilities and their ratios by how they were computed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.rules.silent import algebra
from gradpath.rules.silent.algebra import CLAMPS, CUTS, PRODUCTS, QUOTIENTS, REDUCTIONS, RESHAPES, SELECTIONS, name

_MAX_PICKS = 8
_PLUMBING = RESHAPES | SELECTIONS | CUTS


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


_LOGARITHM = {Kind.PROBABILITIES: Kind.LOG_PROBABILITIES, Kind.PROBABILITY: Kind.LOG_PROBABILITY}
_EXPONENTIAL = {log: plain for plain, log in _LOGARITHM.items()}
_PICKED = {Kind.PROBABILITIES: Kind.PROBABILITY, Kind.LOG_PROBABILITIES: Kind.LOG_PROBABILITY}
_SOURCES = {
    **dict.fromkeys(("softmax", "probs"), Kind.PROBABILITIES),
    **dict.fromkeys(("log_softmax", "logsoftmax", "logits"), Kind.LOG_PROBABILITIES),
}
_EVALUATIONS = frozenset({"log_prob", "cross_entropy", "nll_loss", "crossentropyloss", "nllloss"})
_KEEPING = RESHAPES | SELECTIONS | REDUCTIONS | CLAMPS | {"neg", "negative", "transform", "min", "minimum", "where"}


class Weighting(NamedTuple):
    """A product of an action's attached log-probability, or of its ratio, and another factor."""

    product: Node
    scored: Node
    score: Score
    factors: list[Node]
    """What the other factor can be. Empty for a plain number."""


class Scores:
    """A ratio counts as a probability, and a difference of log-probabilities as a log-probability."""

    def __init__(self) -> None:
        self._known: dict[Node, Score | None] = {}

    def of(self, node: Node) -> Score | None:
        """What an attached value is."""
        if node not in self._known:
            self._known[node] = self._classify(node) if node.attached else None
        return self._known[node]

    def _classify(self, node: Node) -> Score | None:
        kind = name(node)
        if kind in _SOURCES:
            return Score(_SOURCES[kind])
        if kind in _EVALUATIONS:
            return Score(Kind.LOG_PROBABILITY, (node,))
        if kind not in _KEEPING and kind not in _ARITHMETIC:
            return None
        edges = [edge for edge in node.inputs if edge.flows]
        scores = [score for edge in edges if (score := self.of(edge.node))]
        if not scores:
            return None
        first = scores[0]
        if kind in ("log", "exp"):
            changed = (_LOGARITHM if kind == "log" else _EXPONENTIAL).get(first.kind)
            return Score(changed, first.picks) if changed else None
        if kind in PRODUCTS and len({edge.position for edge in edges}) > 1:
            return None
        if first.kind in _PICKED and _picks_action(node):
            return Score(_PICKED[first.kind], (node,))
        picks = dict.fromkeys(pick for score in scores if score.kind is first.kind for pick in score.picks)
        return Score(first.kind, tuple(picks)[:_MAX_PICKS])

    def weightings(self, nodes: Iterable[Node]) -> Iterator[Weighting]:
        for node in nodes:
            if name(node) in PRODUCTS:
                for edge in node.inputs:
                    score = self.of(edge.node) if edge.flows and edge.position >= 0 else None
                    if score is not None and score.picks:
                        yield Weighting(node, edge.node, score, algebra.operand(node, 1 - edge.position))


_ARITHMETIC = PRODUCTS | QUOTIENTS | algebra.SUMS | {"log", "exp"}


def _picks_action(node: Node) -> bool:
    kind = name(node)
    if kind in ("gather", "take_along_dim"):
        return True
    if kind == "getitem":
        return not _only_slices(node)
    masks = [edge.node for edge in node.inputs if not edge.flows] if kind in PRODUCTS else []
    return any(name(each) in ("one_hot", "scatter", "eye") for each in sources(masks))


def _only_slices(node: Node) -> bool:
    index = getattr(node.site.node, "slice", None)
    return all(type(part).__name__ in ("Slice", "Constant") for part in getattr(index, "elts", [index]))


def sources(nodes: Iterable[Node]) -> set[Node]:
    """What some values are copies of."""
    found = algebra.ancestors(nodes, lambda node, edge: name(node) in _PLUMBING and algebra.carries_value(node, edge))
    return {node for node in found if name(node) not in _PLUMBING or not node.inputs}


def action_of(pick: Node) -> list[Node]:
    """The action whose probability a pick evaluates."""
    if name(pick) in PRODUCTS:
        masks = sources(edge.node for edge in pick.inputs if not edge.flows)
        return [edge.node for mask in masks for edge in mask.inputs]
    last = max(edge.position for edge in pick.inputs)
    return algebra.operand(pick, last) if last else []
