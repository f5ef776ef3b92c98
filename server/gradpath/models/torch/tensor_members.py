"""The properties and methods of a tensor that the operation table does not describe."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradpath.autograd import presence
from gradpath.autograd.events import GradientRead, GradientWrite
from gradpath.autograd.graph import Edge, Leaf, Tensor
from gradpath.autograd.types import FLOATS, SOME_DEVICE, UNKNOWN_TYPE
from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, negate
from gradpath.domain.values import Arguments, Unknown, Value, boolean, datum
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import TorchDevice, dtype_value, is_on_gpu, untold
from gradpath.models.operands import cut_off, detached, each_real, in_place, operand, read_out
from gradpath.models.torch import conversions, factories, gradients, operations, readings
from gradpath.models.torch.hooks import Hooks


def _detach_in_place(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)

    def cut(real: Tensor) -> None:
        if real.node.leaf is not None:
            autograd.set_requires_grad(real, NEVER)
            return
        is_local = vm.logic.implies(real.born, vm.path_condition)
        elsewhere = NEVER if is_local else vm.logic.and_not(real.node.attached, vm.path_condition)
        old, real.base = real.node, None
        real.node = autograd.node("detach_", [Edge(old, ALWAYS, elsewhere, 0)])
        real.node.guard, real.node.stores = old.guard, old.stores

    return in_place(vm, tensor, cut)


def set_data(vm: Machine, real: Tensor, value: Value) -> None:
    sources = tuple(tensor.node for _, tensor in operand(autograd_of(vm), value))
    autograd_of(vm).bump(cut_off(vm, real, "data"), "data", sources)
    shapes.retype(vm, real, value.type if isinstance(value, Tensor) and value.shape is not None else UNKNOWN_TYPE)


def _gradient(vm: Machine, real: Tensor) -> Value:
    autograd, leaf = autograd_of(vm), real.node.leaf
    if leaf is None:
        retained = real.node.opaque or real.retains_grad
        return autograd.constant(real.type, sources=[real.node]) if retained else None
    unsure = (leaf.escaped or leaf in autograd.escaped_reach) and not presence.is_cleared_in_sight(autograd, leaf)
    present = ALWAYS if unsure and not leaf.presumed else presence.has_gradient(autograd, leaf)
    if not present:
        return None
    node = autograd.node("grad")
    node.gradient_of = leaf
    node.opaque = "it may be the result of a backward with `create_graph`" if leaf in autograd.graph_gradients else ""
    tensor = autograd.tensor(node, real.type)
    tensor.storage.gradient_of, tensor.storage.inference = leaf, NEVER
    autograd.log(GradientRead, leaf=leaf, node=node)
    return vm.select(present, tensor, None)


def set_gradient(vm: Machine, real: Tensor, value: Value) -> None:
    autograd, leaf = autograd_of(vm), real.node.leaf
    if leaf is not None and value is None:
        presence.clear(autograd, [(ALWAYS, leaf)], ALWAYS, real)
    elif leaf is not None:
        shares: Leaf | None = value.storage.gradient_of if isinstance(value, Tensor) else None
        sources = tuple(tensor.node for _, tensor in operand(autograd, value))
        autograd.log(GradientWrite, leaf=leaf, op="assign", sources=sources, shares=shares)
        presence.add_gradient(autograd, leaf, ALWAYS)


def _by_graph(answer: Callable[[Machine, Tensor, Guard], Value]) -> Callable[[Machine, Tensor], Value]:
    """A property that depends on where a real tensor has a `grad_fn`."""
    return lambda vm, tensor: each_real(vm, tensor, lambda real: answer(vm, real, _has_graph(vm, real)))


@api.per_run
def _has_unseen_graph(vm: Machine, real: Tensor) -> Guard:
    return vm.decide(Basis.UNSEEN)


def _has_graph(vm: Machine, real: Tensor) -> Guard:
    if real.node.opaque:
        return vm.logic.or_(real.node.attached, _has_unseen_graph(vm, real))
    return vm.restrict(autograd_of(vm).variants(real)[0][1].node.attached)


def _size(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    shape, dim = shapes.as_value(vm, tensor), arguments.get(0, "dim")
    return shape if dim is None else shapes.size(vm, tensor, dim) if type(dim) is int else api.get_item(vm, shape, dim)


def _rank(vm: Machine, tensor: Tensor, arguments: Arguments | None = None) -> Value:
    return api.length(vm, shapes.as_value(vm, tensor))


def _item(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    dtype, number = shapes.infer(vm, "item", Arguments([tensor])).result().dtype, readings.scalar(vm, tensor)
    if type(number) is Unknown:
        number.scalar = (
            "number" if dtype is None else "float" if dtype in FLOATS else "bool" if dtype == "bool" else "int"
        )
    return number


def _resize(name: str, vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    """What it holds afterwards is not followed."""
    maker = {"resize_": "empty", "resize_as_": "empty_like"}.get(name)
    vm.escape(tensor)
    return operations.resize(vm, tensor, shapes.infer(vm, maker, arguments).result().axes if maker else None)


def _backward(vm: Machine, tensor: Tensor, arguments: Arguments) -> None:
    shapes.infer(vm, "backward", arguments.after(tensor))
    gradients.backward(vm, arguments.after(tensor))


def _retain_grad(vm: Machine, tensor: Tensor, arguments: Arguments) -> None:
    tensor.retains_grad = True


def _requires_grad_in_place(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd_of(vm).set_requires_grad(tensor, flag(vm, arguments, 0, "requires_grad", True))
    return tensor


def _hook(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    """A leaf's hook runs on its gradient after each backward. Any other runs at a time that we do not follow."""
    hook = arguments.get(0, "hook")
    if tensor.arms or tensor.node.leaf is None or type(hook) is Unknown:
        vm.escape(tensor)
        return Unknown()
    on_gradient = api.Native(lambda vm, _: api.call(vm, hook, Arguments([_gradient(vm, tensor)])), whole=True)
    return _accumulation_hook(vm, tensor, Arguments([on_gradient]))


def _accumulation_hook(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    if tensor.arms or tensor.node.leaf is None:
        return _hook(vm, tensor, arguments)
    return gradients.accumulation_hooks(vm).setdefault(tensor.node.leaf, Hooks()).register(vm, arguments)


PROPERTIES: dict[str, Callable[[Machine, Tensor], Value]] = {
    "data": lambda vm, tensor: detached(vm, tensor, "data"),
    **dict.fromkeys(("grad", "_grad"), lambda vm, tensor: each_real(vm, tensor, partial(_gradient, vm))),
    "shape": shapes.as_value,
    "ndim": _rank,
    "device": lambda vm, tensor: TorchDevice(autograd_of(vm).type_of(tensor).device),
    "dtype": lambda vm, tensor: dtype_value(autograd_of(vm).type_of(tensor).dtype),
    "requires_grad": _by_graph(lambda vm, real, has_graph: boolean(vm.logic.or_(has_graph, real.trainable))),
    "is_leaf": _by_graph(lambda vm, real, has_graph: boolean(negate(has_graph))),
    "grad_fn": _by_graph(lambda vm, real, has_graph: vm.select(has_graph, TorchDevice(SOME_DEVICE), None)),
    "is_cuda": lambda vm, tensor: is_on_gpu(autograd_of(vm).type_of(tensor).device),
    "is_cpu": lambda vm, tensor: untold(),
    "is_sparse": lambda vm, tensor: False,
}
METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "backward": _backward,
    "detach": lambda vm, tensor, _: detached(vm, tensor),
    "detach_": _detach_in_place,
    "requires_grad_": _requires_grad_in_place,
    "retain_grad": _retain_grad,
    "register_hook": _hook,
    "register_post_accumulate_grad_hook": _accumulation_hook,
    "size": _size,
    "dim": _rank,
    "ndimension": _rank,
    "item": _item,
    "tolist": lambda vm, tensor, _: (
        readings.scalar(vm, tensor) if tensor.comparison is None else datum(read_out(vm, tensor, "item"))
    ),
    **dict.fromkeys(("numel", "nelement"), lambda vm, tensor, _: shapes.count(vm, tensor)),
    **{name: partial(_resize, name) for name in ("resize_", "resize_as_", "set_")},
    "is_floating_point": lambda vm, tensor, _: datum() if tensor.dtype is None else tensor.dtype in FLOATS,
    **dict.fromkeys(("get_device", "is_complex"), lambda vm, tensor, _: untold()),
    "share_memory_": lambda vm, tensor, _: tensor,
    **conversions.METHODS,
    **factories.METHODS,
}
