"""Splits a loss into its terms, and tells what a term trains from what it only uses as a weight or a target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gradpath.autograd.graph import Edge, Node
from gradpath.rules.story import BOOKKEEPING

_ARRANGING = BOOKKEEPING | {
    *("alias", "cat", "clone", "concat", "concatenate", "contiguous", "expand", "expand_as", "flatten", "getitem"),
    *("hstack", "permute", "reshape", "setitem", "squeeze", "stack", "t", "to", "transpose", "unsqueeze", "view"),
    *("view_as", "vstack", "copy", "gather", "index_select", "repeat", "split", "chunk", "unbind"),
}
_REDUCING = frozenset({"sum", "mean", "neg", "pos"})
_SUMS = frozenset({"add", "sub"})
_PRODUCTS = frozenset({"mul", "div", "dot", "matmul"})
_LOGS = frozenset({"log_prob", "log", "log_softmax", "logsoftmax", "cross_entropy", "crossentropyloss", "nll_loss"})
_PROBABILITIES = frozenset({"softmax", "probs", "sigmoid"})
_BOUNDS = frozenset({"clamp", "clip", "min", "minimum"})
_MAGNITUDES = frozenset({"pow", "square", "abs"})
_DISTANCES = ("mse", "l1", "huber")
_SYNONYMS = {
    **dict.fromkeys(("radd", "iadd"), "add"),
    **dict.fromkeys(("rsub", "isub", "subtract"), "sub"),
    **dict.fromkeys(("rmul", "imul", "multiply"), "mul"),
    **dict.fromkeys(("truediv", "itruediv", "divide", "true_divide"), "div"),
}
_MAX_DEPTH = 24


def operation(node: Node) -> str:
    """One name for all the spellings of an operation."""
    name = node.op.rpartition(".")[2].strip("_").lower()
    return _SYNONYMS.get(name, name)


def flowing(node: Node) -> list[Edge]:
    return [edge for edge in node.inputs if edge.flows]


def _sides(node: Node) -> tuple[list[Edge], list[Edge]]:
    edges = flowing(node)
    return [edge for edge in edges if edge.position == 0], [edge for edge in edges if edge.position == 1]


def _sources(edges: Iterable[Edge], through: frozenset[str] | set[str]) -> Iterator[Node]:
    """The first nodes behind some edges that are none of the operations `through`."""
    level = {edge.node: None for edge in edges}
    for _ in range(_MAX_DEPTH):
        passed = [node for node in level if operation(node) in through or _is_scaling(node)]
        yield from (node for node in level if node not in passed)
        level = {edge.node: None for node in passed for edge in flowing(node)}


def _is_scaling(node: Node) -> bool:
    left, right = _sides(node)
    return operation(node) in _PRODUCTS and not (left and right) and not (operation(node) == "div" and right)


def _all_are(edges: list[Edge], kinds: frozenset[str]) -> bool:
    found = list(_sources(edges, _ARRANGING | _REDUCING | _SUMS))
    return bool(found) and all(operation(node) in kinds for node in found)


def is_ratio(node: Node) -> bool:
    """Whether it compares two attached probabilities of one policy: `new / old`, or `new - old` for their logs."""
    new, old = _sides(node)
    if not new or not old or not any(a.node.reach & b.node.reach for a in new for b in old):
        return False
    if operation(node) == "sub":
        return _all_are(new, _LOGS) and _all_are(old, _LOGS)
    kinds = _PROBABILITIES | {"exp"}
    return operation(node) == "div" and _all_are(new, kinds) and _all_are(old, kinds)


def _is_score(edges: list[Edge]) -> bool:
    """A log-probability, or a ratio of probabilities."""
    found = list(_sources(edges, _ARRANGING | _REDUCING | _BOUNDS))
    return bool(found) and all(
        operation(node) in _LOGS
        or is_ratio(node)
        or (operation(node) == "exp" and _all_are(flowing(node), _LOGS) and _has_difference(node))
        for node in found
    )


def _has_difference(node: Node) -> bool:
    return any(operation(source) == "sub" for source in _sources(flowing(node), _ARRANGING | _REDUCING))


def _is_bootstrapped(edges: list[Edge]) -> bool:
    """A value with something added to it, as in `reward + gamma * value`, and not a network's plain output."""
    return any(operation(node) in _SUMS for node in _sources(edges, _ARRANGING))


def essential(node: Node) -> list[Edge]:
    """The inputs that an operation is there to train: not the weight of a score, an old policy or a target."""
    left, right = _sides(node)
    name = operation(node)
    if left and right:
        if is_ratio(node):
            return left
        if name in ("mul", "dot") and _is_score(left) != _is_score(right):
            score, other = (left, right) if _is_score(left) else (right, left)
            if not _all_are(other, _PROBABILITIES | {"exp"}):
                return score
        if any(part in name for part in _DISTANCES):
            return _prediction(node)
    return flowing(node)


def essential_for(outer: Node | None, node: Node) -> list[Edge]:
    """Likewise, given what takes the result: a difference that is squared is a distance."""
    is_distance = outer is not None and operation(outer) in _MAGNITUDES and operation(node) == "sub"
    return _prediction(node) if is_distance else essential(node)


def _prediction(node: Node) -> list[Edge]:
    left, right = _sides(node)
    if left and right and _is_bootstrapped(left) != _is_bootstrapped(right):
        return right if _is_bootstrapped(left) else left
    return flowing(node)


def _is_linear(node: Node) -> bool:
    name = operation(node)
    if name in _ARRANGING or name in _REDUCING or name in _SUMS or _is_scaling(node):
        return True
    return name in ("mul", "dot") and len({edge.position for edge in essential(node)}) == 1


class Roles:
    def __init__(self) -> None:
        self._reach: dict[Node, int] = {}

    def terms(self, roots: Iterable[Node]) -> list[Node]:
        """The operations whose weighted sum is the loss."""
        return [node for node in self.sums(roots) if node.reach and not _is_linear(node)]

    def sums(self, roots: Iterable[Node]) -> list[Node]:
        """A loss, its terms, and the partial sums between them."""
        found = list(dict.fromkeys(roots))
        seen = set(found)
        for node in found:
            for edge in essential(node) if _is_linear(node) else ():
                if edge.node not in seen:
                    seen.add(edge.node)
                    found.append(edge.node)
        return found

    def _inputs(self, node: Node) -> list[Node]:
        if operation(node) in _MAGNITUDES:
            differences = list(_sources(flowing(node), _ARRANGING))
            if differences and all(operation(each) == "sub" for each in differences):
                return [edge.node for each in differences for edge in _prediction(each)]
        return [edge.node for edge in essential(node)]

    def reach(self, start: Node) -> int:
        """The bits of the leaves that a node reaches along essential inputs."""
        known = self._reach
        pending: list[tuple[Node, list[Node] | None]] = [(start, None)]
        while pending:
            node, inputs = pending.pop()
            if inputs is not None:
                for source in inputs:
                    known[node] |= known[source]
            elif node not in known:
                known[node] = node.leaf.bit if node.leaf is not None else 0
                inputs = self._inputs(node)
                pending += [(node, inputs), *((source, None) for source in inputs)]
        return known[start]
