"""`attached-advantage`: the factor on an action's log-probability, or on its ratio, has a graph that trains.

Evidence: `backward`; `products`, the multiplications, one for each place in the source; `factor`, the attached operand
of the first, which is to be detached in these products only; `positions`, which argument it is in each.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import permutations

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.scores import Kind, Weighting, sources
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import BOOKKEEPING, Trace, code, outside_networks, quote, value_name

_LINEAR = algebra.SELECTIONS | algebra.CLAMPS | algebra.REDUCTIONS


def check(training: Training) -> Iterator[Diagnosis]:
    told: set[ast.AST] = set()
    for backward in training.losses:
        trained = training.trained_by(backward)
        faulty: dict[ast.AST, tuple[Weighting, Node, Node]] = {}
        for weighting in training.scores.weightings(backward.nodes) if trained else ():
            line = weighting.product.site.node
            for factor in weighting.factors if line not in told and line not in faulty else ():
                estimate = _estimate_in(training, factor, trained) if factor.reach & trained else None
                if estimate is not None and not _is_entropy(training, weighting, factor):
                    faulty[line] = (weighting, factor, estimate)
        for weighting, factor in _expectations(training, backward) if trained and not faulty else ():
            if weighting.product.site.node not in told:
                faulty[weighting.product.site.node] = (weighting, factor, factor)
        if faulty:
            for found in _explain(training, backward, list(faulty.values())[::-1]):
                told.update(faulty)
                yield found


def _is_entropy(training: Training, weighting: Weighting, factor: Node) -> bool:
    """Whether the product is of an action's probability and its own logarithm."""
    score = training.scores.of(factor)
    is_alike = score is not None and score.kind is not weighting.score.kind and score.picks == weighting.score.picks
    is_shifted = any(algebra.name(node) in algebra.SUMS for node in algebra.as_sum([(factor, 1)]).spine)
    return factor is weighting.scored or (is_alike and not is_shifted)


def _estimate_in(training: Training, factor: Node, trained: int) -> Node | None:
    """A network's raw output that the factor is linear in. A probability or a learned coefficient is not one."""
    total = algebra.as_sum([(factor, 1)], through=_LINEAR)
    for term in total.terms:
        node, score = term.node, training.scores.of(term.node)
        if not node.reach & trained or node.site.node in training.explained["attached-target"]:
            continue
        if score is not None:
            if score.kind is Kind.LOG_PROBABILITY and total.offsets:
                return node
        elif any(algebra.is_layer(each) for each in algebra.producers(node)):
            explained = training.explained["attached-target"]
            if not any(each.site.node in explained and each.reach == node.reach for each in total.spine):
                return node
    return None


def _expectations(training: Training, backward: Backward) -> Iterator[tuple[Weighting, Node]]:
    """Products of every action's probability, its logarithm and an advantage, each with that probability.

    Without the advantage it is an entropy. With it, the probability only weights a policy gradient.
    """
    pairs = {}
    for node in backward.nodes:
        if algebra.name(node) == "mul" and len(node.inputs) == 2:
            for first, second in permutations(edge.node for edge in node.inputs):
                score, other = training.scores.of(first), training.scores.of(second)
                if score and other and (score.kind, other.kind) == (Kind.LOG_PROBABILITIES, Kind.PROBABILITIES):
                    pairs[node] = Weighting(node, first, score, [second])
    for node in backward.nodes if pairs else ():
        if algebra.name(node) == "mul":
            factors = algebra.ancestors([node], lambda each, _: algebra.name(each) in ("mul", "neg"), 20)
            weighting = next((pairs.pop(each) for each in factors if each in pairs), None)
            if weighting is not None and any(_is_advantage(each) for each in factors if not each.attached):
                yield weighting, weighting.factors[0]


def _is_advantage(constant: Node) -> bool:
    """Whether it is a network's output minus a baseline."""
    return any(
        algebra.name(each) == "sub"
        and algebra.operand(each, 1)
        and any(algebra.is_layer(output) for output in sources(algebra.operand(each, 0)))
        for each in sources([constant])
    )


def _explain(training: Training, backward: Backward, faulty: list[tuple[Weighting, Node, Node]]) -> Iterator[Diagnosis]:
    weighting, factor, estimate = faulty[0]
    product = weighting.product
    use = training.use_of(backward, estimate.reach)
    flows = next(edge.flows for edge in product.inputs if edge.node is factor)
    if use is None or not training.happens(training.logic.and_(use.guard, flows), backward, use.event):
        return
    bits = estimate.reach & training.trained_by(backward)
    training.explained["attached-advantage"].add(backward.site.node)
    network = training.names(bits)
    story = Trace()
    story.add_origin(estimate, f"is computed with the graph of {network}", product.site)
    found = algebra.ancestors([factor], lambda _, edge: edge.flows)
    for node in algebra.route(found, estimate)[1:] if estimate in found else [factor]:
        site = outside_networks(node.site, product.site)
        if node.op not in BOOKKEEPING:
            story.add(node.time, site, f"{quote(site)} keeps that graph", 1)
    for each, _, _ in faulty:
        story.add(each.product.time, each.product.site, f"{quote(each.product.site)} uses it to weight the action")
    tell(story, backward, f"sends the policy loss's gradient through that weight into {network}")
    tell(story, use.event, "applies that gradient")
    harm = (
        "lowers the policy loss by changing that weight, which is no part of the policy gradient"
        if training.scores.of(estimate)
        else "changes those estimates to lower the policy loss, which pulls them away from the true returns"
    )
    message = (
        f"{code(value_name(factor))} weights an action's probability, and still has the graph of {network}. "
        f"{quote(use.event.site)} therefore also {harm}. Detach it in this product only."
    )
    yield from diagnosis(
        "attached-advantage",
        product.site,
        message,
        story,
        backward=backward,
        products=[each.product for each, _, _ in faulty],
        factor=factor,
        positions=[next(e.position for e in each.product.inputs if e.node is node) for each, node, _ in faulty],
    )
