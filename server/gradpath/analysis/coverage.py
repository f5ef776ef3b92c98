"""Which backward calls were traced to their parameters, and what blocked the others."""

from __future__ import annotations

from gradpath.autograd.events import Backward
from gradpath.autograd.leaves import LeafSet
from gradpath.record.recording import Recording
from gradpath.record.wording import networks_in
from gradpath.results import BackwardCall, Span


def describe(recording: Recording, event: Backward) -> tuple[bool, str]:
    seen = LeafSet.of(leaf for leaf in event.reached if not leaf.presumed)
    if seen or (event.functional and any(root.reach for root in event.roots) and not event.reached):
        leaves = LeafSet.of(event.reached) or event.roots[0].reach
        return True, f"reaches {networks_in(recording.networks, leaves)}"
    if event.reached:
        names = networks_in(recording.networks, LeafSet.of(event.reached))
        return False, f"reaches {names}, whose definition cannot be seen"
    reason = next((root.opaque for root in event.roots if root.opaque), "")
    return (False, f"the loss comes from an unknown value: {reason}") if reason else (True, "reaches no parameter")


def followed(recording: Recording) -> tuple[BackwardCall, ...]:
    """The best that the run did at each backward call in the user's code."""
    calls: dict[Span, BackwardCall] = {}
    for event in recording.events:
        if isinstance(event, Backward) and (site := event.site.user()).frame.module.is_user_code:
            span = site.span
            if span not in calls or not calls[span].traced:
                calls[span] = BackwardCall(span, *describe(recording, event))
    return tuple(calls.values())
