"""`reversed-copy`: weights flow from a lagged copy into the trained network, or the copy does not lag."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Write
from gradpath.autograd.leaves import LeafSet
from gradpath.record.followers import Following, evaluated, followings
from gradpath.record.formulas import addends
from gradpath.record.misdirection import misdirections
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import code, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_NEARLY_ALL = 0.9
_ROUNDING = 1e-6


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Write]]:
    training = recording.view(Training)
    told = set()
    for following in recording.view(followings):
        write = following.refreshes[0].write
        if (fault := _fault(training, following)) and following.may_happen(recording):
            is_new = write.site.user().node not in told
            told.add(write.site.user().node)
            if is_new:
                yield _explain(following, fault, recording)


def _fault(training: Training, following: Following) -> str:
    recording = training.recording
    taker, giver = code(following.taker.name), code(following.giver.name)
    meant = LeafSet.union(each.meant for each in recording.view(misdirections))
    learning = training.trained | training.stepped | meant
    in_losses = LeafSet.union(root.influence for each in training.losses() for root in each.roots)
    if following.taking in training.trained and following.giving not in learning | training.rewritten | training.hidden:
        # Weights that no loss reads are a snapshot, and going back to one is meant.
        is_blend = any(refresh.kept for refresh in following.refreshes)
        is_target = (recording.is_script or is_blend) and following.giving in in_losses & recording.view(evaluated)
        return is_target * (
            f"This copies the wrong way, from {giver} into {taker}. {taker} is trained and {giver} never changes, so "
            "the copy undoes the learning. Swap the two."
        )
    if following.taking in learning or following.giving not in training.trained:
        return ""
    (share, kept), *others = {refresh[1:] for refresh in following.refreshes}
    if share is None or others:
        return ""
    if kept and kept < 1 and abs(share + kept - 1) > _ROUNDING:
        return (
            f"{taker} does not follow {giver}. The weights of the blend, {share:g} and {kept:g}, do not add up to 1, "
            "so it settles on a multiple of the trained weights. Give the old value the complement."
        )
    if kept == 0 and _blends_giver_twice(following):
        return f"{taker} does not lag. Both terms of the blend are taken from {giver}. Take one from the old value."
    if share == 0 or _NEARLY_ALL <= share < 1:
        effect = "hardly lags" if share else "never moves"
        return (
            f"{taker} {effect}. Each blend gives {giver} a weight of {share:g}, and the old value {1 - share:g}. "
            "Swap the two weights."
        )
    return ""


def _blends_giver_twice(following: Following) -> bool:
    """Noise that is added to a copy has no part of the giver in it, and a weight of 0 on the old value is a refresh."""
    terms = [part.nodes for source in following.refreshes[0].write.sources for part, _ in addends(source)]
    return bool(terms) and all(following.giving in LeafSet.union(node.influence for node in each) for each in terms)


def _explain(following: Following, message: str, recording: Recording) -> Diagnosis[Write]:
    write, trace = following.refreshes[0].write, Trace()
    for network in (following.giver, following.taker):
        trace.add(network.leaves[0].node.time, network.site, f"{quote(network.site)} makes {code(network.name)}", 1)
    trace.add_callers(write.time, write.site, explains=True)
    trace.end(write.site, f"{quote(write.site)} writes into {code(following.taker.name)}")
    same_line = [each for each in recording.view(followings) if each.refreshes[0].write.site.node is write.site.node]
    leaves = LeafSet.union(each.giver.leaf_set | each.taker.leaf_set for each in same_line)
    return Diagnosis(write.site, message, trace, write, Claim(leaves=leaves))


def _fixes() -> Builders[Write]:
    from gradpath.fixes.builders import upkeep

    return upkeep.other_direction, upkeep.other_weights


RULE = Rule("reversed-copy", _check, _fixes, supersedes=("frozen-target",))
