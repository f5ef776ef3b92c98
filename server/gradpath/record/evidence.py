"""What each silent rule has found, as far as its fixes need to know."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from gradpath.autograd.events import Backward, Clear, Clip, NewOptimizer, OptimizerStep
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.domain.values import Dict, List
from gradpath.record.ledger import Update


class CutGradient(NamedTuple):
    backward: Backward
    cut: Node
    """The first node without the graph."""


class UntrainedParameters(NamedTuple):
    backward: Backward
    leaves: list[Leaf]
    cause: NewOptimizer | List | Dict | None
    """The optimizer that holds them and never steps, or else the container that hides them from `parameters()`."""
    stepping: NewOptimizer | None
    """The optimizer that steps after the backward."""


class AttachedTarget(NamedTuple):
    regression: Node
    target: Node | None
    """The operand to detach, or None where target and prediction are mixed in one sum."""
    estimates: list[Node]


class AttachedWeight(NamedTuple):
    """`factor` is to be detached in `product` only."""

    product: Node
    factor: Node
    estimate: Node
    """The network's output from which the factor has its graph."""


class AttachedOldPolicy(NamedTuple):
    ratio: Node
    old: Node
    pick: Node
    """The `log_prob` or `gather` that `old` comes from."""


class OwnSample(NamedTuple):
    sample: Node
    """The `rsample`, or the addition that stands for one."""
    log_prob: Node


class StaleGradients(NamedTuple):
    backward: Backward
    first: Update
    """After it the gradients of `leaves` are not cleared."""
    leaves: LeafSet


class DiscardedGradients(NamedTuple):
    backward: Backward
    clear: Clear
    update: Update
    accumulates: bool
    """Other passes through the backward are used, so the clear belongs after the update."""


class CrossedGradients(NamedTuple):
    stray: Backward
    """It is there to train `meant`, and also leaves gradients in `crossed`."""
    meant: LeafSet
    crossed: LeafSet
    own: Backward
    step: OptimizerStep
    clear: Clear | None
    """The last one of the crossed leaves before the stray backward."""


class ClipMistake(Enum):
    TOO_EARLY = auto()
    TOO_LATE = auto()
    OTHER_NETWORK = auto()
    EMPTY_GENERATOR = auto()


class IneffectiveClip(NamedTuple):
    """The clip belongs between `backward` and `update`, if there are such."""

    clip: Clip
    mistake: ClipMistake
    backward: Backward | None
    update: Update | None


class AliasedTarget(NamedTuple):
    alias: Site | None
    """The assignment target that gives the network a second name."""
    snapshot: Node | None
    """The `state_dict`, if the source is an old one that was never copied."""


class GraphLeak(NamedTuple):
    node: Node
    """The value that is stored, or the link of a chain that takes in the one before."""
    is_chain: bool = False
    added: Node | None = None
    """The input of that link that brings a new graph. A recurrent state has none."""


class NeedlessGraph(NamedTuple):
    backward: Backward
    node: Node
    """The last attached value that leads only to weights which nothing trains."""
