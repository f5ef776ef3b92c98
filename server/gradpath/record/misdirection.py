"""Steps that go to the wrong network. One edit of such a step or its optimizer mends every symptom that it has."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.events import Backward, NewOptimizer, OptimizerStep, Write
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.record.recording import Recording
from gradpath.record.training import Training, copied_from


class Mixup(Enum):
    DUPLICATE = auto()
    """The optimizer was given the very weights of another."""
    LAGGED_COPY = auto()
    """It was given the copy that follows the network."""
    STEPS_TWICE = auto()
    """It steps a second time, in place of one that never does."""
    SWAPPED = auto()
    """It steps after the loss of another optimizer, which steps after its own."""


class Misdirection(NamedTuple):
    backward: Backward
    step: OptimizerStep
    mixup: Mixup
    meant: LeafSet
    """The parameters that the loss is there to train, and that the step passes over."""


def misdirections(recording: Recording) -> list[Misdirection]:
    """At most one for each backward call. Use it through `recording.view`."""
    training = recording.view(Training)
    if not recording.is_complete:
        return []
    found: list[Misdirection] = []
    for backward, *_ in training.passes():
        judged = (_judge(training, backward, step) for step in training.steps_after(backward))
        first = next((each for each in judged if each and training.occurs(each.step, backward.guard)), None)
        if first and not any(first.meant & LeafSet.of(each.step.leaves) for each in found):
            found.append(first)
    return found


def _predicted(training: Training, backward: Backward) -> LeafSet:
    parameters = LeafSet.of(leaf for leaf in backward.reached if leaf.is_parameter)
    unaccountable = training.presumed | training.read | backward.doubtful
    return parameters & LeafSet.union(map(training.roles.trains, backward.roots)) - unaccountable


def _judge(training: Training, backward: Backward, step: OptimizerStep) -> Misdirection | None:
    held = LeafSet.of(step.leaves)
    passed_over = LeafSet.of(backward.reached) - held - training.rewritten
    if not held or not passed_over:
        return None
    # An optimizer that is made in the other arm of a branch does not exist for this step.
    made = [each for each in training.events(NewOptimizer) if training.logic.and_(each.guard, step.guard)]
    optimized = LeafSet.of(leaf for each in made for leaf in each.leaves)
    sees_every_optimizer = all(each.complete for each in made) and not training.has_unseen_step
    unaccountable = training.read | training.presumed | backward.doubtful
    orphans = passed_over - optimized - unaccountable if sees_every_optimizer else NO_LEAVES
    orphans -= training.held_fixed(backward, orphans) if orphans else NO_LEAVES
    if orphans and (followed := _followed(training, step, orphans)):
        return Misdirection(backward, step, Mixup.LAGGED_COPY, followed)
    if orphans and _alternates_with_duplicate(training, step) and (meant := orphans & _predicted(training, backward)):
        return Misdirection(backward, step, Mixup.DUPLICATE, meant)
    idle = passed_over & optimized - training.stepped
    if (
        idle
        and sees_every_optimizer
        and _steps_again(training, step)
        and (meant := idle & _predicted(training, backward))
    ):
        return Misdirection(backward, step, Mixup.STEPS_TWICE, meant)
    if not held & training.trained and _is_swapped(training, backward, held):
        return Misdirection(backward, step, Mixup.SWAPPED, passed_over & optimized)
    return None


def _followed(training: Training, step: OptimizerStep, leaves: LeafSet) -> LeafSet:
    """Those of the leaves that are copied over all the weights of the step, later on."""
    held = LeafSet.of(step.leaves)
    writes = [write for write in training.events(Write, after=step.time) if write.leaf in held]
    givers = LeafSet.of(map(copied_from, writes)) if LeafSet.of(write.leaf for write in writes) == held else NO_LEAVES
    return givers & leaves


def _alternates_with_duplicate(training: Training, step: OptimizerStep) -> bool:
    """Two optimizers of one network that follow each other in phases are meant."""
    held, later = LeafSet.of(step.leaves), training.events(OptimizerStep, after=step.time)
    alike = [each for each in later if LeafSet.of(each.leaves) == held and training.logic.and_(each.guard, step.guard)]
    first_other = next((each.time for each in alike if each.optimizer is not step.optimizer), None)
    return first_other is not None and any(
        each.optimizer is step.optimizer and each.time > first_other for each in alike
    )


def _steps_again(training: Training, step: OptimizerStep) -> bool:
    """Whether the last step before it was by the same optimizer, on another line."""
    earlier = training.events(OptimizerStep, before=step.time)
    later = training.events(OptimizerStep, after=step.time)
    return any(
        each.optimizer is step.optimizer and each.site.node is not step.site.node for each in earlier[-1:] or later[:1]
    )


def _is_swapped(training: Training, backward: Backward, held: LeafSet) -> bool:
    """Whether another loss is there for `held`, and is followed by the step that this one lacks."""
    if training.trained_by(backward):
        return False
    predicted = _predicted(training, backward)
    return any(
        _predicted(training, other) & held
        and any(LeafSet.of(step.leaves) & predicted for step in training.steps_after(other))
        for other, *_ in training.passes(but={backward.site.node})
    )
