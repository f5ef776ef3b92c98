"""`ineffective-clip`: a clip is not between the backward that makes those gradients and the step that uses them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Backward, Clip
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.record.evidence import ClipMistake, IneffectiveClip
from gradpath.record.recording import Recording
from gradpath.record.training import Training, by_place, sample
from gradpath.record.unseen import proviso
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_NO_LIMIT = 1e6
_CAUSES = {
    ClipMistake.TOO_EARLY: "runs before the backward that computes the gradients of {}",
    ClipMistake.TOO_LATE: "runs after the step has applied the gradients of {}",
    ClipMistake.OTHER_NETWORK: "clips {}, but no step uses the gradients that are there at that moment",
    ClipMistake.EMPTY_GENERATOR: "is given a generator of the weights of {} that the optimizer has already emptied",
}


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[IneffectiveClip]]:
    training = recording.view(Training)
    if not training.sees_every_backward or training.has_unseen_step or not (training.updates and training.backwards):
        return
    effective = training.ledger.effective_clips
    effective_lines = {clip.site.node for clip in effective}
    unaccountable = training.presumed | training.disconnected | claimed.leaves
    for clips in by_place(training.ledger.clips):
        clipped = LeafSet.of(leaf for each in clips for leaf in each.leaves)
        if not clipped or clipped & unaccountable or effective.intersection(clips) or _only_measures(training, clips):
            continue
        may_step_unseen = (
            not recording.is_script or clips[0].site.node in effective_lines or training.read & training.hidden
        )
        occurring = filter(training.occurs, sample(clips))
        if (clipped & training.trained or not may_step_unseen) and (clip := next(occurring, None)):
            yield _explain(training, clip, clipped)


def _only_measures(training: Training, clips: list[Clip]) -> bool:
    """Whether a clip is there for the norm that it returns, or for gradients that the program takes elsewhere."""
    clip, clipped = clips[0], LeafSet.of(clips[0].leaves)
    if isinstance(clip.limit, (int, float)) and clip.limit >= _NO_LIMIT:
        return True
    is_read_by_hand = bool(clipped & training.read) and not clipped & training.trained
    return not training.ledger.empty_clips.issuperset(clips) and (is_read_by_hand or _is_result_used(clip.site))


def _is_result_used(call: Site) -> bool:
    """Whether anything takes the value of a call, here or, if it is returned, in the callers."""
    for node in ast.walk(call.frame.source.tree):
        if isinstance(node, (ast.Expr, ast.Return)) and node.value is call.node:
            caller = call.frame.caller
            return isinstance(node, ast.Return) and (caller is None or _is_result_used(caller))
    return True


def _mistake(training: Training, clip: Clip, clipped: LeafSet) -> tuple[ClipMistake, Backward | None]:
    """What is wrong, and the backward whose gradients the clip was meant for."""
    before = next((event for event in reversed(training.backwards) if event.time < clip.time), None)
    after = next((event for event in training.backwards if event.time > clip.time), None)
    if clip.used_up is not None:
        return ClipMistake.EMPTY_GENERATOR, before
    if before and training.trained_by(before) & clipped and training.updates_between(before.time, clip.time):
        return ClipMistake.TOO_LATE, before
    if after and training.trained_by(after) & clipped and not training.updates_between(clip.time, after.time):
        return ClipMistake.TOO_EARLY, after
    return ClipMistake.OTHER_NETWORK, before


def _explain(training: Training, clip: Clip, clipped: LeafSet) -> Diagnosis[IneffectiveClip]:
    network, (mistake, backward) = training.names(clipped), _mistake(training, clip, clipped)
    trace, update = Trace(), None
    if backward is not None:
        trace.tell(backward, f"computes the gradients of {training.names(LeafSet.of(backward.reached))}")
        if use := training.use_of(backward):
            update = use.update
            trace.tell(update, "applies them unclipped")
    if clip.used_up is not None:
        trace.add(0, clip.used_up, f"{quote(clip.used_up)} gives a generator, which the optimizer empties")
        trace.tell(clip, "gets no weights from it")
        advice = "Keep the weights in a `list`."
    else:
        trace.tell(clip, f"clips the gradients of {network}, which no step goes on to use")
        advice = "Clip the weights that are about to step, between their `backward()` and their `step()`."
    message = f"{quote(clip.site)} does not clip the update. It {_CAUSES[mistake].format(network)}. {advice}"
    escape = training.unseen.reaching(clipped, training.start)
    unless = proviso(escape, backward or training.backwards[0], f"the clip of {network} has any effect")
    return Diagnosis(clip.site, message, trace, IneffectiveClip(clip, mistake, backward, update), unless=unless)


def _fixes() -> Builders[IneffectiveClip]:
    from gradpath.fixes.builders import gradients

    return (gradients.misplaced_clip,)


RULE = Rule("ineffective-clip", _check, _fixes)
