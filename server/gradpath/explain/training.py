"""The answers for `backward()`, `step()` and `zero_grad()`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from gradpath.autograd.events import Backward, Clear, OptimizerStep
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.guards import ALWAYS
from gradpath.explain import aims, reach
from gradpath.explain.index import Index
from gradpath.explain.reach import Reach
from gradpath.explain.wording import Code, Line, called, listing, say

_MAX_LOSSES = 4
_MAX_REACHED = 8


def backward(index: Index, events: Sequence[Backward]) -> list[Line]:
    by_loss: dict[Code, list[Backward]] = {}
    for event in events:
        by_loss.setdefault(index.loss(event).name, []).append(event)
    reaches = {name: reach.of_backwards(index, group) for name, group in by_loss.items()}
    overall = Reach.over(list(reaches.values()))
    if len(set(reaches.values())) > 1 and len(reaches) <= _MAX_LOSSES:
        lines = [_reaches(index, say("For ", name, " it reaches "), each) for name, each in reaches.items()]
    else:
        lines = [_reaches(index, say("Reaches "), overall)]
    if overall.unseen:
        lines.append(say("Cannot see whether it reaches more: an input is unknown ", reach.reason(overall.unseen), "."))
    elif overall.thawable:
        weights = listing(index.names.weights(overall.thawable))
        lines.append(say("Cannot see whether it reaches more: unseen code may have unfrozen ", weights, "."))
    if events[0].functional:
        return [*lines, say("It returns the gradients, and stores none in ", Code(".grad"), ".")]
    return (
        lines
        + aims.describe(index, events)
        + trained(index, events, lambda event: LeafSet.of(event.reached), "with it")
    )


def _reaches(index: Index, start: Line, found: Reach) -> Line:
    is_open = bool(found.unseen or found.thawable)
    return say(start, found.words(index, _MAX_REACHED) or f"no parameter{' in sight' * is_open}", ".")


def trained(index: Index, events: Sequence[Backward], carried: Callable[[Backward], LeafSet], how: str) -> list[Line]:
    """Which optimizers use the gradients that these backwards send to the `carried` leaves, and which none uses."""
    fold, ledger = index.names.fold, index.ledger
    optimizers: dict[Code, LeafSet] = {}
    certain: dict[tuple[Code, Code], dict[Backward, bool]] = {}
    sent = used = NO_LEAVES
    for event in events:
        leaves = carried(event)
        sent, used = sent | fold(leaves), used | fold(leaves & (ledger.may_use(event) | index.escaped))
        for use in ledger.deliveries(event):
            if use.leaves & leaves:
                name = index.names.optimizer(use.step.optimizer, use.step.site)
                optimizers[name] = optimizers.get(name, NO_LEAVES) | use.leaves & leaves
                passes = certain.setdefault((name, index.loss(event).name), {})
                passes[event] = passes.get(event, False) or (use.is_certain and not use.step.assumption)

    def is_certain(name: Code) -> bool:
        return all(certain.get((name, index.loss(e).name), {e: True}).get(e, False) for e in events)

    clauses = [
        say(name, " trains " if is_certain(name) else " can train ", listing(index.names.weights(leaves)))
        for name, leaves in optimizers.items()
    ]
    lines = [say(listing(clauses, 3), f" {how}.")] if clauses else []
    if sent - used and index.is_whole:
        lines.append(say("No step uses the gradient that goes to ", listing(index.names.weights(sent - used)), "."))
    return lines


def updated(index: Index, events: Sequence[OptimizerStep]) -> Reach:
    fold, passes = index.names.fold, []
    for event in events:
        always = fold(LeafSet.of(leaf for leaf, guard in event.updated.items() if guard == ALWAYS))
        passes.append(Reach(always, fold(LeafSet.of(event.updated)) - always))
    return Reach.over(passes)


def losses_of(index: Index, steps: Iterable[OptimizerStep], leaves: LeafSet | None = None) -> Line:
    uses = (use for step in steps for use in index.ledger.deliveries(step) if leaves is None or use.leaves & leaves)
    return listing(index.loss(use.backward).name for use in uses)


def step(index: Index, events: Sequence[OptimizerStep]) -> list[Line]:
    names = index.names
    found, losses = updated(index, events), losses_of(index, events)
    held = LeafSet.of(leaf for event in events for leaf in event.leaves)
    idle = held - LeafSet.union(f.leaves for f in names.families if len(f.networks) > 1 and f.leaves & found.always)
    idle = names.fold(idle) - (found.always | found.sometimes)
    lines = []
    if words := found.words(index, _MAX_REACHED):
        lines.append(say("Updates ", words, "."))
    if losses:
        lines.append(say("Its gradients come from ", losses, "."))
    if idle:
        weights = listing(names.weights(idle))
        if index.is_whole and not idle & names.fold(index.escaped):
            lines.append(say("Leaves ", weights, " unchanged, for lack of a gradient."))
        else:
            lines.append(say("Cannot see whether there is a gradient for ", weights, " here."))
    if not held:
        lines.append(say("Cannot see which parameters it holds."))
    if any(event.assumption for event in events):
        lines.append(say("The optimizer cannot be seen. It is taken to hold the network that it belongs to."))
    return lines


def clearing(index: Index, events: Sequence[Clear]) -> list[Line]:
    fold = index.names.fold
    words = Reach.over([Reach(fold(LeafSet.of(event.leaves))) for event in events]).words(index)
    return [say("Clears the gradients of ", words, ".")] if words else []


def places(events: Iterable[OptimizerStep | Backward]) -> Line:
    return listing(called(event.site) for event in {event.site.user().node: event for event in events}.values())
