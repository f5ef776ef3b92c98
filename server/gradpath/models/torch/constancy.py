"""Whether a tensor holds data, or values that the program's constants fix although we do not compute them."""

from __future__ import annotations

from gradpath.autograd.graph import Node
from gradpath.domain.guards import Basis, Guard
from gradpath.domain.values import Choice, Guarded, List, Segment, Slice, Truth, Unknown, Value
from gradpath.models.api import Machine
from gradpath.models.numpy.arrays import Array

_MAX_NODES = 200
_FILLS = frozenset({"zeros", "ones", "full", "arange", "linspace", "logspace", "eye"})
_DRAWS = ("rand", "sample", "dropout", "bernoulli", "multinomial", "normal", "uniform", "poisson", "gumbel", "rrelu")
_COUNTS = frozenset({"add_", "sub_", "__iadd__", "__isub__"})
_DRAWS_IN_PLACE = frozenset({"exponential_", "geometric_", "cauchy_"})


def basis_of(vm: Machine, node: Node) -> Basis:
    """What a test of a node's value rests on."""
    seen, pending = {node}, [node]
    for each in pending:
        if len(pending) > _MAX_NODES or _brings_data(vm, each):
            return Basis.DATA
        pending += (edge.node for edge in each.inputs if edge.node not in seen)
        seen.update(edge.node for edge in each.inputs)
    return Basis.FIXED


def _brings_data(vm: Machine, node: Node) -> bool:
    if node.influence or node.opaque or node.op == "unknown":
        return True
    name = node.op.rpartition(".")[2].lower()
    if name in _DRAWS_IN_PLACE or any(draw in name for draw in _DRAWS):
        return True
    if name in _COUNTS and node.type.axes == ():
        return True  # A count that the program keeps in a tensor takes a new value on each pass.
    is_fill = name.removeprefix("new_").removesuffix("_like") in _FILLS
    if not (node.inputs or is_fill or (name == "tensor" and node.arguments)):
        return True
    given = node.arguments.values() if node.arguments else ()
    return any(_is_free(vm, edge.present) for edge in node.inputs) or any(_is_data(vm, each) for each in given)


def _is_free(vm: Machine, guard: Guard) -> bool:
    """Whether data alone makes a choice between values."""
    bases = {vm.logic.decisions[index].basis for index in vm.logic.support(guard)}
    return Basis.DATA in bases and Basis.FIXED not in bases


def _is_data(vm: Machine, value: Value | Guarded | Segment, depth: int = 3) -> bool:
    """For an argument. A tensor is judged as an input of the node."""
    if type(value) is Unknown:
        return value.basis is Basis.DATA
    if type(value) is Truth:
        return _is_free(vm, value.guard)
    if type(value) is Choice:
        return any(_is_free(vm, guard) or _is_data(vm, arm, depth) for guard, arm in value.arms)
    if type(value) is Guarded:
        return _is_free(vm, value.guard) or _is_data(vm, value.value, depth)
    if type(value) is List or type(value) is Slice:
        parts = value.entries if type(value) is List else value
        return not depth or any(_is_data(vm, each, depth - 1) for each in parts)
    return type(value) is Array
