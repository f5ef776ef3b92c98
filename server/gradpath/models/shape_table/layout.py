"""Operations that rearrange one tensor: views, squeezes, transposes, expansions and splits."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.autograd.types import Axes, Axis, AxisKind, same_size, sizes_differ
from gradpath.domain.integers import Number
from gradpath.models.shape_table import broadcasting
from gradpath.models.shape_table.calls import (
    Argument,
    Call,
    DTypeName,
    Items,
    Undecided,
    bracketed,
    integer,
    listed,
    replaced,
    scalar_kind,
)
from gradpath.models.shape_table.dtypes import same
from gradpath.models.shape_table.table import define, row

_MAX_PIECES = 32


def merged(call: Call, axes: Sequence[Axis], size: Number | None = None) -> Axis:
    """One axis for several. Steps of environments are still samples, but a sample's features mixed in are not."""
    long = [axis for axis in axes if axis.size != 1] or axes[-1:]
    if len(long) == 1:
        return long[0]
    kinds = {axis.kind for axis in long} - {AxisKind.OTHER}
    size = call.sizes.product(axis.size for axis in axes) if size is None else size
    return call.axis(size, kinds.pop() if len(kinds) == 1 else AxisKind.OTHER)


def _target_sizes(call: Call, source: Axes, given: Sequence[Argument]) -> list[Number]:
    sizes = [call.size(each) for each in given]
    whole = call.sizes.factorise(axis.size for axis in source)
    part = call.sizes.factorise(size for size in sizes if size != -1)
    rest = call.sizes.quotient(whole, part) if -1 in sizes else None
    is_counted = not whole.factors and not part.factors
    if (rest is None and is_counted and part.constant) if -1 in sizes else whole.differs(part):
        total = call.axis(call.sizes.product(axis.size for axis in source)).number
        if call.is_numpy:
            call.refuse(f"cannot reshape array of size {total} into shape", error="ValueError")
        call.refuse(f"shape '{bracketed(tuple(map(call.axis, sizes)))}' is invalid for input of size {total}")
    if rest is None:
        rest = call.sizes.answer("rest", tuple(axis.size for axis in source), tuple(sizes))
    return [rest if size == -1 else size for size in sizes]


def _carry_over(call: Call, source: list[Axis], target: list[Axis], positions: Sequence[int]) -> None:
    """Give the axes at `positions` what is known of those that they are made of, from the front of `source`."""
    for position in positions:
        wanted = call.sizes.factorise([target[position].size])
        counts = range(1, len(source) + 1)
        count = next((n for n in counts if call.sizes.factorise(a.size for a in source[:n]).equals(wanted)), None)
        if count is None:
            return
        made = merged(call, source[:count], target[position].size)
        target[position] = made._replace(name=made.name or target[position].name)
        del source[:count]


def reshaped(call: Call, source: Axes | None, given: Sequence[Argument]) -> Axes:
    if any(isinstance(each, (Items, DTypeName)) or (isinstance(each, int) and each < -1) for each in given):
        raise Undecided
    if source is None:
        return tuple(call.axis(call.sizes.fresh()) if each == -1 else call.named_axis(each) for each in given)
    sizes = _target_sizes(call, source, given)
    target = [call.axis(size) if each == -1 else call.named_axis(each) for each, size in zip(given, sizes, strict=True)]
    long = [position for position, size in enumerate(sizes) if size != 1]
    left, new = [axis for axis in source if axis.size != 1], [*target]
    _carry_over(call, left, target, long)
    left.reverse()
    _carry_over(call, left, target, long[::-1])
    if left and all(axis.kind is AxisKind.FEATURES for axis in left):
        # What is split off the features still runs over features.
        parts = [position for position in long if target[position] is new[position]]
        for position in parts:
            target[position] = target[position]._replace(kind=AxisKind.FEATURES)
    return tuple(target)


@row("view reshape np.reshape", lambda call: None if isinstance(call.get(1), DTypeName) else same(call), True)
def _reshape(call: Call) -> Axes:
    return reshaped(call, call.tensor().axes, call.spread(1, "size", "shape", "newshape"))


@row("view_as reshape_as", same, rearranges=True, mixes_devices=True)
def _reshape_as(call: Call) -> Axes:
    other = call.axes(1, "other")
    reshaped(call, call.tensor().axes, [axis.size for axis in other])
    return other


@row("flatten Flatten", same, rearranges=True)
def _flatten(call: Call) -> Axes:
    first, last = call.get(1, "start_dim", 0), call.get(2, "end_dim", -1)
    if call.tensor().axes is None and isinstance(first, int) and first >= 0 and last == -1:
        return tuple(call.axis(call.sizes.fresh()) for _ in range(first + 1))
    axes = call.axes()
    start, end = call.dim(len(axes), first), call.dim(len(axes), last)
    if start > end:
        call.refuse("flatten() has invalid args: start_dim cannot come after end_dim")
    return (*axes[:start], merged(call, axes[start : end + 1]), *axes[end + 1 :])


define("ravel np.ravel np.flatten", lambda call: reshaped(call, call.tensor().axes, [-1]), same, rearranges=True)


@row("unflatten Unflatten", same, rearranges=True)
def _unflatten(call: Call) -> Axes:
    axes, sizes = call.axes(), call.get(2, "unflattened_size" if call.name == "Unflatten" else "sizes")
    position = call.dim(len(axes), call.get(1, "dim"))
    if not axes or not isinstance(sizes, Items):
        raise Undecided
    parts = reshaped(call, None, listed(sizes))
    part = call.sizes.factorise(call.size(size) for size in listed(sizes) if size != -1)
    rest = call.sizes.quotient(call.sizes.factorise([axes[position].size]), part)
    sized = (call.axis(rest) if size == -1 and rest else axis for axis, size in zip(parts, listed(sizes), strict=True))
    is_features = axes[position].kind is AxisKind.FEATURES
    return replaced(axes, position, *(axis._replace(kind=AxisKind.FEATURES) if is_features else axis for axis in sized))


@row("unsqueeze unsqueeze_ np.expand_dims", same, rearranges=True)
def _unsqueeze(call: Call) -> Axes:
    axes = call.axes()
    position = call.dim(len(axes) + 1, call.get(1, "dim"))
    return (*axes[:position], call.axis(1), *axes[position:])


@row("squeeze squeeze_ np.squeeze", same, rearranges=True)
def _squeeze(call: Call) -> Axes:
    axes, dim = call.axes(), call.get(1, "dim")
    dims = range(len(axes)) if dim is None else call.dims(len(axes), dim)
    named = [axis for position, axis in enumerate(axes) if position in dims]
    if call.is_numpy and dim is not None and any(sizes_differ(axis.size, 1) for axis in named):
        call.refuse("cannot select an axis to squeeze out which has size not equal to one", error="ValueError")
    if call.is_numpy and dim is not None:
        return tuple(axis for position, axis in enumerate(axes) if position not in dims)
    # A squeeze that has an axis of size 1 to drop is not aimed at a batch.
    has_aim = any(axis.size == 1 for axis in named) or dim == -1
    unsized = (axis for axis in named if not isinstance(axis.size, int) and not call.sizes.is_collected(axis.size))
    if not all(axis.kind is AxisKind.BATCH and has_aim for axis in unsized):
        raise Undecided
    return tuple(axis for position, axis in enumerate(axes) if axis.size != 1 or position not in dims)


@row("transpose transpose_ swapaxes swapdims np.swapaxes", same, rearranges=True)
def _transpose(call: Call) -> Axes:
    axes = call.axes()
    a, b = call.dim(len(axes), call.get(1, "dim0")), call.dim(len(axes), call.get(2, "dim1"))
    return tuple(axes[b if position == a else a if position == b else position] for position in range(len(axes)))


@row("t t_", same, rearranges=True)
def _t(call: Call) -> Axes:
    axes = call.axes()
    if len(axes) > 2:
        call.refuse(f"{call.name}() expects a tensor with <= 2 dimensions, but self is {len(axes)}D")
    return axes[::-1]


define("T np.T", lambda call: call.axes()[::-1], same, rearranges=True)
define("mT", lambda call: (*call.axes()[:-2], *call.axes()[:-3:-1]), same, rearranges=True)


@row("permute np.transpose", same, rearranges=True)
def _permute(call: Call) -> Axes:
    order = call.spread(1, "dims", "axes")
    if call.is_numpy and not order:
        return call.axes()[::-1]
    axes = call.tensor().axes
    if axes is None:
        return tuple(call.axis(call.sizes.fresh()) for _ in order)
    if len(order) != len(axes) and call.is_numpy:
        call.refuse("axes don't match array", error="ValueError")
    if len(order) != len(axes):
        call.refuse(
            "number of dimensions in the tensor input does not match the length of the desired ordering of dimensions"
        )
    return tuple(axes[call.dim(len(axes), each)] for each in order)


@row("movedim moveaxis np.moveaxis", same, rearranges=True)
def _movedim(call: Call) -> Axes:
    axes = list(call.axes())
    source, destination = (call.dim(len(axes), call.get(*each)) for each in ((1, "source"), (2, "destination")))
    if axes:
        axes.insert(destination, axes.pop(source))
    return tuple(axes)


def _expanded(call: Call, target: Sequence[Axis | None]) -> Axes:
    """None keeps the size that is there."""
    source = call.tensor()
    if source.axes is None:
        return tuple(axis or call.axis(call.sizes.fresh()) for axis in target)
    if len(target) < len(source.axes):
        call.refuse(
            f"the number of sizes provided ({len(target)}) must be greater or equal to the number of dimensions "
            f"in the tensor ({len(source.axes)})"
        )
    own = (*(call.axis(1) for _ in range(len(target) - len(source.axes))), *source.axes)
    result = tuple(
        old if new is None else broadcasting.unify(old, new) if same_size(old.size, new.size) else new
        for old, new in zip(own, target, strict=True)
    )
    broadcasting.stretch(call, source, source._replace(axes=result))
    return result


define(
    "expand broadcast_to",
    lambda call: _expanded(call, [None if each == -1 else call.named_axis(each) for each in call.spread(1, "size")]),
    same,
    rearranges=True,
)
define("expand_as", lambda call: _expanded(call, call.axes(1, "other")), same, rearranges=True, mixes_devices=True)


def _repeated(call: Call, axis: Axis, times: Argument) -> Axis:
    if axis.size == 1 and times != 1:
        return call.named_axis(times)
    return call.resized(axis, call.sizes.product([axis.size, call.size(times)]))


@row("repeat tile np.tile", same, rearranges=True)
def _repeat(call: Call) -> Axes:
    times, axes = list(call.spread(1, "repeats", "dims", "reps")), call.tensor().axes
    if axes is None and call.name == "repeat":
        return tuple(call.axis(call.sizes.fresh()) for _ in times)
    axes = call.axes()
    if len(times) < len(axes) and call.name == "repeat":
        call.refuse("Number of dimensions of repeat dims can not be smaller than number of dimensions of tensor")
    times[:0] = [1] * (len(axes) - len(times))
    axes = (*(call.axis(1) for _ in range(len(times) - len(axes))), *axes)
    return tuple(_repeated(call, axis, each) for axis, each in zip(axes, times, strict=True))


@row("repeat_interleave np.repeat", same, rearranges=True, mixes_devices=True)
def _repeat_interleave(call: Call) -> Axes:
    times, dim = call.get(1, "repeats"), call.get(2, "dim")
    axes = call.axes() if dim is not None else reshaped(call, call.tensor().axes, [-1])
    if not axes or times is None:
        raise Undecided
    position = call.dim(len(axes), dim or 0)
    if scalar_kind(times) is None:
        return replaced(axes, position, call.resized(axes[position], call.sizes.fresh()))
    return replaced(axes, position, _repeated(call, axes[position], times))


def _cut(call: Call) -> tuple[Axes, int]:
    axes = call.axes()
    if not axes:
        raise Undecided
    return axes, call.dim(len(axes), call.get(2, "dim", 0))


def _pieces(call: Call, step: int | None) -> list[Axes]:
    """Pieces of one size, and what is left. If the last differs among very many, none has a known size."""
    axes, position = _cut(call)
    size = axes[position].size
    sizes: list[Number] = [call.sizes.answer("piece", size, call.size(call.get(1)))]
    if isinstance(size, int) and step and size:
        if size % step == 0:
            sizes = [step]
        elif size // step < _MAX_PIECES:
            sizes = [*[step] * (size // step), size % step]
    return [replaced(axes, position, call.resized(axes[position], each)) for each in sizes]


@row("chunk", same)
def _chunk(call: Call) -> list[Axes]:
    axes, position = _cut(call)
    size, count = axes[position].size, call.get(1, "chunks")
    return _pieces(call, -(-size // count) if isinstance(size, int) and isinstance(count, int) and count > 0 else None)


@row("split split_with_sizes", same)
def _split(call: Call) -> list[Axes]:
    how = call.get(1, "split_size_or_sections", call.get(None, "split_size"))
    if not isinstance(how, Items):
        return _pieces(call, how if isinstance(how, int) and how > 0 else None)
    axes, position = _cut(call)
    sections = listed(how)
    if all(isinstance(each, int) for each in sections) and sizes_differ(
        axes[position].size, sum(map(integer, sections))
    ):
        call.refuse(f"split_with_sizes expects split_sizes to sum exactly to {axes[position].number}")
    return [replaced(axes, position, call.named_axis(each, axes[position].kind)) for each in sections]


@row("unbind", same)
def _unbind(call: Call) -> Axes:
    return replaced(call.axes(), call.dim(len(call.axes()), call.get(1, "dim", 0)))


@row("select", same)
def _select(call: Call) -> Axes:
    return replaced(call.axes(), call.dim(len(call.axes()), call.get(1, "dim")))


@row("narrow", same)
def _narrow(call: Call) -> Axes:
    axes = call.axes()
    position = call.dim(len(axes), call.get(1, "dim"))
    return replaced(axes, position, call.named_axis(call.get(3, "length"), axes[position].kind)) if axes else axes


@row("F.pad", same)
def _pad(call: Call) -> Axes:
    axes, amounts = list(call.axes()), call.get(1, "pad")
    if not isinstance(amounts, Items) or len(listed(amounts)) > 2 * len(axes):
        raise Undecided
    for index, amount in enumerate(listed(amounts)):
        axis = axes[-1 - index // 2]
        axes[-1 - index // 2] = call.resized(axis, call.sizes.add(axis.size, call.size(amount)))
    return tuple(axes)


def at_least(call: Call, axes: Axes, rank: int) -> Axes:
    return (*(call.axis(1) for _ in range(rank - len(axes))), *axes)


define("atleast_1d np.atleast_1d", lambda call: at_least(call, call.axes(), 1), same, rearranges=True)
define("atleast_2d np.atleast_2d", lambda call: at_least(call, call.axes(), 2), same, rearranges=True)
