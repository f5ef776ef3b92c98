"""The one table: for each operation, layer and distribution, a shape function and a dtype function.

A row goes by the name that the operation table has, such as `gather`, `nn.functional.linear` or `Linear`. NumPy's
begin with `numpy.`. The other modules of this package fill it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from gradpath.autograd.types import CPU, SOME_DEVICE, Axes, Device, DType, TensorType
from gradpath.models.shape_table.calls import Argument, Call, Items, Opaque, Undecided

ShapeFunction: TypeAlias = Callable[[Call], "Axes | list[Axes]"]
"""A list has the axes of each of several results."""
DTypeFunction: TypeAlias = Callable[[Call], "DType | list[DType | None] | None"]
_Function = TypeVar("_Function", bound=ShapeFunction)


class Row(NamedTuple):
    shape: ShapeFunction
    dtype: DTypeFunction
    rearranges: bool
    """The result holds the values of the first operand, and nothing else."""
    mixes_devices: bool
    """Its operands may be on different devices. The result is where the first is."""


ROWS: dict[str, Row] = {}


def define(
    names: str, shape: ShapeFunction, dtype: DTypeFunction, rearranges: bool = False, mixes_devices: bool = False
) -> None:
    """`F.` and `np.` abbreviate `nn.functional.` and `numpy.`."""
    for name in names.split():
        full = name.replace("F.", "nn.functional.").replace("np.", "numpy.")
        ROWS[full] = Row(shape, dtype, rearranges, mixes_devices)


def row(
    names: str, dtype: DTypeFunction, rearranges: bool = False, mixes_devices: bool = False
) -> Callable[[_Function], _Function]:
    """`define`, as a decorator of the shape function."""

    def register(shape: _Function) -> _Function:
        define(names, shape, dtype, rearranges, mixes_devices)
        return shape

    return register


def find(name: str) -> Row | None:
    found = ROWS.get(name)
    return found if found or not name.startswith("Tensor.") else ROWS.get(name.removeprefix("Tensor."))


def operands(call: Call) -> list[TensorType]:
    """The tensors among the arguments, and in the lists among them."""
    found = []
    for argument in (*call.positional, *call.keywords.values()):
        if isinstance(argument, TensorType):
            found.append(argument)
        elif isinstance(argument, Items):
            found += [element for element in argument.elements if isinstance(element, TensorType)]
    return found


def infer(found: Row, call: Call) -> list[TensorType]:
    """The types of a call's results. The last stands for any further ones. Raises `Refused`."""
    try:
        axes = found.shape(call)
        shapes: Sequence[Axes | None] = (axes or [None]) if isinstance(axes, list) else [axes]
    except Undecided:
        shapes = [None]
    dtype = found.dtype(call)
    dtypes = dtype if isinstance(dtype, list) else [dtype]
    given = operands(call)
    is_first = found.rearranges or found.mixes_devices
    device = CPU if call.is_numpy else call.tensor().device if is_first else device_of(call, given)
    is_unary = len(given) == 1 and shapes[0] is given[0].axes
    computed, arranged = call.site, None
    if found.rearranges or call.rearranges or is_unary:
        source = call.tensor()
        computed, arranged = source.computed, source.arranged if shapes[0] == source.axes else call.site
    results = []
    for index in range(max(len(shapes), len(dtypes))):
        own = dtypes[min(index, len(dtypes) - 1)]
        cast = next((operand.cast for operand in given if operand.dtype == own and operand.cast), call.site)
        shape = shapes[min(index, len(shapes) - 1)]
        results.append(TensorType(shape, own, device, call.is_numpy, cast, computed, arranged))
    return results


def device_of(call: Call, given: list[TensorType]) -> Device:
    """A number on the CPU can join tensors anywhere, so any other device wins."""
    if not given:
        return SOME_DEVICE
    others = [operand.device for operand in given if operand.device.key != "cpu"]
    if not others and any(map(_may_hold_tensor, (*call.positional, *call.keywords.values()))):
        return SOME_DEVICE
    return next((device for device in others if device.on_gpu is not None), others[0]) if others else given[0].device


def _may_hold_tensor(argument: Argument) -> bool:
    parts = argument.elements if isinstance(argument, Items) else (argument,)
    return any(isinstance(part, Opaque) and part.may_be_tensor for part in parts)
