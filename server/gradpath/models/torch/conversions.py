"""Making tensors, and converting them between devices, data types and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import NEVER, Basis
from gradpath.domain.integers import SymInt
from gradpath.domain.values import ABSENT, Arguments, Choice, List, Option, Unknown, Value, boolean, sources_of
from gradpath.interpreter.evaluation import calls, methods
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model
from gradpath.models.numpy import arrays
from gradpath.models.registry import autograd_of, constant, define, define_type, flag, function
from gradpath.models.torch import operations, shapes, tensors

DTYPES = {
    **dict.fromkeys(("float", "float32"), "float"),
    **dict.fromkeys(("double", "float64"), "double"),
    **dict.fromkeys(("half", "float16", "bfloat16"), "half"),
    **dict.fromkeys(("int", "long", "short", "int8", "int16", "int32", "int64", "uint8", "byte"), "int"),
    "bool": "bool",
}
_MAX_NESTING = 4
_ON_ANOTHER_DEVICE = "the tensor moves to another device, as it does on a machine with a GPU"


class Device(Model):
    type_names = ("torch.device",)

    def __init__(self, key: Any) -> None:
        self.key = key
        """Equal for the same device: its name, the names that it can have, an unknown, or None."""

    def attribute(self, vm: Machine, name: str) -> Value:
        return "cpu" if self.key == "cpu" and name == "type" else Unknown(basis=Basis.UNSEEN, is_plain=True)


class DataType(Model):
    type_names = ("torch.dtype",)

    def __init__(self, name: str | None) -> None:
        self.name = name


def device_key(value: Value) -> Any:
    if type(value) is Choice:
        keys = frozenset(device_key(arm) for _, arm in value.arms)
        return next(iter(keys)) if len(keys) == 1 else keys
    if isinstance(value, (Device, Tensor)):
        return value.key if isinstance(value, Device) else value.device
    return "cpu" if value is None else (value,) if type(value) is Option and value != "cpu" else value


def dtype_of(value: Value, default: str | None) -> str | None:
    if value is None:
        return default
    if type(value) is DataType:
        return value.name
    name = value if isinstance(value, str) else getattr(value, "name", "").rpartition(".")[2]
    return "double" if name == "float" else DTYPES.get(name.removesuffix("Tensor").lower())


def convert(vm: Machine, tensor: Tensor, dtype: Any = ABSENT, device: Any = ABSENT) -> Value:
    """`to`, which gives the tensor itself when nothing has to change."""
    autograd = autograd_of(vm)

    def one(real: Tensor) -> Value:
        same_type = dtype is ABSENT or (dtype == real.dtype and dtype in ("float", "double", "bool"))
        same_place = device is ABSENT or (device is not None and device == real.device)
        if same_type and same_place:
            return real
        node = autograd.derived("to", real, dtype not in ("int", "bool"))
        copy = autograd.tensor(node, real.shape, real.dtype if dtype is ABSENT else dtype)
        copy.device, copy.dense = real.device if device is ABSENT else device, real.dense
        certain = (isinstance(device, str) and isinstance(real.device, str) and not same_place) or (
            not same_type and None not in (dtype, real.dtype)
        )
        if real.trainable and not certain:
            # Whether a leaf is still a leaf depends on the machine.
            return vm.select(vm.decide(Basis.ASSUMED, _ON_ANOTHER_DEVICE), copy, real) if not same_place else real
        return copy

    return vm.each(Choice(list(autograd.variants(tensor))), one) if tensor.arms else one(tensor)


def _to(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    dtype, device = ABSENT, ABSENT
    for value in (*arguments.positional[:2], arguments.get(None, "device"), arguments.get(None, "dtype")):
        if type(value) is DataType or value is arguments.get(None, "dtype", ABSENT):
            dtype = dtype_of(value, ABSENT)
        elif isinstance(value, Tensor):
            dtype, device = value.dtype, value.device
        elif value is not None and type(value) is not bool:
            device = device_key(value)
    if flag(vm, arguments, None, "copy"):
        tensor = operations.apply(vm, "clone", Arguments([tensor]))
    return convert(vm, tensor, dtype, device)


def _numpy(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    arrays.refuse_attached(
        vm, tensor, "`.numpy()`", vm.logic.and_not(autograd.enabled, flag(vm, arguments, None, "force"))
    )
    return arrays.make(vm, tensor.shape, tensor.dtype, tensors.read_out(vm, tensor, "numpy"), certain=False)


def _finish(vm: Machine, tensor: Tensor, arguments: Arguments) -> Tensor:
    if "device" in arguments.keywords:
        tensor.device = device_key(arguments.keywords["device"])
    wanted = flag(vm, arguments, None, "requires_grad") if "requires_grad" in arguments.keywords else NEVER
    if wanted:
        autograd_of(vm).set_requires_grad(tensor, wanted)
    elif arguments.open and any(each.arg is None for each in getattr(vm.node, "keywords", ())):
        tensor.node.opaque = "keywords that cannot be seen may make it require grad"
    return tensor


def _filled(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    size = [arguments.keywords["size"]] if "size" in arguments.keywords else arguments.positional
    if name in ("full", "randint"):
        size = [value for value in size if type(value) is List][:1]
    shape = shapes.given(vm, size, arguments.open)
    dtype = "int" if name in ("randint", "randperm") else None if name in ("arange", "full") else "float"
    if name in ("arange", "linspace", "logspace", "eye"):
        single = len(size) == 1 and isinstance(size[0], (int, SymInt))
        shape = (None, None) if name == "eye" else (size[0] if single else None,)
        dtype = "int" if name == "arange" and all(isinstance(value, (int, SymInt)) for value in size) else dtype
    elif name == "full" and type(arguments.get(1, "fill_value")) is float:
        dtype = "float"
    tensor = autograd_of(vm).constant(shape, dtype_of(arguments.get(None, "dtype"), dtype), name)
    return _finish(vm, tensor, arguments)


def _like(name: str, vm: Machine, arguments: Arguments) -> Tensor:
    """`zeros_like(x)`, or the method `x.new_zeros(size)`."""
    model = arguments.get(0, "input")
    shape = (
        shapes.of_data(vm, model)
        if name.endswith("_like")
        else shapes.given(vm, arguments.positional[1:][: 1 if name == "new_full" else None])
    )
    dtype = dtype_of(arguments.get(None, "dtype"), model.dtype if isinstance(model, Tensor) else None)
    tensor = autograd_of(vm).constant(None if name == "new" else shape, dtype, name)
    tensor.device = model.device if isinstance(model, Tensor) else None
    return _finish(vm, tensor, arguments)


def _dtype_of_data(vm: Machine, data: Value) -> str | None:
    for _ in range(_MAX_NESTING):
        if type(data) is not List or not data.entries:
            break
        kinds = {type(entry) for entry in vm.contents(data)}
        data = 0.0 if float in kinds else vm.contents(data)[0] if len(kinds) == 1 else None
    return {float: "float", int: "int", bool: "bool"}.get(type(data), getattr(data, "dtype", None))


@function("torch", "tensor from_numpy scalar_tensor", whole=True)
def copy_of_data(vm: Machine, arguments: Arguments, dtype: str | None = None) -> Tensor:
    """A new tensor with the data's values and none of its graph."""
    data = arguments.get(0, "data")
    dtype = dtype_of(arguments.get(None, "dtype"), dtype or _dtype_of_data(vm, data))
    tensor = autograd_of(vm).constant(shapes.of_data(vm, data), dtype, "tensor", sources_of([data]))
    if getattr(data, "draw", None) or "random" in (getattr(data, "memo", None) or ()):
        tensor.memo = {"random": True}
    return _finish(vm, tensor, arguments)


def _keeping_graph(dtype: str | None, legacy: bool, vm: Machine, arguments: Arguments) -> Value:
    """`as_tensor`, or a `legacy` constructor such as `FloatTensor`, which also takes sizes."""
    data = arguments.get(0, "data")
    if type(data) is Unknown and not data.is_plain:
        data = operations.unknown_tensor(autograd_of(vm), data)
    if isinstance(data, Tensor) and legacy:
        autograd = autograd_of(vm)
        arms = [(g, autograd.view(autograd.derived("alias", t, True), t, t.shape)) for g, t in autograd.variants(data)]
        return vm.merge(arms)
    if isinstance(data, Tensor):
        options = {"dtype": arguments.get(1, "dtype"), "device": arguments.get(2, "device")}
        return _to(vm, data, Arguments((), {key: value for key, value in options.items() if value is not None}))
    if legacy and (data is None or isinstance(data, (int, SymInt))):
        return autograd_of(vm).constant(shapes.given(vm, arguments.positional), dtype)
    return copy_of_data(vm, arguments, dtype)


def new_leaf(vm: Machine, data: Value, wanted: int, is_parameter: bool) -> Tensor:
    """`nn.Parameter(data)` or `Variable(data)`: the same memory, with no graph."""
    autograd = autograd_of(vm)
    if isinstance(data, Tensor) and not data.arms:
        tensor: Tensor = tensors.detached(vm, data)
    else:
        tensor = autograd.constant(shapes.of_data(vm, data), "float", sources=sources_of([data]))
    if is_parameter:
        tensor.dtype = tensor.dtype or "float"
        autograd.make_leaf(tensor).is_parameter = True
        vm.counts.built += 1
    autograd.set_requires_grad(tensor, wanted)
    return tensor


def _is_tensor(vm: Machine, arguments: Arguments) -> Value:
    return boolean(methods.is_instance(vm, arguments.get(0), vm.host.library("torch.Tensor")))


def _type(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    wanted = arguments.get(0, "dtype")
    if wanted is None:
        return Unknown(is_plain=True)
    return convert(vm, tensor, wanted.dtype if isinstance(wanted, Tensor) else dtype_of(wanted, None))


def _contiguous(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    if tensor.dense:
        return tensor
    return autograd_of(vm).tensor(autograd_of(vm).derived("contiguous", tensor, True), tensor.shape, tensor.dtype)


METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "to": _to,
    "numpy": _numpy,
    "type": _type,
    "type_as": _type,
    "contiguous": _contiguous,
    "cpu": lambda vm, tensor, _: convert(vm, tensor, device="cpu"),
    "cuda": lambda vm, tensor, _: convert(vm, tensor, device="cuda"),
    "pin_memory": lambda vm, tensor, _: operations.apply(vm, "clone", Arguments([tensor])),
    "new_tensor": lambda vm, tensor, given: copy_of_data(vm, given, tensor.dtype),
    **{
        name: partial(lambda dtype, vm, tensor, _: convert(vm, tensor, dtype), DTYPES[name])
        for name in ("float", "double", "half", "bfloat16", "int", "long", "short", "byte", "bool")
    },
    **{
        name: partial(lambda name, vm, tensor, given: _like(name, vm, given.after(tensor)), name)
        for name in ("new", "new_zeros", "new_ones", "new_empty", "new_full")
    },
}

for _name in [
    "zeros",
    "ones",
    "empty",
    "full",
    "rand",
    "randn",
    "randint",
    "randperm",
    "arange",
    "linspace",
    "logspace",
    "eye",
]:
    define("torch", [_name], partial(_filled, _name), whole=True)
    define("torch", [f"{_name}_like"], partial(_like, f"{_name}_like"), whole=True)
for _name, _dtype in DTYPES.items():
    constant(f"torch.{_name}", DataType(_dtype))
for _name in ("Float", "Double", "Half", "Long", "Int", "Short", "Byte", "Bool"):
    for _module in ("torch", "torch.cuda"):
        define_type(f"{_module}.{_name}Tensor", partial(_keeping_graph, DTYPES[_name.lower()], True))
define_type("torch.Tensor", partial(_keeping_graph, "float", True))
define_type("torch.device", lambda vm, given: Device(device_key(given.get(0, "type"))))
define_type("torch.dtype")
define_type("torch.Size", lambda vm, given: given.get(0))
define_type(
    "torch.nn.Parameter",
    lambda vm, given: new_leaf(vm, given.get(0, "data"), flag(vm, given, 1, "requires_grad", True), True),
)
define_type(
    "torch.autograd.Variable", lambda vm, given: new_leaf(vm, given.get(0), flag(vm, given, 1, "requires_grad"), False)
)
define("torch", "as_tensor asarray", partial(_keeping_graph, None, False))
define("torch", "is_tensor", _is_tensor, whole=True)
define("torch", "detach", lambda vm, given: calls.call_method(vm, given.get(0), "detach"))
