"""`unsupported-operation`: PyTorch refuses the call itself, whatever the sizes."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    message = f"PyTorch does not support {quote(fault.site)}. It will {raises(fault)}. {fault.cause.advice}"
    trace, subject = Trace(), fault.cause.operands[0]
    if subject.is_array and (site := subject.arranged) is not None:
        trace.add(0, site, f"{quote(site)} gives the array")
    return Diagnosis(fault.site, message, trace.end(fault.site, ending(fault)), fault)


def _fixes() -> Builders[Fault[Refusal]]:
    from gradpath.fixes.builders import calls

    return (calls.supported,)


RULE = Rule("unsupported-operation", check_refusals(Problem.UNSUPPORTED, _explain, lambda *_: None), _fixes)
