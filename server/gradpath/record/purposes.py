"""Whether a value is meant to have no graph. That follows from what the value is, and from its role in the loss."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.operations import REDUCTIONS, last_layers, operation, weights
from gradpath.record.roles import Role
from gradpath.record.scores import Kind
from gradpath.record.training import Training

_SUMMARIES = REDUCTIONS | {"norm"}
_READ_OUTS = frozenset({"detach", "numpy", "item"})


class Cut(NamedTuple):
    way: list[Node]
    """From the cut forward to the part of the loss."""
    before: Node | None
    """The attached input of the cut, or None if grad mode was off."""
    leaves: LeafSet


class Quantity(Enum):
    """What has lost its graph."""

    WEIGHTS = auto()
    """A part of a network that learns: a parameter, or layers that torch itself ran with gradients off."""
    LIKELIHOOD = auto()
    """A log-probability, where the loss has no live one of the same network."""
    APPRAISAL = auto()
    """The verdict of a network that the loss does not train, such as a critic, where it has no live one."""
    OUTPUT = auto()
    """Any other result of a network."""
    DATA = auto()
    """An action that was drawn and read out, or what the program's `no_grad` keeps out of an optimizer's training."""


_GUIDES = frozenset({Role.INDEX, Role.TARGET, Role.REFERENCE})
_FILLS = {
    Quantity.WEIGHTS: frozenset[Role](),
    Quantity.LIKELIHOOD: _GUIDES,
    Quantity.APPRAISAL: _GUIDES | {Role.WEIGHT},
    Quantity.OUTPUT: _GUIDES | {Role.WEIGHT, Role.OFFSET},
    Quantity.DATA: _GUIDES | {Role.WEIGHT, Role.OFFSET, Role.DATA},
}
"""The roles that each can have as a constant. Nothing is a whole term of a loss for its value alone."""


def is_meant(training: Training, backward: Backward, cut: Cut, role: Role) -> bool:
    return role in _FILLS[quantity(training, backward, cut)]


def quantity(training: Training, backward: Backward, cut: Cut) -> Quantity:
    steps, before = [operation(node) for node in cut.way], cut.before
    if steps[0] == "sample" and not _READ_OUTS.isdisjoint(steps):
        return Quantity.DATA
    if before is None:
        return _without_gradients(training, cut)
    if (leaf := before.leaf) is not None and leaf not in training.reached and _SUMMARIES.isdisjoint(steps):
        return Quantity.WEIGHTS if training.networks.of_leaf[leaf].leaf_set & training.trained else Quantity.OUTPUT
    if training.scores.kind_of(before) is Kind.LOG_PROBABILITY:
        has_live = any(node.reach & cut.leaves and training.scores.of(node) for node in backward.nodes)
        return Quantity.OUTPUT if has_live else Quantity.LIKELIHOOD
    own = training.trained_by(backward) | cut.leaves
    appraisers = last_layers([before])
    is_appraisal = bool(appraisers) and not any(weights(layer) & own for layer in appraisers)
    has_live = any(weights(node) and not weights(node) & own for node in backward.nodes)
    return Quantity.APPRAISAL if is_appraisal and not has_live else Quantity.OUTPUT


def _without_gradients(training: Training, cut: Cut) -> Quantity:
    switch = cut.way[0].cut
    # A re-entrant checkpoint of plain data turns gradients off, and the program does not.
    if switch is not None and any(node.op == "checkpoint" and node.site.node is switch.node for node in cut.way):
        return Quantity.WEIGHTS
    optimizers = map(LeafSet.of, {step.leaves for step in training.events(OptimizerStep)})
    trains_the_rest = any(held & cut.leaves and held & training.reached for held in optimizers)
    return Quantity.DATA if trains_the_rest else Quantity.OUTPUT
