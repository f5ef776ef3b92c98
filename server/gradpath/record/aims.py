"""What each loss of a run aims at, in terms of the environment. Get it as `recording.view(Aims)`."""

from __future__ import annotations

import ast
from functools import cached_property

from gradpath.autograd.events import Backward, GradientWrite, OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.values import Dict, Instance, List
from gradpath.record import holdings
from gradpath.record.backups import Fit, fits
from gradpath.record.comparisons import Comparison, comparisons
from gradpath.record.ledger import Use
from gradpath.record.operations import CLAMPS, is_layer, operation, weights
from gradpath.record.recording import Recording
from gradpath.record.regressions import regressions
from gradpath.record.scales import Scale, Scales
from gradpath.record.signals import Signals
from gradpath.record.slopes import Slope, slopes
from gradpath.record.training import Training


class Aim:
    """One pass through a backward. Each view of it is worked out on first use."""

    def __init__(self, backward: Backward, signals: Signals, scales: Scales) -> None:
        self.backward, self._signals, self._scales = backward, signals, scales

    @cached_property
    def slopes(self) -> list[Slope]:
        return slopes(self.backward, self._signals)

    @cached_property
    def fits(self) -> list[Fit]:
        return [fit for each in regressions(self.backward.nodes) for fit in fits(each, self._signals)]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return list(comparisons(self.backward, self._scales))

    @cached_property
    def scores(self) -> list[Slope]:
        """The probabilities of taken actions that are weighted by the reward, or their logarithms."""
        weighted = ((slope, self._scales.of([slope.node])) for slope in self.slopes if slope.weight)
        return [slope for slope, scaled in weighted if scaled and slope.node in scaled.picks]

    def is_plain_probability(self, score: Slope) -> bool:
        scaled = self._scales.of([score.node])
        return scaled is not None and scaled.scale is Scale.PROBABILITY and not score.is_transformed

    def estimates(self, critics: LeafSet) -> list[Slope]:
        """The outputs of critics that are terms of the loss, and are computed from another network's output."""
        outputs = (slope for slope in self.slopes if not slope.weight and is_layer(slope.node))
        return [slope for slope in outputs if weights(slope.node) & critics]


class Aims:
    def __init__(self, recording: Recording) -> None:
        self.training = recording.view(Training)
        self.signals, self.scales = Signals(), Scales()
        self.by_call = [
            [Aim(each, self.signals, self.scales) for each in dict.fromkeys([*passes[:2], passes[-1]])]
            for passes in self.training.passes()
        ]
        """For each `backward()`, its first passes and its last."""
        self.all = [aim for passes in self.by_call for aim in passes]

    @cached_property
    def critics(self) -> LeafSet:
        """The last layers of the networks that are fitted to something which rises with the reward."""
        rewarded = (fit for aim in self.all for fit in aim.fits if fit.is_rewarded)
        return LeafSet.union(weights(layer) for fit in rewarded for layer in fit.predictions)

    def use(self, aim: Aim, node: Node) -> Use | None:
        """An update that really uses the gradient which a backward sends through a node."""
        return self.training.use_of(aim.backward, node.reach, node.guard)

    def descends(self, use: Use) -> bool:
        """Whether an update certainly goes down the loss as it is written."""
        step, call = use.update, use.backward.site.node
        is_seeded = isinstance(call, ast.Call) and (
            any(keyword.arg in ("gradient", "grad_tensors") for keyword in call.keywords)
            or len(call.args) > (not isinstance(call.func, ast.Attribute) or _is_given_loss(use.backward))
        )
        changes = self.training.events(GradientWrite, use.backward.time, step.time)
        if is_seeded or any(each.op.rstrip("_") not in CLAMPS for each in changes):
            return False
        return isinstance(step, OptimizerStep) and minimises(step)


def _is_given_loss(backward: Backward) -> bool:
    """Whether the first argument is the loss, as in `accelerator.backward(loss)`."""
    call = backward.site.node
    names = {store.site.text for root in backward.roots for store in root.stores}
    first = call.args[0] if isinstance(call, ast.Call) and call.args else None
    return isinstance(first, ast.Name) and first.id in names and operation(backward.roots[0]) != "unknown"


def minimises(step: OptimizerStep) -> bool:
    """Whether it is one of PyTorch's optimizers, and no group of it may have `maximize` set."""
    optimizer = step.optimizer
    if type(optimizer) is not Instance or optimizer.cls.node is not None:
        return False
    groups = holdings.alternatives(optimizer.attrs.get("param_groups"))
    settings = [each for group in groups if type(group) is List for each in group.elements]
    return bool(settings) and all(
        type(each) is Dict and each.slots.get("maximize", False) is False for each in settings
    )
