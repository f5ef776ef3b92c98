"""The modules that only hold or wrap others, such as `Sequential`."""

from __future__ import annotations

from functools import partial
from itertools import groupby

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE, is_module
from gradpath.autograd.refusals import Problem
from gradpath.domain.guards import NEVER, Basis
from gradpath.domain.values import Arguments, Dict, Instance, List, Segment, Unknown, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine
from gradpath.models.torch import registries


def _hold_list(vm: Machine, module: Instance, arguments: Arguments) -> None:
    given = next(iter(arguments.values()), None)
    module.payload = List(vm, []) if given is None else api.collect(vm, given)


def _hold_dict(vm: Machine, module: Instance, arguments: Arguments) -> None:
    module.payload = api.make_dict(vm, Arguments(arguments.values()))


def _as_parameter(vm: Machine, module: Instance, value: Value) -> Value:
    """A container of parameters wraps a plain tensor in a new one."""
    is_plain = isinstance(value, Tensor) and not any(
        real.node.leaf and real.node.leaf.is_parameter for _, real in value.variants()
    )
    parameter = api.call_library(vm, "torch.nn.Parameter", value) if is_plain else value
    if isinstance(parameter, Tensor) and (leaf := parameter.node.leaf) and leaf.owner is None:
        leaf.owner = module
    return parameter


def _hold_parameter_list(vm: Machine, module: Instance, arguments: Arguments) -> None:
    _hold_list(vm, module, arguments)
    if type(held := module.payload) is List:
        module.payload = List(vm, api.changed_entries(vm, held, partial(_as_parameter, vm, module)))


def _append_parameter(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    api.call_method(vm, module.payload, "append", _as_parameter(vm, module, arguments.get(0, "value")))
    return module


def _set_parameter(vm: Machine, module: Instance, arguments: Arguments) -> None:
    api.set_item(vm, module.payload, arguments.get(0), _as_parameter(vm, module, arguments.get(1)))


def _hold_parameter_dict(vm: Machine, module: Instance, arguments: Arguments) -> None:
    _hold_dict(vm, module, arguments)
    if type(held := module.payload) is Dict:
        for guard, key, value in api.dict_items(vm, held):
            if (parameter := _as_parameter(vm, module, value)) is not value:
                vm.under(guard, partial(api.dict_put, vm, held, key, parameter))


def _held_by_name(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    name = arguments.get(0)
    present, value = api.dict_find(vm, module.payload, name) if type(module.payload) is Dict else (NEVER, None)
    return value if present else Unknown(f"nothing in sight sets `.{name!s}`", Basis.UNSEEN)


def _sequential(vm: Machine, module: Instance, arguments: Arguments) -> None:
    given = arguments.get(0)
    if type(given) is Dict:
        module.attrs.update((key, value) for _, key, value in api.dict_items(vm, given) if isinstance(key, str))
    entries = api.dict_view(vm, given, "values") if type(given) is Dict else arguments.entries or arguments.positional
    module.payload = List(vm, entries)


def in_sequence(vm: Machine, layers: Value, start: Value) -> Value:
    return api.fold(vm, layers, start, lambda value, layer: api.call(vm, layer, Arguments([value])))


def _run_sequence(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    layers = module.payload if type(module.payload) is List else List(vm, [])
    value = arguments.get(0, "input")
    results: list[Value] = []

    def apply(given: Value, layer: Value) -> Value:
        results.append(api.call(vm, layer, Arguments([given])))
        return results[-1]

    for is_unmade, entries in groupby(layers.entries, lambda entry: type(entry) is Segment):
        if not is_unmade:
            value = api.fold(vm, List(vm, list(entries)), value, apply)
        elif results and isinstance(value, api.Model):
            # The layers of the passes that were skipped keep only the sizes that the earlier ones kept.
            value = value.among(vm, results if len(results) > 1 else [arguments.get(0, "input")])
    return value


def _scattered(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """A parallel wrapper moves the inputs to the devices of its replicas."""
    with shapes.unchecked(vm, Problem.DEVICE):
        return run_wrapped(vm, module, arguments)


def _sequence_item(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    found = api.get_item(vm, module.payload, arguments.get(0))
    if type(found) is not List:
        return found
    part = api.instantiate(vm, "torch.nn.Sequential")
    part.payload = found
    return part


def _set_member(vm: Machine, module: Instance, arguments: Arguments) -> None:
    """A module that is set on a `Sequential` is one of its steps."""
    name, value = arguments.get(0), arguments.get(1)
    if is_module(value):
        registries.register("module", vm, module, name, value)
    elif isinstance(name, str):
        api.set_own_attribute(vm, module, name, value)
    else:
        vm.escape(value)


def _wrap(vm: Machine, module: Instance, arguments: Arguments) -> None:
    module.attrs["module"] = arguments.get(0, "module")


def run_wrapped(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    return api.call(vm, api.get_attribute(vm, module, "module"), arguments)


api.define_class(
    "torch.nn.Sequential",
    {"__init__": _sequential, "forward": _run_sequence, "__getitem__": _sequence_item, "__setattr__": _set_member},
    MODULE,
)
api.define_class("torch.nn.ModuleList", {"__init__": _hold_list}, MODULE)
api.define_class("torch.nn.ModuleDict", {"__init__": _hold_dict, "__getattr__": _held_by_name}, MODULE)
api.define_class(
    "torch.nn.ParameterList",
    {"__init__": _hold_parameter_list, "append": _append_parameter, "__setitem__": _set_parameter},
    MODULE,
)
api.define_class(
    "torch.nn.ParameterDict",
    {"__init__": _hold_parameter_dict, "__getattr__": _held_by_name, "__setitem__": _set_parameter},
    MODULE,
)
api.define_class("torch.nn.Identity", {"forward": api.without_receiver(api.first)}, MODULE)
for _name in ("torch.nn.DataParallel", "torch.nn.parallel.DistributedDataParallel"):
    api.define_class(
        _name, {"__init__": _wrap, "forward": _scattered, "no_sync": lambda vm, module, _: Unknown()}, MODULE
    )
api.alias("torch.nn.parallel.DataParallel", "torch.nn.DataParallel")
