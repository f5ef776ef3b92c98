"""`crossed-gradients`: a step uses gradient from a loss that only passes through that network to train another.

Evidence: `backward`, the one that leaves the stray gradient; `own`, the network's own backward; `step`, its `Step`;
`clear`, the last `Clear` of that network before `backward`, or None; `bits`, its leaves; `trains`, the leaves that
`backward` is meant for.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from gradpath.autograd.events import Backward, Clear, OptimizerStep
from gradpath.autograd.graph import Leaf
from gradpath.autograd.leaves import LeafSet
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, outside_networks, quote


def check(training: Training) -> Iterator[Diagnosis]:
    judged: dict[tuple[object, ...], int] = {}
    told = set()
    for (step, leaf), used in list(training.ledger.used_by.items()):
        if len(used) < 2 or not isinstance(step, OptimizerStep) or leaf.bit & training.blamed["stale-gradients"]:
            continue
        for (stray, first), (own, second) in permutations(used, 2):
            lines = (stray.backward.site.node, own.backward.site.node, step.site.node)
            key = (*lines, leaf, stray.backward.time < own.backward.time)
            judged[key] = judged.get(key, 0) + 1
            if lines in told or judged[key] > 3 or training.crashing.intersection(lines) or leaf.presumed:
                continue
            if lines[0] in training.explained["attached-advantage"]:
                continue
            trains = _meant_for(training, stray.backward, own.backward, step, leaf)
            earliest = min(stray.backward, own.backward, key=lambda event: event.time)
            if trains and not leaf.escaped and training.happens(training.logic.and_(first, second), earliest, step):
                told.add(lines)
                yield from _explain(training, stray.backward, own.backward, step, trains)


def _meant_for(training: Training, stray: Backward, own: Backward, step: OptimizerStep, leaf: Leaf) -> int:
    """The leaves that `stray` is there to train, if `leaf` only lies on its way."""
    stepped = LeafSet.of(step.leaves)
    others = training.trained_by(stray) & ~stepped
    if not others or training.trained_by(own) & others:
        return 0
    calls = [node for node in stray.nodes if algebra.weights(node) & stepped]
    own_calls = [node for node in own.nodes if algebra.weights(node) & stepped]
    upstream = others & sum({node.reach for node in calls[:1]})
    if upstream and own_calls:
        return upstream
    if training.trained_by(own) & ~stepped:
        return 0
    # If its own loss reaches the other network and leaves it alone, the two are opponents, not a trunk and a head.
    opposed = others & LeafSet.of(own.reached)
    return others if not calls and not own_calls and training.networks.of_leaf[leaf].module is None else opposed


def _explain(
    training: Training, stray: Backward, own: Backward, step: OptimizerStep, trains: int
) -> Iterator[Diagnosis]:
    bits = LeafSet.of(step.leaves) & LeafSet.of(stray.reached)
    network, other = training.names(bits), training.names(trains)
    clears = [each for each in training.events(Clear) if each.time < stray.time and LeafSet.of(each.leaves) & bits]
    story = Trace()
    for node in [node for node in stray.nodes if algebra.weights(node) & bits][:1]:
        site = outside_networks(node.site, stray.site)
        story.add(node.time, site, f"{quote(site)} puts {network} into the loss of {other}", 1)
    if clears:
        tell(story, clears[-1], f"clears {network}, too early")
    tell(story, stray, f"is meant for {other}, and also leaves gradients in {network}")
    tell(story, own, f"gives {network} its own gradients")
    tell(story, step, "applies the sum of the two")
    message = (
        f"{quote(stray.site)} is there to train {other}, but also leaves gradients in {network}. They are not cleared "
        f"before {quote(step.site)}, so {network} is also changed to lower that loss. Clear its gradients after that "
        "backward and before its own, or freeze it for that loss."
    )
    yield from diagnosis(
        "crossed-gradients",
        stray.site,
        message,
        story,
        backward=stray,
        own=own,
        step=step,
        clear=clears[-1] if clears else None,
        bits=bits,
        trains=trains,
    )
