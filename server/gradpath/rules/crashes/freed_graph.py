"""`freed-graph`: a backward needs saved tensors that an earlier one freed."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, FreedGraph
from gradpath.record.crossing import Crossing, Reuse
from gradpath.record.recording import Recording
from gradpath.record.wording import code, holder_name, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, trace_across
from gradpath.rules.declaration import Builders, Diagnosis, Rule

_ERROR = '"Trying to backward through the graph a second time"'


def _explain(recording: Recording, fault: Fault[FreedGraph]) -> Diagnosis[Crossing]:
    crossing, earlier = Crossing(recording, fault), fault.cause.earlier
    reuse = crossing.reuse
    assert reuse is not None
    subject = crossing.kept if crossing.kept and reuse in (Reuse.NEVER_CLEARED, Reuse.BUFFER) else crossing.carrier
    name, first, again = code(value_name(subject)), quote(earlier.site), quote(fault.site)
    holder = code(holder_name(crossing.store)) if crossing.store else ""
    graph = f"the graph of {networks_in(recording.networks, subject.reach)}"
    cause, advice = {
        Reuse.SAME_LOSS: (
            f"{name} is differentiated twice, and {first} frees its graph the first time.",
            "Compute the loss again for each backward, or call backward once.",
        ),
        Reuse.NEVER_CLEARED: (
            f"{name} is stored in {holder} with {graph}. It is still there after {first} has freed that graph.",
            f"Empty {holder} after each update.",
        ),
        Reuse.BUFFER: (
            f"{name} enters {holder} with {graph}. {first} frees that graph, and a later batch uses it again.",
            "If it is only data, detach what you store. If a loss trains through it, compute it again each time.",
        ),
        Reuse.CARRIED_OVER: (
            f"{name} is carried into the next update with {graph}. {first} has freed that by then.",
            "If the next update continues the sequence, detach it in between. If it replays the sequence, or the state "
            "starts from a parameter, start it afresh.",
        ),
        Reuse.KEPT: (
            f"An earlier pass's {name} is still part of the loss. It has {graph}, which {first} has freed by then.",
            "Drop the old values after each update, or detach them if they are only data.",
        ),
        Reuse.OUTSIDE_LOOP: (
            f"{name} is computed once, with {graph}. Every pass of the loop differentiates through it.",
            "Compute it inside the loop, or detach it if it is only data.",
        ),
        Reuse.SHARED: (
            f"Two losses share {name} and {graph}. {first} frees it before the second is differentiated.",
            "If one loss should not train through it, detach it there. If both should, and no step or `zero_grad()` "
            "comes between them, add the losses and call backward once. Otherwise compute it again for the second.",
        ),
    }[reuse]
    trace = trace_across(crossing, "saves tensors for the backward pass")
    trace.tell(earlier, "frees the saved tensors")
    if reuse is Reuse.NEVER_CLEARED:
        # The place where the update empties its other lists is where this one was forgotten.
        for time, site in recording.history.emptyings:
            if earlier.time <= time < fault.time and site.frame is earlier.site.frame:
                trace.add(time + 0.5, site, f"{quote(site)} empties another list, but not {holder}", 1)
    # A batch drawn at random may meet an entry that no backward has freed, but whose weights have been stepped.
    other = ', or "modified by an inplace operation"' if reuse is Reuse.BUFFER else ""
    message = f"{cause} {again} will raise {_ERROR}{other}. {advice}"
    trace.end(fault.site, f"{again} needs them, and raises")
    return Diagnosis(crossing.site_of(subject), message, trace, crossing)


def _fixes() -> Builders[Crossing]:
    from gradpath.fixes.builders import boundaries, detaching, recomputing, reordering

    return (
        detaching.weight_of_score,
        detaching.old_data,
        detaching.unused_by_first,
        detaching.shared_old_policy,
        *boundaries.BETWEEN_UPDATES,
        reordering.merge_backwards,
        reordering.retain,
        recomputing.recompute,
        detaching.bootstrap_value,
        detaching.old_inputs,
        boundaries.renew_storage,
    )


RULE = Rule("freed-graph", check_for(FreedGraph, _explain), _fixes, is_fixed_last=True)
