"""`wrong-sign`: a loss pushes a policy or a critic the wrong way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.record.aims import Aim, Aims
from gradpath.record.formulas import meaning, operands, sources
from gradpath.record.horizons import soft_bonuses
from gradpath.record.operations import CLAMPS, DISTANCES, ancestors, is_layer, operand, same_values, weights
from gradpath.record.recording import Recording
from gradpath.record.slips import Misdirected
from gradpath.record.slopes import Slope
from gradpath.record.wording import outside_networks, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_ERRORS = DISTANCES | {"pow", "square", "abs"}
_TAKES_LARGER = {"max": 1, "maximum": 1, "min": -1, "minimum": -1}
_MISFITS = {"exp": 1, "softplus": 1, "logsigmoid": -1, "log_sigmoid": -1}


class _Fault(NamedTuple):
    node: Node
    """What is pushed the wrong way."""
    weight: Node | None
    place: Node
    message: str
    pushed: list[Node]


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Misdirected]]:
    aims = recording.view(Aims)
    policies = {aim: _policy_terms(aims, aim) for aim in aims.all}
    # Where one network climbs the reward, another that goes down it is an adversary.
    has_climber = any(slope.sign < 0 for slopes in policies.values() for slope in slopes)
    told = set()
    for passes in aims.by_call:
        faults = [(aim, each) for aim in passes for each in _faults(aims, aim, policies[aim], has_climber)]
        # A term with the wrong sign also turns its clip around.
        for aim, (node, weight, place, message, pushed) in sorted(faults, key=lambda each: _is_choice(each[1].place)):
            where = node if node in aim.backward.nodes else aim.backward.roots[0]
            if place.site.node not in told and (use := aims.use(aim, where)) and aims.follows(aim, use):
                told.add(place.site.node)
                trace = Trace()
                trace.add_origin(node, "is pushed the wrong way", aim.backward.site)
                if weight:
                    trace.tell(weight, "weights it by the reward")
                trace.tell(aim.backward.roots[0], "is the loss")
                way = "smaller" if aim.way > 0 else "larger, since `maximize` is set"
                trace.end(use.update.site, f"{quote(use.update.site)} makes the loss {way}")
                yield Diagnosis(place.site, message, trace, Misdirected(aim.backward.roots[0], place, pushed))
                break


def _is_choice(node: Node) -> bool:
    return meaning(node) in _TAKES_LARGER


def _policy_terms(aims: Aims, aim: Aim) -> list[Slope]:
    """The values that a policy is there to raise."""
    trained = aims.training.trained_by(aim.backward)
    estimates = aim.estimates((aims.critics | aims.copies_of(aims.critics)) - trained)
    return [*aim.scores, *(slope for slope in estimates if slope.node.reach & trained or slope in aim.expected)]


def _faults(aims: Aims, aim: Aim, policy: list[Slope], has_climber: bool) -> Iterator[_Fault]:
    loss = aim.backward.roots[0]
    weighted = {slope.node for slope in aim.slopes if slope.weight}
    inverted = [each.node for each in aim.comparisons if not each.is_ratio and each.node in weighted]
    for slope in () if has_climber else policy[:1]:
        for ratio in inverted:
            message = (
                f"This ratio is upside down. {quote(ratio.site)} has the old probability on top, so each step lowers "
                "the probability of the actions that did best. Swap its halves."
            )
            yield _Fault(slope.node, slope.weight, ratio, message, [])
        call = quote(outside_networks(slope.node.site, aim.backward.site))
        what = "the probability of the actions that did best" if slope.weight else f"the critic's estimate {call}"
        message = f"This loss trains the policy to lose reward. Each step lowers {what}. Negate the term."
        yield _Fault(
            slope.node,
            slope.weight,
            slope.weight or loss,
            message,
            [each.node for each in policy if each not in aim.expected],
        )
    if policy and all(each.sign < 0 for each in policy) and all(each.sign > 0 for each in aim.entropies):
        for slope in aim.entropies[:1]:
            message = (
                f"This loss penalises entropy. With the sign that {quote(slope.node.site)} has in it, the policy is "
                "pushed to stop exploring. Negate that term."
            )
            # A draw's log-probability may have a correction beside it, which has to turn with it.
            whole = [each.node for each in aim.entropies if meaning(each.node) != "log_prob"]
            yield _Fault(slope.node, None, loss, message, whole)
    for bonus, estimate in (pair for fit in aim.fits if fit.is_rewarded for pair in soft_bonuses(fit)):
        if bonus.sign > 0 and estimate.sign > 0 and bonus.addition:
            message = (
                f"This target penalises entropy. {quote(bonus.node.site)} is added to the next state's value, so "
                "states with fewer good actions seem better. Subtract it."
            )
            yield _Fault(bonus.node, None, bonus.addition, message, [])
    for slope in (each for each in aim.temperatures if each.sign > 0):
        message = (
            "This loss lowers the temperature where the policy's entropy is below its "
            "target, so the entropy falls further. Negate the term."
        )
        yield _Fault(slope.node, None, slope.weight or loss, message, [slope.node])
    errors = _errors(aims, aim)
    for node, sign, weight, _, turn in aim.slopes:
        kind = meaning(node)
        if not weight and errors.get(node) == -sign:
            message = f"This loss grows the error that it should shrink. {quote(node.site)} has the wrong sign in it."
            # The estimate of a KL divergence has its exponent beside the exponential.
            beside = [each for inner in operand(node, 0) for each in same_values(inner, aim.behind) if kind == "exp"]
            yield _Fault(node, None, turn or node, f"{message} Negate the term.", [node, *beside])
        elif not weight and _TAKES_LARGER.get(kind) == -sign and _is_clipped_pair(node):
            message = (
                f"This takes the better of the clipped and the unclipped term. {quote(node.site)} then rewards a step "
                f"beyond the clip, and does not limit it. Take the {'maximum' if sign > 0 else 'minimum'}."
            )
            yield _Fault(node, None, node, message, [])


def _errors(aims: Aims, aim: Aim) -> dict[Node, int]:
    """The values that measure a misfit (1) or a fit (-1): to a critic's target, to a preference or to a reference."""
    residuals = {fit.node for fit in aim.fits if fit.is_rewarded} if _trains(aims, aim) else set()
    distances = (slope.node for slope in aim.slopes if residuals and meaning(slope.node) in _ERRORS)
    found = {node: 1 for node in distances if residuals & {node, *sources(operands(node)[0].nodes)}}
    for projection in aim.projections:
        found[projection.node] = -1 if meaning(projection.node) == "mul" else 1
    references = (each.node for each in aim.comparisons if not each.is_ratio)
    ratios = {each.node for each in aim.comparisons if each.is_ratio}
    return found | {node: _MISFITS.get(meaning(node), 0) for node in references if node not in ratios}


def _trains(aims: Aims, aim: Aim) -> bool:
    """Whether the backward trains the critics whose errors are in it. An explorer may seek those errors."""
    trained = aims.training.trained_by(aim.backward)
    return all(weights(layer) & trained for fit in aim.fits for layer in fit.predictions)


def _is_clipped_pair(choice: Node) -> bool:
    """Whether two terms of the same form differ in that one has a clamp on the way to a value that they share."""
    sides = [sources(part.nodes) for part in operands(choice)]
    if any(len(side) != 1 for side in sides) or len(kinds := {meaning(side[0]) for side in sides}) != 1:
        return False
    a, b = (set(ancestors(side, lambda node, edge: edge.flows and not is_layer(node), 12)) for side in sides)
    clamped = [any(meaning(node) in CLAMPS for node in own - other) for own, other in ((a, b), (b, a))]
    return kinds <= _ERRORS | {"mul", "neg"} and bool(a & b) and clamped[0] != clamped[1]


def _fixes() -> Builders[Misdirected]:
    from gradpath.fixes.builders import objectives

    return (objectives.other_sign,)


RULE = Rule("wrong-sign", _check, _fixes)
