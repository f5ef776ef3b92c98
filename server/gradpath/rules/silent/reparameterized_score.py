"""`reparameterized-score`: the `log_prob` of a distribution's own attached `rsample()` is weighted by a constant.

Evidence: `backward`; `sample`, the `rsample` node or the addition that stands for one; `log_prob`; `product`.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.algebra import name
from gradpath.rules.silent.scores import Weighting, action_of
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, quote

_KEEPS_SAMPLE = algebra.RESHAPES | algebra.CLAMPS | {"transform", "getitem"}


def check(training: Training) -> Iterator[Diagnosis]:
    told = set()
    for backward in training.losses:
        if backward.site.node in training.explained["cut-gradient"]:
            continue
        for weighting in training.scores.weightings(backward.nodes):
            for pick in weighting.score.picks:
                sample = _own_sample(pick) if name(pick) == "log_prob" else None
                if sample is None or sample.site.node in told or not _is_return(training, weighting):
                    continue
                if not _is_pathwise(training, backward, sample):
                    for found in _explain(training, backward, weighting.product, pick, sample):
                        told.add(sample.site.node)
                        yield found


def _own_sample(pick: Node) -> Node | None:
    actions = [node for node in action_of(pick) if node.attached]
    parameters = {edge.node for edge in pick.inputs if edge.flows and edge.node not in actions}
    for node in algebra.ancestors(actions, lambda each, edge: edge.flows and name(each) in _KEEPS_SAMPLE, 20):
        if name(node) in ("rsample", "add") and any(edge.flows and edge.node in parameters for edge in node.inputs):
            return node
    return None


def _is_return(training: Training, weighting: Weighting) -> bool:
    """Whether the factor is a constant that differs by action, and not a coefficient such as a temperature."""
    product, factors = weighting.product, weighting.factors
    if any(edge.flows and edge.node in factors for edge in product.inputs) or algebra.has_literal(product):
        return False
    if name(weighting.scored) == "mean":
        return False
    lone = sum(network.bits for network in training.networks.all if network.module is None)
    return not any(factor.influence and not factor.influence & ~lone for factor in factors)


def _is_pathwise(training: Training, backward: Backward, sample: Node) -> bool:
    """Whether some loss trains through the sample other than by its own probability."""

    def follows(node: Node, edge: Edge) -> bool:
        if not edge.flows or edge.node.time < sample.time:
            return False
        if name(node) == "log_prob":
            return _own_sample(node) is not sample
        # The correction for squashing is part of the probability.
        return name(node) != "log" or not _only_squashes(node, sample)

    later = [event for event in training.backwards if event.time > sample.time and sample in event.nodes]
    return any(sample in algebra.ancestors(event.roots, follows, len(event.nodes)) for event in later or [backward])


def _only_squashes(logarithm: Node, sample: Node) -> bool:
    between = algebra.ancestors([logarithm], lambda node, edge: edge.flows and node is not sample, 20)
    return not any(algebra.is_layer(node) for node in between)


def _explain(training: Training, backward: Backward, product: Node, pick: Node, sample: Node) -> Iterator[Diagnosis]:
    use = training.use_of(backward, sample.reach)
    flows = algebra.operand(pick, max(edge.position for edge in pick.inputs))[0].attached
    if use is None or not training.happens(training.logic.and_(use.guard, flows), backward, use.event):
        return
    network = training.names(sample.reach)
    story = Trace()
    story.add(sample.time, sample.site, f"{quote(sample.site)} gives an action that moves with {network}")
    story.add(pick.time, pick.site, f"{quote(pick.site)} takes its probability under the same distribution")
    story.add(product.time, product.site, f"{quote(product.site)} weights that by a constant")
    tell(story, backward, "finds that the two effects on the mean cancel")
    message = (
        f"{quote(sample.site)} gives an action with a graph, and {quote(pick.site)} scores it under the same "
        f"distribution. The gradients through the action and through the mean cancel, so {network} does not learn "
        "which actions are better. Use `sample()`, or detach the action before `log_prob`."
    )
    yield from diagnosis(
        "reparameterized-score",
        sample.site,
        message,
        story,
        backward=backward,
        sample=sample,
        log_prob=pick,
        product=product,
    )
