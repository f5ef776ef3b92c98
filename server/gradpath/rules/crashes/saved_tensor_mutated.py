"""`saved-tensor-mutated`: an in-place write changed a tensor that a pending backward saved."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, StaleSave
from gradpath.record.recording import Recording
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[StaleSave]) -> Diagnosis[Fault[StaleSave]]:
    node, write, saved = fault.node, fault.cause.write, fault.cause.saved
    own_result = fault.cause.is_result_of(node)
    subject = "its result" if own_result else code(value_name(saved.node))
    change, backward = quote(write.site), quote(fault.site)
    trace = Trace()
    if not own_result:
        trace.tell(saved.node, "makes the tensor", 1)
    trace.tell(node, f"saves {subject} for the backward pass")
    trace.add_callers(node.time, node.site, write.site, 1)
    trace.add_callers(write.time, write.site, node.site, 3)
    trace.tell(write, "changes it in place")
    message = (
        f"{change} changes a saved tensor in place. {quote(node.site)} saves {subject} for the backward pass. "
        f'{backward} will raise "modified by an inplace operation". If nothing else must see the change, make a new '
        "tensor. Otherwise `clone()` what is saved. `detach()` does not help, as it shares the memory."
    )
    return Diagnosis(write.site, message, trace.end(fault.site, f"{backward} needs the old values, and raises"), fault)


def _fixes() -> Builders[Fault[StaleSave]]:
    from gradpath.fixes.builders import writes

    return (writes.out_of_place, writes.clone_what_is_saved)


RULE = Rule("saved-tensor-mutated", check_for(StaleSave, _explain, lambda cause: not cause.is_of_weights), _fixes)
