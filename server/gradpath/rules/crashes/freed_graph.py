"""`freed-graph`: a backward needs saved tensors that an earlier one freed."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.faults import Fault, FreedGraph
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import call_string
from gradpath.domain.values import List
from gradpath.record.crossing import Crossing
from gradpath.record.recording import Recording
from gradpath.record.wording import code, holder_name, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, trace_across
from gradpath.rules.declaration import Diagnosis, Rule
from gradpath.rules.trace import Trace

if TYPE_CHECKING:
    from gradpath.fixes.case import Builder

_Timed = TypeVar("_Timed")
_ERROR = '"Trying to backward through the graph a second time"'


def _after(log: Sequence[_Timed], time: int) -> Iterator[_Timed]:
    return map(log.__getitem__, range(bisect_right(log, time, key=attrgetter("time")), len(log)))


def _trained_by(recording: Recording, backward: Backward) -> int:
    """The leaves that are stepped after a backward and before the next."""
    events = recording.events
    bits = 0
    for event in _after(events, backward.time):
        if isinstance(event, Backward):
            break
        if isinstance(event, OptimizerStep):
            bits |= LeafSet.of(event.leaves)
    return bits


def _kind(recording: Recording, crossing: Crossing, earlier: Backward) -> str:
    fault, carrier = crossing.fault, crossing.carrier
    repeats = call_string(earlier.site) == call_string(fault.site)
    if fault.route[0] in earlier.roots:
        return "same loss"
    if repeats and fault.route[0].time < earlier.time:
        return "shared"  # One line differentiates several losses that were all computed before.
    if crossing.kept and repeats:
        node, store = crossing.kept
        grows = type(store.holder) is List and any(
            other.site.node is node.site.node for other in _after(recording.nodes, earlier.time)
        )
        if grows and node.reach & _trained_by(recording, earlier):
            return "never cleared"
        if grows or type(store.holder) is not List:
            return "buffer"
    if any(node.site.node is carrier.site.node for node in crossing.fresh):
        return "carried over"
    if not repeats or not crossing.fresh:
        return "shared"
    later = _after(recording.nodes, earlier.time)
    is_made_again = any(
        each.site.node is carrier.site.node
        and call_string(each.site) == call_string(carrier.site)
        and each.time < fault.time
        for each in later
    )
    return "kept" if is_made_again else "outside the loop"


def _explain(recording: Recording, fault: Fault[FreedGraph]) -> Diagnosis[Crossing]:
    crossing, earlier = Crossing(fault), fault.culprit
    assert isinstance(earlier, Backward)
    kind = _kind(recording, crossing, earlier)
    subject = crossing.kept[0] if crossing.kept and kind in ("never cleared", "buffer") else crossing.carrier
    name, first, again = code(value_name(subject)), quote(earlier.site), quote(fault.site)
    holder = code(holder_name(crossing.kept[1])) if crossing.kept else ""
    graph = f"the graph of {networks_in(recording.networks, subject.reach)}"
    cause, advice = {
        "same loss": (
            f"{name} is differentiated twice, and {first} frees its graph the first time.",
            "Compute the loss again for each backward, or call backward once.",
        ),
        "never cleared": (
            f"{name} is stored in {holder} with {graph}, and is still there after {first} has freed that graph.",
            f"Empty {holder} after each update.",
        ),
        "buffer": (
            f"{name} enters {holder} with {graph}. {first} frees that graph, and a later batch uses it again.",
            "Compute it under `torch.no_grad()`, or detach what you store.",
        ),
        "carried over": (
            f"{name} is carried into the next update with {graph}, which {first} has freed by then.",
            "Detach it, or start it afresh, between updates.",
        ),
        "kept": (
            f"An earlier pass's {name} is still part of the loss, with {graph}, which {first} has freed by then.",
            "Drop the old values after each update, or detach them if they are only data.",
        ),
        "outside the loop": (
            f"{name} is computed once, with {graph}, but every pass of the loop differentiates through it.",
            "Compute it inside the loop, or detach it if it is only data.",
        ),
        "shared": (
            f"Two losses share {name} and {graph}, and {first} frees it before the second is differentiated.",
            "Detach it for the loss that should not train through it, or add the losses and call backward once.",
        ),
    }[kind]
    trace = trace_across(crossing, "saves tensors for the backward pass")
    trace.add(earlier.time, earlier.site, f"{first} frees the saved tensors")
    if kind == "never cleared" and crossing.kept:
        _add_other_lists(recording, trace, crossing, holder)
    # A batch drawn at random may meet an entry that no backward has freed, but whose weights have been stepped.
    other = ', or "modified by an inplace operation"' if kind == "buffer" else ""
    message = f"{cause} {again} will raise {_ERROR}{other}. {advice}"
    trace.end(fault.site, f"{again} needs them, and raises")
    return Diagnosis(crossing.site_of(subject), message, trace, {"kind": kind, "crossing": crossing})


def _add_other_lists(recording: Recording, trace: Trace, crossing: Crossing, holder: str) -> None:
    """The place where the update empties its other lists is where this one was forgotten."""
    for time, site in recording.history.emptyings:
        if crossing.culprit.time <= time < crossing.fault.time and site.frame is crossing.culprit.site.frame:
            trace.add(time + 0.5, site, f"{quote(site)} empties another list, but not {holder}", 1)


def _fixes() -> Sequence[Builder[Crossing]]:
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


RULE: Rule[Crossing] = Rule("freed-graph", check_for(FreedGraph, _explain), _fixes, is_fixed_last=True)
