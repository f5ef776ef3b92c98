"""`frozen-target`: a lagged copy of a trained network supplies bootstrapped targets and is never refreshed.

Evidence: `backward`; `step`, the update of the trained network; `target` and `online`, the two `Network`s; `call`, the
target's last layer in the bootstrapped estimate.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.networks import Network
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.bootstraps import supplying_layers
from gradpath.rules.silent.ledger import origins
from gradpath.rules.silent.scores import sources
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, code, outside_networks, quote


def check(training: Training) -> Iterator[Diagnosis]:
    if not training.recording.is_script or not training.recording.is_complete:
        return
    twins = _unrefreshed(training)
    for events in training.passes if twins else ():
        backward = events[0]
        bits = LeafSet.of(twins)
        if len(events) < 2 or not any(root.influence & bits for root in backward.roots):
            continue
        for regression in algebra.regressions(backward.nodes):
            for prediction, target in (regression[1:], regression[:0:-1]):
                fitted = [layer for node in prediction if node.attached for layer in algebra.producers(node)]
                estimators = -1 if any(node.influence & bits for node in target) and fitted else 0
                for layer, addition in supplying_layers(target, estimators):
                    for call in _lagged_calls(layer, fitted, twins):
                        leaf = next((leaf for leaf in twins if leaf.bit & algebra.weights(call)), None)
                        if leaf is not None:
                            network, online = training.networks.of_leaf[leaf], training.networks.of_leaf[twins[leaf]]
                            twins = {each: twin for each, twin in twins.items() if not each.bit & network.bits}
                            training.blamed["frozen-target"] |= network.bits
                            yield from _explain(training, backward, call, addition, network, online)


def _unrefreshed(training: Training) -> dict[Leaf, Leaf]:
    """Each parameter that never changes, with the trained one that it was copied from or built like."""
    refreshed = sum({network.bits for network in training.networks.among(training.rewritten)})
    still = ~(training.trained | training.rewritten | refreshed | training.hidden)
    trained = [leaf for leaf in training.leaves if leaf.bit & training.trained]
    start = training.updates[0].time if training.updates else 0
    twins: dict[Leaf, Leaf] = {}
    # Where a network has a copy that follows it, another that is only built like it has some other use.
    lagging = training.rewritten & ~training.trained
    followed = {_blueprint(leaf.copy_of or leaf) for leaf in training.leaves if leaf.bit & lagging}
    built = {_blueprint(leaf): leaf for leaf in trained if _blueprint(leaf) not in followed}
    for leaf in training.leaves:
        twin = leaf.copy_of or built.get(_blueprint(leaf))
        if twin is not None and leaf.is_parameter:
            twins[leaf] = twin
    for write in training.events(Write):
        if write.leaf is not None and write.leaf.bit & still:
            givers = [node.leaf for node in origins(write.sources) if node.leaf not in (None, write.leaf)]
            if givers and givers[0] is not None:
                twins[write.leaf] = givers[0]
            elif write.op == "load_state_dict" and write.guard == 1:
                twins.pop(write.leaf, None)
    # A copy that is made during training is a refresh of the earlier ones.
    end = training.backwards[-1].time if training.backwards else 0
    first_reached = {leaf: event.time for event in reversed(training.backwards) for leaf in event.reached}
    remade = {twin for leaf, twin in twins.items() if max(start, first_reached.get(twin, end)) < leaf.node.time < end}
    return {
        leaf: twin
        for leaf, twin in twins.items()
        if leaf.bit & still and twin.bit & training.trained and twin not in remade
    }


def _blueprint(leaf: Leaf) -> tuple[object, ...]:
    return leaf.node.site.node, leaf.name


def _inputs(layer: Node) -> set[Node]:
    """The data that a network was called on."""
    found = algebra.ancestors([layer], lambda node, edge: edge.position >= 0 and _in_one_call(node, layer), 100)
    return sources(node for node in found if not _in_one_call(node, layer))


def _in_one_call(node: Node, layer: Node) -> bool:
    return outside_networks(node.site).node is outside_networks(layer.site).node


def _lagged_calls(layer: Node, fitted: list[Node], twins: dict[Leaf, Leaf]) -> list[Node]:
    """The estimate's own layer call, and those that chose its action, if it is an estimate for the next state."""
    inputs = _inputs(layer)
    if inputs and any(inputs == _inputs(each) for each in fitted):
        return []
    found = algebra.ancestors([layer], lambda node, edge: edge.position >= 0 and algebra.name(node) not in _DATA, 100)
    return [node for node in found if algebra.weights(node) & LeafSet.of(twins)]


_DATA = frozenset({"tensor", "unknown", "stack", "getitem", "setitem"})


def _tell_failed_refresh(training: Training, story: Trace, target: Network, online: Network) -> None:
    """A copy in the wrong direction, or a blend of the two networks that is never written to the target."""
    for write in training.events(Write):
        if write.leaf and write.leaf.bit & online.bits and any(node.influence & target.bits for node in write.sources):
            tell(story, write, f"copies the wrong way, into {code(online.name)}")
            story.add_callers(write.time, write.site)
            return
    for node in training.recording.nodes:
        bits = node.influence
        if bits & target.bits and bits & online.bits and bits.bit_count() == 2:
            story.add(node.time, node.site, f"{quote(node.site)} is never written into {code(target.name)}")
            story.add_callers(node.time, node.site)
            return


def _explain(
    training: Training, backward: Backward, call: Node, addition: Node, target: Network, online: Network
) -> Iterator[Diagnosis]:
    use = training.use_of(backward, -1)
    if use is None:
        return
    story = Trace()
    story.add(target.leaves[0].node.time, target.site, f"{quote(target.site)} makes the target network")
    for write in [each for each in training.events(Write) if each.leaf in target.leaves and each.sources][-1:]:
        tell(story, write, "gives it its weights, before training starts")
    _tell_failed_refresh(training, story, target, online)
    story.add_origin(call, "gives an estimate from those first weights", backward.site)
    story.add(addition.time, addition.site, f"{quote(addition.site)} makes the target from it", 1)
    tell(story, use.event, f"changes the trained network, and nothing copies that to {code(target.name)}")
    message = (
        f"{code(target.name)} supplies the bootstrapped targets, but nothing copies weights into it once training has "
        f"begun. Every target comes from its starting weights, so {code(online.name)} cannot learn long-term value. "
        "Copy or blend the trained weights into it regularly."
    )
    yield from diagnosis(
        "frozen-target",
        target.site,
        message,
        story,
        backward=backward,
        step=use.event,
        target=target,
        online=online,
        call=call,
    )
