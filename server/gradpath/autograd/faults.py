"""What PyTorch would raise. A fault is logged and the run carries on, so that a second bug behind it shows."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeAlias, TypeVar

from gradpath.autograd.events import Backward, Write
from gradpath.autograd.graph import Node, Saved
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.refusals import Refusal
from gradpath.domain.guards import Guard
from gradpath.domain.sites import Site


@dataclass(frozen=True, slots=True)
class FreedGraph:
    """A backward needs what an earlier one freed."""

    earlier: Backward


@dataclass(frozen=True, slots=True)
class StaleSave:
    """A backward needs a saved tensor that has been written since."""

    saved: Saved
    write: Write

    @property
    def is_of_weights(self) -> bool:
        return self.saved.storage.leaf is not None or self.write.op == "load_state_dict"

    def is_result_of(self, node: Node) -> bool:
        return self.saved.node is node or any(edge.node is node for edge in self.saved.node.inputs)


@dataclass(frozen=True, slots=True)
class NoGraph:
    """A backward starts from a tensor that does not require grad."""


@dataclass(frozen=True, slots=True)
class PlainInput:
    """`autograd.grad` is asked for the gradient of a tensor that does not require grad."""


@dataclass(frozen=True, slots=True)
class UnusedInput:
    """`autograd.grad` is asked for leaves that it cannot reach."""

    leaves: LeafSet


@dataclass(frozen=True, slots=True)
class ReadByNumpy:
    reader: str
    """The conversion or function, in words."""


@dataclass(frozen=True, slots=True)
class MeetsArray:
    """An operator between a tensor and an array."""

    array: NumpyArray
    error: str


@dataclass(frozen=True, slots=True)
class LeafWritten:
    through_view: bool


@dataclass(frozen=True, slots=True)
class NonLeafParameter:
    """An optimizer is given a computed tensor."""


@dataclass(frozen=True, slots=True)
class GraphCopied:
    is_deepcopy: bool
    """Otherwise it is sent to another process."""
    is_collated: bool = False
    """A loader's worker stacks it in shared memory."""


class InferenceUse(Enum):
    TRAINED = auto()
    SAVED = auto()
    WRITTEN = auto()


@dataclass(frozen=True, slots=True)
class InferenceTensor:
    use: InferenceUse
    mode: Site | None
    """Where inference mode was entered."""


MissingGraph: TypeAlias = NoGraph | PlainInput | UnusedInput
NumpyUse: TypeAlias = ReadByNumpy | MeetsArray
NeedsGraph: TypeAlias = NumpyUse | LeafWritten | NonLeafParameter | GraphCopied
"""The faults that a tensor without a graph does not have."""
Cause: TypeAlias = (
    FreedGraph
    | StaleSave
    | MissingGraph
    | NumpyUse
    | LeafWritten
    | NonLeafParameter
    | GraphCopied
    | InferenceTensor
    | Refusal
)
_Cause = TypeVar("_Cause", bound=Cause, covariant=True)


@dataclass(frozen=True, eq=False)
class Fault(Generic[_Cause]):
    """PyTorch raises at `site` where `guard` holds."""

    site: Site
    time: int
    guard: Guard
    reached: Guard
    """Where the line runs at all."""
    cause: _Cause
    node: Node
    """The operation or value at fault."""
    backward: Backward | None = None
    route: tuple[Node, ...] = ()
    """From the loss back to `node`."""
    assumption: str = ""
    wrappers: tuple[Site, ...] = ()
    """As for a node."""

    @property
    def culprit(self) -> Backward | Write | None:
        """The earlier event that spoilt the graph."""
        cause = self.cause
        return cause.earlier if isinstance(cause, FreedGraph) else cause.write if isinstance(cause, StaleSave) else None
