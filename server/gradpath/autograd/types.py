"""The type of a tensor or an array: its axes, its dtype and its device, each with where it came from.

Whatever a type states is certain. A size that we cannot see is a symbol, which is equal to itself and to nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final, Literal, NamedTuple, TypeAlias

from gradpath.domain.guards import NEVER, Guard, Logic
from gradpath.domain.integers import Number, difference
from gradpath.domain.sites import Site

DType: TypeAlias = Literal[
    "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"
]
FLOATS: Final[frozenset[DType]] = frozenset({"float16", "bfloat16", "float32", "float64"})
HALVES: Final[frozenset[DType]] = frozenset({"float16", "bfloat16"})
INTEGERS: Final[frozenset[DType]] = frozenset({"uint8", "int8", "int16", "int32", "int64"})


class AxisKind(Enum):
    """What an axis runs over, by where it came from."""

    BATCH = auto()
    """Samples: rows that were drawn, collected in a loop, stepped side by side, or given to a layer."""
    FEATURES = auto()
    """The parts of one sample: a layer's outputs, a parameter's entries, a space's coordinates, a fixed grid."""
    OTHER = auto()


class Axis(NamedTuple):
    size: Number
    kind: AxisKind = AxisKind.OTHER
    name: str = ""
    """What the program calls its size. It is only ever shown."""
    made: Site | None = None
    crossing: Crossing | None = None
    """The broadcast that paired each of its entries with each entry of another axis."""

    def __str__(self) -> str:
        return self.name or self.number

    @property
    def number(self) -> str:
        """Its size as PyTorch would print it, if we know it."""
        return str(self.size) if isinstance(self.size, int) else self.name or "?"


Axes: TypeAlias = tuple[Axis, ...]


class Device(NamedTuple):
    key: Hashable
    """Equal for the same device. None if we cannot even tell that."""
    on_gpu: Guard | None
    """Where it is a GPU. None if we cannot see."""
    made: Site | None = None


CPU: Final = Device("cpu", NEVER)
SOME_DEVICE: Final = Device(None, None)


class TensorType(NamedTuple):
    axes: Axes | None = None
    """None if the rank is unknown."""
    dtype: DType | None = None
    device: Device = SOME_DEVICE
    is_array: bool = False
    cast: Site | None = None
    """Where its dtype was decided."""
    computed: Site | None = None
    """Where its values last came from more than one tensor. Rearrangements and unary functions keep this."""
    arranged: Site | None = None
    """Where its axes were last rearranged since then."""

    @property
    def shape(self) -> tuple[Number, ...] | None:
        return None if self.axes is None else tuple(axis.size for axis in self.axes)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.dtype, None if self.axes is None else show(self.axes))))


UNKNOWN_TYPE: Final = TensorType()


@dataclass(frozen=True, eq=False)
class Crossing:
    """A broadcast of two operands that each have the batch on an axis where the other has none."""

    site: Site | None
    left: TensorType
    right: TensorType
    is_subscript: bool = False
    """`right` indexes the features of `left`, as in `left[:, right]`."""


def is_exact(dtype: DType | None) -> bool:
    """Whether it is certainly not floating point."""
    return dtype is not None and dtype not in FLOATS


def show(axes: Axes) -> str:
    return f"[{', '.join(map(str, axes))}]"


def same_size(a: Number, b: Number) -> bool:
    return difference(a, b) == 0


def sizes_differ(a: Number, b: Number) -> bool:
    """Whether they are certainly unequal."""
    return bool(difference(a, b))


def shapes_differ(a: TensorType, b: TensorType) -> bool:
    """Whether they certainly do."""
    if a.axes is None or b.axes is None:
        return False
    return len(a.axes) != len(b.axes) or any(sizes_differ(x.size, y.size) for x, y in zip(a.axes, b.axes, strict=True))


def find_axis(axes: Axes | None, kind: AxisKind) -> int | None:
    return next((position for position, axis in enumerate(axes or ()) if axis.kind is kind), None)


def join_devices(logic: Logic, arms: Sequence[tuple[Guard, Device]]) -> Device:
    first = arms[0][1]
    if all(device[:2] == first[:2] for _, device in arms):
        return first
    places = [logic.and_(guard, device.on_gpu) for guard, device in arms if device.on_gpu is not None]
    keys = frozenset(device.key for _, device in arms)
    key = None if None in keys else first.key if len(keys) == 1 else keys
    return Device(key, logic.any_of(places) if len(places) == len(arms) else None, first.made)


def join_types(logic: Logic, fresh: Callable[[], Number], arms: Sequence[tuple[Guard, TensorType]]) -> TensorType:
    """What holds of a value whose type depends on the path."""
    joined = arms[0][1]
    for _, other in arms[1:]:
        if other is not joined:
            axes, dtype = _join_axes(fresh, joined.axes, other.axes), joined.dtype
            joined = joined._replace(axes=axes, dtype=dtype if dtype == other.dtype else None)
    device = join_devices(logic, [(guard, each.device) for guard, each in arms])
    return joined if device is joined.device else joined._replace(device=device)


def _join_axes(fresh: Callable[[], Number], a: Axes | None, b: Axes | None) -> Axes | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(
        (x if x.kind is not AxisKind.OTHER else y)
        if same_size(x.size, y.size)
        else Axis(fresh(), x.kind if x.kind is y.kind else AxisKind.OTHER, "", x.made)
        for x, y in zip(a, b, strict=True)
    )
