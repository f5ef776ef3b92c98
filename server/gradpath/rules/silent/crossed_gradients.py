"""`crossed-gradients`: a step uses gradient from a loss that only passes through that network to train another."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from itertools import permutations

from gradpath.autograd.events import Backward, Clear, OptimizerStep
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.record.evidence import CrossedGradients
from gradpath.record.operations import weights
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.unseen import proviso
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_MAX_PASSES = 3


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[CrossedGradients]]:
    training, told = recording.view(Training), set()
    judged: Counter[tuple[tuple[ast.AST, ...], Leaf, bool]] = Counter()
    for (step, leaf), uses in training.ledger.uses.items():
        if len(uses) < 2 or not isinstance(step, OptimizerStep) or leaf in claimed.leaves | training.presumed:
            continue
        for first, second in permutations(uses, 2):
            stray, own = first.backward, second.backward
            lines = (stray.site.node, own.site.node, step.site.node)
            key = (lines, leaf, stray.time < own.time)
            judged[key] += 1
            is_explained = (
                lines in told or stray.site.node in claimed.backwards or training.crashing.intersection(lines)
            )
            if is_explained or judged[key] > _MAX_PASSES:
                continue
            meant, earliest = _meant_for(training, stray, own, step, leaf), stray if stray.time < own.time else own
            if meant and training.happens(training.logic.and_(first.guard, second.guard), earliest, step):
                told.add(lines)
                yield _explain(training, stray, own, step, meant)


def _first_call(backward: Backward, leaves: LeafSet) -> Node | None:
    """The layer with some of these weights that a backward comes to first."""
    return next((node for node in backward.nodes if weights(node) & leaves), None)


def _meant_for(training: Training, stray: Backward, own: Backward, step: OptimizerStep, leaf: Leaf) -> LeafSet:
    """The leaves that `stray` is there to train, if `leaf` only lies on its way."""
    is_one_loss = stray.site.node is own.site.node and stray.reached.keys() == own.reached.keys()
    stepped = LeafSet.of(step.leaves)
    others, own_others = training.trained_by(stray) - stepped, training.trained_by(own) - stepped
    if is_one_loss or not others or own_others & others:
        return NO_LEAVES
    call, own_call = _first_call(stray, stepped), _first_call(own, stepped)
    if call and own_call and (upstream := others & call.reach):
        return upstream
    if own_others:
        return NO_LEAVES
    is_coefficient = not call and not own_call and training.networks.of_leaf[leaf].module is None
    # If its own loss reaches the other network and leaves it alone, the two are opponents, not a trunk and a head.
    return others if is_coefficient else others & LeafSet.of(own.reached)


def _explain(
    training: Training, stray: Backward, own: Backward, step: OptimizerStep, meant: LeafSet
) -> Diagnosis[CrossedGradients]:
    crossed = LeafSet.of(step.leaves) & LeafSet.of(stray.reached)
    network, other = training.names(crossed), training.names(meant)
    earlier = reversed(training.events(Clear, before=stray.time))
    clear = next((each for each in earlier if LeafSet.of(each.leaves) & crossed), None)
    trace = Trace()
    if call := _first_call(stray, crossed):
        trace.add_origin(call, f"puts {network} into the loss of {other}", stray.site, 1)
    if clear:
        trace.tell(clear, f"clears {network}, too early")
    trace.tell(stray, f"is meant for {other}, and also leaves gradients in {network}")
    trace.tell(own, f"gives {network} its own gradients")
    trace.tell(step, "applies the sum of the two")
    message = (
        f"{quote(stray.site)} is there to train {other}, but also leaves gradients in {network}. They are not cleared "
        f"before {quote(step.site)}, so {network} is also changed to lower that loss. Clear its gradients after that "
        "backward and before its own, or freeze it for that loss."
    )
    escape = training.unseen.changing(crossed, training.start)
    unless = proviso(escape, stray, f"the loss of {other} also changes {network}")
    evidence = CrossedGradients(stray, meant, crossed, own, step, clear)
    return Diagnosis(stray.site, message, trace, evidence, unless=unless)


def _fixes() -> Builders[CrossedGradients]:
    from gradpath.fixes.builders import gradients

    return (gradients.stray_gradients,)


RULE = Rule("crossed-gradients", _check, _fixes)
