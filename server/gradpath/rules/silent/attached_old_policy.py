"""`attached-old-policy`: both halves of a ratio of one action's probability are attached to the same weights.

Evidence: `backward`; `ratio`, the subtraction or division; `old`, its second operand, which is to be detached;
`pick`, the `log_prob` or `gather` that `old` comes from.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.algebra import name
from gradpath.rules.silent.scores import Kind, Score, action_of, sources
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, code, outside_networks, quote, value_name

_BEFORE_EXPONENTIAL = algebra.RESHAPES | algebra.CLAMPS | algebra.REDUCTIONS


def check(training: Training) -> Iterator[Diagnosis]:
    told = set()
    for backward in training.losses:
        for ratio, kind in _ratios(backward):
            halves = [_half(training, ratio, position, kind) for position in (0, 1)]
            if halves[0] and halves[1] and ratio.site.node not in told:
                for found in _explain(training, backward, ratio, halves[0][1], *halves[1]):
                    told.add(ratio.site.node)
                    yield found


def _ratios(backward: Backward) -> Iterator[tuple[Node, Kind]]:
    for node in backward.nodes:
        if name(node) in algebra.QUOTIENTS:
            yield node, Kind.PROBABILITY
        elif name(node) == "exp":
            before = algebra.ancestors(algebra.operand(node, 0), lambda each, _: name(each) in _BEFORE_EXPONENTIAL, 20)
            yield from ((each, Kind.LOG_PROBABILITY) for each in before if name(each) in ("sub", "subtract"))


def _half(training: Training, ratio: Node, position: int, kind: Kind) -> tuple[Node, Score] | None:
    for edge in ratio.inputs:
        score = training.scores.of(edge.node) if edge.position == position and edge.flows else None
        if score is not None and score.kind is kind:
            return edge.node, score
    return None


def _actions(score: Score) -> set[Node]:
    return sources(action for pick in score.picks for action in action_of(pick))


def _explain(
    training: Training, backward: Backward, ratio: Node, new: Score, old: Node, score: Score
) -> Iterator[Diagnosis]:
    bits = new.picks[0].reach
    pick = next((each for each in score.picks if each.reach == bits), None)
    if pick is None or not _actions(new) & _actions(score):
        return
    use = training.use_of(backward, bits)
    flows = next(edge.flows for edge in ratio.inputs if edge.node is old)
    if use is None or not training.happens(training.logic.and_(use.guard, flows), backward, use.event):
        return
    network = training.names(bits)
    story = Trace()
    story.add(pick.time, pick.site, f"{quote(pick.site)} gives the old probability, with the graph of {network}")
    story.add_callers(pick.time, pick.site, ratio.site, 1)
    found = algebra.ancestors([old], lambda _, edge: edge.flows)
    for node in algebra.route(found, pick) if pick in found else ():
        story.add_stores(node, ratio.site)
    story.add(new.picks[0].time, new.picks[0].site, f"{quote(new.picks[0].site)} gives the new one")
    story.add(ratio.time, ratio.site, f"{quote(ratio.site)} compares them")
    tell(story, backward, "sends equal and opposite gradients through the two")
    message = (
        f"{code(value_name(old))} is the old half of a probability ratio, and is attached to {network} as the new half "
        f"is. The two gradients cancel, so {quote(use.event.site)} does not improve the policy. Detach the old one, "
        "or compute it under `torch.no_grad()`."
    )
    # One line may give both halves, and then only the ratio tells them apart.
    shared = pick.site.node is new.picks[0].site.node
    site = ratio.site if shared else outside_networks(pick.site, ratio.site)
    yield from diagnosis(
        "attached-old-policy", site, message, story, backward=backward, ratio=ratio, old=old, pick=pick
    )
