"""What a run logs. Each event happened on the paths where its `guard` holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.history import Kill
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance, Unknown, Value

if TYPE_CHECKING:
    from gradpath.autograd.faults import Cause, Fault


@dataclass(eq=False, slots=True)
class Event:
    site: Site
    time: int
    guard: Guard


class Suspicion(NamedTuple):
    """An earlier event has spoilt a node, if the backward needs what it freed or changed. That cannot be proved."""

    node: Node
    culprit: Event
    guard: Guard
    is_of_summary: bool
    """The node may not run. Otherwise it does, and may not have saved the tensor."""


@dataclass(eq=False, slots=True)
class Backward(Event):
    roots: tuple[Node, ...] = ()
    retains: Guard = NEVER
    creates_graph: bool = False
    functional: bool = False
    """`autograd.grad`, which returns the gradients and stores none."""
    reached: dict[Leaf, Guard] = field(default_factory=dict)
    """Where each leaf gets a gradient, given that the call happens."""
    doubtful: LeafSet = NO_LEAVES
    """The leaves that it reaches only through soft nodes."""
    handed: LeafSet = NO_LEAVES
    """The leaves that unseen code has had since the program last said whether they require grad."""
    nodes: list[Node] = field(default_factory=list)
    """The nodes that it walked, from the loss back."""
    faulty: bool = False
    """A node raised on some path. Whether that path can happen is for a rule to judge."""
    suspicions: list[Suspicion] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Write(Event):
    """An in-place change. It is in the log if it changes a leaf's values."""

    op: str = ""
    """`step`, `load_state_dict`, `setitem`, `data` (assigning to `.data`), `init`, or an operation such as `mul_`."""
    leaf: Leaf | None = None
    sources: tuple[Node, ...] = ()
    """What the new values were computed from."""
    assumption: str = ""
    unnoticed: str = ""
    """Why PyTorch counts no new version for it, if so. A backward then uses the new values without an error."""


@dataclass(eq=False, slots=True)
class NewOptimizer(Event):
    """An optimizer was made, or given another group."""

    optimizer: Value = None
    leaves: tuple[Leaf, ...] = ()
    complete: bool = True
    """We could see everything that it was given."""


@dataclass(eq=False, slots=True)
class OptimizerStep(Event):
    optimizer: Value = None
    leaves: tuple[Leaf, ...] = ()
    updated: dict[Leaf, Guard] = field(default_factory=dict)
    """Where each had a gradient."""
    assumption: str = ""


@dataclass(eq=False, slots=True)
class OwnStep(Event):
    """The `step` of an optimizer that the program defines has returned. What it did has events of its own."""

    optimizer: Value = None
    leaves: tuple[Leaf, ...] = ()


@dataclass(eq=False, slots=True)
class SchedulerStep(Event):
    optimizer: Value = None


@dataclass(eq=False, slots=True)
class Clear(Event):
    leaves: tuple[Leaf, ...] = ()
    drops: bool = True
    """It sets `.grad` to None, where the other kind fills the buffer with zeros."""
    owner: Value = None
    kills: Sequence[Kill] = ()
    """Where passes that were skipped may have dropped them too."""


@dataclass(eq=False, slots=True)
class Clip(Event):
    leaves: tuple[Leaf, ...] = ()
    limit: Value = None
    used_up: Site | None = None
    """If it was given a generator of these leaves that an optimizer had emptied: where that was made."""


@dataclass(eq=False, slots=True)
class GradientRead(Event):
    """`.grad` was read. `node` is the value, whose op is `grad`."""

    leaf: Leaf
    node: Node


@dataclass(eq=False, slots=True)
class GradientWrite(Event):
    """`.grad` was assigned (`op` is `assign`) or changed in place."""

    leaf: Leaf
    op: str
    sources: tuple[Node, ...]
    shares: Leaf | None = None
    """The leaf whose very buffer was assigned."""


@dataclass(eq=False, slots=True)
class WeightCopy(Event):
    """`load_state_dict`. Its single writes are logged too."""

    target: Value = None
    source: Value = None
    """The module whose own `state_dict()` it was given, if so."""


@dataclass(eq=False, slots=True)
class UnseenCall(Event):
    """`step`, `zero_grad` or the like was called on an object that we cannot see."""

    method: str = ""
    leaves: tuple[Leaf, ...] = ()
    """Those that the object was made from, if it was given them bare, as an optimizer is."""


@dataclass(eq=False, slots=True)
class Escape(Event):
    """Code that we cannot see ran here. It can act on what it has now, and not again until its next such event."""

    leaves: LeafSet = NO_LEAVES
    """Those that it has itself, or through a module or an optimizer. It may step, clear, write or freeze them."""
    reach: LeafSet = NO_LEAVES
    """Those behind the computed tensors that it has. It may send them gradient."""
    callee: Unknown | None = None
    """What was called. None if a model gave the tensors up, as to a hook or another process."""
    clears: bool = True
    """False for a wrapper's forward pass, an optimizer's step, and a part that was only taken out of a network."""
    optimizers: tuple[Instance, ...] = ()
    kept_since: Site | None = None
    """The earlier call from which an unseen object still has the leaves."""
    undecided: list[Fault[Cause]] = field(default_factory=list)
    """The later faults that do not happen if it froze, or thawed, what it had."""
