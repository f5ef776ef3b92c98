"""Sample calls, and the experiments that every operation and layer goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradpath.models.tables.behaviour import Behaviour, merge
from tools.probe.observe import Refused, Trial, alias_of, category, observe, tensors_in

MAX_ELEMENTS = 20_000
# With more differentiable arguments than this, only none, all, each alone and all but each require grad.
MAX_EXHAUSTIVE = 4


@dataclass(frozen=True, eq=False)
class Sample:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]

    def with_values(self, values: Sequence[Any]) -> Sample:
        count = len(self.args)
        return Sample(tuple(values[:count]), dict(zip(self.kwargs, values[count:], strict=True)))

    def replacing(self, position: int, value: object) -> Sample:
        return self.with_values([value if index == position else old for index, old in enumerate(self.values)])

    def converted(self, convert: Callable[[Tensor], Tensor]) -> Sample:
        return self.with_values([_map_tensors(convert, value) for value in self.values])

    @property
    def degenerate(self) -> bool:
        """Empty, complex and sparse tensors, and a 0-d first argument, take paths that training code does not."""
        if self.args and isinstance(self.args[0], Tensor) and self.args[0].ndim == 0:
            return True
        return any(is_unusual(tensor) or tensor.is_complex() for tensor in tensors_in(self.values))


def call(*args: Any, **kwargs: Any) -> Sample:
    return Sample(args, kwargs)


def is_unusual(tensor: Tensor) -> bool:
    return tensor.layout != torch.strided or not 0 < tensor.numel() <= MAX_ELEMENTS


def _map_tensors(convert: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, Tensor):
        return convert(value)
    return [_map_tensors(convert, item) for item in value] if any(True for _ in tensors_in(value)) else value


def kind_of(value: object, attached: bool = False) -> str:
    if isinstance(value, Tensor):
        return "g" if attached else "t"
    if any(True for _ in tensors_in(value)):
        return "G" if attached else "T"
    return "n" if value is None else "s"


def subsets(items: Sequence[int]) -> Iterator[frozenset[int]]:
    """The combinations of arguments that are made to require grad."""
    count = len(items)
    for size in range(count + 1) if count <= MAX_EXHAUSTIVE else (0, 1, count - 1, count):
        yield from map(frozenset, combinations(items, size))


def fresh_copy(tensor: Tensor, leaves: list[Tensor] | None) -> Tensor:
    """A copy that no other call has seen. Given `leaves`, it is computed from a new leaf, so it may be written."""
    if leaves is None or not tensor.is_floating_point():
        return tensor.detach().clone()
    leaves.append(tensor.detach().requires_grad_())
    return leaves[-1].clone()


@dataclass(frozen=True)
class Seen:
    """What one sample did, with one choice of the arguments that require grad."""

    kinds: Mapping[int, str]
    behaviour: Behaviour
    shapes: frozenset[str]
    """Every shape rule that fits. One sample cannot tell them apart."""
    sequence: bool
    """The result is a plain tuple or list."""


@dataclass(frozen=True, eq=False)
class Experiment:
    function: Callable[..., object]
    sample: Sample
    slots: Sequence[int]
    """The slot of each of the sample's values."""
    parameters: Mapping[str, int] = field(default_factory=dict)
    state: Mapping[str, Tensor] = field(default_factory=dict)

    def run(self, attached: frozenset[int] = frozenset(), *, whole_lists: bool = True) -> Trial:
        leaves: dict[int, list[Tensor]] = {slot: [] for slot in attached}

        def prepared(slot: int, value: object) -> object:
            mine = leaves.get(slot)
            return _map_tensors(lambda tensor: fresh_copy(tensor, mine if whole_lists or not mine else None), value)

        values = [prepared(slot, value) for slot, value in zip(self.slots, self.sample.values, strict=True)]
        arguments = {slot: list(tensors_in(value)) for slot, value in zip(self.slots, values, strict=True)}
        sample = self.sample.with_values(values)
        try:
            result = self.function(*sample.args, **sample.kwargs)
        except Exception as error:
            raise Refused(str(error)) from error
        if result is NotImplemented or any(map(is_unusual, tensors_in(result))):
            raise Refused("the result is degenerate")
        return Trial(result, arguments, leaves, self.state, any(each._version for each in arguments.get(0, ())))

    def observations(self) -> list[Seen]:
        """One for each combination of arguments that require grad. The last has the most. Raises `Refused`."""
        plain = self.run()
        shapes = self._shapes(plain)
        sequence = type(plain.result) in (tuple, list) and bool(plain.outputs)
        values = dict(zip(self.slots, self.sample.values, strict=True))
        floats = [slot for slot, value in values.items() if any(map(Tensor.is_floating_point, tensors_in(value)))]
        if len(floats) > MAX_EXHAUSTIVE:
            floats = [slot for slot in floats if self._may_require_grad(slot)]
        variants = self._variants(plain)
        found = []
        for attached in subsets(floats):
            kinds = {slot: kind_of(value, slot in attached) for slot, value in values.items()}
            with suppress(Refused):
                behaviour = self._observe(attached, "G" in kinds.values())
                found.append(Seen(kinds, _widened(behaviour, kinds, floats, variants), shapes, sequence))
        if not found:
            raise Refused("no combination can be differentiated")
        return found

    def _may_require_grad(self, slot: int) -> bool:
        try:
            self.run(frozenset({slot}))
        except Refused:
            return False
        return True

    def _observe(self, attached: frozenset[int], has_lists: bool) -> Behaviour:
        whole = observe(lambda: self.run(attached))
        return merge([whole, observe(lambda: self.run(attached, whole_lists=False))]) if has_lists else whole

    def _variants(self, plain: Trial) -> dict[str, Trial]:
        """The same call on other dtypes and layouts, which decide whether it aliases and what dtype it returns."""
        main = "float" if any(map(Tensor.is_floating_point, tensors_in(self.sample.values))) else "exact"
        conversions: dict[str, Callable[[Tensor], Tensor]] = {
            "double": lambda tensor: tensor.double() if tensor.is_floating_point() else tensor,
            "transposed": lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1),
            "retyped": lambda tensor: (
                (tensor.long() if tensor.is_floating_point() else tensor)
                if main == "float"
                else (tensor.long() if tensor.dtype == torch.bool else tensor.bool())
            ),
        }
        samples = {name: self.sample.converted(convert) for name, convert in conversions.items()}
        if any(isinstance(value, float) for value in self.sample.values):
            whole = [2 if isinstance(value, float) else value for value in samples["retyped"].values]
            samples["whole numbers"] = self.sample.with_values(whole)
        variants = {}
        for name, sample in samples.items():
            with suppress(Refused):
                variant = replace(self, sample=sample).run()
                if len(variant.outputs) == len(plain.outputs):
                    variants[name] = variant
        return variants

    def _shapes(self, trial: Trial) -> frozenset[str]:
        """The shape rules that fit. Where operands of one shape make `same` and `broadcast` alike, one is enlarged."""
        fitting = self._fitting(trial)
        tensors = [(position, value) for position, value in enumerate(self.sample.values) if isinstance(value, Tensor)]
        if len(tensors) < 2 or not fitting & {"same", "broadcast"}:
            return fitting
        rank = max(tensor.ndim for _, tensor in tensors)
        for position, tensor in tensors[1:]:
            larger = tensor.expand(2, *(1,) * (rank - tensor.ndim), *tensor.shape)
            other = replace(self, sample=self.sample.replacing(position, larger))
            with suppress(Refused):
                return fitting & other._fitting(other.run())
        return fitting - {"broadcast"}

    def _fitting(self, trial: Trial) -> frozenset[str]:
        values = dict(zip(self.slots, self.sample.values, strict=True))
        if not trial.outputs:
            return frozenset()
        shape = tuple(trial.outputs[0].shape)
        first = values.get(0)
        fitting = set()
        if not any(kind_of(value) == "T" for value in values.values()):
            operands = [tensor.shape for tensor in tensors_in(self.sample.values)]
            with suppress(ValueError):
                if operands and np.broadcast_shapes(*operands) == shape:
                    fitting.add("broadcast")
        if isinstance(first, Tensor):
            dim, keepdim = (values.get(self.parameters.get(name, -1)) for name in ("dim", "keepdim"))
            fitting.update(["same"] * (first.shape == shape), ["reduce"] * (_reduced(first, dim, keepdim) == shape))
        return frozenset(fitting)


def _reduced(tensor: Tensor, dim: object, keepdim: object) -> tuple[int, ...] | None:
    # A boolean in this position is the `unbiased` of `std` and `var`.
    if dim is None or isinstance(dim, bool) or (isinstance(dim, list | tuple) and not dim):
        dim = list(range(tensor.ndim))
    dims: Sequence[Any] = dim if isinstance(dim, list | tuple) else [dim]
    if not all(isinstance(each, int) for each in dims):
        return None
    gone = {each % max(tensor.ndim, 1) for each in dims}
    return tuple(1 if axis in gone else size for axis, size in enumerate(tensor.shape) if keepdim or axis not in gone)


def _widened(
    behaviour: Behaviour, kinds: Mapping[int, str], floats: Sequence[int], variants: Mapping[str, Trial]
) -> Behaviour:
    """Make `alias` and `dtype` hold for other dtypes and layouts than the sample's."""
    # A tensor that requires grad is never an integer one.
    names = ("double", "transposed") if kinds.get(0) == "g" else ("double", "transposed", "retyped")
    possible = [variants[name] for name in names if name in variants]
    alias = behaviour.alias if all(alias_of(trial) == behaviour.alias for trial in possible) else "maybe"
    dtype = behaviour.dtype
    for name in ("retyped", "whole numbers"):
        if name in variants and (0 in floats or not any(behaviour.attached)):
            others = map(category, variants[name].outputs)
            dtype = tuple(own if own == other else "same" for own, other in zip(dtype, others, strict=True))
    return replace(behaviour, alias=alias, dtype=dtype)
