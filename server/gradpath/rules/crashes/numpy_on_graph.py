"""`numpy-on-graph`: NumPy is given an attached tensor, or an array meets a tensor in an operation that refuses it."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, NumpyUse, ReadByNumpy
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, history
from gradpath.rules.declaration import Builders, Diagnosis, Rule


def _explain(recording: Recording, fault: Fault[NumpyUse]) -> Diagnosis[Fault[NumpyUse]]:
    node, cause = fault.node, fault.cause
    name, here = code(value_name(node)), quote(fault.site)
    trace = history(fault)
    if isinstance(cause, ReadByNumpy):
        network = networks_in(recording.networks, node.reach)
        message = (
            f"{name} carries the graph of {network}, and {cause.reader} needs plain values. "
            f'{here} will raise "Can\'t call numpy() on Tensor that requires grad". '
            "If the result goes on into a prediction, compute it with torch, since detaching would stop the learning. "
            "If it is only data, convert a detached tensor, and copy the array if either is written later."
        )
        return Diagnosis(fault.site, message, trace.end(fault.site, f"{here} converts it to NumPy, and raises"), fault)
    array = cause.array
    trace.add(array.time, array.site, f"{quote(array.site)} makes a NumPy array")
    for site, holder in array.stores:
        if holder is not None:
            trace.add(array.time + 0.5, site, f"{quote(site)} stores the array", 1)
    error = f' "{cause.error}"' if cause.error else " an error"
    message = (
        f"{here} combines a NumPy array with the tensor {name}. {quote(array.site)} makes the array, and this will "
        f"raise{error}. Convert the array with `torch.as_tensor`, to the tensor's dtype and device."
        + " Detaching the tensor would stop its gradient."
        * bool(node.attached)
    )
    trace.end(fault.site, f"{here} combines the array with a tensor, and raises")
    return Diagnosis(fault.site, message, trace, fault)


def _fixes() -> Builders[Fault[NumpyUse]]:
    from gradpath.fixes.builders import arrays

    return (arrays.convert_array, arrays.detach_for_numpy)


RULE = Rule("numpy-on-graph", check_for(NumpyUse, _explain), _fixes, hides=("graph-leak",))
