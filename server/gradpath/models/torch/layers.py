"""The layers and losses of `torch.nn`, built from the table."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE
from gradpath.domain.guards import ALWAYS, negate
from gradpath.domain.values import ABSENT, Arguments, Choice, Descriptor, Instance, List, Unknown, Value
from gradpath.models import api, tables
from gradpath.models.api import Machine, Native, autograd_of
from gradpath.models.operands import in_place, operand
from gradpath.models.tables import Behaviour, Layer
from gradpath.models.torch import layer_types, modules
from gradpath.models.torch.call import Call

_TENSOR_KEYWORDS = ("input", "target", "hx", "query", "key", "value", "src", "tgt", "memory")


def _initialise(layer: Layer, vm: Machine, module: Instance, arguments: Arguments) -> None:
    autograd = autograd_of(vm)
    options = {name: arguments.get(i, name, layer.defaults.get(name)) for i, name in enumerate(layer.arguments)}
    for value in arguments.positional[:2]:
        if type(value) is Unknown and layer.parameters:
            api.as_number(vm, value)  # A size, so no submodule of the network that keeps it.
    module.attrs.update((name, value) for name, value in options.items() if name not in ("device", "dtype"))
    types = layer_types.weight_types(vm, layer, options, arguments)
    layer_types.note_options(vm, module, arguments)
    for name in (*layer.parameters, *layer.buffers):
        switch = layer.optional.get(name)
        tensor = None
        if switch is None or api.truth(vm, options.get(switch, True)):
            tensor = autograd.constant(types[name])
            if name in layer.parameters:
                leaf = autograd.make_leaf(tensor)
                leaf.is_parameter, leaf.owner, leaf.name = True, module, name
                tensor.trainable = ALWAYS
                vm.counts.built += 1
            else:
                modules.state_of(module).buffers.add(name)
        module.attrs[name] = tensor


def _forward(layer: Layer, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    inputs: list[Value] = []
    given = [*arguments.positional, *(value for name, value in arguments.keywords.items() if name in _TENSOR_KEYWORDS)]
    for position, value in enumerate(given):
        if position and layer.name.startswith("LSTM"):
            inputs += [vm.each(value, partial(_part_of_state, vm, index)) for index in range(2)]
        else:
            inputs.append(value)
    operands = [operand(autograd, value, depth=0) for value in inputs]
    while operands and not operands[-1] and inputs[-1] is None:
        del operands[-1], inputs[-1]
    held = {name: api.own_attribute(vm, module, name) for name in (*layer.parameters, *layer.buffers)}
    state = [name for name, value in held.items() if value is not None and value is not ABSENT]
    own = [operand(autograd, held[name], depth=0) for name in state]
    # In doubt, take the mode that saves less.
    in_training = api.truth(vm, api.get_attribute(vm, module, "training"))
    training = in_training == ALWAYS
    inplace = "inplace" in module.attrs and api.truth(vm, vm.read(module.attrs["inplace"])) == ALWAYS
    if layer.name.startswith("Dropout") and module.attrs.get("p") == 0:
        return inputs[0] if inputs else None

    def lookup(needs: tuple[bool, ...]) -> Behaviour:
        kinds = tuple("g" if need else "t" for need in needs[: len(inputs)])
        behaviour = layer.behaviour(kinds, any(needs[len(inputs) :]), training, inplace)
        if own and any(needs[len(inputs) :]) and not needs[len(inputs)]:
            # With the weight frozen, a trained bias adds nothing to what is saved.
            return replace(layer.behaviour(kinds, False, training, inplace), attached=behaviour.attached)
        return behaviour

    target = inputs[0] if inplace and inputs else None
    if isinstance(target, Tensor) and lookup((False,) * (len(inputs) + len(own))).alias == "self":
        return in_place(
            vm, target, lambda real: Call(autograd, layer.name, [((ALWAYS, real),)], lookup).overwrite(real)
        )
    typed = layer_types.result_types(vm, layer, module, inputs, arguments, training)
    call = Call(autograd, layer.name, [*operands, *own], lookup, state)
    call.node.owner, call.node.in_training = module, in_training
    typed.noted_on(call.node)
    if call.behaviour.outputs == 1:
        return call.output(0, typed.result())
    results = [call.output(index, typed.result(index)) for index in range(call.behaviour.outputs)]
    return api.make_tuple(vm, [results[0], api.make_tuple(vm, results[1:])] if layer.name == "LSTM" else results)


def _forward_recurrent(layer: Layer, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """Given a `PackedSequence`, it gives another."""

    def on(given: Value) -> Value:
        if type(given) is not List or given.cls is not vm.host.library("torch.nn.utils.rnn.PackedSequence"):
            return _forward(layer, vm, module, arguments.replace([given, *arguments.positional[1:]]))
        data, *layout = vm.contents(given)
        output, state = vm.contents(on(data))
        return api.make_tuple(vm, [api.call(vm, given.cls, Arguments([output, *layout])), state])

    first = arguments.get(0)
    return vm.each(first, on) if type(first) in (List, Choice) else _forward(layer, vm, module, arguments)


def _embedding_of(vm: Machine, arguments: Arguments) -> Value:
    """`Embedding.from_pretrained`, whose weight is frozen unless the call says otherwise."""
    cls, table = arguments.get(0), arguments.get(1, "embeddings")
    shape = api.get_attribute(vm, table, "shape")
    module = api.call(vm, cls, Arguments([api.get_item(vm, shape, axis) for axis in range(2)]))
    if type(module) is Instance:
        frozen = api.truth(vm, arguments.get(2, "freeze", True))
        is_trained = vm.merge([(frozen, False), (negate(frozen), True)])
        api.set_attribute(vm, module, "weight", api.call_library(vm, "torch.nn.Parameter", table, is_trained))
    return module


def _reset(vm: Machine, module: Instance, arguments: Arguments) -> None:
    for guard, leaf in modules.leaves(vm, module):
        autograd_of(vm).bump(leaf.tensor, "init", guard=guard)


def _part_of_state(vm: Machine, index: int, state: Value) -> Value:
    return None if state is None else api.get_item(vm, state, index)


def _layer_class(name: str, find: api.Find) -> Value:
    layer = tables.layer(name)
    if layer is None:
        return ABSENT
    methods: dict[str, api.Method] = {
        "__init__": partial(_initialise, layer),
        "forward": partial(_forward_recurrent if name in ("RNN", "GRU", "LSTM") else _forward, layer),
        "reset_parameters": _reset,
        "flatten_parameters": api.nothing,
    }
    makers = {"from_pretrained": Descriptor("classmethod", Native(_embedding_of))} if name == "Embedding" else {}
    return api.make_class(f"torch.nn.{name}", methods, find(MODULE), **makers)


api.resolve_with("torch.nn", _layer_class)
