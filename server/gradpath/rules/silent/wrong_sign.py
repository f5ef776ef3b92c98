"""`wrong-sign`: a loss pushes a policy or a critic the wrong way."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.graph import Node
from gradpath.record.aims import Aim, Aims
from gradpath.record.formulas import meaning, operands, sources
from gradpath.record.operations import CLAMPS, DISTANCES, ancestors, is_layer, weights
from gradpath.record.recording import Recording
from gradpath.record.slopes import Slope
from gradpath.record.wording import outside_networks, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_ERRORS = DISTANCES | {"pow", "square", "abs"}
_TAKES_LARGER = {"max": 1, "maximum": 1, "min": -1, "minimum": -1}


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Node]]:
    aims = recording.view(Aims)
    policies = {aim: _policy_terms(aims, aim) for aim in aims.all}
    # Where one network climbs the reward, another that goes down it is an adversary.
    has_climber = any(slope.sign < 0 for slopes in policies.values() for slope in slopes)
    told = set()
    for passes in aims.by_call:
        faults = [(aim, *each) for aim in passes for each in _faults(aims, aim, [] if has_climber else policies[aim])]
        # A term with the wrong sign also turns its clip around.
        for aim, slope, place, message in sorted(faults, key=lambda fault: meaning(fault[2]) in _TAKES_LARGER):
            if place.site.node not in told and (use := aims.use(aim, slope.node)) and aims.descends(use):
                told.add(place.site.node)
                trace = Trace()
                trace.add_origin(slope.node, "is pushed the wrong way", aim.backward.site)
                if slope.weight:
                    trace.tell(slope.weight, "weights it by the reward")
                trace.tell(aim.backward.roots[0], "is the loss")
                trace.end(use.update.site, f"{quote(use.update.site)} makes the loss smaller")
                yield Diagnosis(place.site, message, trace, place)
                break


def _policy_terms(aims: Aims, aim: Aim) -> list[Slope]:
    """The values that a policy is there to raise."""
    trained = aims.training.trained_by(aim.backward)
    estimates = aim.estimates(aims.critics - trained)
    return [*aim.scores, *(slope for slope in estimates if slope.node.reach & trained)]


def _faults(aims: Aims, aim: Aim, policy: list[Slope]) -> Iterator[tuple[Slope, Node, str]]:
    for slope in policy[:1]:
        call = quote(outside_networks(slope.node.site, aim.backward.site))
        what = "the probability of the actions that did best" if slope.weight else f"the critic's estimate {call}"
        message = f"This loss trains the policy to lose reward. Making it smaller lowers {what}. Negate the term."
        yield slope, slope.weight or aim.backward.roots[0], message
    errors = {fit.node for fit in aim.fits if fit.is_rewarded}
    for slope in aim.slopes:
        node, kind = slope.node, meaning(slope.node)
        if slope.weight:
            continue
        if (
            kind in _ERRORS
            and slope.sign < 0
            and errors & {node, *sources(operands(node)[0].nodes)}
            and _trains(aims, aim)
        ):
            message = f"This loss drives the critic away from its target. {quote(node.site)} is subtracted. Add it."
            yield slope, slope.turn or node, message
        elif kind == "entropy" and slope.sign > 0 and aim.scores and all(each.sign < 0 for each in aim.scores):
            message = (
                f"This loss penalises entropy. {quote(node.site)} is added, so the policy is pushed to stop exploring. "
                "Subtract it."
            )
            yield slope, aim.backward.roots[0], message
        elif _TAKES_LARGER.get(kind) == -slope.sign and _is_clipped_pair(node):
            message = (
                f"This takes the better of the clipped and the unclipped term. {quote(node.site)} then rewards a step "
                f"beyond the clip, and does not limit it. Take the {'maximum' if slope.sign > 0 else 'minimum'}."
            )
            yield slope, node, message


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


def _fixes() -> Builders[Node]:
    from gradpath.fixes.builders import objectives

    return objectives.other_extreme, objectives.other_sign


RULE = Rule("wrong-sign", _check, _fixes)
