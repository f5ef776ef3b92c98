"""What a loss does, in a line for each of its aims."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.explain.index import Index
from gradpath.explain.wording import Line, listing, say
from gradpath.record.aims import Aim
from gradpath.record.backups import Fit
from gradpath.record.formulas import meaning
from gradpath.record.operations import ancestors, is_layer, weights
from gradpath.record.scales import Scales
from gradpath.record.signals import Signals
from gradpath.record.slopes import Slope

_MAX_LINES = 4


def describe(index: Index, events: Sequence[Backward]) -> list[Line]:
    """Only what rests on the environment's reward is told."""
    signals, scales = Signals(), Scales()
    latest = {event.site.node: event for event in index.events(Backward)}
    fits = (fit for event in latest.values() for fit in Aim(event, signals, scales).fits if fit.is_rewarded)
    critics = LeafSet.union(weights(layer) for fit in fits for layer in fit.predictions)
    return list(dict.fromkeys(_aims(index, Aim(events[-1], signals, scales), critics)))[:_MAX_LINES]


def _aims(index: Index, aim: Aim, critics: LeafSet) -> Iterator[Line]:
    fits = [fit for fit in aim.fits if fit.is_rewarded]
    for score in aim.scores:
        has_baseline = score.weight is not None and any(
            is_layer(node) and weights(node) & critics for node in _weight_of(score.weight, score.node)
        )
        weight = "the advantage" if has_baseline else "the return"
        yield say("It ", _way(score), " the log-probability of taken actions, weighted by ", weight, ".")
    for estimate in aim.estimates(critics) if not fits else ():
        yield say("It ", _way(estimate), " the estimate of ", _networks(index, [estimate.node]), ".")
    yield from (_fit(index, fit) for fit in fits)
    for slope in aim.slopes if aim.scores else ():
        if meaning(slope.node) == "entropy":
            yield say("It ", _way(slope), " the policy's entropy.")


def _weight_of(product: Node, score: Node) -> dict[Node, Node | None]:
    factors = [edge.node for edge in product.inputs if score not in ancestors([edge.node], limit=60)]
    return ancestors(factors, lambda node, _: not is_layer(node) and node.signal is None)


def _way(slope: Slope) -> str:
    return "raises" if slope.sign < 0 else "lowers"


def _networks(index: Index, layers: list[Node]) -> Line:
    owners = index.recording.networks.among(LeafSet.union(map(weights, layers)))
    return listing(index.names.weights(LeafSet.union(network.leaf_set for network in owners)))


def _fit(index: Index, fit: Fit) -> Line:
    start = say("It fits ", _networks(index, fit.predictions), " to ")
    first = next(iter(fit.estimates), None)
    if first is None or any(each.is_moved or each.discount != first.discount for each in fit.estimates):
        return say(start, "the return", ", with estimates for later steps." if first else ".")
    discount = f"{first.discount:g} × " if first.is_discounted else ""  # noqa: RUF001
    choice = f"the {meaning(first.choice)[:3]}imum of " if first.choice else ""
    estimators = _networks(index, [each.node for each in fit.estimates])
    return say(start, "reward + ", discount, choice, estimators, ", cut at episode ends." if first.is_cut else ".")
