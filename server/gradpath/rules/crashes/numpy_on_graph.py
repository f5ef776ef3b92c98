"""`numpy-on-graph`: NumPy is given an attached tensor, or an array meets a tensor in an operation that refuses it."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses, history
from gradpath.rules.story import code, networks_in, quote, value_name


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "numpy-on-graph", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node, array = fault.node, getattr(fault.cause, "array", None)
    assert node is not None
    name, here = code(value_name(node)), quote(fault.site)
    story = history(fault, node)
    if array is None:
        network = networks_in(recording.networks, node.reach)
        message = (
            f"{name} carries the graph of {network}, and {fault.cause.reader} needs plain values. "
            f'{here} will raise "Can\'t call numpy() on Tensor that requires grad". '
            "Use `.detach()` first, or `.item()` for a single number."
        )
        return Account(fault.site, message, story, f"{here} converts it to NumPy, and raises")
    story.add(array.time, array.site, f"{quote(array.site)} makes a NumPy array")
    for site, holder in array.stores:
        if holder is not None:
            story.add(array.time + 0.5, site, f"{quote(site)} stores the array", 1)
    error = f' "{fault.cause.error}"' if fault.cause.error else " an error"
    message = (
        f"{here} combines a NumPy array, made by {quote(array.site)}, with the tensor {name}, and will raise{error}. "
        "Convert the array with `torch.as_tensor`. Detaching the tensor would stop its gradient."
    )
    return Account(fault.site, message, story, f"{here} combines the array with a tensor, and raises")
