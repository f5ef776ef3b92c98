"""`reparameterized-score`: the `log_prob` of a distribution's own attached `rsample()` is weighted by a constant."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.evidence import OwnSample
from gradpath.record.objectives import Weighting
from gradpath.record.operations import CLAMPS, RESHAPES, ancestors, flowing, is_layer, operation, same_values
from gradpath.record.recording import Recording
from gradpath.record.scores import action_of
from gradpath.record.training import Training
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_KEEPS_SAMPLE = RESHAPES | CLAMPS | {"transform", "getitem"}


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[OwnSample]]:
    training, told = recording.view(Training), set()
    for backward in training.losses(but=claimed.backwards):
        for weighting in training.objective(backward).weightings:
            for pick in weighting.score.picks:
                action = _own_sample(pick)
                if action is None or action.site.node in told or not _is_return(training, weighting):
                    continue
                if found := _judge(training, backward, weighting.product, OwnSample(action, pick)):
                    told.add(action.site.node)
                    yield found


def _own_sample(pick: Node) -> Node | None:
    """The attached draw from a distribution that its own `log_prob` scores."""
    if operation(pick) != "log_prob":
        return None
    actions = [node for node in action_of(pick) if node.attached]
    parameters = {edge.node for edge in flowing(pick) if edge.node not in actions}
    for node in ancestors(actions, lambda each, edge: edge.flows and operation(each) in _KEEPS_SAMPLE, 20):
        if operation(node) in ("rsample", "add") and any(edge.node in parameters for edge in flowing(node)):
            return node
    return None


def _is_return(training: Training, weighting: Weighting) -> bool:
    """Whether the factor is a constant that differs by action, and not a coefficient such as a temperature."""
    product, factors = weighting.product, weighting.factors
    lone = LeafSet.union(network.leaf_set for network in training.networks.all if network.module is None)
    is_attached = any(edge.node in factors for edge in flowing(product))
    is_coefficient = product.has_constant or any(factor.influence and factor.influence <= lone for factor in factors)
    return not (is_attached or is_coefficient or operation(weighting.scored) == "mean")


def _is_pathwise(training: Training, backward: Backward, action: Node) -> bool:
    """Whether some loss trains through the action other than by its own probability."""

    def corrects_for_squashing(node: Node) -> bool:
        return operation(node) == "log" and not any(
            map(is_layer, ancestors([node], lambda each, edge: edge.flows and each not in copies, 20))
        )

    def follows(node: Node, edge: Edge) -> bool:
        # Unseen code may pass gradient on, as a critic with an unseen layer does.
        leads_there = bool(edge.flows or node.opaque) and edge.node.time >= since
        return leads_there and _own_sample(node) not in copies and not corrects_for_squashing(node)

    later = [event for event in training.backwards if event.time > action.time and action in event.nodes]
    copies = same_values(action, backward.nodes)
    since = min(node.time for node in copies)
    return any(not copies.isdisjoint(ancestors(each.roots, follows, len(each.nodes))) for each in later or [backward])


def _judge(training: Training, backward: Backward, product: Node, scored: OwnSample) -> Diagnosis[OwnSample] | None:
    action, pick = scored
    if _is_pathwise(training, backward, action) or not training.use_of(
        backward, action.reach, action_of(pick)[0].attached
    ):
        return None
    network = training.names(action.reach)
    trace = Trace()
    trace.tell(action, f"gives an action that moves with {network}")
    trace.tell(pick, "takes its probability under the same distribution")
    trace.tell(product, "weights that by a constant")
    trace.tell(backward, "finds that the two effects on the mean cancel")
    message = (
        f"{quote(action.site)} gives an action with a graph. {quote(pick.site)} scores it under the same "
        f"distribution. The gradients through the action and through the mean cancel, so {network} does not learn "
        "which actions are better. Detach the action before `log_prob`, or use `sample()` if no other term trains "
        "through the action."
    )
    return Diagnosis(action.site, message, trace, scored)


def _fixes() -> Builders[OwnSample]:
    from gradpath.fixes.builders import attached

    return (attached.own_sample,)


RULE = Rule("reparameterized-score", _check, _fixes)
