"""Utilities that set or rearrange weights: `nn.init`, and vectors of parameters."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import Axis, AxisKind
from gradpath.domain.values import Arguments, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine, Native, autograd_of
from gradpath.models.operands import in_place
from gradpath.models.torch import gradients, operations


@api.function("torch.nn.utils", "parameters_to_vector", whole=True)
def _to_vector(vm: Machine, arguments: Arguments) -> Value:
    with shapes.unchecked(vm):
        vector = operations.apply(vm, "cat", Arguments([api.collect(vm, arguments.get(0, "parameters"))]))
    return operations.reshaped(vector, (Axis(vm.numbers.symbol(1), AxisKind.FEATURES),))


@api.function("torch.nn.utils", "vector_to_parameters", whole=True)
def _from_vector(vm: Machine, arguments: Arguments) -> None:
    for _, leaf in gradients.leaves_in(vm, arguments.get(1, "parameters")):
        own = leaf.tensor.type
        api.set_attribute(vm, leaf.tensor, "data", arguments.get(0, "vec"))
        leaf.tensor.type = own


def _initialise(name: str, vm: Machine, arguments: Arguments) -> Value:
    tensor = arguments.get(0, "tensor")
    if isinstance(tensor, Tensor):
        is_zero = name == "zeros_" or (name == "constant_" and arguments.get(1, "val") == 0)
        op = "zero_" if is_zero and tensor.storage.gradient_of else "init"
        in_place(vm, tensor, lambda real: autograd_of(vm).bump(real, op))
    return tensor


api.resolve_with(
    "torch.nn.init",
    lambda name, _: Native(api.reads if name.startswith(("calc", "_calc")) else partial(_initialise, name)),
)
api.alias("torch.nn.utils.convert_parameters", "torch.nn.utils")
