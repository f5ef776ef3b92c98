"""How the axes of two operands line up."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from gradpath.autograd.refusals import HAS_SEVERAL
from gradpath.autograd.types import Axes, Axis, AxisKind, Crossing, TensorType, same_size, sizes_differ
from gradpath.domain.integers import bounds
from gradpath.models.shape_table.calls import (
    Argument,
    Call,
    Opaque,
    Undecided,
    axes_of,
    bracketed,
    parenthesised,
    scalar_kind,
)

_MISSING = Axis(1)


def is_number(argument: Argument) -> bool:
    return scalar_kind(argument) is not None or (isinstance(argument, Opaque) and argument.is_setting)


def unify(a: Axis, b: Axis) -> Axis:
    """One axis for two that must have the same size, with all that is known of either."""
    if a is b:
        return a
    if not isinstance(a.size, int) and isinstance(b.size, int):
        a, b = b, a
    kind = b.kind if a.kind is AxisKind.OTHER else a.kind
    return Axis(a.size, kind, a.name or b.name, a.made or b.made, a.crossing or b.crossing)


def clash(a: Axis, b: Axis) -> bool:
    """Whether they certainly cannot be broadcast together."""
    return sizes_differ(a.size, b.size) and all(_is_never_one(axis) for axis in (a, b))


def _is_never_one(axis: Axis) -> bool:
    low, high = bounds(axis.size)
    return low > 1 or high < 1


def _is_misplaced(call: Call, samples: Axis, other: Axis, others: Axes) -> bool:
    """Whether a batch of unknown size meets the features of an operand that has the same batch elsewhere."""
    if not call.sizes.is_collected(samples.size) or not isinstance(other.size, int) or other.size == 1:
        return False
    return any(axis.size is samples.size for axis in others)


def _meet(call: Call, a: Axis, b: Axis) -> Axis:
    if b.size == 1:
        return b if a is _MISSING else unify(a, b) if a.size == 1 and b is not _MISSING else a
    if a.size == 1:
        return b
    is_batch = a.kind is b.kind is AxisKind.BATCH
    if same_size(a.size, b.size) or is_batch or isinstance(a.size, int) or isinstance(b.size, int):
        return unify(a, b)
    # Either of two sizes that we cannot see may be 1.
    return unify(a, b)._replace(size=call.sizes.answer("broadcast", frozenset((a.size, b.size))), name="")


def pair(call: Call, left: TensorType, right: TensorType) -> Axes:
    a, b = axes_of(left), axes_of(right)
    if a is b or not b:
        return a
    if not a:
        return b
    columns = list(zip_longest(reversed(a), reversed(b), fillvalue=_MISSING))
    for from_end, (x, y) in enumerate(columns):
        is_misplaced = _is_misplaced(call, x, y, b) or _is_misplaced(call, y, x, a)
        if not is_misplaced and not clash(x, y):
            continue
        assumption = HAS_SEVERAL if is_misplaced else ""
        if call.is_numpy:
            text = f"operands could not be broadcast together with shapes {parenthesised(a)} {parenthesised(b)}"
            call.refuse(text, left, right, error="ValueError", assumption=assumption)
        text = f"The size of tensor a ({x.number}) must match the size of tensor b ({y.number})"
        text += f" at non-singleton dimension {len(columns) - 1 - from_end}"
        call.refuse(text, left, right, assumption=assumption)
    columns.reverse()
    result = [_meet(call, x, y) for x, y in columns]
    crossed = _crossed(columns)
    if crossed:
        crossing = Crossing(call.site, left, right)
        call.crossings.append(crossing)
        for position in crossed:
            result[position] = result[position]._replace(crossing=crossing)
    return tuple(result)


def _crossed(columns: Sequence[tuple[Axis, Axis]]) -> tuple[int, ...]:
    """The two places at which one batch appears, once from each operand."""
    from_left = [(position, x) for position, (x, y) in enumerate(columns) if y.size == 1 and x.size != 1]
    from_right = [(position, y) for position, (x, y) in enumerate(columns) if x.size == 1 and y.size != 1]
    return next(((i, j) for i, x in from_left for j, y in from_right if _are_one_batch(x, y)), ())


def _are_one_batch(a: Axis, b: Axis) -> bool:
    kinds = {a.kind, b.kind}
    if AxisKind.FEATURES in kinds or AxisKind.BATCH not in kinds or a.crossing or b.crossing:
        return False
    return same_size(a.size, b.size) or (len(kinds) == 1 and not sizes_differ(a.size, b.size))


def broadcast(call: Call, arguments: Sequence[Argument]) -> Axes:
    """Of tensors and numbers. Those whose rank is known are checked against each other in any case."""
    result: TensorType | None = None
    is_decided = True
    for argument in arguments:
        if isinstance(argument, TensorType) and argument.axes is not None:
            axes = argument.axes if result is None else pair(call, result, argument)
            result = argument if result is None or axes is argument.axes else result._replace(axes=axes)
        elif argument is not None and not is_number(argument):
            is_decided = False
    if not is_decided:
        raise Undecided
    return () if result is None else axes_of(result)


def stretch(call: Call, source: TensorType, target: TensorType) -> None:
    """Check that `source` can be broadcast to the shape of `target`, as in `copy_`."""
    if source.axes is None or target.axes is None:
        return
    extra = source.axes[: max(len(source.axes) - len(target.axes), 0)]
    columns = list(zip(reversed(target.axes), reversed(source.axes), strict=False))
    misfits = [position for position, (x, y) in enumerate(columns) if sizes_differ(x.size, y.size) and _is_never_one(y)]
    if not misfits and not any(_is_never_one(axis) for axis in extra):
        return
    if call.is_numpy:
        text = f"could not broadcast input array from shape {parenthesised(source.axes)} into shape "
        call.refuse(text + parenthesised(target.axes), source, target, error="ValueError")
    if not misfits:
        call.refuse(
            f"the number of sizes provided ({len(target.axes)}) must be greater or equal to the number of dimensions "
            f"in the tensor ({len(source.axes)})",
            source,
            target,
        )
    wanted, found = columns[misfits[0]]
    call.refuse(
        f"The expanded size of the tensor ({wanted.number}) must match the existing size ({found.number}) "
        f"at non-singleton dimension {len(target.axes) - 1 - misfits[0]}",
        source,
        target,
    )


def into(call: Call, target: TensorType, arguments: Sequence[Argument]) -> Axes:
    """The broadcast of an operation in place, which cannot grow its first operand."""
    own = axes_of(target)
    for other in arguments:
        if isinstance(other, TensorType) and other.axes:
            result = pair(call, target, other)
            grows = len(result) > len(own) or any(
                sizes_differ(x.size, y.size) for x, y in zip(own, result, strict=True)
            )
            if grows and call.is_numpy:
                text = f"non-broadcastable output operand with shape {parenthesised(own)} doesn't match the broadcast"
                call.refuse(f"{text} shape {parenthesised(result)}", other, target, error="ValueError")
            if grows:
                text = f"output with shape {bracketed(own)} doesn't match the broadcast shape {bracketed(result)}"
                call.refuse(text, other, target)
    call.crossings.clear()
    return own
