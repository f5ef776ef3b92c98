"""`frozen-target`: a lagged copy of a trained network supplies bootstrapped targets and is never refreshed."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS
from gradpath.record.ledger import Use
from gradpath.record.networks import Network
from gradpath.record.operations import ancestors, is_layer, operation, originals, producers, weights
from gradpath.record.recording import Recording
from gradpath.record.regressions import estimating_layers
from gradpath.record.training import Training, copied_from
from gradpath.record.wording import code, outside_networks, quote
from gradpath.rules.declaration import Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_STORED_DATA = frozenset({"tensor", "unknown", "stack", "getitem", "setitem"})


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[None]]:
    training = recording.view(Training)
    twins = _unrefreshed(training) if recording.is_script and recording.is_complete else {}
    frozen, network_of = LeafSet.of(twins), training.networks.of_leaf
    for backward, *later_passes in training.passes():
        if not later_passes or not any(root.influence & frozen for root in backward.roots):
            continue
        for call, addition in _calls_in_targets(training, backward, frozen):
            if leaf := next((leaf for leaf in twins if leaf in frozen & weights(call)), None):
                frozen -= network_of[leaf].leaf_set
                if use := training.use_of(backward):
                    yield _explain(training, use, call, addition, network_of[leaf], network_of[twins[leaf]])


def _unrefreshed(training: Training) -> dict[Leaf, Leaf]:
    """Each parameter that never changes, with the trained one that it was copied from or built like."""
    refreshed = LeafSet.union(network.leaf_set for network in training.networks.among(training.rewritten))
    changing = training.trained | refreshed | training.hidden
    twins = _built_alike(training)
    for write in training.events(Write):
        if write.leaf is not None and write.leaf not in changing:
            if giver := copied_from(write):
                twins[write.leaf] = giver
            elif write.op == "load_state_dict" and write.guard == ALWAYS:
                twins.pop(write.leaf, None)
    # A copy that is made during training is a refresh of the earlier ones.
    start = training.updates[0].time if training.updates else 0
    end = training.backwards[-1].time if training.backwards else 0
    first_reached = {leaf: event.time for event in reversed(training.backwards) for leaf in event.reached}
    remade = {twin for leaf, twin in twins.items() if max(start, first_reached.get(twin, end)) < leaf.node.time < end}
    followed = training.trained - LeafSet.of(remade)
    return {leaf: twin for leaf, twin in twins.items() if leaf not in changing and twin in followed}


def _built_alike(training: Training) -> dict[Leaf, Leaf]:
    """Each parameter that is a deep copy, or comes from the same line as a trained one, with that other."""

    def blueprint(leaf: Leaf) -> tuple[ast.AST, str]:
        return leaf.node.site.node, leaf.name

    leaves, lagging = training.recording.leaves, training.rewritten - training.trained
    # Where a network has a copy that follows it, another that is only built like it has some other use.
    followed = {blueprint(leaf.copy_of or leaf) for leaf in leaves if leaf in lagging}
    trained = {blueprint(leaf): leaf for leaf in leaves if leaf in training.trained and blueprint(leaf) not in followed}
    return {
        leaf: twin for leaf in leaves if leaf.is_parameter and (twin := leaf.copy_of or trained.get(blueprint(leaf)))
    }


def _calls_in_targets(training: Training, backward: Backward, frozen: LeafSet) -> Iterator[tuple[Node, Node]]:
    """The calls that estimate the next state's value or choose its action, each with the addition of the reward."""
    for regression in training.objective(backward).regressions:
        for prediction, target in regression.both_ways():
            fitted = [layer for node in prediction if node.attached for layer in producers(node)]
            if not fitted or not any(node.influence & frozen for node in target):
                continue
            for layer, addition in estimating_layers(target):
                inputs = _inputs(layer)
                if not inputs or all(inputs != _inputs(each) for each in fitted):
                    found = ancestors(
                        [layer], lambda node, edge: edge.position >= 0 and operation(node) not in _STORED_DATA, 100
                    )
                    yield from ((call, addition) for call in found if is_layer(call))


def _inputs(layer: Node) -> set[Node]:
    """The data that a network was called on."""
    call = outside_networks(layer.site).node

    def is_inside(node: Node) -> bool:
        return outside_networks(node.site).node is call

    found = ancestors([layer], lambda node, edge: edge.position >= 0 and is_inside(node), 100)
    return originals(node for node in found if not is_inside(node))


def _tell_failed_refresh(training: Training, trace: Trace, target: Network, online: Network) -> None:
    """A copy in the wrong direction, or a blend of the two networks that is never written to the target."""
    for write in training.events(Write):
        if write.leaf in online.leaf_set and any(node.influence & target.leaf_set for node in write.sources):
            trace.tell(write, f"copies the wrong way, into {code(online.name)}")
            trace.add_callers(write.time, write.site)
            return
    for node in training.recording.nodes:
        if len(node.influence) == 2 and node.influence & target.leaf_set and node.influence & online.leaf_set:
            trace.tell(node, f"is never written into {code(target.name)}")
            trace.add_callers(node.time, node.site)
            return


def _explain(
    training: Training, use: Use, call: Node, addition: Node, target: Network, online: Network
) -> Diagnosis[None]:
    trace = Trace()
    trace.add(target.leaves[0].node.time, target.site, f"{quote(target.site)} makes the target network")
    if copies := [write for write in training.events(Write) if write.leaf in target.leaf_set and write.sources]:
        trace.tell(copies[-1], "gives it its weights, before training starts")
    _tell_failed_refresh(training, trace, target, online)
    trace.add_origin(call, "gives an estimate from those first weights", use.backward.site)
    trace.tell(addition, "makes the target from it", 1)
    trace.tell(use.update, f"changes the trained network, and nothing copies that to {code(target.name)}")
    message = (
        f"{code(target.name)} supplies the bootstrapped targets, but nothing copies weights into it once training has "
        f"begun. Every target comes from its starting weights, so {code(online.name)} cannot learn long-term value. "
        "Copy or blend the trained weights into it regularly."
    )
    return Diagnosis(target.site, message, trace, None)


RULE = Rule("frozen-target", _check)
