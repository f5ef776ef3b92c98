"""`stale-weights`: weights that a pending backward saved were changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradpath.autograd.faults import Fault, StaleSave
from gradpath.record.crossing import Crossing
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, trace_across
from gradpath.rules.declaration import Diagnosis, Rule

if TYPE_CHECKING:
    from gradpath.fixes.case import Builder


def _explain(recording: Recording, fault: Fault[StaleSave]) -> Diagnosis[Crossing]:
    crossing = Crossing(fault)
    leaf = fault.cause.saved.storage.leaf if fault.cause.saved else None
    network = networks_in(recording.networks, leaf.bit if leaf else crossing.node.reach)
    change, backward = quote(crossing.culprit.site), quote(fault.site)
    if crossing.fresh:
        subject = crossing.kept[0] if crossing.kept and crossing.kept[0] is crossing.carrier else crossing.carrier
        cause = (
            f"{code(value_name(subject))} keeps the graph of {network}, "
            f"and {change} changes those weights before it is used again."
        )
        advice = "Detach it if it is only data, or compute it again after the change."
    else:
        subject = crossing.node
        cause = (
            f"{quote(crossing.site_of(subject))} saves the weights of {network}, "
            f"and {change} changes them before the backward that needs them."
        )
        advice = "Call backward before the change, or run the forward pass again after it."
    hopeless = " `retain_graph=True` cannot prevent this." if fault.backward and fault.backward.retains else ""
    trace = trace_across(crossing, f"saves the weights of {network} for the backward pass")
    trace.add(crossing.culprit.time, crossing.culprit.site, f"{change} changes those weights in place")
    message = f'{cause} {backward} will raise "modified by an inplace operation".{hopeless} {advice}'
    trace.end(fault.site, f"{backward} needs the old weights, and raises")
    return Diagnosis(crossing.site_of(subject), message, trace, {"crossing": crossing})


def _fixes() -> Sequence[Builder[Crossing]]:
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


RULE: Rule[Crossing] = Rule(
    "stale-weights", check_for(StaleSave, _explain, lambda cause: cause.is_of_weights), _fixes, is_fixed_last=True
)
