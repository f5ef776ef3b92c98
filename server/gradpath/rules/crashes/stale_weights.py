"""`stale-weights`: weights that a pending backward saved were changed."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, Crossing, diagnoses
from gradpath.rules.story import code, networks_in, quote, value_name


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "stale-weights", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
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
    story = crossing.story(f"saves the weights of {network} for the backward pass")
    story.add(crossing.culprit.time, crossing.culprit.site, f"{change} changes those weights in place")
    message = f'{cause} {backward} will raise "modified by an inplace operation".{hopeless} {advice}'
    return Account(
        crossing.site_of(subject),
        message,
        story,
        f"{backward} needs the old weights, and raises",
        {"crossing": crossing},
    )
