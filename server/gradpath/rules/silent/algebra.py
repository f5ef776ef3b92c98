"""Reads a graph as arithmetic: sums, factors, and the layer that a value comes out of."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node

_MAX_VISITS = 600


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESHAPES = _words(
    "pick output rebase shadow alias to clone contiguous view view_as reshape reshape_as flatten unflatten ravel "
    "squeeze unsqueeze expand expand_as broadcast_to repeat repeat_interleave tile t transpose permute movedim "
    "swapaxes flip roll scale checkpoint cat concat concatenate stack hstack vstack setitem copy index_put"
)
"""Operations that only move values around."""
SELECTIONS = _words("getitem gather index_select take_along_dim masked_select select narrow chunk split unbind")
CUTS = _words("detach data tensor unknown constant item numpy leaf deepcopy state_dict")
"""Operations that keep a value and drop its graph."""
REDUCTIONS = _words("sum mean nansum nanmean")
CHOICES = _words("max min amax amin maximum minimum where masked_fill logsumexp")
CLAMPS = _words("clamp clip clamp_min clamp_max")
PRODUCTS = _words("mul multiply matmul dot mm bmm")
QUOTIENTS = _words("div truediv divide true_divide")
SUMS = _words("add sub subtract")
REGRESSIONS = _words("mse_loss smooth_l1_loss huber_loss l1_loss mseloss smoothl1loss huberloss l1loss")
_SPREADS = _words("entropy stddev variance")
"""Properties of a distribution that may not depend on its mean."""
_NEGATIONS = _words("neg negative")
_OPERATORS = _words("add sub mul truediv matmul pow")


@cache
def _normalised(op: str) -> str:
    name = op.rpartition(".")[2].strip("_").lower()
    return name[1:] if op.startswith(("__r", "__i")) and name[1:] in _OPERATORS else name


def name(node: Node) -> str:
    """One name for an operation, whether it is a function, a method, an operator, a layer or in place."""
    return _normalised(node.op)


def is_layer(node: Node) -> bool:
    return bool(node.inputs) and node.inputs[-1].position < 0


def arguments(node: Node) -> list[Edge]:
    return [edge for edge in node.inputs if edge.position >= 0]


def operand(node: Node, position: int) -> list[Node]:
    """What one argument can be. Empty for a plain number."""
    return [edge.node for edge in node.inputs if edge.position == position]


def weights(layer: Node) -> int:
    """The bits of a layer's own parameters."""
    return sum({edge.node.leaf.bit for edge in layer.inputs if edge.position < 0 and edge.node.leaf is not None})


def flows(edge: Edge) -> bool:
    return bool(edge.flows)


def ancestors(
    roots: Iterable[Node], follows: Callable[[Node, Edge], object], limit: int = _MAX_VISITS
) -> dict[Node, Node | None]:
    """The nodes found by going back along the chosen edges, nearest first, each with the node that led to it."""
    found: dict[Node, Node | None] = dict.fromkeys(roots)
    queue = list(found)
    for node in queue:
        if len(found) > limit:
            break
        for edge in node.inputs:
            if edge.node not in found and follows(node, edge):
                found[edge.node] = node
                queue.append(edge.node)
    return found


def route(found: dict[Node, Node | None], node: Node) -> list[Node]:
    """From `node` forward to the root that `ancestors` started from."""
    nodes = [node]
    while (later := found[nodes[-1]]) is not None:
        nodes.append(later)
    return nodes


def carries_value(node: Node, edge: Edge) -> bool:
    """Whether the input is one whose values end up in the result, and not an index or a condition."""
    kind = name(node)
    if kind in SELECTIONS or kind in CLAMPS:
        return edge.position == 0
    if kind.endswith("_like") or kind.startswith("new") or (kind in _SPREADS and not edge.flows and node.cut is None):
        return False
    if kind == "setitem":
        return edge.position != 1
    if kind == "where":
        return edge.position != (1 if node.op == "Tensor.where" else 0)
    if kind in ("view_as", "expand_as", "reshape_as", "masked_fill"):
        return edge.position == 0
    return edge.position >= 0


def producers(node: Node) -> list[Node]:
    """The layer calls, or the leaves, whose output an attached value is, up to selecting, scaling and adding."""

    def follows(later: Node, edge: Edge) -> bool:
        kind = name(later)
        linear = kind in _SHAPE_OF_OUTPUT or kind in SUMS or kind in PRODUCTS or kind in QUOTIENTS
        return bool(edge.flows) and linear and not is_layer(later)

    return [each for each in ancestors([node], follows, 80) if is_layer(each) or each.leaf is not None]


_SHAPE_OF_OUTPUT = RESHAPES | SELECTIONS | REDUCTIONS | CHOICES | CLAMPS | _NEGATIONS | _words("tanh relu linear")


class Term(NamedTuple):
    node: Node
    sign: int
    scaled: bool
    """It is multiplied by something that does not count."""
    reduced: bool
    """It is inside a sum or a mean over elements."""
    parent: Node | None


@dataclass
class Sum:
    """A value as a signed sum of terms that count, and of offsets that do not."""

    terms: list[Term] = field(default_factory=list)
    offsets: list[Term] = field(default_factory=list)
    """Each is an input that is added and does not count or, for a plain number, the addition itself."""
    spine: set[Node] = field(default_factory=set)
    """Every node from the value down to its terms."""


def _sign(node: Node, position: int) -> int:
    kind = name(node)
    if kind in _NEGATIONS:
        return -1
    return -1 if kind.startswith("sub") and position == (0 if node.op == "__rsub__" else 1) else 1


def _parts(node: Node, through: frozenset[str]) -> list[Edge] | None:
    """The inputs that a node is linear in, or None if it is a term."""
    kind = name(node)
    if node.leaf is not None or is_layer(node):
        return None
    if kind in SUMS or kind in _NEGATIONS or kind in RESHAPES or kind in through:
        return [edge for edge in node.inputs if carries_value(node, edge)]
    if kind in ("mul", "multiply") or (kind in QUOTIENTS and node.op != "__rtruediv__"):
        positions = {0} if kind in QUOTIENTS else {edge.position for edge in node.inputs if flows(edge)}
        edges = [edge for edge in node.inputs if edge.position in positions and flows(edge)]
        return edges if len(positions) == 1 and edges else None
    return None


def as_sum(roots: Iterable[tuple[Node, int]], through: frozenset[str] = frozenset()) -> Sum:
    """Expand signed values. `through` names further operations to treat as linear."""
    result = Sum()
    pending = [Term(node, sign, False, False, None) for node, sign in roots]
    seen: set[tuple[object, ...]] = set()
    while pending and len(seen) < _MAX_VISITS:
        term = pending.pop()
        node = term.node
        if term[:3] in seen:
            continue
        seen.add(term[:3])
        result.spine.add(node)
        edges = _parts(node, through)
        if edges is None:
            result.terms.append(term)
            continue
        kind = name(node)
        scaled = term.scaled or kind in PRODUCTS or kind in QUOTIENTS
        reduced = term.reduced or kind in REDUCTIONS
        for edge in edges:
            part = Term(edge.node, term.sign * _sign(node, edge.position), scaled, reduced, node)
            if flows(edge):
                pending.append(part)
            elif not any(other.position == edge.position and flows(other) for other in edges) or kind not in SUMS:
                result.offsets.append(part)
        if kind in SUMS and not operand(node, 1) and not has_literal(node):
            result.offsets.append(Term(node, term.sign * _sign(node, 1), scaled, reduced, node))
    return result


def has_literal(node: Node) -> bool:
    """Whether the source writes one operand of this operator as a number."""
    syntax = node.site.node
    sides = [getattr(syntax, side, None) for side in ("left", "right", "value")] + list(getattr(syntax, "args", ()))
    return any(isinstance(getattr(side, "operand", side), ast.Constant) for side in sides)


class Regression(NamedTuple):
    """A loss that draws two values together."""

    node: Node
    """The loss function, or the subtraction whose result is squared."""
    left: list[Node]
    right: list[Node]


def regressions(nodes: Iterable[Node]) -> Iterator[Regression]:
    seen = set()
    for node in nodes:
        kind = name(node)
        if kind in REGRESSIONS:
            yield Regression(node, operand(node, 0), operand(node, 1))
        elif kind in ("pow", "square", "abs", "norm", "vector_norm") or (
            kind == "mul" and operand(node, 0) == operand(node, 1)
        ):
            for each in ancestors(operand(node, 0), _keeps_residual, 60):
                if name(each) in ("sub", "subtract") and each not in seen:
                    seen.add(each)
                    sides = operand(each, 0), operand(each, 1)
                    yield Regression(each, *(sides[::-1] if each.op == "__rsub__" else sides))


def _keeps_residual(node: Node, edge: Edge) -> bool:
    kind = name(node)
    if kind in PRODUCTS or kind in QUOTIENTS or kind == "add":
        return bool(edge.flows) and not any(other.flows and other.position != edge.position for other in node.inputs)
    return bool(edge.flows) and (kind in RESHAPES or kind in CLAMPS or kind in _NEGATIONS or kind == "getitem")
