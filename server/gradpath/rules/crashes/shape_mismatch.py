"""`shape-mismatch`: an operation refuses the shapes of its operands."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace
from gradpath.rules.types import shape_text, tell_shapes


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    operands, trace = fault.cause.operands, Trace()
    tell_shapes(trace, operands, fault.site)
    shapes = " with ".join(shape_text(operand) for operand in operands[:2])
    is_tested = fault.cause.operation.endswith("__bool__")
    what = f"is taken for one truth value, and has {shapes}" if is_tested else f"cannot take {shapes}"
    message = f"{quote(fault.site)} {what}. It will {raises(fault)}."
    return Diagnosis(fault.site, message, trace.end(fault.site, ending(fault)), fault)


def _fixes() -> Builders[Fault[Refusal]]:
    from gradpath.fixes.builders import calls, shapes

    return calls.for_several, shapes.refused_shape, shapes.fit_layer


RULE = Rule(
    "shape-mismatch", check_refusals(Problem.SHAPE, _explain, lambda _, fault: fault.cause.operands[0].computed), _fixes
)
