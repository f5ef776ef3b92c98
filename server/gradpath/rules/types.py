"""How the rules about shapes, dtypes and devices word a type, and tell where it came from."""

from __future__ import annotations

from collections.abc import Iterable

from gradpath.autograd.types import Axis, AxisKind, TensorType
from gradpath.domain.sites import Site
from gradpath.record.wording import code, outside_networks, quote
from gradpath.rules.trace import Trace


def sized(axis: Axis) -> str:
    return f"{axis.name}={axis.size}" if axis.name and isinstance(axis.size, int) else str(axis)


def shape_text(operand: TensorType) -> str:
    return "an unknown shape" if operand.axes is None else code(f"[{', '.join(map(sized, operand.axes))}]")


def tell_shapes(trace: Trace, operands: Iterable[TensorType], seen_from: Site) -> None:
    """Where each operand got its axes, and then its values. Types keep no times, so these steps come first."""
    for order, operand in enumerate(operands):
        for axis in operand.axes or ():
            if axis.made is not None and axis.made.user().node is not seen_from.user().node:
                site = outside_networks(axis.made, seen_from)
                what = "the batch axis," if axis.kind is AxisKind.BATCH else "an axis"
                is_odd = axis.size == 1 or axis.kind is not AxisKind.BATCH
                trace.add(order / 10, site, f"{quote(site)} makes {what} of size {sized(axis)}", 1 if is_odd else 3)
        if operand.computed is not None and operand.computed.user().node is not seen_from.user().node:
            site = outside_networks(operand.computed, seen_from)
            trace.add(0.5 + order / 10, site, f"{quote(site)} leads to the operand {shape_text(operand)}", 2)
