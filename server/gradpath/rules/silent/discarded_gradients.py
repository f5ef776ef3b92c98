"""`discarded-gradients`: all of a loss's gradients are cleared before a step or a read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice, pairwise

from gradpath.autograd.events import Backward, Clear, OptimizerStep, UnseenCall, Write
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import NEVER, Basis, Guard
from gradpath.domain.sites import call_string
from gradpath.record.evidence import DiscardedGradients
from gradpath.record.handovers import severed, shared_buffer
from gradpath.record.ledger import Update
from gradpath.record.recording import Recording
from gradpath.record.training import Training, sample
from gradpath.record.unseen import proviso
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_MAX_PASSES = 12


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[DiscardedGradients]]:
    training, told = recording.view(Training), set()
    for passes in training.passes(but=claimed.backwards):
        if LeafSet.of(passes[0].reached) & claimed.leaves - training.stepped:
            continue  # The loss is there for weights that never step, and only passes through the others.
        given = (each for backward in sample(passes) for each in training.ledger.contributions[backward])
        if found := next(filter(None, (severed(training, each) for each in given)), None):
            if found.clear.site.node not in told:
                told.add(found.clear.site.node)
                yield _explain(training, found)
            continue
        used = next((index for index, event in enumerate(passes) if training.trained_by(event)), None)
        accumulates, judged = used is not None, passes[: (used or 0) + 1 + _MAX_PASSES]
        for backward in judged:
            clear, guard = _discarding(training, backward)
            if clear is None or not guard or clear.site.node in told:
                continue
            if accumulates and not _runs_with_each_step(training, clear, passes):
                is_habit = _runs_every_pass(training, clear, passes) and _lapses(training, judged)
                guard = guard if is_habit else NEVER
            update = _next_update(training, backward, clear)
            if update is not None and guard and training.happens(guard, backward, clear):
                told.add(clear.site.node)
                yield _explain(training, DiscardedGradients(backward, clear, update, accumulates))
                break


def _where_used(training: Training, backward: Backward) -> Guard:
    uses = (use for contribution in training.ledger.contributions[backward] for use in contribution.uses)
    return reduce(training.logic.or_, (use.guard for use in uses), NEVER)


def _lapses(training: Training, passes: list[Backward]) -> bool:
    """Whether a pass goes unused after one that was used. Before that, a warm-up may well throw gradients away."""
    logic, used_before = training.logic, NEVER
    for backward in passes:
        used = _where_used(training, backward)
        unused = _whatever_the_data(training, backward, logic.and_not(backward.guard, used))
        if (both := logic.and_(unused, used_before)) and training.occurs(backward, both):
            return True
        used_before = logic.or_(used_before, used)
    return False


def _whatever_the_data(training: Training, backward: Backward, guard: Guard) -> Guard:
    """The data may still decide whether this pass runs, and whether the loop goes on to the next."""
    logic = training.logic
    following = (each for each in training.passes_like(backward) if each.time >= backward.time)
    on_the_way = {index for each in islice(following, 2) for index in logic.support(each.guard)}
    free = [i for i in logic.support(guard) if i not in on_the_way and logic.decisions[i].basis is Basis.DATA]
    return logic.cofactor(guard, dict.fromkeys(free))


def _discarding(training: Training, backward: Backward) -> tuple[Clear | None, Guard]:
    """The clear that leaves nothing of a backward, and where it does so whatever the data are."""
    logic, guard, clear = training.logic, backward.guard, None
    if LeafSet.of(backward.reached) & training.presumed or any(root.opaque for root in backward.roots):
        return None, NEVER
    for contribution in training.ledger.contributions[backward]:
        if clear is None and contribution.leaves & (training.stepped | training.rewritten):
            guard = logic.and_(guard, reduce(logic.or_, (where for _, where in contribution.clears), NEVER))
            clear = next((event for event, _ in contribution.clears), None)
        guard = logic.and_not(guard, reduce(logic.or_, (use.guard for use in contribution.uses), contribution.read))
        if not guard:
            return None, NEVER
    if clear is None or training.events(UnseenCall, backward.time, clear.time):
        return None, NEVER
    return clear, _whatever_the_data(training, backward, logic.and_(guard, clear.guard))


def _next_update(training: Training, backward: Backward, clear: Clear) -> Update | None:
    """The update that finds the gradients gone. After the last pass that was followed, it is that pass's own."""
    lost = backward.reached.keys() & clear.leaves
    since = max((each.start for each in training.recording.loops_around(backward.time)), default=backward.time)
    later, earlier = training.events(OptimizerStep, backward.time), training.events(OptimizerStep, since, backward.time)
    updates: Iterator[Update] = chain(
        (step for step in later if not lost.isdisjoint(step.leaves)),
        (write for write in training.events(Write, backward.time) if write.leaf in lost),
        (step for step in reversed(earlier) if not lost.isdisjoint(step.leaves)),
    )
    return next(updates, None)


def _runs_every_pass(training: Training, clear: Clear, passes: list[Backward]) -> bool:
    """One that only drops what is left over at the end of an epoch does not."""
    logic, line = training.logic, call_string(clear.site)
    return all(
        any(
            call_string(each.site) == line and logic.implies(logic.and_(a.guard, b.guard), each.guard)
            for each in training.events(Clear, a.time, b.time)
        )
        for a, b in pairwise(passes[:_MAX_PASSES])
    )


def _runs_with_each_step(training: Training, clear: Clear, passes: list[Backward]) -> bool:
    """Whether it comes before just those passes that end an accumulation, as Accelerate's `zero_grad` then does."""
    logic, line = training.logic, call_string(clear.site)

    def agree(before: Backward, last: Backward) -> bool:
        clears = training.events(Clear, before.time, last.time)
        cleared = logic.any_of(each.guard for each in clears if call_string(each.site) == line)
        stepped = logic.any_of(step.guard for step in training.steps_after(last))
        return logic.and_(cleared, last.guard) == logic.and_(stepped, last.guard)

    judged = passes[:_MAX_PASSES]
    return any(map(training.steps_after, judged[1:])) and all(agree(*pair) for pair in pairwise(judged))


def _explain(training: Training, found: DiscardedGradients) -> Diagnosis[DiscardedGradients]:
    backward, clear, update, accumulates = found
    reached = LeafSet.of(backward.reached)
    network = training.names(reached & LeafSet.of(clear.leaves))
    trace = Trace()
    trace.tell(backward, f"computes gradients for {network}")
    trace.tell(clear, "throws them away")
    trace.add(max(update.time, clear.time + 0.5), update.site, f"{quote(update.site)} comes too late to use them")
    effect = (
        f"Only the last batch before {quote(update.site)} counts. Clear the gradients after the step instead."
        if accumulates
        else "That loss trains nothing. Clear the gradients before the backward, or after the step."
    )
    if handover := shared_buffer(training, backward, clear):
        trace.tell(handover, "hands the gradient buffer to the weights that are stepped")
        effect = (
            f"{quote(handover.site)} handed over a buffer that this call drops, so the step goes on using the old one. "
            "Hand the gradients over after every backward, or clear with `set_to_none=False`."
        )
    elif isinstance(update, Write) and update.op == "load_state_dict":
        effect = (
            f"No optimizer steps these weights, and {quote(update.site)} only loads them. If their gradients are for "
            "a shared network, hand them over after every backward: `zero_grad()` drops a buffer that was shared once."
        )
    message = (
        f"{quote(clear.site)} clears the gradients of {network} too early. They come from {quote(backward.site)}, and "
        f"no step has used them. {effect}"
    )
    escape = training.unseen.changing(reached, backward.time, clear.time)
    unless = proviso(escape, backward, f"the gradients of {network} are used")
    return Diagnosis(clear.site, message, trace, found, Claim(leaves=reached), unless=unless)


def _fixes() -> Builders[DiscardedGradients]:
    from gradpath.fixes.builders import gradients

    return (gradients.keep_buffer, gradients.early_clear)


RULE = Rule("discarded-gradients", _check, _fixes, supersedes=("ineffective-clip",))
