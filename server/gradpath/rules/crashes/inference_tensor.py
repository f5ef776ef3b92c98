"""`inference-tensor`: a tensor made in inference mode is saved for backward, or written outside that mode."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses
from gradpath.rules.story import Trace, code, quote, value_name

_OUTCOMES = {
    "saved": ("needs to save it for the backward pass", "Inference tensors cannot be saved for backward"),
    "written": ("changes it in place outside that mode", "Inplace update to inference tensor outside InferenceMode"),
    "trained": ("makes it require grad", "Setting requires_grad=True on inference tensor outside InferenceMode"),
}


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "inference-tensor", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node, mode = fault.node, fault.cause.mode
    assert node is not None and mode is not None
    here = quote(fault.site)
    action, error = _OUTCOMES[fault.cause.use.name.lower()]
    story = Trace()
    story.add(0, mode, f"{quote(mode)} starts inference mode")
    story.add(node.time, node.site, f"{quote(node.site)} gives an inference tensor")
    story.add_stores(node, fault.site)
    message = (
        f'{code(value_name(node))} is made under {quote(mode)}, and {here} {action}. That will raise "{error}". '
        "Use `torch.no_grad()` for values that training uses later, or `clone()` them outside the mode."
    )
    return Account(mode, message, story, f"{here} {action}, and raises")
