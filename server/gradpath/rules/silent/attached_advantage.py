"""`attached-advantage`: the factor on an action's log-probability, or on its ratio, has a graph that trains."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import permutations

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.evidence import AttachedWeight
from gradpath.record.objectives import Weighting
from gradpath.record.operations import (
    BOOKKEEPING,
    CLAMPS,
    REDUCTIONS,
    SELECTIONS,
    SUMS,
    ancestors,
    is_layer,
    operand,
    operation,
    originals,
    producers,
    route,
)
from gradpath.record.recording import Recording
from gradpath.record.scores import Kind
from gradpath.record.terms import as_sum
from gradpath.record.training import Training
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_LINEAR = SELECTIONS | CLAMPS | REDUCTIONS


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[list[AttachedWeight]]]:
    training = recording.view(Training)
    told: set[ast.AST] = set()
    for backward in filter(training.trained_by, training.losses(but=claimed.backwards)):
        by_line: dict[ast.AST, AttachedWeight] = {}
        for source in (_estimates_as_weights(training, backward, claimed), _expectations(training, backward)):
            for weight in source:
                if weight.product.site.node not in told:
                    by_line.setdefault(weight.product.site.node, weight)
            if by_line:
                break
        if by_line and (found := _judge(training, backward, [*reversed(by_line.values())])):
            told.update(by_line)
            yield found


def _estimates_as_weights(training: Training, backward: Backward, claimed: Claim) -> Iterator[AttachedWeight]:
    trained = training.trained_by(backward)
    for weighting in training.objective(backward).weightings:
        for factor in weighting.factors:
            estimate = _estimate_in(training, factor, trained, claimed) if factor.reach & trained else None
            if estimate is not None and not _is_entropy(training, weighting, factor):
                yield AttachedWeight(weighting.product, factor, estimate)


def _is_entropy(training: Training, weighting: Weighting, factor: Node) -> bool:
    """Whether the product is of an action's probability and its own logarithm."""
    score = training.scores.of(factor)
    is_alike = score is not None and score.kind is not weighting.score.kind and score.picks == weighting.score.picks
    is_shifted = any(operation(node) in SUMS for node in as_sum([factor]).spine)
    return factor is weighting.scored or (is_alike and not is_shifted)


def _estimate_in(training: Training, factor: Node, trained: LeafSet, claimed: Claim) -> Node | None:
    """A network's raw output that the factor is linear in. A probability or a learned coefficient is not one."""
    total = as_sum([factor], through=_LINEAR)
    in_targets = {node.reach for node in total.spine if node.site.node in claimed.values}
    for node in (term.node for term in total.terms):
        kind = training.scores.kind_of(node)
        is_entropy_bonus = kind is Kind.LOG_PROBABILITY and bool(total.offsets) and node.site.node not in claimed.values
        is_output = kind is None and node.reach not in in_targets and any(map(is_layer, producers(node)))
        if node.reach & trained and (is_entropy_bonus or is_output):
            return node
        # An exponentiated advantage weights as the advantage does. Without a baseline it may be a learned precision.
        exponents = operand(node, 0) if kind is None and operation(node) == "exp" else []
        for advantage in (each for each in exponents if as_sum([each], through=_LINEAR).offsets):
            if estimate := _estimate_in(training, advantage, trained, claimed):
                return estimate
    return None


def _expectations(training: Training, backward: Backward) -> Iterator[AttachedWeight]:
    """Products of every action's probability, its logarithm and an advantage.

    Without the advantage it is an entropy. With it, the probability only weights a policy gradient.
    """
    products, kind_of = [node for node in backward.nodes if operation(node) == "mul"], training.scores.kind_of
    pairs = {
        product: AttachedWeight(product, second.node, second.node)
        for product in products
        if len(product.inputs) == 2
        for first, second in permutations(product.inputs)
        if kind_of(first.node) is Kind.LOG_PROBABILITIES and kind_of(second.node) is Kind.PROBABILITIES
    }
    for product in products:
        if not pairs:
            return
        factors = ancestors([product], lambda each, _: operation(each) in ("mul", "neg"), 20)
        weight = next((pairs.pop(each) for each in factors if each in pairs), None)
        if weight is not None and any(_is_advantage(each) for each in factors if not each.attached):
            yield weight


def _is_advantage(constant: Node) -> bool:
    """Whether it is a network's output minus a baseline."""
    differences = (each for each in originals([constant]) if operation(each) == "sub" and operand(each, 1))
    return any(is_layer(output) for each in differences for output in originals(operand(each, 0)))


def _judge(
    training: Training, backward: Backward, faulty: list[AttachedWeight]
) -> Diagnosis[list[AttachedWeight]] | None:
    product, factor, estimate = faulty[0]
    use = training.use_of(backward, estimate.reach, next(edge.flows for edge in product.inputs if edge.node is factor))
    if use is None:
        return None
    network = training.names(estimate.reach & training.trained_by(backward))
    trace = Trace()
    trace.add_origin(estimate, f"is computed with the graph of {network}", product.site)
    behind = ancestors([factor])
    for node in route(behind, estimate)[1:] if estimate in behind else [factor]:
        if node.op not in BOOKKEEPING:
            trace.add_origin(node, "keeps that graph", product.site, 1)
    for each in faulty:
        trace.tell(each.product, "uses it to weight the action")
    trace.tell(backward, f"sends the policy loss's gradient through that weight into {network}")
    trace.tell(use.update, "applies that gradient")
    harm = (
        "lowers the policy loss by changing that weight, which is no part of the policy gradient"
        if training.scores.of(estimate)
        else "changes those estimates to lower the policy loss, which pulls them away from the true returns"
    )
    message = (
        f"{code(value_name(factor))} weights an action's probability, and still has the graph of {network}. "
        f"{quote(use.update.site)} therefore also {harm}. Detach it in this product only."
    )
    return Diagnosis(product.site, message, trace, faulty, Claim(backwards=frozenset({backward.site.node})))


def _fixes() -> Builders[list[AttachedWeight]]:
    from gradpath.fixes.builders import attached

    return (attached.advantage,)


RULE = Rule("attached-advantage", _check, _fixes, supersedes=("crossed-gradients",))
