"""Converts tensors between devices, data types and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import CPU, FLOATS, SOME_DEVICE, Device, DType, TensorType
from gradpath.domain.guards import ALWAYS, Basis, negate
from gradpath.domain.values import ABSENT, Absent, Arguments, Choice, Unknown, Value, boolean
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import (
    DTYPES,
    DataType,
    TorchDevice,
    defaults,
    device_of,
    device_of_class,
    dtype_of,
    dtype_value,
    has_gpu,
    untold,
)
from gradpath.models.numpy import arrays
from gradpath.models.operands import each_real, read_out
from gradpath.models.torch import operations

_ON_ANOTHER_DEVICE = "the tensor moves to another device, as it does on a machine with a GPU"


def convert(
    vm: Machine, tensor: Tensor, dtype: DType | Absent | None = ABSENT, device: Device | Absent = ABSENT
) -> Value:
    """`to`, which gives the tensor itself when nothing has to change."""
    autograd = autograd_of(vm)

    def one(real: Tensor) -> Value:
        own = autograd.type_of(real)
        same_type = dtype is ABSENT or (dtype is not None and dtype == real.dtype)
        same_place = device is ABSENT or _is_same(vm, device, real.device)
        if same_type and same_place:
            return real
        node = autograd.derived("to", real, dtype is ABSENT or dtype is None or dtype in FLOATS)
        copy = autograd.tensor(node, converted(vm, own, dtype, device))
        copy.dense = real.dense
        is_named = device is not ABSENT and isinstance(device.key, str) and isinstance(real.device.key, str)
        certain = (is_named and not same_place) or (not same_type and None not in (dtype, real.dtype))
        if real.trainable and not certain:
            # Whether a leaf is still a leaf depends on the machine. If it is, it was already where it is sent.
            real.type = real.type if same_place else real.type._replace(device=real.device._replace(on_gpu=None))
            return vm.select(vm.decide(Basis.ASSUMED, _ON_ANOTHER_DEVICE), copy, real) if not same_place else real
        return copy

    return each_real(vm, tensor, one)


def _is_same(vm: Machine, a: Device, b: Device) -> bool:
    """Two choices between the same devices may go different ways."""
    if a.key is None or a.key != b.key:
        return False
    return (
        a.on_gpu is None or b.on_gpu is None or not vm.restrict(vm.logic.select(a.on_gpu, negate(b.on_gpu), b.on_gpu))
    )


def converted(vm: Machine, own: TensorType, dtype: DType | Absent | None, device: Device | Absent) -> TensorType:
    if device is not ABSENT:
        own = own._replace(device=device._replace(made=vm.site()))
    if dtype is ABSENT and device is not ABSENT and _may_be_dtype(device) and own.dtype != "float32":
        dtype = None
    return own if dtype is ABSENT or dtype == own.dtype else own._replace(dtype=dtype, cast=vm.site())


def _may_be_dtype(device: Device) -> bool:
    return type(device.key) is Unknown and not device.key.is_plain


def destination(vm: Machine, arguments: Arguments) -> tuple[DType | Absent | None, Device | Absent]:
    """What the arguments of `to` ask for."""
    dtype: DType | Absent | None = ABSENT
    device: Device | Absent = ABSENT
    for value in (*arguments.positional[:2], arguments.get(None, "device"), arguments.get(None, "dtype")):
        arms = [arm for _, arm in value.arms] if type(value) is Choice else [value]
        if any(type(arm) is DataType or dtype_of(arm) for arm in arms) or value is arguments.get(None, "dtype", ABSENT):
            dtype = ABSENT if value is None else dtype_of(value)
        elif isinstance(value, Tensor):
            dtype, device = value.dtype, value.device
        elif value is not None and type(value) is not bool:
            device = device_of(vm, value)
    return dtype, device


def to(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    dtype, device = destination(vm, arguments)
    if flag(vm, arguments, None, "copy"):
        clone = operations.apply(vm, "clone", Arguments([tensor]))
        tensor = clone if isinstance(clone, Tensor) else tensor
    return convert(vm, tensor, dtype, device)


def _numpy(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    arrays.refuse_attached(
        vm, tensor, "`.numpy()`", vm.logic.and_not(autograd.enabled, flag(vm, arguments, None, "force"))
    )
    own = autograd.type_of(tensor)
    if not flag(vm, arguments, None, "force"):
        arrays.refuse_on_gpu(vm, tensor)
    return arrays.make(vm, own, read_out(vm, tensor, "numpy"), certain=False)


def _type(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    wanted = arguments.get(0, "dtype")
    if wanted is None:
        return untold()
    return vm.each(wanted, lambda arm: convert(vm, tensor, *_like(arm)))


def _like(model: Value) -> tuple[DType | None, Device | Absent]:
    """`type_as` and `type`, unless it is given a dtype, also move the tensor."""
    if isinstance(model, Tensor):
        return model.dtype, model.device
    return dtype_of(model), ABSENT if type(model) is DataType else device_of_class(model)


def _cast(dtype: DType, vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    return convert(vm, tensor, dtype)


def _contiguous(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    if tensor.dense:
        return tensor
    return autograd_of(vm).tensor(autograd_of(vm).derived("contiguous", tensor, True), tensor.type)


METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "to": to,
    "numpy": _numpy,
    "type": _type,
    "type_as": _type,
    "contiguous": _contiguous,
    "cpu": lambda vm, tensor, _: convert(vm, tensor, device=CPU),
    "cuda": lambda vm, tensor, _: convert(vm, tensor, device=device_of(vm, "cuda")),
    "pin_memory": lambda vm, tensor, _: operations.apply(vm, "clone", Arguments([tensor])),
    **{
        name: partial(_cast, DTYPES[name])
        for name in ("float", "double", "half", "bfloat16", "int", "long", "short", "byte", "bool")
    },
}

for _name, _dtype in DTYPES.items():
    api.constant(f"torch.{_name}", dtype_value(_dtype))
api.define_type("torch.device", lambda vm, given: TorchDevice(device_of(vm, given.get(0, "type"))))
api.define_type("torch.dtype")


@api.function("torch", "set_default_dtype set_default_tensor_type", whole=True)
def _set_default_type(vm: Machine, arguments: Arguments) -> None:
    wanted, current = api.first(vm, arguments), defaults(vm)
    is_certain = vm.path_condition == ALWAYS or dtype_of(wanted) == current.dtype
    current.dtype = dtype_of(wanted) if is_certain else None
    if type(wanted) is not DataType and device_of_class(wanted) != current.device:
        current.device = SOME_DEVICE


@api.function("torch", "set_default_device", whole=True)
def _set_default_device(vm: Machine, arguments: Arguments) -> None:
    is_certain = vm.path_condition == ALWAYS and api.first(vm, arguments) is not None
    defaults(vm).device = device_of(vm, api.first(vm, arguments)) if is_certain else SOME_DEVICE


@api.per_run
def _gpu_count(vm: Machine) -> Unknown:
    return untold()


api.define("torch", "get_default_dtype", lambda vm, _: dtype_value(defaults(vm).dtype))
api.define("torch.cuda", "is_available", lambda vm, _: boolean(has_gpu(vm)))
api.define("torch.cuda", "device_count", lambda vm, _: _gpu_count(vm))
