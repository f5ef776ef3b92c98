"""`unsupported-operation`: PyTorch refuses the call itself, whatever the sizes."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    message = f"PyTorch does not support {quote(fault.site)}. It will {raises(fault)}. {fault.cause.advice}"
    return Diagnosis(fault.site, message, Trace().end(fault.site, ending(fault)), fault)


RULE = Rule("unsupported-operation", check_refusals(Problem.UNSUPPORTED, _explain, lambda _: None))
