"""`numpy-on-graph`: NumPy is given an attached tensor, or an array meets a tensor in an operation that refuses it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradpath.autograd.faults import Fault, MeetsArray, NumpyUse, ReadByNumpy
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, history
from gradpath.rules.declaration import Diagnosis, Rule

if TYPE_CHECKING:
    from gradpath.fixes.case import Builder


def _explain(recording: Recording, fault: Fault[NumpyUse]) -> Diagnosis[Fault[NumpyUse]]:
    node, array = fault.node, getattr(fault.cause, "array", None)
    name, here = code(value_name(node)), quote(fault.site)
    trace = history(fault)
    if array is None:
        network = networks_in(recording.networks, node.reach)
        message = (
            f"{name} carries the graph of {network}, and {fault.cause.reader} needs plain values. "
            f'{here} will raise "Can\'t call numpy() on Tensor that requires grad". '
            "Use `.detach()` first, or `.item()` for a single number."
        )
        trace.end(fault.site, f"{here} converts it to NumPy, and raises")
        return Diagnosis(fault.site, message, trace, fault)
    trace.add(array.time, array.site, f"{quote(array.site)} makes a NumPy array")
    for site, holder in array.stores:
        if holder is not None:
            trace.add(array.time + 0.5, site, f"{quote(site)} stores the array", 1)
    error = f' "{fault.cause.error}"' if fault.cause.error else " an error"
    message = (
        f"{here} combines a NumPy array, made by {quote(array.site)}, with the tensor {name}, and will raise{error}. "
        "Convert the array with `torch.as_tensor`. Detaching the tensor would stop its gradient."
    )
    trace.end(fault.site, f"{here} combines the array with a tensor, and raises")
    return Diagnosis(fault.site, message, trace, fault)


def _fixes() -> Sequence[Builder[Fault[NumpyUse]]]:
    from gradpath.fixes.builders import arrays

    return (arrays.convert_array, arrays.detach_for_numpy)


RULE: Rule[Fault[NumpyUse]] = Rule(
    "numpy-on-graph", check_for((ReadByNumpy, MeetsArray), _explain), _fixes, hides=("graph-leak",)
)
