"""`dtype-mismatch`: an operation refuses the dtype of an operand."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.recording import Recording
from gradpath.record.wording import code, quote
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    culprit, wanted, trace = fault.cause.operands[0], fault.cause.wanted, Trace()
    origin = ""
    if culprit.cast is not None:
        trace.add(0, culprit.cast, f"{quote(culprit.cast)} gives {code(str(culprit.dtype))}")
        trace.add_callers(0.5, culprit.cast, fault.site, 1)
        origin = f" The dtype comes from {quote(culprit.cast)}."
    made = culprit.device.made
    if made is not None and made.user().node is not fault.site.user().node:
        trace.add(0.7, made, f"{quote(made)} makes the tensor", 1)
    needs = f", and needs {code(wanted)}" if wanted else ""
    message = f"{quote(fault.site)} is given {code(str(culprit.dtype))}{needs}. It will {raises(fault)}.{origin}"
    return Diagnosis(fault.site, message, trace.end(fault.site, ending(fault)), fault)


def _fixes() -> Builders[Fault[Refusal]]:
    from gradpath.fixes.builders import casts

    return (casts.cast,)


RULE = Rule(
    "dtype-mismatch", check_refusals(Problem.DTYPE, _explain, lambda _, fault: fault.cause.operands[0].cast), _fixes
)
