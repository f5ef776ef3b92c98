"""What one call does to autograd, and how several observations of it combine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

_Item = TypeVar("_Item", int, str)
_Answer = TypeVar("_Answer", bound=str)
ResultType = Literal["float", "int", "bool", "same"]
Alias = Literal["fresh", "view", "maybe", "self"]
ShapeRule = Literal["same", "broadcast", "reduce", "other"]


@dataclass(frozen=True)
class Behaviour:
    """Argument positions index the `kinds` that the caller asked about."""

    outputs: int = 1
    """1 for a tensor, n for a tuple of n, -1 for a sequence whose length varies, 0 for anything else."""
    fields: tuple[str, ...] = ()
    """The field names of a result such as `max`'s."""
    attached: tuple[bool, ...] = (False,)
    """Whether each output is differentiable. A sequence has one entry."""
    flows: tuple[int, ...] = ()
    """The arguments that receive gradient."""
    saves: tuple[int, ...] = ()
    """The arguments that were saved in every sample: change one in place, and backward raises."""
    saves_outputs: tuple[int, ...] = ()
    may_save: tuple[int, ...] = ()
    """The arguments that were saved in some samples only."""
    may_save_outputs: tuple[int, ...] = ()
    saves_state: tuple[str, ...] = ()
    """A layer's parameters and buffers, or a distribution's stored tensors, that were saved in every sample."""
    frees: bool = False
    """A second backward raised in every sample."""
    may_free: bool = False
    """A second backward raised in some samples only."""
    alias: Alias = "fresh"
    """fresh, view (shares the version counter of argument 0), maybe, or self (writes argument 0 and returns it)."""
    dtype: tuple[ResultType, ...] = ("same",)
    """For each output: float, int, bool, or same (it follows the operands, by type promotion)."""
    shape: ShapeRule = "other"
    """Of the first output: same as argument 0, broadcast of the tensor arguments, reduce over `dim`, or other."""
    single_node: bool = True
    """At most one of the graph nodes that the call records saves anything."""

    def renumbered(self, positions: Mapping[int, int]) -> Behaviour:
        """The same behaviour with its arguments moved, and without those that `positions` lacks."""

        def moved(old: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(sorted(positions[index] for index in old if index in positions))

        return replace(self, flows=moved(self.flows), saves=moved(self.saves), may_save=moved(self.may_save))


def merge(behaviours: Sequence[Behaviour]) -> Behaviour:
    """What holds for a call that acts like any one of `behaviours`. The first decides the form of the result."""
    first = behaviours[0]
    alike = [each for each in behaviours if each.outputs == first.outputs]
    saves = _in_all(each.saves for each in behaviours)
    saves_outputs = _in_all(each.saves_outputs for each in behaviours)
    frees = all(each.frees for each in behaviours)
    return Behaviour(
        outputs=first.outputs,
        fields=first.fields,
        attached=tuple(map(any, zip(*(each.attached for each in alike), strict=True))),
        flows=_in_any(each.flows for each in behaviours),
        saves=saves,
        saves_outputs=saves_outputs,
        may_save=_in_any((each.saves + each.may_save for each in behaviours), without=saves),
        may_save_outputs=_in_any((each.saves_outputs + each.may_save_outputs for each in alike), without=saves_outputs),
        saves_state=_in_all(each.saves_state for each in behaviours),
        frees=frees,
        may_free=not frees and any(each.frees or each.may_free for each in behaviours),
        alias=_agreed((each.alias for each in behaviours), "maybe"),
        dtype=tuple(_agreed(column, "same") for column in zip(*(each.dtype for each in alike), strict=True)),
        shape=_agreed((each.shape for each in behaviours), "other"),
        single_node=all(each.single_node for each in behaviours),
    )


def _in_all(groups: Iterable[tuple[_Item, ...]]) -> tuple[_Item, ...]:
    first, *rest = groups
    return tuple(sorted(set(first).intersection(*rest)))


def _in_any(groups: Iterable[tuple[int, ...]], without: tuple[int, ...] = ()) -> tuple[int, ...]:
    return tuple(sorted({item for group in groups for item in group}.difference(without)))


def _agreed(answers: Iterable[_Answer], otherwise: _Answer) -> _Answer:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else otherwise
