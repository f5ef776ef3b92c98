"""What a finished run can still tell about the libraries' objects: modules, arrays, distributions and unknowns."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TypeGuard, cast

from gradpath.autograd.graph import Leaf, Node, Tensor
from gradpath.autograd.types import DType, TensorType
from gradpath.domain import reasons
from gradpath.domain.integers import Number
from gradpath.domain.sites import Site
from gradpath.domain.values import ABSENT, Foreign, Instance, Origin, State, Unknown, Value
from gradpath.results import BlockerKind

MODULE = "torch.nn.Module"
OPTIMIZER = "torch.optim.Optimizer"


def is_module(value: Value) -> TypeGuard[Instance]:
    if type(value) is not Instance:
        return False
    return value.cls.inherits(MODULE) or (value.cls.opaque and value.cls.find("forward") is not ABSENT)


def is_optimizer(value: Value) -> TypeGuard[Instance]:
    return type(value) is Instance and value.cls.inherits(OPTIMIZER)


def is_standard(value: Unknown) -> bool:
    """Whether it comes from a part of torch, or of Python's own library, that has no model."""
    why = reasons.of_label(value.label)
    package = why.subject.partition(".")[0] if why.kind is BlockerKind.UNMODELLED else ""
    return package == "torch" or package in sys.stdlib_module_names


class NumpyArray(Foreign):
    """Certainly an ndarray. Whatever may be a scalar is plain unknown data instead."""

    type_names = ("numpy.ndarray",)
    is_data = True
    version = 0
    """When it was last changed in place."""

    def __init__(self, site: Site, time: int, typed: TensorType, sources: tuple[Node, ...]) -> None:
        self.site, self.time, self.type, self.sources = site, time, typed, sources
        self.stores: list[tuple[Site, Value]] = []

    @property
    def shape(self) -> tuple[Number, ...] | None:
        return self.type.shape

    @property
    def dtype(self) -> DType | None:
        return self.type.dtype

    def provenance(self) -> tuple[Node, ...]:
        return self.sources


@dataclass
class Distribution(State):
    """The `Instance.state` of a distribution."""

    has_rsample: bool


def tensor_behind(value: Value) -> Tensor | None:
    """The tensor that stands for an unknown which the program has used as one."""
    return value.proxy if type(value) is Unknown and isinstance(value.proxy, Tensor) else None


def presumed_weights(value: Value) -> Leaf | None:
    """The one leaf that stands for all the weights of an unknown which the program has used as a network."""
    weights = value.hidden_state if type(value) is Unknown else None
    # An in-place write can give the tensor a history, so that its node is no leaf any more. Its memory stays.
    return weights.storage.leaf if isinstance(weights, Tensor) else None


def as_nodes(origins: tuple[Origin, ...]) -> tuple[Node, ...]:
    """The interpreter hands provenance back as it got it, and only autograd makes any."""
    return cast("tuple[Node, ...]", origins)
