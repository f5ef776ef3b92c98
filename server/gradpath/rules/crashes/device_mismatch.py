"""`device-mismatch`: a tensor on the CPU meets one on a GPU, or NumPy is given one on a GPU."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    *on_cpu, on_gpu = fault.cause.operands
    trace = Trace()
    for order, operand in enumerate(fault.cause.operands):
        if (site := operand.device.made) is not None:
            place = "puts a tensor on the GPU" if operand is on_gpu else "makes a tensor on the CPU"
            trace.add(order, site, f"{quote(site)} {place}")
    if not on_cpu:
        message = f"{quote(fault.site)} hands NumPy a tensor on the GPU. It will {raises(fault)}."
    else:
        made = on_cpu[0].device.made
        origin = f" What {quote(made)} makes is never moved." if made else ""
        message = f"{quote(fault.site)} mixes the CPU with the GPU. It will {raises(fault)}.{origin}"
    return Diagnosis(fault.site, message, trace.end(fault.site, ending(fault)), fault)


def _fixes() -> Builders[Fault[Refusal]]:
    from gradpath.fixes.builders import casts

    return (casts.move,)


RULE = Rule(
    "device-mismatch",
    check_refusals(
        Problem.DEVICE, _explain, lambda refusal: refusal.operands[0].device.made if refusal.operands[1:] else None
    ),
    _fixes,
)
