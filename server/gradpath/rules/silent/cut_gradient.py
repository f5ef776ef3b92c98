"""`cut-gradient`: a loss, or a term of it, cannot reach the stepped parameters that it was computed from.

Evidence: `backward`; `cut`, the first node without the graph (its `op` says how, and its `cut` is set if grad mode was
off); `before`, the attached input of `cut`, or None if grad mode was off; `term`, the affected part of the loss;
`bits`, the leaves that lose gradient.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.algebra import CUTS, REDUCTIONS, Term, name
from gradpath.rules.silent.scores import Kind
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import BOOKKEEPING, Trace, code, outside_networks, quote, value_name

_ADVICE = {
    "sample": "Use `rsample()`, which keeps the graph.",
    "grad": "Pass `create_graph=True`.",
    "tensor": "Keep the values as tensors, and join them with `torch.stack`.",
    "argmax": "Use a differentiable choice, such as `gumbel_softmax`, or train through `log_prob`.",
}


class _Cut(NamedTuple):
    way: list[Node]
    """From the cut forward to the part of the loss."""
    before: Node | None
    bits: int


def check(training: Training) -> Iterator[Diagnosis]:
    told = set()
    unreached = _unreached(training)
    dead = ((each, cut, False) for each in training.losses for cut in _dead_terms(training, each))
    # Of the losses that are cut off from starved parameters, their own is to blame before any other.
    own_first = (
        sorted(training.losses, key=lambda each: not _next_steps(training, each) & unreached) if unreached else ()
    )
    starved = ((each, cut, True) for each in own_first for cut in _starved(training, each, unreached))
    for backward, cut, is_starved in chain(dead, starved):
        line = cut.way[0].site.node
        if line not in told and (not is_starved or cut.bits & ~training.blamed["cut-gradient"]):
            told.add(line)
            training.blamed["cut-gradient"] |= cut.bits
            training.explained["cut-gradient"].add(backward.site.node)
            yield from _explain(training, backward, cut)


def _unreached(training: Training) -> int:
    """The parameters that an optimizer steps in vain. A lagged copy is not meant to be reached."""
    if not training.sees_every_backward:
        return 0
    bits = training.stepped & ~(training.reached | training.hidden | training.rewritten)
    bits &= ~training.recording.escaped_reach
    return LeafSet.of(
        leaf for leaf in training.leaves if leaf.bit & bits and leaf.tensor.trainable and leaf.gradient is None
    )


def _find_cut(training: Training, start: Node, bits: int) -> _Cut | None:
    """The nearest place behind `start` where a value lost its graph to these leaves since they last changed."""

    def follows(node: Node, edge: Edge) -> bool:
        return bool(edge.node.influence & bits and not node.reach & bits) and algebra.carries_value(node, edge)

    found = algebra.ancestors([start], follows, 200)
    for node, later in found.items():
        if node.reach & bits and later is not None:
            cut = _Cut(algebra.route(found, later), node, node.reach & bits)
        elif node.cut is not None and algebra.weights(node) & bits:
            cut = _Cut(algebra.route(found, node), None, node.influence & bits)
        else:
            continue
        changes = training.updates_between(node.time, start.time)
        if not any(isinstance(step, OptimizerStep) and LeafSet.of(step.leaves) & cut.bits for step in changes):
            return cut
    return None


def _intended(training: Training, backward: Backward) -> int:
    """The leaves that the loss steps or, if it steps none, that the next optimizer steps in vain."""
    return training.trained_by(backward) or _next_steps(training, backward)


def _next_steps(training: Training, backward: Backward) -> int:
    until = next((event.time for event in training.backwards if event.time > backward.time), float("inf"))
    steps = [step for step in training.updates_between(backward.time, until) if isinstance(step, OptimizerStep)]
    return LeafSet.of(leaf for step in steps for leaf in step.leaves) & ~(training.hidden | training.rewritten)


def _dead_terms(training: Training, backward: Backward) -> Iterator[_Cut]:
    intended = _intended(training, backward)
    if not intended or not all(root.attached for root in backward.roots):
        return
    total = algebra.as_sum([(root, 1) for root in backward.roots], through=REDUCTIONS)
    parts = [term for term in (*total.terms, *total.offsets) if term.node.influence & intended]
    dead = [term for term in parts if not term.node.reach & intended and not term.node.opaque]
    # A line whose term is alive on other passes has met a boundary value, such as the bootstrap at a rollout's end.
    alive = {(node.site.node, name(node)) for node in backward.nodes if node.reach & intended}
    dead = [term for term in dead if (term.node.site.node, name(term.node)) not in alive or algebra.is_layer(term.node)]
    passes_through = any(_is_straight_through(term, total) for term in dead if not term.node.reach)
    for term in dead:
        if term.node.reach and term.node.leaf is None and _trains_another(training, backward, term.node):
            continue
        if not term.node.reach and (passes_through or _is_baseline(term)):
            continue
        cut = _find_cut(training, term.node, intended | training.stepped & ~training.reached)
        if cut is None or (term.reduced and cut.before is None and not term.node.reach):
            continue
        if training.happens(training.logic.and_(backward.guard, cut.way[0].guard), backward, backward):
            yield cut


def _trains_another(training: Training, backward: Backward, term: Node) -> bool:
    """Whether an attached term is there for the network that it does reach."""
    others = [event for event in training.backwards if event is not backward and term in event.nodes]
    if any(training.trained_by(event) & term.reach for event in others):
        return True
    fits = any(algebra.regressions([term])) or not term.reach & (training.trained | training.rewritten)
    return fits and bool(training.trained_by(backward))


def _is_straight_through(term: Term, total: algebra.Sum) -> bool:
    def follows(node: Node, edge: Edge) -> bool:
        return not node.attached and (name(node) in CUTS or name(node) in algebra.SUMS or name(node) == "neg")

    found = algebra.ancestors([term.node], follows, 30)
    return any(node.attached and node in total.spine for node in found)


def _is_baseline(term: Term) -> bool:
    """An element-wise difference from a constant, as in `q - value` or `old_log_prob - log_prob`."""
    node = term.node
    is_scaled = name(node) in algebra.PRODUCTS and not all(algebra.operand(node, position) for position in (0, 1))
    if term.parent is None or is_scaled:
        return False
    if name(term.parent) not in algebra.SUMS:
        return True
    return term.reduced and not any(name(each) in REDUCTIONS for each in _before_cut(node))


def _before_cut(node: Node) -> dict[Node, Node | None]:
    return algebra.ancestors([node], lambda each, _: name(each) in CUTS, 10)


def _starved(training: Training, backward: Backward, unreached: int) -> Iterator[_Cut]:
    """Cuts that keep every gradient from some stepped parameters."""
    if not any(root.influence & unreached for root in backward.roots):
        return
    targets = {node for each in algebra.regressions(backward.nodes) for node in (*each.left, *each.right)}
    for node in backward.nodes:
        for edge in node.inputs:
            if edge.node.attached or edge.node in targets or not edge.node.influence & unreached or edge.position < 0:
                continue
            cut = _find_cut(training, edge.node, unreached)
            if cut is not None and not _is_meant(training, node, edge, cut):
                yield cut._replace(way=[*cut.way, node])


def _is_meant(training: Training, consumer: Node, edge: Edge, cut: _Cut) -> bool:
    kind = name(consumer)
    if name(cut.way[0]) == "sample" and any(name(each) in ("detach", "numpy", "item") for each in cut.way):
        return True  # An action on its way to the environment.
    if kind in algebra.PRODUCTS or kind in algebra.QUOTIENTS:
        score = training.scores.of(cut.before) if cut.before else None
        return score is None or score.kind is not Kind.LOG_PROBABILITY
    if kind in algebra.SUMS or not algebra.carries_value(consumer, edge):
        return True
    if edge.position > 0 and not algebra.is_layer(consumer) and kind not in algebra.RESHAPES:
        return True
    # Features under `no_grad` are meant as data, provided that the optimizer has something else to train.
    steps = {step.leaves for step in training.events(OptimizerStep)}
    working = any(LeafSet.of(leaves) & cut.bits and LeafSet.of(leaves) & training.reached for leaves in steps)
    return working and cut.before is None


def _explain(training: Training, backward: Backward, cut: _Cut) -> Iterator[Diagnosis]:
    way = [node for node in cut.way if node.op not in BOOKKEEPING] or cut.way
    node, term = cut.way[0], way[-1]
    network = training.names(cut.bits)
    story = Trace()
    if cut.before is not None:
        story.add_origin(cut.before, f"is computed with the graph of {network}", node.site)
    if node.cut is not None:
        site = outside_networks(node.site, backward.site)
        story.add(node.time - 0.5, node.cut, f"{quote(node.cut)} turns gradients off")
        how, advice = f"{quote(site)} runs with gradients off", f"Compute it outside {quote(node.cut)}."
    else:
        site = cut.before.site if node.op == "unknown" and cut.before is not None else node.site
        how = f"{quote(site)} keeps the value and drops the graph"
        how = f"{quote(site)} is turned into plain data, which has no graph" if node.op == "unknown" else how
        advice = _ADVICE.get(name(node), "Keep it a tensor with its graph all the way to the loss.")
    story.add(node.time, site, how)
    for each in way[1:]:
        later = outside_networks(each.site, backward.site)
        story.add(each.time, later, f"{quote(later)} is computed from that", 1 if each is term else 2)
    tell(story, backward, f"cannot reach {network} through it")
    part = "the loss" if term is node else f"{code(value_name(term))}, a part of the loss,"
    message = f"{how}. So {part} is computed from {network} but sends no gradient back that way. {advice}"
    yield from diagnosis(
        "cut-gradient", site, message, story, backward=backward, cut=node, before=cut.before, term=term, bits=cut.bits
    )
