"""Makes tensors from sizes, from data and from other tensors."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from gradpath.autograd.graph import DType, Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.guards import Guard
from gradpath.domain.integers import SymInt
from gradpath.domain.values import Arguments, List, Unknown, Value, boolean
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import DTYPES, dtype_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import cut_off, nodes_of, unknown_tensor
from gradpath.models.torch import conversions, operations

_MAX_NESTING = 4
_RANDOM = ("rand", "randn", "randint", "randperm")
_OF_NUMBERS: dict[type, DType] = {float: "float", int: "int", bool: "bool"}


def _finish(vm: Machine, tensor: Tensor, arguments: Arguments) -> Tensor:
    if "device" in arguments.keywords:
        tensor.device = conversions.device_of(arguments.keywords["device"])
    has_unseen_keywords = arguments.open and isinstance(vm.node, ast.Call) and not all(k.arg for k in vm.node.keywords)
    if not operations.require_grad_if_asked(vm, tensor, arguments) and has_unseen_keywords:
        tensor.node.opaque = "keywords that cannot be seen may make it require grad"
    return tensor


def _filled(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    size: Sequence[Value] = [arguments.keywords["size"]] if "size" in arguments.keywords else arguments.positional
    if name in ("full", "randint"):
        size = [value for value in size if type(value) is List][:1]
    shape = shapes.given(vm, size, arguments.open)
    dtype: DType = "int" if name in ("randint", "randperm") else None if name in ("arange", "full") else "float"
    if name in ("arange", "linspace", "logspace", "eye"):
        count = size[0] if len(size) == 1 and isinstance(size[0], (int, SymInt)) else None
        shape = (None, None) if name == "eye" else (count,)
        dtype = "int" if name == "arange" and all(isinstance(value, (int, SymInt)) for value in size) else dtype
    elif name == "full" and type(arguments.get(1, "fill_value")) is float:
        dtype = "float"
    tensor = autograd_of(vm).constant(shape, dtype_of(arguments.get(None, "dtype"), dtype), name)
    return _finish(vm, tensor, arguments)


def _like(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    """`zeros_like(x)`, or the method `x.new_zeros(size)`."""
    model = arguments.get(0, "input")
    sizes = arguments.positional[1 : 2 if name == "new_full" else None]
    shape = shapes.of_data(vm, model) if name.endswith("_like") else shapes.given(vm, sizes)
    dtype = dtype_of(arguments.get(None, "dtype"), model.dtype if isinstance(model, Tensor) else None)
    tensor = autograd_of(vm).constant(None if name == "new" else shape, dtype, name)
    tensor.device = model.device if isinstance(model, Tensor) else None
    return _finish(vm, tensor, arguments)


def _dtype_of_data(vm: Machine, data: Value) -> DType:
    for _ in range(_MAX_NESTING):
        if type(data) is not List or not data.entries:
            break
        kinds = {type(entry) for entry in vm.contents(data)}
        data = 0.0 if float in kinds else vm.contents(data)[0] if len(kinds) == 1 else None
    return data.dtype if isinstance(data, (Tensor, NumpyArray)) else _OF_NUMBERS.get(type(data))


@api.function("torch", "tensor from_numpy scalar_tensor", whole=True)
def _copy_of_data(vm: Machine, arguments: Arguments, dtype: DType = None) -> Tensor:
    """A new tensor with the data's values and none of its graph."""
    data = arguments.get(0, "data")
    dtype = dtype_of(arguments.get(None, "dtype"), dtype or _dtype_of_data(vm, data))
    tensor = autograd_of(vm).constant(shapes.of_data(vm, data), dtype, "tensor", nodes_of(data))
    is_drawn = isinstance(data, (Unknown, arrays.Array)) and data.draw is not None
    tensor.is_random = is_drawn or (isinstance(data, Tensor) and data.is_random)
    return _finish(vm, tensor, arguments)


def _keeping_graph(dtype: DType, legacy: bool, vm: Machine, arguments: Arguments) -> Value:
    """`as_tensor`, or a `legacy` constructor such as `FloatTensor`, which also takes sizes."""
    data = arguments.get(0, "data")
    if type(data) is Unknown and not data.is_plain:
        data = unknown_tensor(autograd_of(vm), data)
    if isinstance(data, Tensor) and legacy:
        autograd = autograd_of(vm)
        arms = [(g, autograd.view(autograd.derived("alias", t, True), t, t.shape)) for g, t in autograd.variants(data)]
        return vm.merge(arms)
    if isinstance(data, Tensor):
        options = {"dtype": arguments.get(1, "dtype"), "device": arguments.get(2, "device")}
        given: dict[str, Value] = {key: value for key, value in options.items() if value is not None}
        return conversions.to(vm, data, Arguments((), given))
    if legacy and (data is None or isinstance(data, (int, SymInt))):
        return autograd_of(vm).constant(shapes.given(vm, arguments.positional), dtype)
    return _copy_of_data(vm, arguments, dtype)


def _new_leaf(vm: Machine, data: Value, wanted: Guard, is_parameter: bool) -> Tensor:
    """`nn.Parameter(data)` or `Variable(data)`: the same memory, with no graph."""
    autograd = autograd_of(vm)
    if isinstance(data, Tensor) and not data.arms:
        tensor = cut_off(vm, data)
    else:
        tensor = autograd.constant(shapes.of_data(vm, data), "float", sources=nodes_of(data))
    if is_parameter:
        tensor.dtype = tensor.dtype or "float"
        autograd.make_leaf(tensor).is_parameter = True
        vm.counts.built += 1
    autograd.set_requires_grad(tensor, wanted)
    return tensor


def _is_tensor(vm: Machine, arguments: Arguments) -> Value:
    return boolean(api.is_instance(vm, arguments.get(0), vm.host.library("torch.Tensor")))


def _new(name: str, vm: Machine, tensor: Tensor, arguments: Arguments) -> Tensor:
    return _like(name, vm, arguments.after(tensor))


METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "new_tensor": lambda vm, tensor, given: _copy_of_data(vm, given, tensor.dtype),
    **{name: partial(_new, name) for name in ("new", "new_zeros", "new_ones", "new_empty", "new_full")},
}
for _name in (*_RANDOM, "zeros", "ones", "empty", "full", "arange", "linspace", "logspace", "eye"):
    api.define("torch", _name, partial(_filled, _name), whole=True)
    api.define("torch", f"{_name}_like", partial(_like, f"{_name}_like"), whole=True)
for _name in ("Float", "Double", "Half", "Long", "Int", "Short", "Byte", "Bool"):
    for _module in ("torch", "torch.cuda"):
        api.define_type(f"{_module}.{_name}Tensor", partial(_keeping_graph, DTYPES[_name.lower()], True))
api.define_type("torch.Tensor", partial(_keeping_graph, "float", True))
api.define_type("torch.Size", lambda vm, given: given.get(0))
api.define_type(
    "torch.nn.Parameter",
    lambda vm, given: _new_leaf(vm, given.get(0, "data"), flag(vm, given, 1, "requires_grad", True), True),
)
api.define_type(
    "torch.autograd.Variable", lambda vm, given: _new_leaf(vm, given.get(0), flag(vm, given, 1, "requires_grad"), False)
)
api.alias("torch.nn.parameter.Parameter", "torch.nn.Parameter")
api.alias("torch.autograd.variable", "torch.autograd")
api.define("torch", "as_tensor asarray", partial(_keeping_graph, None, False))
api.define("torch", "is_tensor", _is_tensor, whole=True)
api.define("torch", "detach", lambda vm, given: api.call_method(vm, given.get(0), "detach"))
