"""What each loss of a run aims at, in terms of the environment. Get it as `recording.view(Aims)`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import cached_property
from itertools import permutations

from gradpath.autograd.events import Backward, GradientWrite, OptimizerStep, Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.values import Dict, Instance, List
from gradpath.record import holdings
from gradpath.record.backups import Fit, fits, parts_of, projected
from gradpath.record.comparisons import Comparison, comparisons
from gradpath.record.formulas import Operand, meaning, operands, sources
from gradpath.record.horizons import Carry, carries
from gradpath.record.ledger import Use
from gradpath.record.operations import CLAMPS, ancestors, is_layer, operand, operation, weights
from gradpath.record.recording import Recording
from gradpath.record.regressions import projections, regressions
from gradpath.record.scales import Scale, Scales
from gradpath.record.scores import Scores, own_draw
from gradpath.record.signals import Signals
from gradpath.record.slopes import Slope, slopes
from gradpath.record.training import Training, copied_from

_MAX_NODES = 1500
_MAX_STEPS = 8
_ADDS_TO_BINS = frozenset({"index_add", "scatter_add"})


class Aim:
    """One pass through a backward. Each view of it is worked out on first use."""

    def __init__(self, backward: Backward, steps: Iterable[OptimizerStep], signals: Signals, scales: Scales) -> None:
        """`steps` are those that follow it."""
        self.backward, self._signals, self._scales = backward, signals, scales
        own = (step for step in steps if not backward.reached.keys().isdisjoint(step.leaves))
        self.way = next(map(_way_of, own), 0) or 1
        """-1 if its optimizer is set to maximise."""

    @cached_property
    def behind(self) -> list[Node]:
        """What the loss is computed from, back to the networks' outputs and the environment's."""
        return list(ancestors(self.backward.roots, lambda node, _: not is_layer(node) and not node.signal, _MAX_NODES))

    @cached_property
    def slopes(self) -> list[Slope]:
        return slopes(self.backward, self.way, self._signals)

    @cached_property
    def fits(self) -> list[Fit]:
        return [fit for each in regressions(self.backward.nodes) for fit in fits(each, self._signals)]

    @cached_property
    def carries(self) -> list[Carry]:
        return list(carries(self.behind, self._signals))

    @cached_property
    def looks_steps_ahead(self) -> bool:
        """Whether a discounted future has both rewards and an estimate in it."""
        returns = (each.future for each in self.carries if self._signals.reward(each.future) == 1)
        return any(is_layer(part.node) for future in returns for part in parts_of(future, self._signals))

    @cached_property
    def projections(self) -> list[Fit]:
        """The distributional targets that are nothing but mass added up in bins."""
        found = projections(self.backward.nodes, Scores())
        fitted = (projected(each) for each in found if {*map(meaning, sources([each.target]))} & _ADDS_TO_BINS)
        return [fit for fit in fitted if fit.predictions]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(comparisons(self.backward, self._scales))

    @cached_property
    def scores(self) -> list[Slope]:
        """The probabilities of taken actions that are weighted by the reward, or their logarithms."""
        weighted = ((slope, self._scales.of([slope.node])) for slope in self.slopes if slope.weight)
        return [
            slope
            for slope, scaled in weighted
            if (slope.node in scaled.picks if scaled else self._is_picked_by_data(slope.node))
        ]

    def _is_picked_by_data(self, product: Node) -> bool:
        """Whether every action's log-probability is multiplied by data that is no reward, as one-hot actions are."""
        return any(
            self._scale(scores) is Scale.LOG_PROBABILITIES
            and not _has_graph(data)
            and not self._signals.reward(data.nodes)
            for scores, data in (permutations(operands(product)) if meaning(product) == "mul" else ())
        )

    def _scale(self, value: Operand) -> Scale | None:
        scaled = self._scales.of(value.nodes)
        return scaled and scaled.scale

    @cached_property
    def entropies(self) -> list[Slope]:
        """The policy's entropy, or its estimate from the policy's own draw, however it is written."""
        found = []
        for slope in (each for each in self.slopes if not each.weight and not each.is_transformed):
            node, kind = slope.node, meaning(slope.node)
            is_sampled = kind == "log_prob" and (draw := own_draw(node)) is not None and bool(draw.attached)
            scales = {self._scale(each) for each in operands(node) if kind == "mul" and _has_graph(each)}
            if is_sampled or scales == {Scale.PROBABILITIES, Scale.LOG_PROBABILITIES}:
                found.append(slope._replace(sign=-slope.sign))
            elif kind == "entropy":
                found.append(slope)
        return found

    @cached_property
    def temperatures(self) -> list[Slope]:
        """Lone weights that multiply a drawn action's fixed log-probability, with their slope where it is high."""
        return [
            slope._replace(node=weight, sign=slope.sign * part.sign, weight=slope.node)
            for slope in self.slopes
            if meaning(slope.node) == "mul" and len(slope.node.reach) == 1 and not slope.weight
            for own, other in permutations(operands(slope.node))
            if _has_graph(own) and not _has_graph(other)
            for weight in sources(own.nodes)
            if weight.leaf or (meaning(weight) == "exp" and any(each.leaf for each in operand(weight, 0)))
            for part in parts_of(other.nodes, self._signals)
            if meaning(part.node) == "log_prob" and part.addition and own_draw(part.node)
        ]

    def is_plain_probability(self, score: Slope) -> bool:
        scaled = self._scales.of([score.node])
        return scaled is not None and scaled.scale is Scale.PROBABILITY and not score.is_transformed

    def estimates(self, critics: LeafSet) -> list[Slope]:
        """The outputs of critics that are terms of the loss, and are computed from another network's output."""
        outputs = (slope for slope in self.slopes if not slope.weight and is_layer(slope.node))
        return [slope for slope in (*outputs, *self.expected) if weights(slope.node) & critics]

    @cached_property
    def expected(self) -> list[Slope]:
        """The outputs that are averaged over a policy's probabilities. A step moves that mean, if not them."""
        return [
            slope._replace(node=part.node, sign=slope.sign * part.sign)
            for slope in self.slopes
            if meaning(slope.node) == "mul" and not slope.weight and not slope.is_transformed
            for policy, values in permutations(operands(slope.node))
            if _has_graph(policy) and self._scale(policy) is Scale.PROBABILITIES
            for part in parts_of(values.nodes, self._signals)
            if is_layer(part.node) and part.sign
        ]


def _has_graph(value: Operand) -> bool:
    return any(node.reach for node in value.nodes)


class Aims:
    def __init__(self, recording: Recording) -> None:
        self.training = recording.view(Training)
        self.signals, self.scales = Signals(), Scales()
        self.by_call = [
            [
                Aim(each, self.training.events(OptimizerStep, each.time)[:_MAX_STEPS], self.signals, self.scales)
                for each in dict.fromkeys([*passes[:2], passes[-1]])
            ]
            for passes in self.training.passes()
        ]
        """For each `backward()`, its first passes and its last."""
        self.all = [aim for passes in self.by_call for aim in passes]

    @cached_property
    def critics(self) -> LeafSet:
        """The last layers of the networks that are fitted to something which rises with the reward."""
        rewarded = (fit for aim in self.all for fit in aim.fits if fit.is_rewarded)
        return LeafSet.union(weights(layer) for fit in rewarded for layer in fit.predictions)

    @cached_property
    def _lagged(self) -> dict[Leaf, Leaf]:
        """Each parameter that is copied or blended into another, with that other."""
        written = {write.leaf: write for write in self.training.events(Write) if write.sources}
        copies = {leaf: copied_from(write) for leaf, write in written.items() if leaf and leaf.is_parameter}
        return {giver: leaf for leaf, giver in copies.items() if giver and leaf not in self.training.stepped}

    def copies_of(self, leaves: LeafSet) -> LeafSet:
        return LeafSet.of(copy for giver, copy in self._lagged.items() if giver in leaves)

    def chooses_between_twins(self, choice: Node) -> bool:
        """Whether its two operands are the outputs of two critics, or of their copies."""
        sides = [sources(each.nodes) for each in operands(choice)]
        heads = [LeafSet.union(map(weights, side)) for side in sides if side and all(map(is_layer, side))]
        if len(heads) != 2 or heads[0] & heads[1]:
            return False
        critics = self.critics | self.copies_of(self.critics)
        return all(head & critics for head in heads)

    def use(self, aim: Aim, node: Node) -> Use | None:
        """An update that really uses the gradient which a backward sends through a node."""
        return self.training.use_of(aim.backward, node.reach, node.guard)

    def follows(self, aim: Aim, use: Use) -> bool:
        """Whether an update certainly goes the way that the slopes say."""
        step, call = use.update, use.backward.site.node
        is_seeded = isinstance(call, ast.Call) and (
            any(keyword.arg in ("gradient", "grad_tensors") for keyword in call.keywords)
            or len(call.args) > (not isinstance(call.func, ast.Attribute) or _is_given_loss(use.backward))
        )
        changes = self.training.events(GradientWrite, use.backward.time, step.time)
        if is_seeded or any(each.op.rstrip("_") not in CLAMPS for each in changes):
            return False
        return isinstance(step, OptimizerStep) and _way_of(step) == aim.way


def _is_given_loss(backward: Backward) -> bool:
    """Whether the first argument is the loss, as in `accelerator.backward(loss)`."""
    call = backward.site.node
    names = {store.site.text for root in backward.roots for store in root.stores}
    first = call.args[0] if isinstance(call, ast.Call) and call.args else None
    return isinstance(first, ast.Name) and first.id in names and operation(backward.roots[0]) != "unknown"


def _way_of(step: OptimizerStep) -> int:
    """1 for one of PyTorch's optimizers, -1 if all its groups have `maximize` set, and 0 if we cannot tell."""
    optimizer = step.optimizer
    if type(optimizer) is not Instance or optimizer.cls.node is not None:
        return 0
    groups = holdings.alternatives(optimizer.attrs.get("param_groups"))
    settings = [each for group in groups if type(group) is List for each in group.elements]
    flags = [each.slots.get("maximize", False) if type(each) is Dict else None for each in settings]
    return all(flag is False for flag in flags) - all(flag is True for flag in flags)
