"""`attached-target`: a bootstrapped regression target sends gradient into the parameters that its loss steps."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS
from gradpath.record.evidence import AttachedTarget
from gradpath.record.operations import BOOKKEEPING, ancestors, producers, route, weights
from gradpath.record.recording import Recording
from gradpath.record.regressions import Regression, attached_bootstrap
from gradpath.record.training import Training
from gradpath.record.wording import code, outside_networks, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[AttachedTarget]]:
    training, told = recording.view(Training), set()
    for backward in filter(training.trained_by, training.losses()):
        for regression in training.objective(backward).regressions:
            line = regression.node.site.node
            if line not in told and (found := _judge(training, backward, regression)):
                told.add(line)
                yield found


def _last_weights(estimate: Node) -> LeafSet:
    """The parameters that give an estimate. Those of a network that only feeds it are left out."""
    return LeafSet.union(weights(each) or each.reach for each in producers(estimate))


def _judge(training: Training, backward: Backward, regression: Regression) -> Diagnosis[AttachedTarget] | None:
    bootstrap, trained = attached_bootstrap(regression), training.trained_by(backward)
    if bootstrap is None or not (estimates := [each for each in bootstrap.estimates if _last_weights(each) & trained]):
        return None
    target, estimate = bootstrap.target, max(estimates, key=lambda node: node.time)
    way = route(ancestors([target or regression.node]), estimate)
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
        if node.op not in BOOKKEEPING and node is not regression.node:
            trace.add_origin(node, "carries that graph into the target", backward.site, 1)
    trace.tell(regression.node, "compares the prediction with that target")
    trace.tell(backward, "sends gradient through both")
    trace.tell(use.update, f"applies it to {network}")
    message = (
        f"{code(value_name(subject))} is {'' if target else 'part of '}a bootstrapped target, and keeps the graph of "
        f"{network}. {quote(use.update.site)} therefore pulls the target towards the prediction, as well as the "
        "prediction towards the target. Detach the whole target, with any later errors that a recursion adds to it, "
        "and leave the prediction attached."
    )
    site = outside_networks(subject.site, regression.node.site)
    claim = Claim(values=frozenset(node.site.node for node in estimates))
    return Diagnosis(site, message, trace, AttachedTarget(regression.node, target, estimates), claim)


def _fixes() -> Builders[AttachedTarget]:
    from gradpath.fixes.builders import attached

    return (attached.target,)


RULE = Rule("attached-target", _check, _fixes, supersedes=("attached-advantage",))
