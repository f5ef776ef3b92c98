"""The types of what distributions give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import UNKNOWN_TYPE, TensorType
from gradpath.domain.values import Arguments, Instance, List, Value, scalar_of
from gradpath.models import api, shapes
from gradpath.models.api import Machine
from gradpath.models.shape_table.calls import Argument


class _Described(NamedTuple):
    parameters: TensorType
    options: Mapping[str, Argument]


@api.per_run
def _described(vm: Machine) -> dict[Instance, _Described]:
    return {}


def construct(
    vm: Machine, this: Instance, family: str, given: Mapping[str, Value], arguments: Arguments
) -> shapes.Typed:
    """Gives the type of its parameters together."""
    typed = shapes.infer(vm, family, Arguments((), dict(given)))
    validates = None if arguments.get(None, "validate_args") is None and len(arguments.positional) < 3 else False
    _described(vm)[this] = _Described(typed.result(), {"family": family, "validate_args": validates})
    return typed


def member(vm: Machine, this: Instance, name: str, arguments: Arguments) -> shapes.Typed:
    described = _described(vm).get(this)
    if described is None:
        return shapes.Typed([UNKNOWN_TYPE])
    call = shapes.make_call(vm, f"distribution.{name}", arguments, described.options)
    call.positional = [described.parameters, *call.positional]
    return shapes.apply(vm, call)


def divergence(vm: Machine, arguments: Arguments) -> TensorType:
    """It has the batch shape of both, as their entropies have."""
    given = [each for each in arguments.values() if type(each) is Instance and each in _described(vm)]
    if len(given) != 2:
        return UNKNOWN_TYPE
    call = shapes.make_call(vm, "__add__", Arguments())
    call.positional = [member(vm, each, "entropy", Arguments()).result() for each in given]
    return shapes.apply(vm, call).result()


def transformed(vm: Machine, inner: Value, transforms: Value) -> TensorType:
    """A transform that was given no arguments, or only numbers, works element by element."""
    steps = vm.contents(transforms) if type(transforms) is List else [transforms]
    held = [vm.read(each.attrs.get("arguments")) if type(each) is Instance else None for each in steps]
    is_pointwise = all(type(each) is List and all(map(scalar_of, each.elements)) for each in held)
    return inner.type if isinstance(inner, Tensor) and is_pointwise else UNKNOWN_TYPE
