"""`stale-gradients`: one backward's contribution feeds two updates of a parameter."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, combinations

from gradpath.autograd.events import Backward, Clear, Escape, UnseenCall, Write
from gradpath.autograd.graph import Leaf
from gradpath.autograd.leaves import LeafSet
from gradpath.record.evidence import StaleGradients
from gradpath.record.handovers import severed
from gradpath.record.ledger import Contribution, Use
from gradpath.record.recording import Recording
from gradpath.record.training import Training, sample
from gradpath.record.unseen import proviso
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[StaleGradients]]:
    training = recording.view(Training)
    by_line: dict[ast.AST, list[tuple[Contribution, Use, Use]]] = defaultdict(list)
    undecided: dict[ast.AST, list[tuple[Contribution, Use, Use]]] = defaultdict(list)
    reused = ([each for each in passes if _is_used_twice(training, each)] for passes in training.all_passes)
    for backward in chain.from_iterable(map(sample, reused)):
        for contribution in training.ledger.contributions[backward]:
            # Each arm of a branch that has its own step lacks its own clear.
            told = (each for found in by_line.values() for each, *_ in found if each.leaves & contribution.leaves)
            if contribution.leaves & claimed.leaves or any(
                training.logic.and_(each.guard, backward.guard) for each in told
            ):
                continue
            # Where the giver has cleared its own, the cause is the buffer that it dropped.
            if not severed(training, contribution) and (pair := _repeated_use(training, contribution)):
                kept = undecided if _clearer(training, contribution, *pair) else by_line
                kept[pair[1].update.site.user().node].append((contribution, *pair))
    for found in (undecided | by_line).values():
        yield _explain(training, *found[0], LeafSet.union(contribution.leaves for contribution, *_ in found))


def _is_used_twice(training: Training, backward: Backward) -> bool:
    return any(len(contribution.uses) > 1 for contribution in training.ledger.contributions[backward])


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
        may_be_cleared_unseen = not training.recording.is_script and contribution.handed is None
        if may_be_cleared_unseen and training.events(UnseenCall, first.update.time, second.update.time):
            continue
        # One line that steps again and again, with no clearing anywhere, is wrong whatever chose its network.
        is_habit = never_cleared and first.update.site.node is second.update.site.node
        if is_habit and training.recording.can_reach(guard, second.update.time):
            return first, second
        if training.happens(guard, backward, second.update, guessing=never_cleared):
            return first, second
    return None


def _clearer(training: Training, contribution: Contribution, first: Use, second: Use) -> Escape | None:
    """Unseen code that may clear between two uses. One that some passes skip, as a checkpoint is, does not count."""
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
    trace.tell(second.update, "applies them again")
    message = (
        f"The gradients of {network} are not cleared between two steps. {quote(second.update.site)} applies again "
        f"what an earlier {quote(backward.site)} left there. {advice}"
    )
    evidence = StaleGradients(backward, first.update, leaves)
    escape = _clearer(training, contribution, first, second)
    unless = proviso(escape, backward, f"the gradients of {network} are cleared between steps")
    return Diagnosis(second.update.site, message, trace, evidence, Claim(leaves=leaves), unless=unless)


def _fixes() -> Builders[StaleGradients]:
    from gradpath.fixes.builders import gradients

    return (gradients.missing_clear,)


RULE = Rule("stale-gradients", _check, _fixes, supersedes=("crossed-gradients",))
