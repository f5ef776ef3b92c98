"""`attached-target`: a bootstrapped regression target sends gradient into the parameters that its loss steps.

Evidence: `backward`; `regression`, the loss function's node or the squared subtraction; `target`, the operand of it to
detach, or None where target and prediction are mixed in one sum; `estimates`, the attached estimates in the target.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.bootstraps import attached_bootstrap
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import BOOKKEEPING, Trace, code, outside_networks, quote, value_name


def check(training: Training) -> Iterator[Diagnosis]:
    for backward in training.losses:
        trained = training.trained_by(backward)
        for regression in algebra.regressions(backward.nodes) if trained else ():
            line = regression.node.site.node
            bootstrap = None if line in training.explained["regression"] else attached_bootstrap(regression)
            if bootstrap is None:
                continue
            estimates = [term.node for term in bootstrap.estimates if _last_weights(term) & trained]
            if not estimates:
                continue
            estimate = max(estimates, key=lambda node: node.time)
            use = training.use_of(backward, estimate.reach)
            top = bootstrap.target or regression.node
            found = algebra.ancestors([top], lambda _, edge: edge.flows)
            way = algebra.route(found, estimate) if estimate in found else [estimate]
            guard = use.guard if use else 0
            for node in way:
                guard = training.logic.and_(guard, node.attached)
            if use is None or not training.happens(guard, backward, use.event):
                continue
            training.explained["regression"].add(line)
            training.explained["attached-target"].update(node.site.node for node in estimates)
            subject = bootstrap.target or estimate
            network = training.names(estimate.reach & trained)
            story = Trace()
            story.add_origin(algebra.producers(estimate)[0], f"is computed with the graph of {network}", backward.site)
            for node in way:
                site = outside_networks(node.site, backward.site)
                if node.op not in BOOKKEEPING and node is not regression.node:
                    story.add(node.time, site, f"{quote(site)} carries that graph into the target", 1)
            site = regression.node.site
            story.add(regression.node.time, site, f"{quote(site)} compares the prediction with that target")
            tell(story, backward, "sends gradient through both")
            tell(story, use.event, f"applies it to {network}")
            message = (
                f"{code(value_name(subject))} is {'' if bootstrap.target else 'part of '}a bootstrapped target, and "
                f"keeps the graph of {network}. {quote(use.event.site)} therefore pulls the target towards the "
                "prediction, as well as the prediction towards the target. Compute the target under "
                "`torch.no_grad()`, or detach it."
            )
            yield from diagnosis(
                "attached-target",
                outside_networks(subject.site, site),
                message,
                story,
                backward=backward,
                regression=regression.node,
                target=bootstrap.target,
                estimates=estimates,
            )


def _last_weights(term: algebra.Term) -> int:
    """The parameters that give the estimate. Those of a network that only feeds it are left out."""
    return sum({algebra.weights(each) or each.reach for each in algebra.producers(term.node)})
