"""Makes tensors from sizes, from data and from other tensors."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import CPU, SOME_DEVICE, UNKNOWN_TYPE, AxisKind, TensorType
from gradpath.domain.guards import Guard
from gradpath.domain.integers import SymInt
from gradpath.domain.values import ABSENT, Arguments, Choice, List, Unknown, Value, boolean
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import defaults, device_of, device_of_class, dtype_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import cut_off, nodes_of, unknown_tensor
from gradpath.models.shape_table.calls import DTypeName
from gradpath.models.torch import conversions, operations

_ROWS_KEPT = 3
_RANDOM = ("rand", "randn", "randint", "randperm")


def _finish(vm: Machine, typed: TensorType, op: str, arguments: Arguments, *data: Value) -> Tensor:
    device = typed.device if arguments.get(None, "device") is None else device_of(vm, arguments.keywords["device"])
    has_unseen_keywords = arguments.open and isinstance(vm.node, ast.Call) and not all(k.arg for k in vm.node.keywords)
    device = SOME_DEVICE if has_unseen_keywords else device._replace(made=vm.site())
    tensor = autograd_of(vm).constant(typed._replace(device=device, is_array=False), op, nodes_of(*data))
    if "full" in op:
        tensor.node.arguments = Arguments([arguments.keywords.get("fill_value", (arguments.positional or [None])[-1])])
    if not operations.require_grad_if_asked(vm, tensor, arguments) and has_unseen_keywords:
        tensor.node.opaque = "keywords that cannot be seen may make it require grad"
    return tensor


def _filled(name: str, vm: Machine, arguments: Arguments) -> Value:
    typed = shapes.infer(vm, name, arguments).result()
    made = _finish(vm, typed._replace(device=defaults(vm).device), name, arguments)
    return operations.write_out(vm, made, arguments.get(None, "out"))


def _like(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    """`zeros_like(x)`, or the method `x.new_zeros(size)`."""
    typed = shapes.infer(vm, name, arguments).result()
    return _finish(vm, typed._replace(computed=vm.site()), name, arguments)


def _copy(vm: Machine, data: Value, typed: TensorType, arguments: Arguments) -> Tensor:
    """A new tensor with the data's values and none of its graph."""
    rows = [each for each in data.elements[:_ROWS_KEPT] if type(each) is List] if type(data) is List else []
    tensor = _finish(vm, typed, "tensor", arguments, data, *rows)
    tensor.node.arguments = Arguments([data])
    is_drawn = isinstance(data, (Unknown, arrays.Array)) and data.draw is not None
    tensor.is_random = is_drawn or (isinstance(data, Tensor) and data.is_random)
    return tensor


def _from_data(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    data, typed = arguments.get(0, "data"), shapes.infer(vm, name, arguments).result()
    arrays.refuse_reversed(vm, data)
    arms = [arm for _, arm in data.arms] if type(data) is Choice else [data]
    if not any(isinstance(arm, Tensor) or (type(arm) is Unknown and not arm.is_plain) for arm in arms):
        typed = typed._replace(device=defaults(vm).device)
    if name == "as_tensor" and len(arguments.positional) > 2:
        typed = typed._replace(device=device_of(vm, arguments.get(2)))
    return _copy(vm, data, typed._replace(device=CPU) if name == "from_numpy" else typed, arguments)


def _as_tensor(vm: Machine, arguments: Arguments) -> Value:
    data = _as_operand(vm, arguments.get(0, "data"))
    if not isinstance(data, Tensor):
        return _from_data("as_tensor", vm, arguments)
    options = {"dtype": arguments.get(1, "dtype"), "device": arguments.get(2, "device")}
    given: dict[str, Value] = {key: value for key, value in options.items() if value is not None}
    return conversions.to(vm, data, Arguments((), given))


def _as_operand(vm: Machine, data: Value) -> Value:
    """An unknown may as well be a size or a list, so what is made from it is not known to share its memory."""
    if type(data) is not Unknown or data.is_plain:
        return data
    autograd = autograd_of(vm)
    source = unknown_tensor(autograd, data)
    made = autograd.tensor(autograd.derived("alias", source, True), source.type)
    made.dense = False
    return made


def _legacy(name: str, vm: Machine, arguments: Arguments) -> Value:
    """A constructor such as `torch.FloatTensor`, which takes sizes, data, or a tensor whose graph it keeps."""
    autograd, is_plain = autograd_of(vm), name == "torch.Tensor"
    data = _as_operand(vm, arguments.get(0, "data")) if len(arguments.positional) < 2 else None
    if isinstance(data, Tensor):

        def alias(real: Tensor) -> Tensor:
            """A class with a dtype takes no tensor of another."""
            typed = real.type if is_plain else conversions.converted(vm, real.type, dtype_of(name), ABSENT)
            return autograd.view(autograd.derived("alias", real, True), real, typed)

        return vm.merge([(guard, alias(real)) for guard, real in autograd.variants(data)])
    arrays.refuse_reversed(vm, data)
    call = shapes.make_call(vm, "Tensor", arguments, {} if is_plain else {"dtype": DTypeName(dtype_of(name))})
    typed = shapes.apply(vm, call, is_seen=not arguments.open).result()
    device = CPU if not is_plain or defaults(vm).device.key == "cpu" else SOME_DEVICE
    typed = typed._replace(device=device_of_class(name) if ".cuda." in name else device, cast=call.site)
    if data is None or isinstance(data, (int, SymInt)):
        return _finish(vm, typed, "constant", arguments)
    if type(data) is List and data.kind == "tuple" and all(isinstance(each, (int, SymInt)) for each in data.entries):
        # A `torch.Size` gives the sizes and any other tuple the values, and we do not tell the two apart.
        typed = typed._replace(axes=None)
    return _copy(vm, data, typed._replace(computed=call.tensor().computed or call.site), arguments)


@api.function("torch", "asarray")
def _asarray(vm: Machine, arguments: Arguments) -> Value:
    result = _as_tensor(vm, arguments.replace([arguments.get(0, "obj")]))
    if flag(vm, arguments, None, "copy"):
        result = api.call_method(vm, result, "clone")
    wanted = arguments.get(None, "requires_grad")
    if wanted is False:
        return api.call_method(vm, result, "detach")
    return result if wanted is None else api.call_method(vm, result, "requires_grad_", wanted)


def _new_leaf(vm: Machine, data: Value, wanted: Guard, is_parameter: bool) -> Tensor:
    """`nn.Parameter(data)` or `Variable(data)`: the same memory, with no graph."""
    autograd = autograd_of(vm)
    if isinstance(data, Tensor) and not data.arms:
        tensor = cut_off(vm, data)
    else:
        tensor = autograd.constant(data.type if isinstance(data, Tensor) else UNKNOWN_TYPE, sources=nodes_of(data))
    if is_parameter:
        axes = tensor.type.axes and tuple(axis._replace(kind=AxisKind.FEATURES) for axis in tensor.type.axes)
        tensor.type = tensor.type._replace(axes=axes)
        autograd.make_leaf(tensor).is_parameter = True
        vm.counts.built += 1
    autograd.set_requires_grad(tensor, wanted)
    return tensor


def _new_tensor(vm: Machine, tensor: Tensor, arguments: Arguments) -> Tensor:
    typed = shapes.infer(vm, "new_tensor", arguments.after(tensor)).result()
    return _copy(vm, arguments.get(0, "data"), typed, arguments)


def _is_tensor(vm: Machine, arguments: Arguments) -> Value:
    return boolean(api.is_instance(vm, arguments.get(0), vm.host.library("torch.Tensor")))


def _as_method(name: str, vm: Machine, arguments: Arguments) -> Value:
    return api.call_method(vm, arguments.get(0), name)


def _new(name: str, vm: Machine, tensor: Tensor, arguments: Arguments) -> Tensor:
    return _like(name, vm, arguments.after(tensor))


METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "new_tensor": _new_tensor,
    **{name: partial(_new, name) for name in ("new", "new_zeros", "new_ones", "new_empty", "new_full")},
}
for _name in (*_RANDOM, "zeros", "ones", "empty", "full", "arange", "linspace", "logspace", "eye"):
    api.define("torch", _name, partial(_filled, _name), whole=True)
    api.define("torch", f"{_name}_like", partial(_like, f"{_name}_like"), whole=True)
for _name in ("Float", "Double", "Half", "Long", "Int", "Short", "Byte", "Bool"):
    for _module in ("torch", "torch.cuda"):
        api.define_type(f"{_module}.{_name}Tensor", partial(_legacy, f"{_module}.{_name}Tensor"))
api.define_type("torch.Tensor", partial(_legacy, "torch.Tensor"))
for _name in ("tensor", "from_numpy", "scalar_tensor"):
    api.define("torch", _name, partial(_from_data, _name), whole=True)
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
api.define("torch", "as_tensor", _as_tensor)
api.define("torch", "is_tensor", _is_tensor, whole=True)
for _name in ("is_floating_point", "detach", "numel"):
    api.define("torch", _name, partial(_as_method, _name))
