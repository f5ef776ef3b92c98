"""`wrong-bootstrap`: a target looks at the current state, keeps the future only at the end, or overestimates it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.graph import Node
from gradpath.record.aims import Aim, Aims
from gradpath.record.backups import Estimate, Fit, call_of
from gradpath.record.formulas import as_product, meaning, operands
from gradpath.record.networks import Networks
from gradpath.record.operations import CUTS, ancestors, is_layer, operation
from gradpath.record.recording import Recording
from gradpath.record.wording import outside_networks, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_MAX_NODES = 1500


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Node]]:
    aims = recording.view(Aims)
    told: set[ast.AST] = set()
    for passes in aims.by_call:
        aim = passes[-1]
        for each in (*_inverted_masks(aims, aim), *(found for fit in aim.fits for found in _of_fit(aims, aim, fit))):
            if each.site.node not in told and aims.training.use_of(aim.backward, where=each.evidence.guard):
                told.add(each.site.node)
                yield each


def _of_fit(aims: Aims, aim: Aim, fit: Fit) -> Iterator[Diagnosis[Node]]:
    networks = aims.training.networks
    current = [each for each in fit.estimates if _is_of_current_state(each, fit, networks)]
    for estimate in current:
        # Another estimate may be the one that looks ahead, unless the two are alternatives.
        rivals = [each for each in fit.estimates if each not in current]
        if not rivals or (estimate.choice and all(each.choice is estimate.choice for each in rivals)):
            call = outside_networks(estimate.node.site, aim.backward.site)
            trace = Trace()
            trace.add_origin(fit.predictions[0], "predicts from the same input", aim.backward.site)
            trace.tell(fit.node, "fits the one to the other")
            message = (
                f"The target bootstraps from the current state. {quote(call)} is given the same input as the "
                "prediction, so no value ever flows back from the next step. Give it the next observation."
            )
            yield Diagnosis(call, message, trace, estimate.node)
            return
    choices = {each.choice for each in fit.estimates}
    twins = {each.node.owner for each in fit.estimates}
    if fit.is_rewarded and len(choices) == 1 and len(twins) > 1 and (choice := choices.pop()) and _is_larger(choice):
        trace = Trace()
        trace.tell(fit.node, "fits a critic to it")
        message = (
            f"The target takes the larger of two critics. {quote(choice.site)} picks whichever overestimates more, and "
            "each backup adds to that error. Take the minimum."
        )
        yield Diagnosis(choice.site, message, trace, choice)


def _is_larger(choice: Node) -> bool:
    return meaning(choice) in ("max", "maximum")


def _is_of_current_state(estimate: Estimate, fit: Fit, networks: Networks) -> bool:
    """Whether a copy of the fitted network reads the same first input, and beside it only other networks' outputs."""
    if estimate.is_moved or not estimate.is_discounted or estimate.node in fit.predictions:
        return False
    own = call_of(estimate.node, networks)
    # One node stands for all the parts of a split.
    if not own.inputs or operation(own.inputs[0]) in ("split", "chunk", "unbind", "summary"):
        return False
    return any(
        own.layers == other.layers
        and own.inputs[:1] == other.inputs[:1]
        and all(node in other.inputs or _is_computed(node) for node in own.inputs)
        for other in (call_of(each, networks) for each in fit.predictions)
    )


def _is_computed(node: Node) -> bool:
    found = ancestors([node], lambda each, _: operation(each) not in CUTS - {"detach", "data"}, 60)
    return any(map(is_layer, found))


def _inverted_masks(aims: Aims, aim: Aim) -> Iterator[Diagnosis[Node]]:
    signals = aims.signals
    nodes = ancestors(aim.backward.roots, lambda node, _: not is_layer(node) and node.signal is None, _MAX_NODES)
    inverted, has_right_mask = [], False
    for node in nodes:
        if meaning(node) != "add":
            continue
        left, right = operands(node)
        for now, later in ((left, right), (right, left)):
            product = as_product(later.nodes[-1]) if later.nodes else None
            if product is None or len(product.factors) < 2 or signals.reward(now.nodes) != 1:
                continue
            masks = {factor: mask for factor in product.factors if (mask := signals.mask([factor]))}
            has_right_mask |= any(mask.cuts_at_end for mask in masks.values())
            future = [factor for factor in product.factors if factor not in masks]
            is_discounted = 0.5 <= product.coefficient < 1 or not product.is_exact
            if future and is_discounted and masks and all(mask.keeps_only_end for mask in masks.values()):
                inverted.append((node, next(iter(masks)), signals.reward(future) == 1))
    for node, flag, is_return in inverted:
        # Beside a right mask, an estimate that counts only at the end is that of a state cut off by a time limit.
        if is_return or not has_right_mask:
            trace = Trace()
            trace.tell(flag, "is 1 at the end of an episode, and 0 before")
            message = (
                f"The mask of the future is inverted. `{value_name(flag)}` is zero until the episode ends, so "
                f"{quote(node.site)} looks ahead only where there is nothing ahead. Multiply by its complement."
            )
            yield Diagnosis(node.site, message, trace, node)


def _fixes() -> Builders[Node]:
    from gradpath.fixes.builders import objectives

    return (objectives.other_extreme,)


RULE = Rule("wrong-bootstrap", _check, _fixes)
