"""Gym's `Box` and `Discrete`."""

from __future__ import annotations

from typing import final

from gradpath.autograd.types import CPU, Axes, Axis, AxisKind, DType, TensorType
from gradpath.domain.guards import Basis
from gradpath.domain.values import Arguments, Unknown, Value, some
from gradpath.models import api, shapes
from gradpath.models.api import Machine, Model, Native
from gradpath.models.dtypes import dtype_of, dtype_value
from gradpath.models.numpy import arrays

_PACKAGE = "gymnasium.spaces"


@final
class Space(Model):
    """A `Discrete` if it has a number `n`, else a `Box`."""

    is_data = True

    def __init__(self, axes: Axes | None, dtype: DType | None, n: Value = None) -> None:
        self.axes, self.dtype, self.n = axes, dtype, n
        self._rest = Unknown("it belongs to the environment", Basis.UNSEEN, is_plain=True)

    @property
    def type_names(self) -> tuple[str, ...]:
        return f"{_PACKAGE}.{'Box' if self.n is None else 'Discrete'}", f"{_PACKAGE}.Space"

    def element(self, vm: Machine, batch: Axes = (), dtype: DType | None = None) -> Value:
        """One of its members, or a batch of them."""
        axes = None if self.axes is None else (*batch, *(axis._replace(made=vm.site()) for axis in self.axes))
        return arrays.make(vm, TensorType(axes, dtype, CPU, True, vm.site(), vm.site()))

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "shape" and self.axes is not None:
            return api.make_tuple(vm, [axis.size for axis in self.axes])
        if name == "n" and self.n is not None:
            return self.n
        if name in ("low", "high") and self.n is None:
            return self.element(vm, dtype=self.dtype)
        if name == "sample":
            return Native(lambda vm, _: self.element(vm, dtype=self.dtype) if self.n is None else some("int"))
        if name == "dtype" and self.dtype is not None:
            return dtype_value(self.dtype)
        return vm.host.library(self.type_names[0]) if name == "__class__" else api.unknown_attribute(self._rest, name)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        self.axes = None if name in ("shape", "_shape") else self.axes
        self.dtype = dtype_of(value) if name == "dtype" else self.dtype


def features(axes: Axes | None) -> Axes | None:
    return axes and tuple(Axis(axis.size, AxisKind.FEATURES, axis.name) for axis in axes)


def _box(vm: Machine, arguments: Arguments) -> Value:
    shape, dtype = arguments.get(2, "shape"), arguments.get(3, "dtype")
    if shape is None:
        bounds = (shapes.of_data(vm, arguments.get(*each)).axes for each in ((0, "low"), (1, "high")))
        axes = next(filter(None, bounds), None)
    else:
        axes = shapes.infer(vm, "numpy.zeros", Arguments([shape])).result().axes
    return Space(features(axes), "float32" if dtype is None else dtype_of(dtype))


def discrete(n: Value) -> Space:
    return Space((), "int64", Unknown(is_plain=True) if n is None else n)


api.define_type(f"{_PACKAGE}.Box", _box)
api.define_type(f"{_PACKAGE}.Discrete", lambda vm, given: discrete(given.get(0, "n")))
api.define_class(f"{_PACKAGE}.Space", {"__init__": api.nothing})
api.alias("gymnasium.Space", f"{_PACKAGE}.Space")
for _module in ("box", "discrete", "space"):
    api.alias(f"{_PACKAGE}.{_module}", _PACKAGE)
