"""`wrong-bootstrap`: a target looks at the current state, masks the future wrongly, or overestimates it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.record import horizons
from gradpath.record.aims import Aim, Aims
from gradpath.record.backups import EXTREMES, Fit
from gradpath.record.formulas import meaning
from gradpath.record.operations import operand
from gradpath.record.recording import Recording
from gradpath.record.wording import outside_networks, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_Found = Iterator[Diagnosis[Node]]


def _check(recording: Recording, _: Claim) -> _Found:
    aims = recording.view(Aims)
    told: set[ast.AST] = set()
    for passes in aims.by_call:
        aim = passes[-1]
        # Late in a loop one summary may stand for two states, so the first pass has to agree.
        states = [*_states(aims, aim)] if any(_states(aims, passes[0])) else [*_baselines(aims, aim)]
        for each in (*_masks(aims, aim), *states, *_optimism(aims, aim)):
            if each.site.node not in told and aims.training.use_of(aim.backward, where=each.evidence.guard):
                told.add(each.site.node)
                yield each


def _diagnosis(site: Site, message: str, evidence: Node, *steps: tuple[Node, str]) -> Diagnosis[Node]:
    trace = Trace()
    for node, what in steps:
        trace.add_origin(node, what, site)
    return Diagnosis(site, message, trace, evidence)


def _states(aims: Aims, aim: Aim) -> _Found:
    for fit in (*aim.fits, *aim.projections):
        yield from _state_of(aims, aim, fit)


def _state_of(aims: Aims, aim: Aim, fit: Fit) -> _Found:
    recording = aims.training.recording
    steps = (fit.predictions[0], "predicts from the same input"), (fit.node, "fits the one to the other")
    current = [each for each in fit.estimates if horizons.is_of_current_state(each, fit, recording)]
    # Another estimate may be the one that looks ahead, unless the two are alternatives.
    rivals = {each.choice for each in fit.estimates if each not in current}
    for estimate in current:
        if not rivals or (estimate.choice and rivals == {estimate.choice}):
            call = outside_networks(estimate.node.site, aim.backward.site)
            message = (
                f"The target bootstraps from the current state. {quote(call)} is given the same input as the "
                "prediction, so no value ever flows back from the next step. Give it the next observation."
            )
            yield _diagnosis(call, message, estimate.node, *steps)
            return
    for estimate in fit.estimates[:1]:
        if chooser := horizons.stale_chooser(estimate, fit, recording.networks):
            call = outside_networks(chooser.site, estimate.node.site)
            call = next((each for each in call.stack() if each.frame is fit.node.site.user().frame), call)
            message = (
                f"The next action is chosen for the current state. {quote(call)} is given the same input as the "
                "prediction, and its choice is valued in the next state. Give it the next observation."
            )
            yield _diagnosis(call, message, chooser, (estimate.node, "values that choice"), *steps)


def _baselines(aims: Aims, aim: Aim) -> _Found:
    for node in aim.behind:
        if horizons.is_own_baseline(node, aims.signals):
            message = (
                f"This error bootstraps from the current state. {quote(node.site)} discounts the very value that it "
                "subtracts, so the next step has no say in it. Discount the next state's value."
            )
            yield _diagnosis(node.site, message, node)
            return


def _masks(aims: Aims, aim: Aim) -> _Found:
    signals, carries = aims.signals, aim.carries
    masked = [carry for carry in carries if any(mask.cuts_at_end for mask in carry.masks.values())]
    for carry in {each.node.site.node: each for each in reversed(carries)}.values():
        node = carry.node
        is_inverted = carry.masks and all(mask.keeps_only_end for mask in carry.masks.values())
        # Beside a right mask, an estimate that counts only at the end is that of a state cut off by a time limit.
        is_error = any(meaning(each) == "sub" and node in operand(each, 0) for each in aim.behind if is_inverted)
        is_beside = (
            not signals.reward(each.future) or (each.node.time > node.time and not is_error) for each in masked
        )
        if is_inverted and (signals.reward(carry.future) == 1 or not any(is_beside)):
            flag = next(iter(carry.masks))
            message = (
                f"The mask of the future is inverted. It is zero until the episode ends, so {quote(node.site)} "
                "looks ahead only where there is nothing ahead. Multiply by its complement."
            )
            yield _diagnosis(node.site, message, node, (flag, "gives a mask that is 1 at the end of an episode"))
        elif horizons.crosses_episodes(carry, signals, aims.training.recording):
            message = (
                f"Part of the future is outside the mask. {quote(node.site)} carries later errors back across the end "
                "of an episode. Multiply the running sum by the mask, as well as the next value in each error."
            )
            yield _diagnosis(node.site, message, node, (carry.now[-1], "is masked"))
    for fit in aim.fits:
        selections = {each.selection if each.is_only_at_end else None for each in fit.estimates}
        if len(selections) == 1 and (selection := selections.pop()):
            message = (
                f"The mask of the future is inverted. {quote(selection.site)} keeps the estimate only where the "
                "episode ends, and there is nothing ahead. Select by its complement."
            )
            yield _diagnosis(selection.site, message, selection, (fit.node, "fits a critic to it"))
        for bonus, estimate in horizons.soft_bonuses(fit):
            if estimate.is_cut and not bonus.is_cut and bonus.addition:
                message = (
                    f"Part of the future is outside the mask. {quote(bonus.addition.site)} drops the next state's "
                    "estimate where an episode ends, and keeps the next action's entropy. Mask the two together."
                )
                yield _diagnosis(bonus.addition.site, message, bonus.addition, (bonus.node, "is of the next action"))


def _optimism(aims: Aims, aim: Aim) -> _Found:
    choices = [node for node in aim.behind if meaning(node) in EXTREMES and aims.chooses_between_twins(node)]
    # A minimum beside the maximum makes a blend of the two, which is meant.
    for choice in choices if all(meaning(each).startswith("max") for each in choices) else ():
        message = (
            f"This takes the larger of two critics. {quote(choice.site)} picks whichever overestimates more, and "
            "training builds on that error. Take the minimum."
        )
        yield _diagnosis(choice.site, message, choice, (aim.backward.roots[0], "is the loss"))


def _fixes() -> Builders[Node]:
    from gradpath.fixes.builders import objectives

    return objectives.other_extreme, objectives.other_mask, objectives.next_observation


RULE = Rule("wrong-bootstrap", _check, _fixes)
