"""Concatenating and stacking."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

from gradpath.autograd.types import Axes, Axis, AxisKind, DType, TensorType, same_size, sizes_differ
from gradpath.models.shape_table import dtypes
from gradpath.models.shape_table.calls import Argument, Call, Items, Undecided, axes_of, bracketed, replaced
from gradpath.models.shape_table.creation import list_axis, of_data, typical
from gradpath.models.shape_table.layout import at_least, reshaped
from gradpath.models.shape_table.table import define, row

_MAX_COMPARED = 8


def _items(call: Call) -> Items:
    given = call.get(0, "tensors")
    if isinstance(given, TensorType) and given.axes and call.is_numpy:
        return Items([given._replace(axes=given.axes[1:])], given.axes[0].size, is_exact=False)
    if not isinstance(given, Items) or not given.elements:
        raise Undecided
    return given


def _elements(call: Call, items: Items) -> list[TensorType]:
    return [of_data(call, element) for element in items.elements]


def _joined_dtype(call: Call) -> DType | None:
    try:
        items = _items(call)
    except Undecided:
        return None
    found = {element.dtype for element in _elements(call, items)}
    return dtypes.chosen(call, dtypes.common(call, found) if items.is_exact or len(found) == 1 else None)


def _pairs(elements: Sequence[TensorType], is_exact: bool) -> list[tuple[TensorType, TensorType]]:
    """The elements that are certainly joined to each other."""
    known = [element for element in elements[:_MAX_COMPARED] if element.axes is not None]
    return list(combinations(known, 2)) if is_exact else []


@row("stack np.stack", _joined_dtype)
def _stack(call: Call) -> Axes:
    items = _items(call)
    elements = _elements(call, items)
    for first, other in _pairs(elements, items.is_exact):
        a, b = axes_of(first), axes_of(other)
        if len(a) != len(b) or any(sizes_differ(x.size, y.size) for x, y in zip(a, b, strict=True)):
            if call.is_numpy:
                call.refuse("all input arrays must have the same shape", other, first, error="ValueError")
            call.refuse(f"stack expects each tensor to be equal size, but got {bracketed(a)} at entry", other, first)
    inner = typical(call, elements, items.is_exact)
    if inner is None:
        raise Undecided
    position = call.dim(len(inner) + 1, call.get(1, "dim", 0))
    return (*inner[:position], list_axis(call, items), *inner[position:])


def _check_pair(call: Call, first: TensorType, other: TensorType, dim: Argument) -> None:
    a, b = axes_of(first), axes_of(other)
    if len(a) != len(b):
        if call.is_numpy:
            call.refuse("all the input arrays must have same number of dimensions", other, first, error="ValueError")
        call.refuse(f"Tensors must have same number of dimensions: got {len(a)} and {len(b)}", other, first)
    position = call.dim(len(a), dim)
    for x, y in zip(replaced(a, position), replaced(b, position), strict=True):
        if sizes_differ(x.size, y.size) and call.is_numpy:
            text = "all the input array dimensions except for the concatenation axis must match exactly"
            call.refuse(text, other, first, error="ValueError")
        if sizes_differ(x.size, y.size):
            text = f"Sizes of tensors must match except in dimension {position}. Expected size {x.number} but got"
            call.refuse(f"{text} size {y.number}", other, first)


def _joined_axis(call: Call, parts: Sequence[Axis], items: Items, is_whole: bool) -> Axis:
    kinds = {axis.kind for axis in parts} - {AxisKind.OTHER}
    kind = kinds.pop() if len(kinds) == 1 else AxisKind.OTHER
    if items.is_exact:
        if len(items.elements) == 1:
            return parts[0]
        if len(parts) == 1 and is_whole and parts[0].size == 1:
            return call.axis(1, AxisKind.BATCH)  # The first row is added to an empty tensor.
        size = reduce(call.sizes.add, (axis.size for axis in parts)) if is_whole else call.sizes.fresh()
        return call.axis(size, kind)
    is_regular = all(same_size(axis.size, parts[0].size) for axis in parts) and isinstance(parts[0].size, int)
    size = call.sizes.product([items.length, parts[0].size]) if is_regular else call.sizes.fresh()
    # Single rows that a loop has collected are samples, whatever they were on their own.
    return call.axis(call.sizes.collected(size), AxisKind.BATCH) if parts[0].size == 1 else call.axis(size, kind)


def _concatenated(call: Call, items: Items, elements: list[TensorType], dim: Argument) -> Axes:
    if not call.is_numpy:
        # PyTorch skips an empty vector, so a vector whose size we cannot see is compared with nothing.
        elements = [element for element in elements if element.shape != (0,)] or elements
    if items.is_exact and any(element.axes == () for element in elements):
        scalar = next(element for element in elements if element.axes == ())
        if call.is_numpy:
            call.refuse(
                "zero-dimensional arrays cannot be concatenated" * (scalar is elements[0]), scalar, error="ValueError"
            )
        call.refuse(f"zero-dimensional tensor (at position {elements.index(scalar)}) cannot be concatenated", scalar)
    for first, other in _pairs(elements, items.is_exact):
        _check_pair(call, first, other, dim)
    known = [element.axes for element in elements if element.axes is not None]
    if not known or not known[0] or len(set(map(len, known))) > 1:
        raise Undecided
    position = call.dim(len(known[0]), dim)
    rest = [each._replace(axes=each.axes and replaced(each.axes, position)) for each in elements]
    inner = typical(call, rest, items.is_exact)
    if inner is None:
        raise Undecided
    axis = _joined_axis(call, [axes[position] for axes in known], items, len(known) == len(elements))
    return (*inner[:position], axis, *inner[position:])


@row("cat concat concatenate np.concatenate", _joined_dtype)
def _cat(call: Call) -> Axes:
    items, dim = _items(call), call.get(1, "dim", 0)
    if dim is None:
        raise Undecided
    return _concatenated(call, items, _elements(call, items), dim)


def _widened(call: Call, rank: int) -> tuple[Items, list[TensorType]]:
    items = _items(call)
    elements = _elements(call, items)
    return items, [
        each if each.axes is None else each._replace(axes=at_least(call, each.axes, rank)) for each in elements
    ]


define("vstack np.vstack", lambda call: _concatenated(call, *_widened(call, 2), 0), _joined_dtype)


@row("hstack np.hstack", _joined_dtype)
def _hstack(call: Call) -> Axes:
    items, elements = _widened(call, 1)
    return _concatenated(call, items, elements, 0 if len(axes_of(elements[0])) == 1 else 1)


def _appended(call: Call) -> list[TensorType]:
    return [of_data(call, call.get(0, "arr")), of_data(call, call.get(1, "values"))]


@row("np.append", lambda call: dtypes.common(call, (each.dtype for each in _appended(call))))
def _append(call: Call) -> Axes:
    elements, dim = _appended(call), call.get(2, "axis")
    if dim is None:
        elements = [each._replace(axes=reshaped(call, each.axes, [-1])) for each in elements]
    return _concatenated(call, Items(elements, 2), elements, dim or 0)
