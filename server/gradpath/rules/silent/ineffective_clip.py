"""`ineffective-clip`: a clip is not between the backward that makes those gradients and the step that uses them.

Evidence: `clip`; `backward` and `step`, between which it belongs (None if these weights never get a gradient);
`kind`, one of `too early`, `too late`, `other network` and `used up`.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Backward, Clip, GradientRead
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent.training import Training, by_place, diagnosis, tell
from gradpath.rules.story import Trace, quote

_NO_LIMIT = 1e6


def check(training: Training) -> Iterator[Diagnosis]:
    ledger, recording = training.ledger, training.recording
    if not training.sees_every_backward or training.has_unseen("step") or not training.updates:
        return
    reads = training.events(GradientRead)
    effective = {clip.site.node for clip in ledger.effective_clips}
    blamed = training.blamed["untrained-parameters"] | training.blamed["cut-gradient"]
    blamed |= training.blamed["discarded-gradients"]
    for clips in by_place(ledger.clips):
        clip, bits = clips[0], LeafSet.of(leaf for each in clips for leaf in each.leaves)
        if ledger.effective_clips.intersection(clips) or not bits or bits & (training.hidden | blamed):
            continue
        if bits & recording.escaped_reach or _only_reads(training, clips):
            continue
        if not bits & training.trained and (not recording.is_script or clip.site.node in effective):
            continue
        if not bits & training.trained and any(read.leaf.bit & training.hidden for read in reads if read.leaf):
            continue
        if training.happens(clip.guard, clip, clip):
            yield from _explain(training, clip, bits)


def _only_reads(training: Training, clips: list[Clip]) -> bool:
    clip = clips[0]
    if isinstance(clip.limit, (int, float)) and clip.limit >= _NO_LIMIT:
        return True
    if training.ledger.empty_clips.issuperset(clips):
        return False
    bits = LeafSet.of(clip.leaves)
    if not bits & training.trained and any(e.leaf and e.leaf.bit & bits for e in training.events(GradientRead)):
        return True
    return _is_result_used(clip.site)


def _is_result_used(call: Site) -> bool:
    """Whether anything takes the value of a call, here or, if it is returned, in the callers."""
    for node in ast.walk(call.frame.source.tree):
        if isinstance(node, (ast.Expr, ast.Return)) and node.value is call.node:
            caller = call.frame.caller
            return isinstance(node, ast.Return) and (caller is None or _is_result_used(caller))
    return True


def _explain(training: Training, clip: Clip, bits: int) -> Iterator[Diagnosis]:
    network = training.names(bits)
    before = next((event for event in reversed(training.backwards) if event.time < clip.time), None)
    after = next((event for event in training.backwards if event.time > clip.time), None)
    stepped_since = before is not None and bool(training.updates_between(before.time, clip.time))
    reaches_next = after is not None and training.trained_by(after) & bits
    backward: Backward | None
    if clip.used_up is not None:
        kind, backward = "used up", before
    elif before is not None and training.trained_by(before) & bits and stepped_since:
        kind, backward = "too late", before
    elif reaches_next and after is not None and not training.updates_between(clip.time, after.time):
        kind, backward = "too early", after
    else:
        kind, backward = "other network", before
    use = training.use_of(backward, -1) if backward is not None else None
    story = Trace()
    if backward is not None:
        tell(story, backward, f"computes the gradients of {training.names(LeafSet.of(backward.reached))}")
    if use is not None:
        tell(story, use.event, "applies them unclipped")
    advice = "Clip the weights that are about to step, between their `backward()` and their `step()`."
    if clip.used_up is not None:
        story.add(0, clip.used_up, f"{quote(clip.used_up)} gives a generator, which the optimizer empties")
        tell(story, clip, "gets no weights from it")
        advice = "Keep the weights in a `list`."
    else:
        tell(story, clip, f"clips the gradients of {network}, which no step goes on to use")
    cause = {
        "too early": f"runs before the backward that computes the gradients of {network}",
        "too late": f"runs after the step has applied the gradients of {network}",
        "other network": f"clips {network}, but no step uses the gradients that are there at that moment",
        "used up": f"is given a generator of the weights of {network} that the optimizer has already emptied",
    }[kind]
    message = f"{quote(clip.site)} {cause}, so the update is not clipped. {advice}"
    yield from diagnosis(
        "ineffective-clip", clip.site, message, story, clip=clip, backward=backward, step=use and use.event, kind=kind
    )
