"""`inference-tensor`: a tensor made in inference mode is saved for backward, or written outside that mode."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, InferenceTensor
from gradpath.autograd.faults import InferenceUse as Use
from gradpath.record.recording import Recording
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace

_OUTCOMES = {
    Use.SAVED: ("needs to save it for the backward pass", "Inference tensors cannot be saved for backward"),
    Use.WRITTEN: ("changes it in place outside that mode", "Inplace update to inference tensor outside InferenceMode"),
    Use.TRAINED: ("makes it require grad", "Setting requires_grad=True on inference tensor outside InferenceMode"),
}


def _explain(recording: Recording, fault: Fault[InferenceTensor]) -> Diagnosis[Fault[InferenceTensor]]:
    node, mode = fault.node, fault.cause.mode
    assert mode is not None
    here = quote(fault.site)
    action, error = _OUTCOMES[fault.cause.use]
    trace = Trace()
    trace.add(0, mode, f"{quote(mode)} starts inference mode")
    trace.tell(node, "gives an inference tensor")
    trace.add_stores(node, fault.site)
    message = (
        f'{code(value_name(node))} is made under {quote(mode)}, and {here} {action}. That will raise "{error}". '
        "Use `torch.no_grad()` for values that training uses later, or `clone()` them outside the mode."
    )
    return Diagnosis(mode, message, trace.end(fault.site, f"{here} {action}, and raises"), fault)


def _fixes() -> Builders[Fault[InferenceTensor]]:
    from gradpath.fixes.builders import leaves

    return (leaves.inference_mode,)


RULE = Rule("inference-tensor", check_for(InferenceTensor, _explain), _fixes)
