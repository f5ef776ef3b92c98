"""One call as a shape function sees it: its arguments as types and constants, and the two ways to give no answer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import NamedTuple, NoReturn, TypeAlias, Union

from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import CPU, UNKNOWN_TYPE, Axes, Axis, AxisKind, Crossing, DType, TensorType
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.sites import Site
from gradpath.domain.values import ScalarKind
from gradpath.models.shape_table.sizes import Sizes

Argument: TypeAlias = Union[
    TensorType, SymInt, int, float, str, EllipsisType, "Items", "Range", "Opaque", "DTypeName", None
]
# PyTorch's argument parser takes NumPy's spellings too.
_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}


@dataclass(frozen=True, slots=True)
class Items:
    """A list or a tuple. Unless it is exact, `elements` are examples of what it holds."""

    elements: Sequence[Argument]
    length: Number
    is_exact: bool = True
    is_tuple: bool = False


class Range(NamedTuple):
    """A slice."""

    start: Argument = None
    stop: Argument = None
    step: Argument = None


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that we cannot see."""

    key: Hashable
    scalar: ScalarKind | None = None
    is_setting: bool = False
    """It was written in a configuration, so it is no array, and in arithmetic it is a number."""
    may_be_tensor: bool = False
    is_computed: bool = False
    """The program made it from data, as it does a text with numbers in it."""


@dataclass(frozen=True, slots=True)
class DTypeName:
    dtype: DType | None


class Undecided(Exception):
    """The result's shape depends on something that we cannot see."""


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def scalar_kind(argument: Argument) -> ScalarKind | None:
    if isinstance(argument, bool):
        return "bool"
    if isinstance(argument, (int, SymInt)):
        return "int"
    if isinstance(argument, Opaque):
        return argument.scalar
    return "float" if isinstance(argument, float) else None


@dataclass(slots=True)
class Call:
    name: str
    positional: Sequence[Argument]
    keywords: Mapping[str, Argument]
    sizes: Sizes
    site: Site | None = None
    is_numpy: bool = False
    default_float: DType | None = "float32"
    name_of: Callable[[Hashable], str] = lambda _: ""
    """What the call's own text calls a size."""
    crossings: list[Crossing] = field(default_factory=list)
    """Those that the call has made."""
    along: Axis | None = None
    """The one axis that the call has reduced, normalised or gathered along."""
    rearranges: bool = False
    """It has turned out to keep all the values of its first operand."""

    def get(self, position: int | None, name: str = "", default: Argument = None) -> Argument:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name, self.keywords.get(_SPELLINGS.get(name, name), default))

    def tensor(self, position: int | None = 0, name: str = "input") -> TensorType:
        argument = self.get(position, name)
        if isinstance(argument, TensorType):
            return argument
        return TensorType((), None, CPU) if scalar_kind(argument) and self.is_numpy else UNKNOWN_TYPE

    def axes(self, position: int | None = 0, name: str = "input") -> Axes:
        return axes_of(self.tensor(position, name))

    def integer(self, position: int | None, name: str, default: int | None = None) -> int:
        return integer(self.get(position, name, default))

    def flag(self, position: int | None, name: str, default: bool = False) -> bool:
        return bool(self.integer(position, name, default))

    def dim(self, rank: int, given: Argument) -> int:
        """An axis of a tensor, counted from the front. PyTorch lets one of rank 0 have an axis 0."""
        position, bound = integer(given), rank if self.is_numpy else max(rank, 1)
        if self.is_numpy and not rank:
            raise Undecided
        if not -bound <= position < bound:
            text = f"Dimension out of range (expected to be in range of [{-bound}, {bound - 1}], but got {position})"
            text = f"axis {position} is out of bounds for array of dimension {rank}" if self.is_numpy else text
            self.refuse(text, error="IndexError")
        return position % bound

    def dims(self, rank: int, given: Argument) -> list[int]:
        return [self.dim(rank, each) for each in listed(given)]

    def spread(self, start: int, *names: str) -> Sequence[Argument]:
        """The arguments of a call that takes both `f(2, 3)` and `f((2, 3))`."""
        given = [self.keywords[name] for name in names if name in self.keywords] or self.positional[start:]
        if len(given) != 1:
            return given
        if not isinstance(given[0], Items) and scalar_kind(given[0]) is None:
            raise Undecided
        return listed(given[0])

    def size(self, given: Argument) -> Number:
        if isinstance(given, (int, SymInt)):
            return given
        return self.sizes.answer(given.key) if isinstance(given, Opaque) else self.sizes.fresh()

    def axis(self, size: Number, kind: AxisKind = AxisKind.OTHER) -> Axis:
        """An axis that this call makes."""
        return Axis(size, kind, "", self.site)

    def named_axis(self, given: Argument, kind: AxisKind = AxisKind.OTHER) -> Axis:
        """An axis whose size is an argument."""
        size = self.size(given)
        if isinstance(size, int) and size < 0:
            raise Undecided
        return Axis(size, kind, self.name_of(given.key if isinstance(given, Opaque) else size), self.site)

    def resized(self, axis: Axis, size: Number) -> Axis:
        return axis if size == axis.size else Axis(size, axis.kind, "", self.site)

    def subject(self) -> TensorType:
        """The first tensor that it is given, alone or in a list."""
        first = self.get(0)
        found = (
            (each for each in first.elements if isinstance(each, TensorType)) if isinstance(first, Items) else iter(())
        )
        return next((each for each in found if each.axes is not None), self.tensor())

    def refuse(
        self,
        text: str,
        *operands: TensorType,
        problem: Problem = Problem.SHAPE,
        error: str = "RuntimeError",
        wanted: DType | None = None,
        expected: Axes | None = None,
        assumption: str = "",
    ) -> NoReturn:
        """Say that the library raises. The operand that is most likely at fault comes first."""
        raise Refused(
            Refusal(problem, error, text, operands or (self.subject(),), wanted, self.name, "", expected, assumption)
        )

    def refuse_call(self, error: str, text: str, advice: str) -> NoReturn:
        raise Refused(Refusal(Problem.UNSUPPORTED, error, text, (self.tensor(),), None, self.name, advice))

    def refuse_dtype(
        self, text: str, culprit: TensorType, wanted: DType | None, error: str = "RuntimeError"
    ) -> NoReturn:
        self.refuse(text, culprit, problem=Problem.DTYPE, error=error, wanted=wanted)


def axes_of(tensor: TensorType) -> Axes:
    if tensor.axes is None:
        raise Undecided
    return tensor.axes


def integer(argument: Argument) -> int:
    if not isinstance(argument, int):
        raise Undecided
    return argument


def listed(argument: Argument) -> Sequence[Argument]:
    """The elements of a list, or the one value that stands for a list of itself."""
    if not isinstance(argument, Items):
        return (argument,)
    if not argument.is_exact:
        raise Undecided
    return argument.elements


def replaced(axes: Axes, position: int, *new: Axis) -> Axes:
    return (*axes[:position], *new, *axes[position + 1 :])


def bracketed(axes: Axes) -> str:
    """A shape as PyTorch prints it."""
    return f"[{', '.join(axis.number for axis in axes)}]"


def parenthesised(axes: Axes) -> str:
    """A shape as NumPy prints it."""
    return f"({','.join(axis.number for axis in axes)}{',' * (len(axes) == 1)})"
