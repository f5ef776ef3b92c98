"""`saved-tensor-mutated`: an in-place write changed a tensor that a pending backward saved."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses
from gradpath.rules.story import Trace, code, quote, value_name


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "saved-tensor-mutated", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node, write, saved = fault.node, fault.culprit, fault.cause.saved
    assert node is not None and write is not None and saved is not None
    own_result = saved.node is node or any(edge.node is node for edge in saved.node.inputs)
    subject = "its result" if own_result else code(value_name(saved.node))
    change, backward = quote(write.site), quote(fault.site)
    story = Trace()
    if not own_result:
        story.add(saved.node.time, saved.node.site, f"{quote(saved.node.site)} makes the tensor", 1)
    story.add(node.time, node.site, f"{quote(node.site)} saves {subject} for the backward pass")
    story.add_callers(node.time, node.site, write.site, 1)
    story.add_callers(write.time, write.site, node.site, 3)
    story.add(write.time, write.site, f"{change} changes it in place")
    message = (
        f"{quote(node.site)} saves {subject} for the backward pass, and {change} then changes that tensor in place. "
        f'{backward} will raise "modified by an inplace operation". Make a new tensor instead, or change a `clone()`: '
        "`detach()` does not help, as it shares the memory."
    )
    return Account(write.site, message, story, f"{backward} needs the old values, and raises")
