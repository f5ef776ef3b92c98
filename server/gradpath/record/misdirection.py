"""Steps that go to the wrong network. One edit of such a step or its optimizer mends every symptom that it has."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.events import Backward, NewOptimizer, OptimizerStep, Write
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.sites import call_string
from gradpath.record.operations import weights
from gradpath.record.recording import Recording
from gradpath.record.training import Training, copied_from, sample


class Mixup(Enum):
    DUPLICATE = auto()
    """The optimizer was given the very weights of another."""
    LAGGED_COPY = auto()
    """It was given the copy that follows the network."""
    BYSTANDER = auto()
    """It was given weights that no loss reaches, such as a teacher's."""
    ORIGINAL = auto()
    """It was given a network that takes no part in the loss, whose copy does."""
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
    """At most one for each network that is passed over. Use it through `recording.view`."""
    training = recording.view(Training)
    if not recording.is_complete:
        return []
    judged = [
        each
        for backward in _first_of_each_kind(training)
        for step in training.steps_after(backward)
        if (each := _judge(training, backward, step)) and training.occurs(step, backward.guard)
    ]
    made = {event.optimizer: event.time for event in training.events(NewOptimizer)}

    def innocence(each: Misdirection) -> tuple[bool, int]:
        """Of two steps of one network, blame the one whose loss has no term for it, or else the later optimizer."""
        is_fed = _has_term_for(training, each.backward, LeafSet.of(each.step.leaves), each.meant)
        return is_fed, -made.get(each.step.optimizer, 0) if each.mixup is Mixup.DUPLICATE else 0

    found: list[Misdirection] = []
    for each in sorted(judged, key=innocence):
        if not any(each.meant & (other.meant | LeafSet.of(other.step.leaves)) for other in found):
            found.append(each)
    return found


def _first_of_each_kind(training: Training) -> list[Backward]:
    """One line may train several networks in turn."""
    found: dict[tuple[int, LeafSet], Backward] = {}
    for place, passes in enumerate(training.passes()):
        for backward in sample(passes):
            found.setdefault((place, LeafSet.of(backward.reached)), backward)
    return list(found.values())


def _predicted(training: Training, backward: Backward) -> LeafSet:
    parameters = LeafSet.of(leaf for leaf in backward.reached if leaf.is_parameter or leaf in training.optimized)
    unaccountable = training.presumed | training.read | backward.doubtful
    return parameters & LeafSet.union(map(training.roles.trains, backward.roots)) - unaccountable


def _has_term_for(training: Training, backward: Backward, leaves: LeafSet, others: LeafSet) -> bool:
    """Whether a part of a loss is there for these leaves, and does not just pass through them to the others."""
    return any(term.reach & leaves and not term.reach & others for term in training.roles.terms(backward.roots))


def _judge(training: Training, backward: Backward, step: OptimizerStep) -> Misdirection | None:
    held = LeafSet.of(step.leaves)
    passed_over = LeafSet.of(backward.reached) - held - training.rewritten
    if not held or not passed_over:
        return None
    made = list(training.on_path_of(step, training.events(NewOptimizer)))
    optimized = LeafSet.of(leaf for each in made for leaf in each.leaves)
    sees_every_optimizer = all(each.complete for each in made) and not training.has_unseen_step
    unaccountable = training.read | training.presumed | backward.doubtful
    orphans = passed_over - optimized - unaccountable if sees_every_optimizer else NO_LEAVES
    copies = LeafSet.of(leaf for leaf in backward.reached if leaf in orphans and leaf.copy_of in held)
    if (
        copies
        and not any(root.influence & held for root in backward.roots)
        and _is_bystander(training, backward, held, copies)
        and (meant := copies & _predicted(training, backward))
    ):
        return Misdirection(backward, step, Mixup.ORIGINAL, meant)
    orphans -= training.held_fixed(backward, orphans) if orphans else NO_LEAVES
    if orphans and (followed := _followed(training, step, orphans)):
        return Misdirection(backward, step, Mixup.LAGGED_COPY, followed)
    if orphans and _alternates_with_duplicate(training, step) and (meant := orphans & _predicted(training, backward)):
        return Misdirection(backward, step, Mixup.DUPLICATE, meant)
    if (
        orphans
        and _is_bystander(training, backward, held, orphans)
        and (meant := orphans & _predicted(training, backward))
    ):
        return Misdirection(backward, step, Mixup.BYSTANDER, meant)
    idle = passed_over & optimized - training.stepped
    if (
        idle
        and sees_every_optimizer
        and _steps_again(training, step)
        and (meant := idle & _predicted(training, backward))
    ):
        return Misdirection(backward, step, Mixup.STEPS_TWICE, meant)
    if not held & training.trained and passed_over & optimized and _is_swapped(training, backward, held):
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
    alike = list(training.on_path_of(step, (each for each in later if LeafSet.of(each.leaves) == held)))
    first_other = next((each.time for each in alike if each.optimizer is not step.optimizer), None)
    return first_other is not None and any(
        each.optimizer is step.optimizer and each.time > first_other for each in alike
    )


def _is_bystander(training: Training, backward: Backward, held: LeafSet, orphans: LeafSet) -> bool:
    """Whether nothing gives `held` a gradient, and the loss has a part that steps nothing and is no way to them.

    A network that is applied to their output is their judge, and then a cut between the two is to blame.
    """
    may_learn = training.reached | training.presumed | training.unseen.reach
    if held & may_learn or not training.sees_every_backward:
        return False
    if (trained := training.trained_by(backward)) and not _has_term_for(training, backward, orphans, trained):
        return False
    return not any(node.influence & held for node in backward.nodes if weights(node) & orphans)


def _steps_again(training: Training, step: OptimizerStep) -> bool:
    """Whether the optimizer also steps on another line, just before it or in turn with it."""
    place = call_string(step.site)
    later = training.events(OptimizerStep, after=step.time)
    again = max((index for index, each in enumerate(later) if call_string(each.site) == place), default=0)
    near = [*training.events(OptimizerStep, before=step.time)[-1:], *later[: again or 1]]
    return any(each.optimizer is step.optimizer and call_string(each.site) != place for each in near)


def _is_swapped(training: Training, backward: Backward, held: LeafSet) -> bool:
    """Whether another loss is there for `held`, and is followed by the step that this one lacks."""
    if training.trained_by(backward):
        return False
    predicted = _predicted(training, backward)
    return any(
        _predicted(training, other) & held
        and any(LeafSet.of(step.leaves) & predicted for step in training.steps_after(other))
        and not _has_term_for(training, other, predicted, held)
        for other in _first_of_each_kind(training)
        if other is not backward
    )
