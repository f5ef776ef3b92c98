"""The meaning of `gradpath.intrinsics`."""

from __future__ import annotations

from gradpath.autograd.graph import Tensor
from gradpath.domain.values import ABSENT, Arguments, Dict, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.config.settings import setting
from gradpath.models.operands import operand
from gradpath.models.tables import Behaviour
from gradpath.models.torch import escapes
from gradpath.models.torch.call import Call

_MODULE = "gradpath.intrinsics"


def _listed(vm: Machine, value: Value) -> Value:
    """`operand` looks into lists only, and a stub passes on `kwargs` and `parameters()` too."""
    if type(value) is Dict:
        return List(vm, api.dict_view(vm, value, "values"))
    return api.collect(vm, value) if isinstance(value, (api.Stream, api.Generator)) else value


@api.function(_MODULE, "tensor", whole=True)
def _tensor(vm: Machine, arguments: Arguments) -> Value:
    autograd = api.autograd_of(vm)
    operands = [found for value in arguments.positional if (found := operand(autograd, _listed(vm, value)))]
    if not operands:
        result = autograd.constant()
    else:
        every = tuple(range(len(operands)))
        saves = arguments.get(None, "saves") is True
        behaviour = Behaviour(attached=(True,), flows=every, saves=every * saves, frees=saves, single_node=False)
        name = vm.frame.function.name if vm.frame.function else "tensor"
        result = Call(autograd, name, operands, lambda _: behaviour).output(0)
    result.dense = False
    return result


@api.function(_MODULE, "unknown", whole=True)
def _unknown(vm: Machine, arguments: Arguments) -> Value:
    why = arguments.get(0, "why")
    return escapes.call(vm, Unknown(why if isinstance(why, str) else ""), Arguments(arguments.positional[1:]))


@api.function(_MODULE, "derived")
def _derived(vm: Machine, arguments: Arguments) -> Value:
    why, source = arguments.get(0, "why"), arguments.get(1, "source")
    if type(source) is Unknown:
        return source
    return Unknown(
        why if isinstance(why, str) else "", sources=source.provenance() if isinstance(source, Tensor) else ()
    )


@api.function(_MODULE, "defines")
def _defines(vm: Machine, arguments: Arguments) -> Value:
    value, name = arguments.get(0, "value"), arguments.get(1, "name")
    return type(value) is Instance and isinstance(name, str) and value.cls.find(name) is not ABSENT


@api.function(_MODULE, "setting")
def _setting(vm: Machine, arguments: Arguments) -> Value:
    name = arguments.get(0, "name")
    return setting(vm, f"`{name}`" if isinstance(name, str) else "a setting", arguments.get(1, "default"))


api.define(_MODULE, "data", api.reads, whole=True)
api.define(_MODULE, "is_known", lambda vm, given: type(given.get(0, "value")) is not Unknown)
