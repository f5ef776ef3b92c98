"""What one evaluation of a network was given, and whether two were given the same."""

from __future__ import annotations

from typing import NamedTuple

from gradpath.autograd.graph import Edge, Node, Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.integers import SymInt
from gradpath.domain.values import Guarded, List, Segment, Slice, Unknown, Value, is_constant
from gradpath.record.formulas import carried, is_copy, operands, sources
from gradpath.record.networks import Network, Networks
from gradpath.record.operations import CUTS, JOINS, SELECTIONS, ancestors, is_layer, operation

MOVES_ROWS = (SELECTIONS - {"gather"}) | {"roll", "flip", "setitem", "pick", "summary", "unknown", "tensor"}
"""After one of these, a row may stand for another step than the one that it was computed for."""
_KEPT_WHOLE = MOVES_ROWS | SELECTIONS | {"output", "rebase"}
_SEVERAL = frozenset({"split", "chunk", "unbind", "summary"})
"""One node stands for all their parts."""
_MAX_VISITS = 200
_MAX_DEPTH = 6


class Call(NamedTuple):
    network: Network | None
    layers: list[str]
    """Equal for a network and its copy."""
    inputs: list[Node]
    """Those of its first layer."""

    def reads(self, other: Call) -> bool:
        """Whether both have the same first input."""
        return bool(self.inputs and other.inputs) and is_same_data(self.inputs[0], other.inputs[0])


def network_of(layer: Node, networks: Networks) -> Network | None:
    return next((networks.of_leaf[e.node.leaf] for e in layer.inputs if e.position < 0 and e.node.leaf), None)


def call_of(last: Node, networks: Networks) -> Call:
    """The call that ends with a layer."""
    network = network_of(last, networks)

    def is_inside(node: Node, edge: Edge) -> bool:
        is_foreign = is_layer(node) and network_of(node, networks) not in (None, network)
        return edge.position >= 0 and operation(node) not in CUTS and not is_foreign

    found = filter(is_layer, ancestors([last], is_inside, _MAX_VISITS))
    layers = sorted((each for each in found if network_of(each, networks) is network), key=lambda node: node.time)
    return Call(network, [each.op for each in layers], _given(layers[0]) if layers else [])


def _given(node: Node) -> list[Node]:
    """The tensors that were joined, cast or rescaled to make the operands of a node, in order."""
    found = []
    for inner in carried(node):
        kind = operation(inner)
        is_rescaled = kind in ("mul", "div") and any(part.number for part in operands(inner))
        is_cast = is_copy(inner) and kind not in _KEPT_WHOLE and bool(inner.inputs)
        found += _given(inner) if is_rescaled or is_cast or kind in JOINS else [inner]
    return found


def layers_since(nodes: list[Node], time: int) -> list[Node]:
    """The layer calls after some time that have a say in some values, also by way of an index."""
    found = ancestors(nodes, lambda node, edge: edge.position >= 0 and edge.node.time > time and not node.signal, 300)
    return list(filter(is_layer, found))


def is_same_data(a: Node, b: Node, depth: int = _MAX_DEPTH) -> bool:
    """Whether two values are one, or are the same conversion or subscript of one."""
    if operation(a) in _SEVERAL:
        return False
    if a is b:
        return True
    if not depth or a.op != b.op or a.op not in ("tensor", "__getitem__") or not (a.arguments and b.arguments):
        return False
    is_subscript = a.op == "__getitem__"
    first, second = (carried(node) for node in (a, b))
    if is_subscript and not (len(first) == len(second) == 1 and is_same_data(first[0], second[0], depth - 1)):
        return False
    if not is_subscript and set(sources(first)) != set(sources(second)):
        return False
    return _is_same_value(a.arguments.get(is_subscript), b.arguments.get(is_subscript), min(a.time, b.time))


def _is_same_value(a: Value, b: Value, since: int) -> bool:
    if isinstance(a, NumpyArray) and isinstance(b, NumpyArray) and a is not b:
        first, second = _gathered(a), _gathered(b)
        return first is not None and second is not None and _is_same_value(first, second, since)
    if isinstance(a, (Unknown, NumpyArray)):
        return a is b and a.version <= since
    if isinstance(a, Tensor):
        return a is b and all(write.time < since for write in a.storage.writes)
    if type(a) is Slice and type(b) is Slice:
        return all(_is_same_value(x, y, since) for x, y in zip(a, b, strict=True))
    if type(a) is List and type(b) is List:
        if a is b:
            return a.kind == "tuple"
        # A long list is known by the two entries that stand for the rest.
        count = None if a.is_exact and b.is_exact else 2
        entries = [
            [each.value if type(each) is Guarded else each for each in items.entries[:count]] for items in (a, b)
        ]
        # A write at an uncertain index leaves the constants of a list as they were, so equal ones prove nothing.
        if a.kind != "tuple" and any(map(is_constant, entries[0])):
            return False
        return len(a.entries) == len(b.entries) and all(
            not isinstance(x, Segment) and not isinstance(y, Segment) and _is_same_value(x, y, since)
            for x, y in zip(*entries, strict=True)
        )
    return (is_constant(a) or isinstance(a, SymInt)) and a == b


def _gathered(array: NumpyArray) -> Value:
    """The list that an array was made from, if it is still what that call gave."""
    made = array.sources[0] if len(array.sources) == 1 and not array.version else None
    if made is None or made.site.node is not array.site.node or not made.arguments or not is_copy(made):
        return None
    return made.arguments.get(0)
