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
    if operand.axes == ():
        return "a single number"
    return "an unknown shape" if operand.axes is None else code(f"[{', '.join(map(sized, operand.axes))}]")


def tell_shapes(trace: Trace, operands: Iterable[TensorType], seen_from: Site) -> None:
    """Where each operand got its axes, and then its values. Types keep no times, so these steps come first."""

    def tell(time: float, site: Site | None, what: str, priority: int) -> None:
        """What happens inside a network is told there, and at the network's call."""
        if site is not None and site.user().node is not seen_from.user().node:
            for place in (site.user(), outside_networks(site, seen_from)):
                trace.add(time, place, f"{quote(place)} {what}", priority)

    for order, operand in enumerate(operands):
        for axis in operand.axes or ():
            what = "the batch axis," if axis.kind is AxisKind.BATCH else "an axis"
            is_odd = axis.size == 1 or axis.kind is not AxisKind.BATCH
            tell(order / 10, axis.made, f"makes {what} of size {sized(axis)}", 1 if is_odd else 3)
        tell(0.5 + order / 10, operand.computed, f"leads to the operand {shape_text(operand)}", 2)
        tell(0.55 + order / 10, operand.arranged, f"arranges it as {shape_text(operand)}", 2)
