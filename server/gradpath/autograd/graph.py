"""Tensors, their memory, and the graph of how they were computed."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.types import UNKNOWN_TYPE, Axis, Crossing, Device, DType, TensorType
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.integers import Number
from gradpath.domain.sites import Site
from gradpath.domain.values import Arguments, Content, Foreign, Instance, Unknown, Value

if TYPE_CHECKING:
    from gradpath.autograd.events import Backward, Write


class Signal(Enum):
    """A result of an environment's step."""

    OBSERVATION = auto()
    REWARD = auto()
    TERMINATION = auto()
    TRUNCATION = auto()


class Edge(NamedTuple):
    node: Node
    present: Guard
    """Where this is an input at all."""
    flows: Guard
    """Where gradient flows back along it."""
    position: int
    """Which argument of the operation it is, or -1 for a layer's own parameter or buffer."""


class Saved(NamedTuple):
    storage: Storage
    version: int
    """How many writes the storage had seen."""
    guard: Guard
    node: Node


class Store(NamedTuple):
    """A value was put in an object or a container, or (`holder` is None) bound to a name."""

    site: Site
    holder: Value
    time: int
    guard: Guard
    key: Hashable
    """The index or the hashed key that it was put under. None if it was added, or has a name."""


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One state of one tensor. Every operation makes a node, so the edges also show where gradient does not flow."""

    op: str
    """A name from the operation table, such as `__mul__`, `Linear` or `Normal.log_prob`, or one of our own:
    `leaf`, `constant`, `unknown`, `output` (one of several results), `pick` (it differs by path), `summary`,
    `setitem`, `rebase` (a view and its base follow each other's writes), `grad`, `forward` (an unseen network).
    """
    site: Site
    time: int
    guard: Guard
    inputs: tuple[Edge, ...]
    wrappers: tuple[Site, ...] = ()
    """The unseen decorators and context managers around it, any of which may have switched the grad mode."""
    type: TensorType = UNKNOWN_TYPE
    """That of its result, or of the first of several."""
    along: Axis | None = None
    """The axis of its operand that it reduced, normalised or gathered along."""
    crossing: Crossing | None = None
    """Set if it paired each sample of one operand with each of the other."""
    attached: Guard = NEVER
    """Where the result has a `grad_fn`."""
    opaque: str = ""
    """Why it may have a graph that we cannot see. Empty if it cannot."""
    cut: Site | None = None
    """Where grad mode was switched off, if that is what kept an attached input from flowing."""
    leaf: Leaf | None = None
    reach: LeafSet = NO_LEAVES
    """The leaves that its gradient reaches on some path."""
    influence: LeafSet = NO_LEAVES
    """The leaves that its value was computed from, also through cuts."""
    saved: tuple[Saved, ...] = ()
    perhaps_saved: tuple[Saved, ...] = ()
    """What PyTorch saves for some shapes or options only."""
    frees: Guard = NEVER
    """Where a backward through it releases something that a second one needs."""
    freed: tuple[tuple[Guard, Backward], ...] = ()
    single: bool = True
    """It is one node in PyTorch too. Of one that is several, a backward with `inputs=` may run only some."""
    frees_towards: Callable[[int], bool] | None = None
    """For one that is several: whether those on the way to the argument at a position release something."""
    is_reentrant: bool = False
    """It runs a whole backward of its own, so it cannot be asked for some gradients only."""
    soft: bool = False
    """Gradient may flow on through it, but nothing can be proved about the graph behind it."""
    assumption: str = ""
    """What we took for granted in making it."""
    has_constant: bool = False
    """One of its operands is a known number, however the program spells it."""
    stores: tuple[Store, ...] = ()
    escaped: bool = False
    owner: Instance | Unknown | None = None
    """The layer, distribution or unseen network that the operation belongs to."""
    gradient_of: Leaf | None = None
    """For a `grad` node: the leaf whose gradient was read."""
    compiled_into: Node | None = None
    """For one of several results of compiled code: the node that a backward through any of them runs."""
    arguments: Arguments | None = None
    """What the operation was given, in the order of its edges' positions. Only this has its numbers and flags."""
    computes: str = ""
    """For an `unknown` node: the operation on plain data that it stands for."""
    signal: Signal | None = None
    """For an `unknown` node: the result of an environment that it is."""
    in_training: Guard | None = None
    """For a layer: where it was in training mode."""


class Presence(NamedTuple):
    """On `path`, a leaf has a gradient where `present` holds. Elsewhere `earlier` tells."""

    path: Guard
    present: Guard
    earlier: Presence | None


@dataclass(eq=False, slots=True)
class Leaf:
    """A tensor that can accumulate gradients: a parameter, or one that was told to require grad."""

    index: int
    """Its place among the run's leaves."""
    tensor: Tensor
    node: Node
    gradient: Presence | None = None
    """Where `.grad` is set. None until it first is."""
    owner: Value = None
    """The module that it was first set on, or the unknown that it stands for."""
    name: str = ""
    is_parameter: bool = False
    copy_of: Leaf | None = None
    presumed: bool = False
    """It stands for all the weights of a network that we cannot see."""
    escaped: bool = False


class Storage:
    """Memory with one version counter."""

    __slots__ = ("gradient_of", "inference", "leaf", "made", "writes")

    def __init__(self, made: Site | None = None, inference: Guard = NEVER) -> None:
        self.writes: list[Write] = []
        self.inference = inference
        self.made = made
        """For an inference tensor, where the mode was entered."""
        self.leaf: Leaf | None = None
        """The leaf whose values it holds. `.data` has the leaf's memory under a version counter of its own."""
        self.gradient_of: Leaf | None = None


@dataclass(eq=False, repr=False, slots=True)
class Tensor(Foreign):
    node: Node
    storage: Storage
    type: TensorType
    born: Guard
    """The path that made it."""
    trainable: Guard = NEVER
    """Where it is a leaf that requires grad."""
    base: Tensor | None = None
    """What it is a differentiable view of."""
    follows: Node | None = None
    """The state of its base when its own node was made."""
    arms: tuple[tuple[Guard, Tensor], ...] = ()
    """If it is one of several tensors depending on the path: those."""
    dense: bool = True
    """Known to be contiguous, so that reshaping it gives a view."""
    attrs: dict[str, Content] | None = None
    """The attributes that the program has set on it."""
    comparison: tuple[str, Value, Value] | None = None
    """If it is the result of one: the operator, and the operands as numbers."""
    question: tuple[int, Hashable] | None = None
    """If it was read off another tensor: its own version then, and a key that is equal for the same reading."""
    is_random: bool = False
    """It holds whole numbers that were drawn at random."""
    retains_grad: bool = False
    is_retyped: bool = False
    """Its type was changed in place, so a join that has it as an arm is out of date."""

    is_tracked = True

    @property
    def shape(self) -> tuple[Number, ...] | None:
        return self.type.shape

    @property
    def dtype(self) -> DType | None:
        return self.type.dtype

    @property
    def device(self) -> Device:
        return self.type.device

    @property
    def is_data(self) -> bool:
        return not any(
            real.node.attached
            or real.node.leaf
            or real.storage.leaf
            or real.storage.gradient_of
            or real.storage.inference
            for _, real in self.variants()
        )

    def variants(self) -> tuple[tuple[Guard, Tensor], ...]:
        return self.arms or ((ALWAYS, self),)

    def provenance(self) -> tuple[Node, ...]:
        return tuple(tensor.node for _, tensor in self.arms) or (self.node,)
