"""What each node does to its operands, in one vocabulary, and walks back through the graph."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from functools import cache

from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet

MAX_VISITS = 600
_MAX_ORIGIN_VISITS = 64
_MAX_FORMULA_DEPTH = 4


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BOOKKEEPING = _words("pick output rebase summary")
"""Nodes that stand for no operation of the user's."""
JOINS = _words("cat concat concatenate stack hstack vstack dstack row_stack column_stack")
_LAYOUTS = _words(
    "alias to clone contiguous view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze expand "
    "expand_as broadcast_to repeat repeat_interleave tile t transpose permute movedim swapaxes flip roll scale "
    "checkpoint setitem copy index_put pos"
)
RESHAPES = BOOKKEEPING | JOINS | _LAYOUTS
"""Operations that only move values around."""
SELECTIONS = _words("getitem gather index_select take_along_dim masked_select select narrow chunk split unbind")
CUTS = _words("detach data tensor unknown constant item numpy leaf deepcopy state_dict")
"""Operations that keep a value and drop its graph."""
REDUCTIONS = _words("sum mean nansum nanmean")
CHOICES = _words("max min amax amin maximum minimum where masked_fill logsumexp sort topk median")
CLAMPS = _words("clamp clip clamp_min clamp_max")
SUMS = _words("add sub")
PRODUCTS = _words("mul matmul dot mm bmm")
ARITHMETIC = SUMS | PRODUCTS | {"div", "neg"}
DISTANCES = _words("mse_loss smooth_l1_loss huber_loss l1_loss mseloss smoothl1loss huberloss l1loss dist")
_COPIES = RESHAPES | SELECTIONS | CUTS
_OUTPUT_STAGES = RESHAPES | SELECTIONS | REDUCTIONS | CHOICES | CLAMPS | ARITHMETIC | _words("tanh relu linear")
_SPREADS = _words("entropy stddev variance")
"""Properties of a distribution that may not depend on its mean."""
_OPERATORS = _words("add sub mul truediv matmul pow")
_SYNONYMS = {"subtract": "sub", "multiply": "mul", "negative": "neg"} | dict.fromkeys(
    ("truediv", "divide", "true_divide"), "div"
)


@cache
def _canonical(op: str) -> str:
    name = op.rpartition(".")[2].strip("_").lower()
    if op.startswith(("__r", "__i")) and name[1:] in _OPERATORS:
        name = name[1:]
    return _SYNONYMS.get(name, name)


def operation(node: Node) -> str:
    """One name for an operation, whether it is a function, a method, an operator, a layer or in place."""
    return _canonical(node.op)


def is_layer(node: Node) -> bool:
    return bool(node.inputs) and node.inputs[-1].position < 0


def weights(layer: Node) -> LeafSet:
    """A layer's own parameters."""
    return LeafSet.of(edge.node.leaf for edge in layer.inputs if edge.position < 0)


def operand(node: Node, position: int) -> list[Node]:
    """What one argument can be. Empty for a plain number."""
    return [edge.node for edge in node.inputs if edge.position == position]


def attached_operand(node: Node, position: int) -> list[Node]:
    return [edge.node for edge in node.inputs if edge.position == position and edge.flows]


def flowing(node: Node) -> list[Edge]:
    return [edge for edge in node.inputs if edge.flows]


def flows(_: Node, edge: Edge) -> bool:
    return bool(edge.flows)


def may_flow(node: Node, edge: Edge) -> bool:
    """Whether a backward that runs `node` goes on along `edge`, should there be an unseen graph behind it."""
    return bool(edge.flows or (node.opaque and edge.node.opaque and node.op != "unknown"))


def carries_value(node: Node, edge: Edge) -> bool:
    """Whether the input is one whose values end up in the result, and not an index or a condition."""
    kind = operation(node)
    if kind in SELECTIONS or kind in CLAMPS or kind in ("view_as", "expand_as", "reshape_as", "masked_fill"):
        return edge.position == 0
    if kind.endswith("_like") or kind.startswith("new") or (kind in _SPREADS and not edge.flows and node.cut is None):
        return False
    if kind == "setitem":
        return edge.position != 1
    if kind == "where":
        return edge.position != (1 if node.op == "Tensor.where" else 0)
    return edge.position >= 0


def ancestors(
    roots: Iterable[Node], follows: Callable[[Node, Edge], object] = flows, limit: float = MAX_VISITS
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
    """From `node` forward to the root that `ancestors` started from. Only the node itself, if it was not found."""
    nodes = [node]
    while (later := found.get(nodes[-1])) is not None:
        nodes.append(later)
    return nodes


def producers(node: Node) -> list[Node]:
    """The layer calls, or the leaves, whose output an attached value is, up to selecting, scaling and adding."""

    def follows(later: Node, edge: Edge) -> bool:
        return bool(edge.flows) and operation(later) in _OUTPUT_STAGES and not is_layer(later)

    return [each for each in ancestors([node], follows, 80) if is_layer(each) or each.leaf is not None]


def last_layers(nodes: Iterable[Node]) -> list[Node]:
    """The layer calls that some values come from with no other layer between, attached or not, nearest first."""

    def follows(node: Node, edge: Edge) -> bool:
        return bool(edge.node.influence) and not is_layer(node) and carries_value(node, edge)

    return list(filter(weights, ancestors(nodes, follows, 200)))


def originals(nodes: Iterable[Node]) -> set[Node]:
    """What some values are copies of, attached or not."""
    found = ancestors(nodes, lambda node, edge: operation(node) in _COPIES and carries_value(node, edge))
    return {node for node in found if operation(node) not in _COPIES or not node.inputs}


def same_values(node: Node, among: Iterable[Node]) -> set[Node]:
    """The node, and those that compute it again from the same values, as when a formula is written twice."""

    def are_equal(a: Node, b: Node, depth: int) -> bool:
        # A plain number is no input, so only operations on two tensors are known to agree.
        is_alike = a.op == b.op and operation(a) in ARITHMETIC and len(a.inputs) == len(b.inputs) == 2
        pairs = zip(a.inputs, b.inputs, strict=False)
        return a is b or (is_alike and depth > 0 and all(are_equal(x.node, y.node, depth - 1) for x, y in pairs))

    return {node, *(each for each in among if are_equal(node, each, _MAX_FORMULA_DEPTH))}


def origins(nodes: Iterable[Node]) -> list[Node]:
    """The leaves, gradients and other starting points behind some values: the newest, as far as is cheap."""
    seen = set(nodes)
    pending = [(-node.time, id(node), node) for node in seen]
    heapq.heapify(pending)
    found = []
    while pending and len(seen) < _MAX_ORIGIN_VISITS:
        node = heapq.heappop(pending)[2]
        if node.leaf is not None or not node.inputs:
            found.append(node)
            continue
        for edge in node.inputs:
            if edge.node not in seen:
                seen.add(edge.node)
                heapq.heappush(pending, (-edge.node.time, id(edge.node), edge.node))
    return found
