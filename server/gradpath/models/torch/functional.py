"""Networks that run on weights other than their own: `functional_call`, and averaged copies."""

from __future__ import annotations

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE, is_module
from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import Arguments, Dict, Instance, List, Unknown, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of
from gradpath.models.torch import containers, modules


def _given_weights(vm: Machine, given: Value) -> dict[str, Value] | None:
    """The tensors by name, or None if we cannot tell which there are."""
    found: dict[str, Value] = {}
    for mapping in vm.contents(given) if type(given) is List else [given]:
        mapping = mapping.payload if type(mapping) is Instance else mapping
        if type(mapping) is not Dict or mapping.open:
            return None
        for guard, name, value in api.dict_items(vm, mapping):
            if guard != ALWAYS or not isinstance(name, str):
                return None
            found[name] = value
    return found


def _functional_call(vm: Machine, arguments: Arguments) -> Value:
    module, inputs, keywords = arguments.get(0, "module"), arguments.get(2, "args"), arguments.get(3, "kwargs")
    weights = _given_weights(vm, arguments.get(1, "parameter_and_buffer_dicts"))
    owners = {prefix: each for _, prefix, each in modules.walk(vm, module)} if is_module(module) else {}
    slots = []
    for name, value in (weights or {}).items():
        attribute = name.rpartition(".")[2]
        owner = owners.get(name.removesuffix(attribute))
        if owner is not None and attribute in owner.attrs:
            slots.append((owner.attrs, attribute, owner.attrs[attribute], value))
    if weights is None or not owners or len(slots) < len(weights):
        return api.call_unseen(vm, Unknown("the weights given to `functional_call` cannot be seen"), arguments)
    if arguments.get(None, "tie_weights") is not False:
        given_for = {id(own): value for _, _, own, value in slots if isinstance(own, Tensor)}
        held = ((owner.attrs, name, own) for owner in owners.values() for name, own in owner.attrs.items())
        slots += [(attrs, name, own, given_for[id(own)]) for attrs, name, own in held if id(own) in given_for]
    is_tuple = type(inputs) is List and inputs.kind == "tuple"
    given = api.spread(vm, inputs) if is_tuple else Arguments([] if inputs is None else [inputs])
    named = api.dict_items(vm, keywords) if type(keywords) is Dict else []
    given.keywords = {key: value for _, key, value in named if isinstance(key, str)}
    for attrs, attribute, _, value in slots:
        attrs[attribute] = value
    try:
        return api.call(vm, module, given)
    finally:
        for attrs, attribute, own, _ in slots:
            attrs[attribute] = own


def _vectorised(vm: Machine, options: Arguments) -> Value:
    """`vmap`. The function is followed once, on tensors that have one more axis than those it really gets."""

    def run(vm: Machine, arguments: Arguments) -> Value:
        with shapes.unchecked(vm):
            return api.call(vm, options.get(0, "func"), arguments)

    return api.Native(run, whole=True)


def _average(vm: Machine, average: Instance, arguments: Arguments) -> None:
    average.attrs["module"] = api.call_library(vm, "copy.deepcopy", arguments.get(0, "model"))


def _update_average(vm: Machine, average: Instance, arguments: Arguments) -> None:
    model = arguments.get(0, "model")
    sources = [leaf.node for _, leaf in modules.leaves(vm, model)] if is_module(model) else []
    for position, (guard, leaf) in enumerate(modules.leaves(vm, average)):
        autograd_of(vm).bump(leaf.tensor, "copy_", tuple(sources[position : position + 1]), guard)


for _name in ("torch.func", "torch.nn.utils.stateless"):
    api.define(_name, "functional_call", _functional_call)
for _name in ("torch", "torch.func", "functorch"):
    api.define(_name, "vmap", _vectorised, whole=True)
api.define_class(
    "torch.optim.swa_utils.AveragedModel",
    {"__init__": _average, "forward": containers.run_wrapped, "update_parameters": _update_average},
    MODULE,
)
