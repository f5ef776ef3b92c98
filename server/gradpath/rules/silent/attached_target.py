"""`attached-target`: a bootstrapped regression target sends gradient into the parameters that its loss steps."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS
from gradpath.record.evidence import AttachedTarget
from gradpath.record.objectives import Objective
from gradpath.record.operations import BOOKKEEPING, ancestors, last_layers, producers, route, weights
from gradpath.record.recording import Recording
from gradpath.record.regressions import Bootstrap, attached_bootstrap, looks_elsewhere
from gradpath.record.training import Training
from gradpath.record.wording import code, outside_networks, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[AttachedTarget]]:
    training, told = recording.view(Training), set()
    for backward in filter(training.trained_by, training.losses(but=claimed.backwards)):
        for loss, bootstrap in _bootstraps(training.objective(backward), training.trained_by(backward)):
            if loss.site.node not in told and (found := _judge(training, backward, loss, bootstrap)):
                told.add(loss.site.node)
                yield found


def _bootstraps(objective: Objective, trained: LeafSet) -> Iterator[tuple[Node, Bootstrap]]:
    """The attached ones, each with the operation that compares the prediction with it."""
    for regression in objective.regressions:
        if (bootstrap := attached_bootstrap(regression)) and not objective.is_dual(regression, trained):
            yield regression.node, bootstrap
    for loss, prediction, target, layer, _ in objective.projections:
        if layer in ancestors([target]) and looks_elsewhere(layer, last_layers([prediction])):
            yield loss, Bootstrap([layer], target)


def _last_weights(estimate: Node) -> LeafSet:
    """The parameters that give an estimate. Those of a network that only feeds it are left out."""
    return LeafSet.union(weights(each) or each.reach for each in producers(estimate))


def _judge(
    training: Training, backward: Backward, loss: Node, bootstrap: Bootstrap
) -> Diagnosis[AttachedTarget] | None:
    trained = training.trained_by(backward)
    if not (estimates := [each for each in bootstrap.estimates if _last_weights(each) & trained]):
        return None
    target, estimate = bootstrap.target, max(estimates, key=lambda node: node.time)
    way = route(ancestors([target or loss]), estimate)
    attached = ALWAYS
    for node in way:
        attached = training.logic.and_(attached, node.attached)
    use = training.use_of(backward, estimate.reach, where=attached)
    if use is None:
        return None
    subject, network = target or estimate, training.names(estimate.reach & trained)
    trace = Trace()
    trace.add_origin(producers(estimate)[0], f"is computed with the graph of {network}", backward.site)
    for node in way:
        if node.op not in BOOKKEEPING and node is not loss:
            trace.add_origin(node, "carries that graph into the target", backward.site, 1)
    trace.tell(loss, "compares the prediction with that target")
    trace.tell(backward, "sends gradient through both")
    trace.tell(use.update, f"applies it to {network}")
    message = (
        f"{code(value_name(subject))} is {'' if target else 'part of '}a bootstrapped target, and keeps the graph of "
        f"{network}. {quote(use.update.site)} therefore pulls the target towards the prediction, as well as the "
        "prediction towards the target. Detach the whole target, with any later errors that a recursion adds to it, "
        "and leave the prediction attached."
    )
    site = outside_networks(subject.site, loss.site)
    claim = Claim(values=frozenset(node.site.node for node in estimates))
    return Diagnosis(site, message, trace, AttachedTarget(loss, target, estimates), claim)


def _fixes() -> Builders[AttachedTarget]:
    from gradpath.fixes.builders import attached

    return (attached.target,)


RULE = Rule("attached-target", _check, _fixes, supersedes=("attached-advantage",))
