"""What a loss does, in a line for each of its aims."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.explain.index import Index
from gradpath.explain.wording import Line, listing, say
from gradpath.record import horizons
from gradpath.record.aims import Aim
from gradpath.record.backups import Fit, Part
from gradpath.record.formulas import meaning
from gradpath.record.operations import ancestors, is_layer, weights
from gradpath.record.scales import Scales
from gradpath.record.signals import Signals
from gradpath.record.slopes import Slope

_MAX_LINES = 4
_TIMES, _MINUS = " \N{MULTIPLICATION SIGN} ", " \N{MINUS SIGN} "


def describe(index: Index, events: Sequence[Backward]) -> list[Line]:
    """Only what rests on the environment's reward is told."""
    signals, scales, steps = Signals(), Scales(), index.events(OptimizerStep)

    def aim_of(event: Backward) -> Aim:
        return Aim(event, (step for step in steps if step.time > event.time), signals, scales)

    latest = {event.site.node: event for event in index.events(Backward)}
    fits = (fit for event in latest.values() for fit in aim_of(event).fits if fit.is_rewarded)
    critics = LeafSet.union(weights(layer) for fit in fits for layer in fit.predictions)
    return list(dict.fromkeys(_aims(index, aim_of(events[-1]), critics)))[:_MAX_LINES]


def _aims(index: Index, aim: Aim, critics: LeafSet) -> Iterator[Line]:
    fits = [fit for fit in aim.fits if fit.is_rewarded]
    estimates = [] if fits else aim.estimates(critics)
    for score in aim.scores:
        has_baseline = score.weight is not None and any(
            is_layer(node) and weights(node) & critics for node in _weight_of(score.weight, score.node)
        )
        weight = "the advantage" if has_baseline else "the return"
        yield say("It ", _way(score), " the log-probability of taken actions, weighted by ", weight, ".")
    for estimate in estimates:
        yield say("It ", _way(estimate), " the estimate of ", _networks(index, [estimate.node]), ".")
    yield from (_fit(index, fit, aim.looks_steps_ahead) for fit in fits)
    for fit in aim.projections:
        own, other = _networks(index, fit.predictions), _networks(index, [fit.estimates[0].node])
        yield say("It fits the distribution of ", own, " to a projection of ", other, _state(index, fit), ".")
    for slope in aim.entropies if aim.scores or estimates else ():
        yield say("It ", _way(slope), " the policy's entropy.")


def _weight_of(product: Node, score: Node) -> dict[Node, Node | None]:
    factors = [edge.node for edge in product.inputs if score not in ancestors([edge.node], limit=60)]
    return ancestors(factors, lambda node, _: not is_layer(node) and node.signal is None)


def _way(slope: Slope) -> str:
    return "raises" if slope.sign < 0 else "lowers"


def _networks(index: Index, layers: list[Node]) -> Line:
    owners = index.recording.networks.among(LeafSet.union(map(weights, layers)))
    return listing(index.names.weights(LeafSet.union(network.leaf_set for network in owners)))


def _fit(index: Index, fit: Fit, looks_steps_ahead: bool) -> Line:
    start = say("It fits ", _networks(index, fit.predictions), " to ")
    first = next(iter(fit.estimates), None)
    if first is None:
        return say(start, "the return.")
    if looks_steps_ahead or any(each.is_moved or each.discount != first.discount for each in fit.estimates):
        return say(start, "the return, with estimates for later steps", _ends(fit.estimates), ".")
    discount = f"{first.discount:g}" if first.is_exact else "a discount"
    choice = f"the {meaning(first.choice)[:3]}imum of " if first.choice else ""
    bonus = next((each for each, _ in horizons.soft_bonuses(fit) if each.sign), None)
    return say(
        start,
        "reward",
        _MINUS if first.sign < 0 else " + ",
        "" if discount == "1" else discount + _TIMES,
        choice,
        _networks(index, [each.node for each in fit.estimates]),
        _state(index, fit),
        _ends(fit.estimates),
        f", with an entropy {'bonus' if bonus.sign < 0 else 'penalty'}." if bonus else ".",
    )


def _state(index: Index, fit: Fit) -> str:
    estimate = fit.estimates[0]
    if horizons.is_of_current_state(estimate, fit, index.recording):
        return " of the same observation"
    return " of the next observation" * horizons.is_of_next_observation(estimate, fit, index.recording.networks)


def _ends(estimates: list[Part]) -> str:
    if any(each.is_cut for each in estimates):
        return ", cut at episode ends"
    return ", counted only at episode ends" * all(each.is_only_at_end for each in estimates)
