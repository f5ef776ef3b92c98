"""`discarded-gradients`: all of a loss's gradients are cleared before a step or a read.

Evidence: `backward`; `clear`, the `Clear` that throws them away; `step`, the next update of those weights;
`accumulates`, true if other passes through this backward are used, so that the clear belongs after the step.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from gradpath.autograd.events import Backward, Clear, OptimizerStep, UnseenCall, Write
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import NEVER, Basis, Guard, is_open
from gradpath.domain.sites import call_string
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, quote

_MAX_PASSES = 12


def check(training: Training) -> Iterator[Diagnosis]:
    told = set()
    for events in training.passes:
        if events[0].site.node in training.explained["cut-gradient"]:
            continue
        used = [event for event in events if training.trained_by(event)]
        # A warm-up may well throw gradients away, so look only at passes after one that was used.
        candidates = [event for event in events if event.time > used[0].time] if used else events
        for backward in candidates[:_MAX_PASSES]:
            found = _discarding(training, backward)
            if found is None or found[0].site.node in told:
                continue
            clear, guard = found
            step = _next_update(training, backward)
            if step is None or (used and not _runs_every_pass(training, clear, events)):
                continue
            if training.happens(guard, backward, clear):
                told.add(clear.site.node)
                training.blamed["discarded-gradients"] |= LeafSet.of(backward.reached)
                yield from _explain(training, backward, clear, step, accumulates=bool(used))
                break


def _discarding(training: Training, backward: Backward) -> tuple[Clear, Guard] | None:
    """The clear that leaves nothing of a backward, and where it does so whatever the data are."""
    logic, groups = training.logic, training.ledger.groups
    if LeafSet.of(backward.reached) & training.hidden or any(root.opaque for root in backward.roots):
        return None
    guard, last = backward.guard, None
    for contribution in training.ledger.contributions[backward]:
        kept, cleared = contribution.read, NEVER
        for use in contribution.uses:
            kept = logic.or_(kept, use.guard)
        for _, where in contribution.clears:
            cleared = logic.or_(cleared, where)
        if groups[contribution.leaf] & (training.stepped | training.rewritten):
            guard = logic.and_(guard, cleared) if last is None else guard
            if contribution.clears and last is None:
                last = contribution.clears[0][0]
        guard = logic.and_not(guard, kept)
        if not guard:
            return None
    if last is None or any(backward.time < event.time < last.time for event in training.events(UnseenCall)):
        return None
    guard = logic.and_(guard, last.guard)
    on_the_way = set(logic.support(backward.guard))
    free = [i for i in logic.support(guard) if i not in on_the_way and logic.decisions[i].basis is Basis.DATA]
    guard = logic.cofactor(guard, dict.fromkeys(free)) if is_open(guard) else guard
    return (last, guard) if guard else None


def _next_update(training: Training, backward: Backward) -> OptimizerStep | Write | None:
    bits = LeafSet.of(backward.reached)
    later = [
        event
        for event in training.events(OptimizerStep)
        if event.time > backward.time and LeafSet.of(event.leaves) & bits
    ]
    writes = (
        write for write in training.events(Write) if write.time > backward.time and write.leaf in backward.reached
    )
    return later[0] if later else next(writes, None)


def _runs_every_pass(training: Training, clear: Clear, events: list[Backward]) -> bool:
    """One that only drops what is left over at the end of an epoch does not."""
    line = call_string(clear.site)
    clears = [
        each for each in training.events(Clear) if each.site.node is clear.site.node and call_string(each.site) == line
    ]
    return all(
        any(
            a.time < each.time < b.time and training.logic.implies(training.logic.and_(a.guard, b.guard), each.guard)
            for each in clears
        )
        for a, b in pairwise(events[:_MAX_PASSES])
    )


def _explain(
    training: Training, backward: Backward, clear: Clear, step: OptimizerStep | Write, accumulates: bool
) -> Iterator[Diagnosis]:
    network = training.names(LeafSet.of(backward.reached) & LeafSet.of(clear.leaves))
    story = Trace()
    tell(story, backward, f"computes gradients for {network}")
    tell(story, clear, "throws them away")
    tell(story, step, "comes too late to use them")
    effect = (
        f"Only the last batch before {quote(step.site)} counts. Clear the gradients after the step instead."
        if accumulates
        else "That loss trains nothing. Clear the gradients before the backward, or after the step."
    )
    message = (
        f"{quote(clear.site)} clears the gradients that {quote(backward.site)} gave {network} before a step has used "
        f"them. {effect}"
    )
    yield from diagnosis(
        "discarded-gradients",
        clear.site,
        message,
        story,
        backward=backward,
        clear=clear,
        step=step,
        accumulates=accumulates,
    )
