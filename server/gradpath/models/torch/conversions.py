"""Converts tensors between devices, data types and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import final

from gradpath.autograd.graph import Device, DType, SomeDevice, Tensor
from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Absent, Arguments, Choice, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model, autograd_of, flag
from gradpath.models.dtypes import DTYPES, DataType, dtype_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import each_real, read_out
from gradpath.models.torch import operations

_ON_ANOTHER_DEVICE = "the tensor moves to another device, as it does on a machine with a GPU"


@final
class TorchDevice(Model):
    type_names = ("torch.device",)

    def __init__(self, device: Device) -> None:
        self.device = device

    def attribute(self, vm: Machine, name: str) -> Value:
        return "cpu" if self.device == "cpu" and name == "type" else Unknown(basis=Basis.UNSEEN, is_plain=True)


def device_of(value: Value) -> Device:
    if type(value) is Choice:
        devices = frozenset(device_of(arm) for _, arm in value.arms)
        return next(iter(devices)) if len(devices) == 1 else SomeDevice(devices)
    if isinstance(value, (TorchDevice, Tensor)):
        return value.device
    if value is None or value == "cpu":
        return "cpu"
    return value if type(value) is str else SomeDevice(value)


def convert(vm: Machine, tensor: Tensor, dtype: DType | Absent = ABSENT, device: Device | Absent = ABSENT) -> Value:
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

    return each_real(vm, tensor, one)


def to(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    dtype: DType | Absent = ABSENT
    device: Device | Absent = ABSENT
    for value in (*arguments.positional[:2], arguments.get(None, "device"), arguments.get(None, "dtype")):
        if type(value) is DataType or value is arguments.get(None, "dtype", ABSENT):
            dtype = ABSENT if value is None else dtype_of(value, None)
        elif isinstance(value, Tensor):
            dtype, device = value.dtype, value.device
        elif value is not None and type(value) is not bool:
            device = device_of(value)
    if flag(vm, arguments, None, "copy"):
        clone = operations.apply(vm, "clone", Arguments([tensor]))
        tensor = clone if isinstance(clone, Tensor) else tensor
    return convert(vm, tensor, dtype, device)


def _numpy(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    arrays.refuse_attached(
        vm, tensor, "`.numpy()`", vm.logic.and_not(autograd.enabled, flag(vm, arguments, None, "force"))
    )
    return arrays.make(vm, tensor.shape, tensor.dtype, read_out(vm, tensor, "numpy"), certain=False)


def _type(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    wanted = arguments.get(0, "dtype")
    if wanted is None:
        return Unknown(is_plain=True)
    return convert(vm, tensor, wanted.dtype if isinstance(wanted, Tensor) else dtype_of(wanted, None))


def _cast(dtype: DType, vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    return convert(vm, tensor, dtype)


def _contiguous(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    if tensor.dense:
        return tensor
    return autograd_of(vm).tensor(autograd_of(vm).derived("contiguous", tensor, True), tensor.shape, tensor.dtype)


METHODS: dict[str, Callable[[Machine, Tensor, Arguments], Value]] = {
    "to": to,
    "numpy": _numpy,
    "type": _type,
    "type_as": _type,
    "contiguous": _contiguous,
    "cpu": lambda vm, tensor, _: convert(vm, tensor, device="cpu"),
    "cuda": lambda vm, tensor, _: convert(vm, tensor, device="cuda"),
    "pin_memory": lambda vm, tensor, _: operations.apply(vm, "clone", Arguments([tensor])),
    **{
        name: partial(_cast, DTYPES[name])
        for name in ("float", "double", "half", "bfloat16", "int", "long", "short", "byte", "bool")
    },
}

for _name, _dtype in DTYPES.items():
    api.constant(f"torch.{_name}", DataType(_dtype))
api.define_type("torch.device", lambda vm, given: TorchDevice(device_of(given.get(0, "type"))))
api.define_type("torch.dtype")
