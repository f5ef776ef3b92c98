"""`stale-weights`: weights that a pending backward saved were changed."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, StaleSave
from gradpath.autograd.leaves import LeafSet
from gradpath.record.crossing import Crossing
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, trace_across
from gradpath.rules.declaration import Builders, Diagnosis, Rule


def _explain(recording: Recording, fault: Fault[StaleSave]) -> Diagnosis[Crossing]:
    crossing = Crossing(recording, fault)
    leaf = fault.cause.saved.storage.leaf
    network = networks_in(recording.networks, LeafSet.of([leaf]) if leaf else crossing.node.reach)
    change, backward = quote(crossing.culprit.site), quote(fault.site)
    if crossing.fresh:
        subject = crossing.carrier
        cause = (
            f"{code(value_name(subject))} keeps the graph of {network}. "
            f"{change} changes those weights before it is used again."
        )
        advice = "Detach it if it is only data, or compute it again after the change."
    else:
        subject = crossing.node
        cause = (
            f"{change} changes the weights of {network} too early. "
            f"{quote(crossing.site_of(subject))} saves them for a backward that is still to come."
        )
        advice = (
            "Run the forward pass again after the change. Or call backward before it, if that adds nothing unwanted "
            "to the gradients that the change applies."
        )
    hopeless = " `retain_graph=True` cannot prevent this." if crossing.backward.retains else ""
    trace = trace_across(crossing, f"saves the weights of {network} for the backward pass")
    trace.tell(crossing.culprit, "changes those weights in place")
    message = f'{cause} {backward} will raise "modified by an inplace operation".{hopeless} {advice}'
    outcome = "raises"
    if reason := fault.cause.write.unnoticed:
        message = f"{cause} PyTorch does not notice, because {reason}, so {backward} gives a wrong gradient. {advice}"
        outcome = "gets the new ones"
    trace.end(fault.site, f"{backward} needs the old weights, and {outcome}")
    return Diagnosis(crossing.site_of(subject), message, trace, crossing)


def _fixes() -> Builders[Crossing]:
    from gradpath.fixes.builders import boundaries, detaching, recomputing, reordering

    return (
        detaching.weight_of_score,
        detaching.old_data,
        *boundaries.BETWEEN_UPDATES,
        reordering.merge_backwards,
        reordering.swap_updates,
        reordering.delay_change,
        reordering.step_first,
        recomputing.recompute,
        detaching.bootstrap_value,
        detaching.old_inputs,
        boundaries.renew_storage,
    )


RULE = Rule(
    "stale-weights",
    check_for(StaleSave, _explain, lambda cause: cause.is_of_weights),
    _fixes,
    is_fixed_last=True,
    echoes=("freed-graph",),
)
