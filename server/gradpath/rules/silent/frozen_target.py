"""`frozen-target`: a lagged copy of a trained network supplies targets or old probabilities, and is never refreshed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS
from gradpath.domain.sites import call_string
from gradpath.record.followers import evaluated, uncalled_refresh
from gradpath.record.ledger import Use
from gradpath.record.misdirection import misdirections
from gradpath.record.networks import Network
from gradpath.record.operations import (
    ancestors,
    is_layer,
    last_layers,
    operand,
    operation,
    originals,
    producers,
    weights,
)
from gradpath.record.recording import Recording
from gradpath.record.regressions import estimating_layers, looks_elsewhere
from gradpath.record.training import Training, by_place, copied_from
from gradpath.record.unseen import proviso
from gradpath.record.wording import code, quote
from gradpath.rules.declaration import Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_STORED_DATA = frozenset({"tensor", "unknown", "stack", "getitem", "setitem"})


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[None]]:
    training = recording.view(Training)
    twins = _unrefreshed(training) if recording.is_script and recording.is_complete else {}
    passed_over = LeafSet.union(each.meant for each in recording.view(misdirections))
    frozen, network_of = LeafSet.of(twins) - claimed.leaves - passed_over, training.networks.of_leaf
    for backward, *later_passes in training.passes():
        if not later_passes or not any(root.influence & frozen for root in backward.roots):
            continue
        reliances = list(_reliances(training, backward, frozen))
        # Where a copy that does follow a network goes into the targets, another copy of it has some other use.
        lagging = (
            LeafSet.union(weights(each.call) for each in reliances) & training.rewritten - training.trained - frozen
        )
        followed = LeafSet.of(leaf.copy_of for leaf in recording.leaves if leaf in lagging)
        frozen -= LeafSet.of(leaf for leaf, twin in twins.items() if twin in followed)
        # Where the same call comes to run the trained network, that has been put in the place of a copy.
        later = (each for event in later_passes[:2] for each in _reliances(training, event, frozen))
        rebound = {call_string(each.call.site) for each in later if weights(each.call) & training.trained}
        for reliance in (each for each in reliances if call_string(each.call.site) not in rebound):
            if leaf := next((leaf for leaf in twins if leaf in frozen & weights(reliance.call)), None):
                frozen -= network_of[leaf].leaf_set
                if use := training.use_of(backward):
                    yield _explain(training, use, reliance, network_of[leaf], network_of[twins[leaf]])
    for copy in training.networks.among(frozen - training.hidden):
        leaf = copy.leaves[0]
        method = uncalled_refresh(recording, copy) if leaf.copy_of and leaf in twins else None
        if method and leaf in recording.view(evaluated):
            yield _explain_average(copy, network_of[twins[leaf]], method.name)


def _explain_average(copy: Network, online: Network, method: str) -> Diagnosis[None]:
    trace = Trace()
    trace.add_callers(0, copy.site, explains=True)
    message = (
        f"{code(copy.name)} keeps its starting weights. It is a copy of {code(online.name)}, and nothing calls "
        f"{code(method)}, which would bring it up to date. Call that after each step."
    )
    return Diagnosis(copy.site, message, trace, None)


def _unrefreshed(training: Training) -> dict[Leaf, Leaf]:
    """Each parameter that never changes, with the trained one that it was copied from or built like."""
    writes = [each for each in training.events(Write, training.start) if not _is_from_itself(each)]
    written = LeafSet.of(each.leaf for line in by_place(writes) if not _never_runs(training, line) for each in line)
    refreshed = LeafSet.union(network.leaf_set for network in training.networks.among(written))
    changing = training.trained | refreshed | training.presumed
    twins = _built_alike(training)
    for write in training.events(Write):
        if write.leaf is not None and not _is_from_itself(write):
            if giver := copied_from(write):
                twins[write.leaf] = giver
            elif write.op == "load_state_dict" and write.guard == ALWAYS and write.leaf not in changing:
                twins.pop(write.leaf, None)
    # A copy that is made during training, and is run, is a refresh of the earlier ones.
    start = training.updates[0].time if training.updates else 0
    end = training.backwards[-1].time if training.backwards else 0
    first_reached = {leaf: event.time for event in reversed(training.backwards) for leaf in event.reached}
    run = training.recording.view(evaluated) - training.trained
    copies = ((leaf, twin) for leaf, twin in twins.items() if leaf in run)
    remade = {twin for leaf, twin in copies if max(start, first_reached.get(twin, end)) < leaf.node.time < end}
    followed = training.trained - LeafSet.of(remade)
    return {leaf: twin for leaf, twin in twins.items() if leaf not in changing and twin in followed}


def _never_runs(training: Training, writes: list[Write]) -> bool:
    """Whether the counters of a loop rule out every pass through a line, also those that stand for skipped ones."""
    passes = {each.guard: each.time for each in writes}
    return all(training.recording.is_refuted(*each) for each in passes.items())


def _is_from_itself(write: Write) -> bool:
    return bool(write.sources) and all(node.influence == LeafSet.of([write.leaf]) for node in write.sources)


def _built_alike(training: Training) -> dict[Leaf, Leaf]:
    """Each parameter that is a deep copy, or comes from the same line as a trained one, with that other."""

    def blueprint(leaf: Leaf) -> tuple[ast.AST, str]:
        return leaf.node.site.node, leaf.name

    leaves, lagging = training.recording.leaves, training.rewritten - training.trained
    # Where a network has a copy that follows it, another that is only built like it has some other use.
    followed = {blueprint(leaf.copy_of or leaf) for leaf in leaves if leaf in lagging}
    trained = {blueprint(leaf): leaf for leaf in leaves if leaf in training.trained and blueprint(leaf) not in followed}
    # That leaves a twin critic, which is fitted like the followed one and has no follower of its own.
    givers = LeafSet.of(copied_from(write) for write in training.events(Write) if write.leaf in lagging)
    copied = {blueprint(leaf) for leaf in leaves if leaf in givers}
    if copied:
        fits = (each for passes in training.passes() for each in training.objective(passes[0]).regressions)
        fitted = LeafSet.union(weights(layer) for each in fits for layer in last_layers([each.node])) & training.trained
        twins = LeafSet.union(network.leaf_set for network in training.networks.among(fitted)) - givers
        trained |= {blueprint(leaf): leaf for leaf in leaves if leaf in twins and blueprint(leaf) in copied}
    # One that has an optimizer and gets gradients is meant to learn.
    leaves = [leaf for leaf in leaves if leaf.copy_of or leaf not in training.optimized or leaf not in training.reached]
    return {
        leaf: twin for leaf in leaves if leaf.is_parameter and (twin := leaf.copy_of or trained.get(blueprint(leaf)))
    }


class _Reliance(NamedTuple):
    call: Node
    """A layer of the copy."""
    use: Node
    """Where its output becomes a target, or the old half of a ratio."""
    is_old_policy: bool = False


def _reliances(training: Training, backward: Backward, frozen: LeafSet) -> Iterator[_Reliance]:
    objective = training.objective(backward)
    for regression in objective.regressions:
        for prediction, target in regression.both_ways():
            fitted = [layer for node in prediction if node.attached for layer in producers(node)]
            if fitted and any(node.influence & frozen for node in target):
                for layer, addition in estimating_layers(target):
                    if looks_elsewhere(layer, fitted):
                        yield from (_Reliance(call, addition) for call in _calls_behind([layer]))
    for projection in objective.projections:
        if looks_elsewhere(projection.layer, last_layers([projection.prediction])):
            yield _Reliance(projection.layer, projection.move)
    # A reference policy is meant to stay as it is, and its ratio is a penalty that nothing clips or weights.
    for ratio in objective.surrogate_ratios:
        # A frozen network that also goes into the new half is a fixed part of the policy.
        new = ancestors(operand(ratio, 0))
        fixed = LeafSet.union(map(weights, originals(edge.node for node in new for edge in node.inputs)))
        calls = (call for call in last_layers(operand(ratio, 1)) if not weights(call) & fixed)
        yield from (_Reliance(call, ratio, is_old_policy=True) for call in calls)


def _calls_behind(layers: list[Node]) -> Iterator[Node]:
    """The calls that estimate the next state's value or choose its action."""
    found = ancestors(layers, lambda node, edge: edge.position >= 0 and operation(node) not in _STORED_DATA, 100)
    return filter(is_layer, found)


def _tell_failed_refresh(training: Training, trace: Trace, target: Network, online: Network) -> None:
    """A copy in the wrong direction, or a blend of the two networks that is never written to the target."""
    for write in training.events(Write):
        if write.leaf in target.leaf_set and _is_from_itself(write):
            trace.tell(write, f"takes its values from {code(target.name)} itself")
            trace.add_callers(write.time, write.site)
            return
        if write.leaf in online.leaf_set and any(node.influence & target.leaf_set for node in write.sources):
            trace.tell(write, f"copies the wrong way, into {code(online.name)}")
            trace.add_callers(write.time, write.site)
            return
    for node in training.recording.nodes:
        if len(node.influence) == 2 and node.influence & target.leaf_set and node.influence & online.leaf_set:
            trace.tell(node, f"is never written into {code(target.name)}")
            trace.add_callers(node.time, node.site)
            return


def _explain(training: Training, use: Use, reliance: _Reliance, target: Network, online: Network) -> Diagnosis[None]:
    trace = Trace()
    trace.add(target.leaves[0].node.time, target.site, f"{quote(target.site)} makes the target network")
    if copies := [write for write in training.events(Write) if write.leaf in target.leaf_set and copied_from(write)]:
        trace.tell(copies[-1], "gives it its weights, before training starts")
    _tell_failed_refresh(training, trace, target, online)
    trace.add_origin(reliance.call, "gives an estimate from those first weights", use.backward.site)
    trace.tell(reliance.use, "compares the policy with it" if reliance.is_old_policy else "makes the target from it", 1)
    name, trained = code(target.name), code(online.name)
    trace.tell(use.update, f"changes the trained network, and nothing copies that to {name}")
    harm = (
        f"It is the old policy of a ratio, so {trained} is measured against its starting weights in every update"
        if reliance.is_old_policy
        else f"Every bootstrapped target comes from its starting weights, so {trained} cannot learn long-term value"
    )
    message = f"{name} is never refreshed. {harm}. Copy or blend the trained weights into it regularly."
    unless = proviso(training.unseen.changing(target.leaf_set, training.start), use.backward, f"{name} is refreshed")
    return Diagnosis(target.site, message, trace, None, unless=unless)


RULE = Rule("frozen-target", _check)
