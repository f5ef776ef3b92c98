"""`stale-gradients`: one backward's contribution feeds two updates of a parameter."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, combinations, pairwise
from math import inf

from gradpath.autograd.events import Backward, Clear, Escape, UnseenCall, Write
from gradpath.autograd.graph import Leaf
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_optimizer
from gradpath.domain.sites import Site
from gradpath.record import uncleared
from gradpath.record.evidence import StaleGradients
from gradpath.record.handovers import severed
from gradpath.record.ledger import Contribution, Update, Use
from gradpath.record.recording import Recording
from gradpath.record.training import Training, sample
from gradpath.record.unseen import proviso
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[StaleGradients]]:
    training = recording.view(Training)
    ledger = uncleared.ledger_of(training)
    # That weights are never stepped is only a suspicion while unseen code has them.
    explained = claimed.leaves - training.unseen.leaves
    by_line: dict[ast.AST, list[tuple[Contribution, Use, Use]]] = defaultdict(list)
    undecided: dict[ast.AST, list[tuple[Contribution, Use, Use]]] = defaultdict(list)
    reused = (
        [each for each in passes if _is_used_twice(training, ledger.contributions[each])]
        for passes in training.all_passes
    )
    for backward in chain.from_iterable(map(sample, reused)):
        for contribution in ledger.contributions[backward]:
            # Each arm of a branch that has its own step lacks its own clear.
            told = (each for found in by_line.values() for each, *_ in found if each.leaves & contribution.leaves)
            if contribution.leaves & explained or any(training.logic.and_(each.guard, backward.guard) for each in told):
                continue
            # Where the giver has cleared its own, the cause is the buffer that it dropped.
            if not severed(training, contribution) and (pair := _repeated_use(training, contribution)):
                kept = undecided if _clearer(training, contribution, *pair) else by_line
                kept[_place(pair[1].update).user().node].append((contribution, *pair))
    for found in (undecided | by_line).values():
        yield _explain(training, *found[0], LeafSet.union(contribution.leaves for contribution, *_ in found))


def _place(update: Update) -> Site:
    """The writes of an optimizer that the program defines are one update, at the call of its `step`."""
    sites = list(update.site.stack())
    calls = [
        call
        for site, call in pairwise(sites)
        if is_optimizer(site.frame.receiver) and site.frame.function and site.frame.function.name == "step"
    ]
    return calls[-1] if calls and isinstance(update, Write) else update.site


def _is_used_twice(training: Training, contributions: list[Contribution]) -> bool:
    return any(len(each.uses) > 1 or _use_in_unfollowed_pass(training, each) for each in contributions)


def _use_in_unfollowed_pass(training: Training, contribution: Contribution) -> Use | None:
    """A loop that was too costly for a second pass steps again. That is enough if no source has a clear at all."""
    recording, backward = training.recording, contribution.backward
    if recording.is_complete or recording.source_clears or not contribution.uses:
        return None
    if contribution.leaves & training.cleared or backward.site.node in training.crashing:
        return None
    use = contribution.uses[-1]
    repeats = any(each.most_passes > 1 and use.update.time < each.end for each in recording.loops_around(backward.time))
    return use if repeats and recording.can_reach(use.guard, use.update.time) else None


def _repeated_use(training: Training, contribution: Contribution) -> tuple[Use, Use] | None:
    backward, never_cleared = contribution.backward, not contribution.leaves & training.cleared
    is_in_doubt = backward.site.node in training.crashing or contribution.leaves & (
        training.presumed | backward.doubtful
    )
    # If nothing ever clears them, it does not matter which of the passes get through.
    if is_in_doubt and (not never_cleared or any(each.method == "zero_grad" for each in training.events(UnseenCall))):
        return None
    for first, second in combinations(contribution.uses, 2):
        guard = training.logic.and_(first.guard, second.guard)
        if first.leaf is not second.leaf or not guard or _are_one_update(training, contribution.leaf, first, second):
            continue
        if _caller_may_clear(training, contribution, first, second):
            continue
        # One line that steps again and again, with no clearing anywhere, is wrong whatever chose its network.
        is_habit = never_cleared and first.update.site.node is second.update.site.node
        if is_habit and training.recording.can_reach(guard, second.update.time):
            return first, second
        if training.happens(guard, backward, second.update, guessing=never_cleared):
            return first, second
    use = _use_in_unfollowed_pass(training, contribution)
    return None if use is None else (use, use)


def _caller_may_clear(training: Training, contribution: Contribution, first: Use, second: Use) -> bool:
    """An object from a caller that we cannot see may hold the weights, unless they were made in this run."""
    if training.recording.is_script or contribution.handed is not None:
        return False
    calls = training.events(UnseenCall, first.update.time, second.update.time)
    return any(each.method == "zero_grad" or contribution.leaves & training.presumed for each in calls)


def _clearer(training: Training, contribution: Contribution, first: Use, second: Use) -> Escape | None:
    """Unseen code that may clear between two uses. One that some passes skip, as a checkpoint is, does not count."""
    if first is second:
        return next(iter(training.unseen.clearing(contribution.leaves, training.start, inf)), None)
    span = contribution.backward.time, second.update.time
    escapes = training.unseen.on(second.guard).clearing(contribution.leaves, *span)
    spared = both = training.logic.and_(first.guard, second.guard)
    for escape in escapes:
        spared = training.logic.and_not(spared, escape.guard)
    needed = training.recording.conditions(spared, both, *span) if escapes and spared else None
    is_skipped = needed is not None and set(needed) <= set(training.recording.conditions(both, both, *span) or ())
    return None if is_skipped else next(iter(escapes), None)


def _are_one_update(training: Training, leaf: Leaf, first: Use, second: Use) -> bool:
    """Two optimizers may each apply one backward, and an update by hand may take several writes."""
    between = training.events(Backward, first.update.time, second.update.time)
    is_refilled = any(leaf in event.reached and not event.functional for event in between)
    if first.updater is second.updater:
        return isinstance(first.update, Write) and not is_refilled
    return isinstance(second.update, Write) or not is_refilled


def _explain(
    training: Training, contribution: Contribution, first: Use, second: Use, leaves: LeafSet
) -> Diagnosis[StaleGradients]:
    backward, handed, network = contribution.backward, contribution.handed, training.names(leaves)
    between = training.events(Clear, first.update.time, second.update.time)
    trace = Trace()
    trace.tell(backward, f"adds to the gradients of {network}")
    advice = "Call `zero_grad()` for these weights after each step, or before the first backward for the next."
    if handed is not None:
        trace.tell(handed, "hands them to the network that steps")
        advice = (
            f"`zero_grad()` on the network that steps only drops its own reference to them, so call it on "
            f"{network} too."
        )
    trace.tell(first.update, "applies them")
    if others := [clear for clear in between if not LeafSet.of(clear.leaves) & leaves]:
        trace.tell(others[-1], f"clears {training.names(LeafSet.of(others[-1].leaves))} only")
    if own := next((clear for clear in training.events(Clear) if LeafSet.of(clear.leaves) & leaves), None):
        trace.tell(own, "clears them, but not between every two steps", 1)
    if second is not first:
        trace.tell(second.update, "applies them again")
    message = (
        f"The gradients of {network} are not cleared between two steps. {quote(_place(second.update))} applies again "
        f"what an earlier {quote(backward.site)} left there. {advice}"
    )
    evidence = StaleGradients(backward, first.update, leaves)
    escape = _clearer(training, contribution, first, second)
    unless = proviso(escape, backward, f"the gradients of {network} are cleared between steps")
    return Diagnosis(_place(second.update), message, trace, evidence, Claim(leaves=leaves), unless=unless)


def _fixes() -> Builders[StaleGradients]:
    from gradpath.fixes.builders import gradients

    return (gradients.missing_clear,)


RULE = Rule("stale-gradients", _check, _fixes, supersedes=("crossed-gradients",))
