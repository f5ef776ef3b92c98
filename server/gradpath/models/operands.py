"""Finds the tensors in a value, and does to each real tensor what several models need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gradpath.autograd.engine import Autograd
from gradpath.autograd.graph import Edge, Node, Storage, Tensor
from gradpath.autograd.objects import as_nodes, tensor_behind
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import Choice, List, Unknown, Value, sources_of
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of

Operand = Sequence[tuple[Guard, Tensor]]
"""The real tensors in one argument, each with where it is there."""


def unknown_tensor(autograd: Autograd, value: Unknown) -> Tensor:
    """An unknown that the program uses as a tensor. Unless it is plain data, it may carry the graph of its sources."""
    tensor = tensor_behind(value)
    if tensor is None:
        sources = as_nodes(value.sources)
        edges = [Edge(source, ALWAYS, NEVER, 0) for source in sources]
        node = autograd.node("unknown", edges)
        if not value.is_plain:
            node.opaque, node.soft = value.label or "it comes from code that cannot be seen", True
            for source in sources:
                autograd.escaped_reach |= source.reach
        node.guard = ALWAYS
        tensor = value.proxy = autograd.tensor(node)
        tensor.storage.inference, tensor.dense = NEVER, False
    return tensor


def operand(autograd: Autograd, value: Value, guard: Guard = ALWAYS, depth: int = 2) -> Operand:
    """The tensors in an argument, which may be a list of them."""
    if isinstance(value, Tensor):
        found = autograd.variants(value)
    elif type(value) is Unknown:
        found = ((ALWAYS, unknown_tensor(autograd, value)),) if not value.is_plain or value.sources else ()
    elif type(value) is Choice:
        found = [pair for inner, arm in value.arms for pair in operand(autograd, arm, inner, depth)]
    elif type(value) is List and depth:
        entries = api.elements(autograd.vm, value)
        found = [pair for inner, entry in entries for pair in operand(autograd, entry, inner, depth - 1)]
    else:
        return ()
    if guard == ALWAYS:
        return found
    and_, restrict = autograd.vm.logic.and_, autograd.vm.restrict
    return [(here, tensor) for inner, tensor in found if (here := restrict(and_(guard, inner)))]


def nodes_of(*values: Value) -> tuple[Node, ...]:
    """The provenance of some values."""
    return as_nodes(sources_of(values))


def in_place(vm: Machine, target: Tensor, action: Callable[[Tensor], object]) -> Tensor:
    """Run an in-place operation on each real tensor that `target` can be."""
    for guard, real in autograd_of(vm).variants(target):
        vm.under(guard, partial(action, real))
    return target


def each_real(vm: Machine, tensor: Tensor, action: Callable[[Tensor], Value]) -> Value:
    """Like `Machine.each`, over the real tensors that `tensor` can be."""
    if not tensor.arms:
        return action(tensor)
    arms = Choice(list(autograd_of(vm).variants(tensor)))
    return vm.each(arms, lambda real: action(real) if isinstance(real, Tensor) else real)


def read_out(vm: Machine, tensor: Tensor, op: str) -> tuple[Node, ...]:
    """The provenance of a tensor's values as plain data. For an attached tensor, reading them out is a cut."""
    autograd = autograd_of(vm)
    return (autograd.derived(op, tensor, False),) if autograd.requires(tensor) else tensor.provenance()


def detached(vm: Machine, tensor: Tensor, op: str = "detach") -> Value:
    """`detach()`, which keeps the version counter, or `.data`, which does not."""
    if not tensor.arms:
        return cut_off(vm, tensor, op)
    return vm.merge([(guard, cut_off(vm, real, op)) for guard, real in autograd_of(vm).variants(tensor)])


def cut_off(vm: Machine, real: Tensor, op: str = "detach") -> Tensor:
    """`detached`, for one real tensor."""
    autograd = autograd_of(vm)
    result = autograd.view(autograd.derived(op, real, False), real, autograd.type_of(real), differentiable=False)
    if op == "data":
        result.storage = Storage(real.storage.made, real.storage.inference)
        result.storage.leaf, result.storage.gradient_of = real.storage.leaf, real.storage.gradient_of
    return result
