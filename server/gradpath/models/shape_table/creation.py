"""Tensors and arrays that are made from sizes, or from Python's data."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradpath.autograd.types import CPU, UNKNOWN_TYPE, Axes, Axis, AxisKind, DType, TensorType, same_size, sizes_differ
from gradpath.domain.integers import SymInt
from gradpath.models.shape_table import dtypes
from gradpath.models.shape_table.broadcasting import broadcast, unify
from gradpath.models.shape_table.calls import Argument, Call, Items, Opaque, Undecided, axes_of, listed, scalar_kind
from gradpath.models.shape_table.dtypes import chosen, same
from gradpath.models.shape_table.table import define, row

NOT_A_NUMBER = "only one element tensors can be converted to Python scalars"


def _holds_several(tensor: TensorType) -> bool:
    """A batch whose size we cannot see counts as several only if it must be."""
    return any(sizes_differ(axis.size, 1) and axis.size != 0 for axis in tensor.axes or ())


def needs_one_element(call: Call, tensor: TensorType, text: str, error: str = "RuntimeError") -> None:
    if _holds_several(tensor):
        count = call.sizes.product(tensor.shape or ())
        call.refuse(text.format(count if isinstance(count, int) else "several"), tensor, error=error)


def _float(call: Call) -> DType | None:
    return "float64" if call.is_numpy else call.default_float


def _of_number(call: Call, number: Argument) -> DType | None:
    kind = scalar_kind(number)
    if kind == "float64":
        return "float64" if call.is_numpy or call.name in ("tensor", "as_tensor") else call.default_float
    return _float(call) if kind == "float" else "int64" if kind == "int" else "bool" if kind == "bool" else None


def list_axis(call: Call, items: Items) -> Axis:
    """A list that a loop has filled is a batch. Numbers that are written out are a fixed grid."""
    is_fixed = all(isinstance(element, (int, float)) for element in items.elements)
    if items.is_exact:
        return call.axis(items.length, AxisKind.FEATURES if is_fixed and items.length != 1 else AxisKind.OTHER)
    return call.axis(items.length) if is_fixed else call.axis(call.sizes.collected(items.length), AxisKind.BATCH)


def typical(call: Call, elements: Sequence[TensorType], is_exact: bool) -> Axes | None:
    """The axes of elements that must all have one shape. Those of an inexact list may lie on different paths."""
    known = [element.axes for element in elements if element.axes is not None]
    if not known or len(set(map(len, known))) > 1 or (len(known) < len(elements) and not is_exact):
        return None
    result = []
    for column in zip(*known, strict=True):
        axis = column[0]
        for other in column[1:]:
            is_open = is_exact and not (isinstance(axis.size, int) and isinstance(other.size, int))
            is_one = is_open or same_size(axis.size, other.size)
            axis = unify(axis, other) if is_one else call.resized(axis, call.sizes.fresh())
        result.append(axis)
    return tuple(result)


def of_data(call: Call, data: Argument) -> TensorType:
    """What `torch.tensor` or `np.array` makes of a value."""
    if isinstance(data, TensorType):
        return data
    if not isinstance(data, Items):
        return TensorType((), _of_number(call, data), CPU, cast=call.site) if scalar_kind(data) else UNKNOWN_TYPE
    if not data.elements:
        return TensorType((call.axis(0),), _float(call), CPU, cast=call.site) if data.is_exact else UNKNOWN_TYPE
    elements = [_of_element(call, element) for element in data.elements]
    inner = None if call.is_numpy and _may_be_ragged(elements) else typical(call, elements, data.is_exact)
    found = {element.dtype for element in elements}
    dtype = dtypes.common(call, found) if data.is_exact or len(found) == 1 else None
    cast = next((element.cast for element in elements if element.dtype == dtype), call.site)
    return TensorType(None if inner is None else (list_axis(call, data), *inner), dtype, CPU, call.is_numpy, cast)


def _may_be_ragged(elements: Sequence[TensorType]) -> bool:
    """NumPy before 1.24 makes an array of objects from unlike elements, so a size in one says nothing of another."""
    known = {tuple(size if isinstance(size, int) else None for size in each.shape or ()) for each in elements}
    return len(known) > 1 or any(element.axes is None for element in elements)


def _of_element(call: Call, element: Argument) -> TensorType:
    is_tensor = isinstance(element, TensorType) and not element.is_array
    # PyTorch reads a tensor in a list as one number.
    return of_data(call, element)._replace(axes=()) if is_tensor and not call.is_numpy else of_data(call, element)


def _check_numbers(call: Call) -> None:
    """The elements of an inexact list may lie on different paths, so one of them proves nothing."""
    data = call.get(0, "data")
    if isinstance(data, Items) and not call.is_numpy and data.elements:
        long = [each for each in data.elements if isinstance(each, TensorType) and _holds_several(each)]
        if len(long) == len(data.elements) and not long[0].is_array:
            needs_one_element(call, long[0], NOT_A_NUMBER, "ValueError")


def _data_dtype(call: Call) -> DType | None:
    has_position = call.name in ("as_tensor", "numpy.array", "numpy.asarray")
    return chosen(call, of_data(call, call.get(0, "data")).dtype, 1 if has_position else None)


@row("tensor as_tensor from_numpy scalar_tensor np.array np.asarray", _data_dtype, rearranges=True)
def _from_data(call: Call) -> Axes:
    _check_numbers(call)
    axes = axes_of(of_data(call, call.get(0, "data")))
    return (*(call.axis(1) for _ in range(call.integer(None, "ndmin", 0) - len(axes))), *axes)


def _sizes(call: Call, given: Sequence[Argument], kind: AxisKind = AxisKind.OTHER) -> Axes:
    return tuple(call.named_axis(size, kind) for size in given)


def shape_argument(call: Call, given: Argument) -> Axes:
    """A shape that is one argument."""
    if not isinstance(given, Items) and scalar_kind(given) is None:
        raise Undecided
    return _sizes(call, listed(given))


def _drawn(axes: Axes) -> Axes:
    """Whole numbers that are drawn at random pick, or stand for, samples."""
    return (axes[0]._replace(kind=AxisKind.BATCH), *axes[1:]) if axes and axes[0].size != 1 else axes


@row("Tensor", lambda call: chosen(call, call.default_float))
def _legacy(call: Call) -> Axes:
    """`torch.Tensor` and its kin take sizes or data."""
    data = call.get(0, "data")
    if data is None:
        return (call.axis(0),)
    if len(call.positional) > 1 or scalar_kind(data) in ("int", "number"):
        return _sizes(call, call.positional)
    if scalar_kind(data):
        raise Undecided
    _check_numbers(call)
    return axes_of(of_data(call, data))


def _size_of_randint(call: Call) -> Axes:
    given = call.get(None, "size") or next((each for each in call.positional if isinstance(each, Items)), None)
    return _drawn(shape_argument(call, given))


define(
    "zeros ones empty rand randn",
    lambda call: _sizes(call, call.spread(0, "size")),
    lambda call: chosen(call, _float(call)),
)
define("new_zeros new_ones new_empty", lambda c: _sizes(c, c.spread(1, "size")), lambda c: chosen(c, same(c)))
define("new_full", lambda c: shape_argument(c, c.get(1, "size")), lambda c: chosen(c, same(c)))
define("new_tensor", lambda c: axes_of(of_data(c, c.get(1, "data"))), lambda c: chosen(c, same(c)), mixes_devices=True)
define("randint", _size_of_randint, lambda call: chosen(call, "int64"))
define("randperm", lambda call: _drawn((call.named_axis(call.get(0, "n")),)), lambda call: chosen(call, "int64"))
define(
    "full np.full",
    lambda call: shape_argument(call, call.get(0, "shape" if call.is_numpy else "size")),
    lambda call: chosen(call, _of_number(call, call.get(1, "fill_value")), 2),
)


@row("np.zeros np.ones np.empty np.ndarray", lambda call: chosen(call, "float64", 1))
def _filled_array(call: Call) -> Axes:
    """A dtype that the program puts together, such as `"(3, 4)f4"`, may add axes."""
    dtype = call.get(1, "dtype")
    is_text = isinstance(dtype, str) and not dtype.isidentifier()
    if is_text or isinstance(dtype, Items) or (isinstance(dtype, Opaque) and dtype.is_computed):
        raise Undecided
    return shape_argument(call, call.get(0, "shape"))


define(
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like np.full_like",
    lambda call: call.axes(),
    lambda call: chosen(call, same(call)),
)
define("np.zeros_like np.ones_like np.empty_like", lambda call: call.axes(), lambda call: chosen(call, same(call), 1))
define("np.resize", lambda call: shape_argument(call, call.get(1, "new_shape")), same)
define("np.astype", lambda call: call.axes(), lambda call: chosen(call, None, 1), rearranges=True)


def _bounds(call: Call) -> list[Argument]:
    stop = call.get(1, "stop" if call.is_numpy else "end")
    start, stop = (0, call.get(0, "start")) if stop is None else (call.get(0, "start", 0), stop)
    return [start, stop, call.get(2, "step", 1)]


@row("arange np.arange", lambda call: chosen(call, dtypes.common(call, (_of_number(call, x) for x in _bounds(call)))))
def _arange(call: Call) -> Axes:
    start, stop, step = _bounds(call)
    if (start, step) == (0, 1) and (isinstance(stop, (int, SymInt, Opaque)) and scalar_kind(stop) != "float"):
        return (call.named_axis(stop, AxisKind.FEATURES),)
    if isinstance(start, (int, float)) and isinstance(stop, (int, float)) and isinstance(step, (int, float)) and step:
        count = (stop - start) / step
        if math.isfinite(count):
            return (call.axis(max(math.ceil(count), 0), AxisKind.FEATURES),)
    return (call.axis(call.sizes.fresh(), AxisKind.FEATURES),)


@row("linspace logspace np.linspace", lambda call: chosen(call, _float(call)))
def _linspace(call: Call) -> Axes:
    if call.is_numpy and (broadcast(call, call.positional[:2]) or "retstep" in call.keywords):
        raise Undecided
    return (call.named_axis(call.get(2, "num", 50) if call.is_numpy else call.get(2, "steps"), AxisKind.FEATURES),)


@row("eye np.eye", lambda call: chosen(call, _float(call)))
def _eye(call: Call) -> Axes:
    rows, columns = call.get(0, "n"), call.get(1, "M" if call.is_numpy else "m")
    return _sizes(call, [rows, rows if columns is None else columns], AxisKind.FEATURES)


def _random(position: int, is_index: bool = False) -> None:
    """Register the functions of `numpy.random` whose `size` is at a position, after their parameters."""

    def shape(call: Call) -> Axes:
        size = call.get(position, "size")
        if size is None:
            return broadcast(call, [*call.positional, *(v for k, v in call.keywords.items() if k != "dtype")])
        return _drawn(shape_argument(call, size)) if is_index else shape_argument(call, size)

    names = {0: "random random_sample standard_normal", 1: "exponential", 2: "normal uniform beta gamma laplace"}
    listing = "randint integers" if is_index else names[position]
    dtype: DType = "int64" if is_index else "float64"
    define(
        " ".join(f"np.random.{name}" for name in listing.split()), shape, lambda call: chosen(call, dtype, position + 1)
    )


for _position in range(3):
    _random(_position)
_random(2, is_index=True)
define("np.random.rand np.random.randn", lambda call: _sizes(call, call.positional), dtypes.always("float64"))


def _population(call: Call) -> TensorType:
    given = call.get(0, "a")
    return TensorType((call.named_axis(given),), "int64") if scalar_kind(given) else of_data(call, given)


@row("np.random.choice", lambda call: _population(call).dtype)
def _choice(call: Call) -> Axes:
    size, inner = call.get(1, "size"), (_population(call).axes or ())[1:]
    return inner if size is None else (*_drawn(shape_argument(call, size)), *inner)


define("np.random.permutation", lambda c: _drawn(axes_of(_population(c))), lambda c: _population(c).dtype)
