"""The values that name a dtype or a device, and the defaults that a program can set."""

from __future__ import annotations

from dataclasses import dataclass
from typing import final, get_args

from gradpath.autograd.graph import Tensor
from gradpath.autograd.refusals import HAS_GPU
from gradpath.autograd.types import CPU, FLOATS, SOME_DEVICE, Device, DType, TensorType, join_devices
from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.values import ABSENT, Choice, Class, Consumer, Option, Unknown, Value, boolean
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native

DTYPES: dict[str, DType] = {name: name for name in get_args(DType)}
DTYPES |= {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
DTYPES |= {"short": "int16", "byte": "uint8"}
"""By their names in `torch`."""
_OF_NUMPY: dict[str, DType] = {"float": "float64", "int": "int64", "bool_": "bool"}
"""These are also what Python's own types mean as a dtype."""


def untold() -> Unknown:
    """An answer about a type that we do not work out. Unlike data it is fixed, so a test of it is no free choice."""
    return Unknown(basis=Basis.UNSEEN, is_plain=True)


@final
class DataType(Model):
    type_names = ("torch.dtype",)

    def __init__(self, name: DType | None) -> None:
        self.name = name

    def attribute(self, vm: Machine, name: str) -> Value:
        return self.name in FLOATS if name == "is_floating_point" and self.name else untold()

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        if name not in ("eq", "ne"):
            return ABSENT
        is_decided = self.name is not None and dtype_of(other) is not None
        return (self.name == dtype_of(other)) == (name == "eq") if is_decided else untold()


_INTERNED = {name: DataType(name) for name in DTYPES.values()}


def dtype_value(dtype: DType | None) -> DataType:
    return DataType(None) if dtype is None else _INTERNED[dtype]


def dtype_of(value: Value) -> DType | None:
    if type(value) is DataType:
        return value.name
    name = value.rpartition(".")[2] if type(value) is str else ""
    if isinstance(value, Native) or (type(value) is Class and value.node is None):
        name = value.name.rpartition(".")[2]
    if name.endswith("Tensor"):
        return DTYPES.get(name.removesuffix("Tensor").lower())
    return _OF_NUMPY.get(name) or DTYPES.get(name)


@final
class TorchDevice(Model):
    type_names = ("torch.device",)

    def __init__(self, device: Device) -> None:
        self.device = device

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "type" and self.device.on_gpu is not None:
            return vm.select(self.device.on_gpu, "cuda", "cpu")
        return untold()

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return untold() if name in ("eq", "ne") else ABSENT

    def within(self, vm: Machine, body: Consumer) -> None:
        current = defaults(vm)
        outer, current.device = current.device, self.device
        try:
            body(self)
        finally:
            current.device = outer


@api.per_run
def has_gpu(vm: Machine) -> Guard:
    return vm.decide(Basis.UNSEEN, HAS_GPU)


def is_on_gpu(device: Device) -> Value:
    return untold() if device.on_gpu is None else boolean(device.on_gpu)


def device_of(vm: Machine, value: Value) -> Device:
    if type(value) is Choice:
        return join_devices(vm.logic, [(guard, device_of(vm, arm)) for guard, arm in value.arms])
    if isinstance(value, (TorchDevice, Tensor)):
        return value.device
    if value is None:
        return defaults(vm).device
    if not isinstance(value, str):
        return Device(value, None)
    on_gpu = NEVER if value == "cpu" else ALWAYS if value.startswith("cuda") else None
    is_open = type(value) is Option and value != "cpu"
    return Device((Option, value) if is_open else value.removesuffix(":0"), on_gpu)


def classes_of(typed: TensorType) -> tuple[str, ...]:
    """The types such as `torch.FloatTensor` that a tensor may be an instance of."""
    homes = ["torch"] * (typed.device.on_gpu != ALWAYS) + ["torch.cuda"] * (typed.device.on_gpu != NEVER)
    return tuple(f"{home}.{name.title()}Tensor" for home in homes for name in DTYPES if DTYPES[name] == typed.dtype)


def device_of_class(cls: Value) -> Device:
    """Where the tensors of a type such as `torch.cuda.FloatTensor` live."""
    name = cls if isinstance(cls, str) else cls.name if type(cls) is Class else ""
    return SOME_DEVICE if not name else Device("cuda", ALWAYS) if ".cuda." in name else CPU


@dataclass
class Defaults:
    dtype: DType | None = "float32"
    device: Device = CPU


@api.per_run
def defaults(vm: Machine) -> Defaults:
    return Defaults()
