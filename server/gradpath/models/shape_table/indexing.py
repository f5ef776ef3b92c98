"""Subscripts, and the operations that take an index tensor."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradpath.autograd.types import (
    FLOATS,
    INTEGERS,
    Axes,
    Axis,
    AxisKind,
    Crossing,
    DType,
    TensorType,
    same_size,
    sizes_differ,
)
from gradpath.domain.integers import Number, SymInt, difference
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import (
    Argument,
    Call,
    Items,
    Opaque,
    Range,
    Undecided,
    axes_of,
    bracketed,
    listed,
    replaced,
    scalar_kind,
)
from gradpath.models.shape_table.creation import of_data
from gradpath.models.shape_table.dtypes import TITLES, always, same
from gradpath.models.shape_table.table import row


def _sliced(call: Call, axis: Axis, key: Range) -> Axis:
    start, stop, step = key
    if isinstance(step, int) and step < 0 and not call.is_numpy:
        call.refuse_call("ValueError", "step must be greater than zero", "Reverse a tensor with `flip`.")
    if (start in (None, 0) and stop is None and step in (None, 1)) or key == (None, None, -1):
        return axis
    if isinstance(start, int | None) and isinstance(stop, int | None) and isinstance(step, int | None) and step != 0:
        if isinstance(axis.size, int):
            return call.resized(axis, len(range(axis.size)[start:stop:step]))
        if step is None and (start or 0) >= 0 and (stop is None or stop < 0) and (start or 0) - (stop or 0) == 1:
            return call.resized(axis, call.sizes.add(axis.size, -1))
    return call.resized(axis, _window(call, axis.size, key))


def _window(call: Call, size: Number, key: Range) -> Number:
    """The length of a slice with a bound that we cannot see."""
    start, stop, step = key
    if isinstance(start, SymInt) and isinstance(stop, SymInt) and step is None and difference(stop, start) == 1:
        return 1
    bounds = (bound if bound is None else call.size(bound) for bound in key)
    return call.sizes.answer("slice", size, *bounds)


def _as_index(call: Call, part: Argument) -> TensorType | None:
    """A part of a subscript that is a tensor, or acts as one."""
    if isinstance(part, Items):
        index = of_data(call, part)
        is_nested = len(axes_of(index)) > 1 or any(isinstance(each, TensorType) and each.axes for each in part.elements)
        if is_nested and not call.is_numpy:
            raise Undecided  # PyTorch may read such a list as a tuple.
        return index if index.dtype == "bool" else index._replace(dtype="int64" if _are_positions(part) else None)
    if isinstance(part, TensorType):
        if part.dtype in FLOATS and call.is_numpy:
            text = "arrays used as indices must be of integer (or boolean) type"
            call.refuse_dtype(text, part, "int64", "IndexError")
        if part.dtype in FLOATS:
            text = "tensors used as indices must be long, int, byte or bool tensors"
            call.refuse_dtype(text, part, "int64", "IndexError")
        if part.axes == () and part.dtype in (None, "bool", "uint8"):
            raise Undecided
        return part
    if scalar_kind(part) == "bool" or isinstance(part, str) or (isinstance(part, Opaque) and not part.scalar):
        raise Undecided
    return None


def _are_positions(items: Items) -> bool:
    return all(
        scalar_kind(each) == "int" or (isinstance(each, TensorType) and each.dtype in INTEGERS)
        for each in items.elements
    )


def _is_mask(call: Call, index: TensorType) -> bool:
    if index.dtype is None:
        raise Undecided
    return index.dtype == "bool" or (index.dtype == "uint8" and not call.is_numpy)


def _under_mask(call: Call, mask: TensorType, covered: Sequence[Axis]) -> TensorType:
    """The positions that a mask selects."""
    for own, axis in zip(axes_of(mask), covered, strict=True):
        if sizes_differ(own.size, axis.size):
            text = f"The shape of the mask {bracketed(axes_of(mask))} at index"
            text = "boolean index did not match indexed array" if call.is_numpy else text
            call.refuse(text, mask, call.tensor(), error="IndexError")
    return TensorType((call.axis(call.sizes.answer("mask", mask.computed or id(mask)), covered[0].kind),))


def _picked(index: TensorType, axis: Axis) -> TensorType:
    """Positions along an axis run over what that axis does, and over samples if nothing says otherwise."""
    own = axes_of(index)
    long = [position for position, each in enumerate(own) if each.size != 1]
    if len(long) != 1 or own[long[0]].kind is AxisKind.BATCH:
        return index
    return index._replace(axes=replaced(own, long[0], own[long[0]]._replace(kind=axis.kind)))


def _check_position(call: Call, position: Argument, axis: Axis) -> None:
    """Only a position that is written out is checked: after skipped passes, a counter that wraps is approximate."""
    if call.site is not None and not _is_written_out(call):
        return
    if isinstance(position, int) and isinstance(axis.size, int) and not -axis.size <= position < axis.size:
        call.refuse(
            f"index {position} is out of bounds for {'axis' if call.is_numpy else 'dimension'}", error="IndexError"
        )


def selected(call: Call, axes: Axes, key: Argument) -> Axes:
    parts = list(listed(key)) if isinstance(key, Items) and key.is_tuple else [key]
    indices = [_as_index(call, part) for part in parts]
    widths = [
        0 if part is None or part is ... else len(axes_of(index)) if index and _is_mask(call, index) else 1
        for part, index in zip(parts, indices, strict=True)
    ]
    if sum(widths) > len(axes):
        text = "too many indices for " + ("array" if call.is_numpy else f"tensor of dimension {len(axes)}")
        is_number = not axes and isinstance(key, int) and not call.is_numpy
        call.refuse("invalid index of a 0-dim tensor" if is_number else text, error="IndexError")
    rest = list(axes)
    result: list[Axis] = []
    picks: list[TensorType] = []
    places: list[int] = []
    has_arrays = any(index is not None and index.axes != () for index in indices)
    for part, index, width in zip(parts, indices, widths, strict=True):
        count = len(axes) - sum(widths) if part is ... else width
        covered, rest = rest[:count], rest[count:]
        if part is None or part is ...:
            result += covered if part is ... else [call.axis(1)]
        elif isinstance(part, Range):
            result.append(_sliced(call, covered[0], part))
        elif index is not None and index.axes != ():
            picks.append(_under_mask(call, index, covered) if _is_mask(call, index) else _picked(index, covered[0]))
            places.append(len(result))
        else:
            _check_position(call, part, covered[0])
            # In NumPy a number among index arrays is one of them. PyTorch applies it first.
            places += [len(result)] * (call.is_numpy and has_arrays)
    if picks:
        if ... in parts and len(places) > 1 and len(axes) == sum(widths):
            raise Undecided
        place = places[0] if len(set(places)) == 1 else 0
        result[place:place] = _together(call, picks)
        if parts[0] == Range() and len(parts) == len(axes) == 2 and indices[1] and indices[1].dtype in INTEGERS:
            return _each_with_each(call, (*result,), indices[1])
    return (*result, *rest)


def _each_with_each(call: Call, result: Axes, index: TensorType) -> Axes:
    """`rows[:, index]` with a position for each sample gives every sample all the positions."""
    rows, columns = call.axes()
    samples = axes_of(index)[0]
    is_one_batch = rows.kind is samples.kind is AxisKind.BATCH and same_size(rows.size, samples.size)
    if not is_one_batch or columns.kind is not AxisKind.FEATURES or rows.size == 1:
        return result
    crossing = Crossing(call.site, call.tensor(), index, is_subscript=True)
    return (*(axis._replace(crossing=crossing) for axis in result[:2]), *result[2:])


def _together(call: Call, picks: Sequence[TensorType]) -> Axes:
    """Index tensors are broadcast against each other."""
    for first in picks:
        for other in picks:
            if any(map(broadcasting.clash, reversed(axes_of(first)), reversed(axes_of(other)))):
                text = "shape mismatch: indexing " + ("arrays" if call.is_numpy else "tensors")
                call.refuse(f"{text} could not be broadcast together", other, first, error="IndexError")
    return broadcasting.broadcast(call, picks)


def _drops_nothing(call: Call) -> bool:
    key = call.get(1)
    parts = key.elements if isinstance(key, Items) and key.is_tuple else [key]
    return all(part is None or part is ... or part == Range() for part in parts)


@row("__getitem__ np.__getitem__", same, mixes_devices=True)
def _getitem(call: Call) -> Axes:
    axes = call.axes()
    result = selected(call, axes, call.get(1))
    long, kept = ([axis for axis in each if axis.size != 1] for each in (axes, result))
    call.rearranges = _drops_nothing(call) or long == kept
    return result


def _is_written_out(call: Call) -> bool:
    node = call.site and call.site.node
    return isinstance(node, ast.Subscript) and not any(isinstance(each, ast.Name) for each in ast.walk(node.slice))


def _stored_dtype(call: Call) -> DType | None:
    key, value, target = call.get(1), call.tensor(2), call.tensor()
    parts = key.elements if isinstance(key, Items) and key.is_tuple else [key]
    is_put = any(isinstance(part, TensorType) and part.axes for part in parts) and not call.is_numpy
    has_several = any(sizes_differ(axis.size, 1) for axis in value.axes or ())
    if is_put and has_several and not value.is_array and dtypes.differ(target, value):
        call.refuse_dtype(
            "Index put requires the source and destination dtypes match, "
            f"got {TITLES[target.dtype]} for the destination and {TITLES[value.dtype]} for the source.",
            value,
            target.dtype,
        )
    return target.dtype


@row("__setitem__ np.__setitem__", _stored_dtype, mixes_devices=True)
def _setitem(call: Call) -> Axes:
    """Gives the axes of the tensor afterwards. One that is filled row by row holds samples."""
    axes, key = call.axes(), call.get(1)
    place = call.tensor()._replace(axes=selected(call, axes, key))
    call.crossings.clear()
    value = of_data(call, call.get(2))
    parts = key.elements if isinstance(key, Items) and key.is_tuple else [key]
    if call.is_numpy and place.dtype is None and place.axes == ():
        return axes  # An array of objects or of records takes a sequence as one element.
    if call.is_numpy and place.axes == () and any(sizes_differ(axis.size, 1) for axis in value.axes or ()):
        call.refuse("setting an array element with a sequence", value, place, error="ValueError")
    if not any(isinstance(part, (TensorType, Items)) for part in parts):
        broadcasting.stretch(call, value, place)
    is_counted = isinstance(key, (SymInt, Opaque)) or (isinstance(key, int) and not _is_written_out(call))
    if is_counted and axes[0].kind is AxisKind.OTHER and axes[0].size != 1:
        return replaced(axes, 0, axes[0]._replace(kind=AxisKind.BATCH))
    return axes


def _gathered(call: Call) -> DType | None:
    dtypes.needs_integers(call, call.tensor(2, "index"), "Expected dtype int32/int64 for index")
    return same(call)


def _check_index(call: Call, index: TensorType, scatters: bool) -> None:
    source = call.tensor()
    if source.axes is None or index.axes is None:
        return
    position = call.dim(len(source.axes), call.get(1, "dim"))
    if max(len(source.axes), 1) != max(len(index.axes), 1):
        whose = "self" if scatters else "input"
        call.refuse(f"Index tensor must have the same number of dimensions as {whose} tensor", index, source)
    for place, (own, other) in enumerate(zip(source.axes, index.axes, strict=False)):
        if place != position and (difference(other.size, own.size) or 0) > 0:
            text = f"index {bracketed(index.axes)} to be no larger than self {bracketed(source.axes)}"
            call.refuse(f"{text} apart from dimension {position}", index, source)


@row("gather", _gathered)
def _gather(call: Call) -> Axes:
    index, source = call.tensor(2, "index"), call.tensor().axes
    _check_index(call, index, scatters=False)
    if index.axes is None and source and len(source) > 1:
        return tuple(call.resized(axis, call.sizes.fresh()) for axis in source)
    axes = axes_of(index)
    if not source or len(source) != len(axes):
        return axes
    position = call.dim(len(source), call.get(1, "dim"))
    call.along = source[position]
    return tuple(
        broadcasting.unify(axis, own) if place != position and difference(axis.size, own.size) == 0 else axis
        for place, (axis, own) in enumerate(zip(axes, source, strict=True))
    )


def _scattered(call: Call) -> DType | None:
    source = call.tensor(3, "src")
    _gathered(call)
    if dtypes.differ(source, call.tensor()):
        call.refuse_dtype("Expected self.dtype to be equal to src.dtype", source, same(call))
    return same(call)


@row("scatter scatter_ scatter_add scatter_add_", _scattered)
def _scatter(call: Call) -> Axes:
    _check_index(call, call.tensor(2, "index"), scatters=True)
    return call.axes()


@row("take_along_dim np.take_along_axis", same)
def _take_along(call: Call) -> Axes:
    source, index = call.tensor(), call.tensor(1, "indices")
    if len(axes_of(source)) != len(axes_of(index)) or not source.axes or index.dtype not in (None, "int64"):
        raise Undecided
    position = call.dim(len(source.axes), call.get(2, "dim"))
    return broadcasting.pair(call, source._replace(axes=replaced(source.axes, position, call.axis(1))), index)


def _positioned(call: Call) -> DType | None:
    text = "Expected dtype int32/int64 for index" if "add" in call.name else ""
    dtypes.needs_integers(call, call.tensor(2, "index"), text)
    return same(call)


@row("index_select", _positioned)
def _index_select(call: Call) -> Axes:
    axes, index = call.axes(), call.tensor(2, "index")
    if not axes:
        raise Undecided
    position = call.dim(len(axes), call.get(1, "dim"))
    if index.axes is not None and len(index.axes) > 1:
        call.refuse("index_select(): Index is supposed to be a vector", index, error="IndexError")
    if not index.axes:
        return replaced(axes, position, call.resized(axes[position], 1 if index.axes == () else call.sizes.fresh()))
    return replaced(axes, position, *axes_of(_picked(index, axes[position])))


@row("index_add index_add_ index_fill index_fill_ index_copy index_copy_", _positioned)
def _indexed_write(call: Call) -> Axes:
    return call.axes()


@row("masked_select", same)
def _masked_select(call: Call) -> Axes:
    return (call.axis(call.sizes.fresh()),)


def _one_hot_dtype(call: Call) -> DType:
    if same(call) not in (None, "int64"):
        call.refuse_dtype("one_hot is only applicable to index tensor of type LongTensor.", call.tensor(), "int64")
    return "int64"


@row("F.one_hot", _one_hot_dtype)
def _one_hot(call: Call) -> Axes:
    count = call.get(1, "num_classes", -1)
    return (*call.axes(), call.named_axis(call.sizes.fresh() if count == -1 else count, AxisKind.FEATURES))


@row("nonzero", always("int64"))
def _nonzero(call: Call) -> Axes:
    found = call.axis(call.sizes.fresh())
    return (found,) if call.flag(None, "as_tuple") else (found, call.axis(len(call.axes())))
