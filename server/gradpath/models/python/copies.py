"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradpath.autograd.faults import GraphCopied
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import presumed_weights
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Bound,
    Choice,
    Dict,
    Guarded,
    Instance,
    List,
    Segment,
    Unknown,
    Value,
)
from gradpath.interpreter.containers import dicts, lists
from gradpath.interpreter.evaluation import calls
from gradpath.interpreter.machine import Machine
from gradpath.models.registry import autograd_of, function
from gradpath.models.torch import distributions, modules, unseen

_MAX_DEPTH = 24


def refuse_attached(vm: Machine, tensor: Tensor, how: str) -> None:
    node = tensor.node
    if not node.assumption:
        autograd_of(vm).fault(GraphCopied(how == "deepcopy"), node, vm.logic.and_(node.attached, node.guard))


class _Copier:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._copies: dict[int, tuple[Value, Value]] = {}

    def copy(self, value: Value, depth: int = _MAX_DEPTH) -> Value:
        vm = self._vm
        value = vm.read(value)
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        kind = type(value)
        inner = partial(self.copy, depth=depth - 1)
        if not depth:
            return Unknown()
        if kind is Choice or (isinstance(value, Tensor) and value.arms):
            return vm.each(Choice(list(value.arms)), inner)
        if kind is Guarded:
            copied = vm.under(value.guard, lambda: inner(value.value))
            return value if copied is ABSENT else Guarded(value.guard, copied)
        if kind is Bound:
            return Bound(value.function, inner(value.receiver))
        if isinstance(value, Tensor):
            return self._keep(value, self._tensor(value))
        if kind is List:
            items = self._keep(value, lists.like(vm, value, []))
            entries = [entry if type(entry) is Segment else inner(entry) for entry in lists.live(vm, value)]
            items.entries, items.is_exact = entries, value.is_exact
            return items
        if kind is Dict:
            mapping = self._keep(value, dicts.copy(vm, value))
            mapping.slots = {key: inner(content) for key, content in value.slots.items()}
            return mapping
        if kind is Instance:
            return self._instance(value, inner)
        if kind is Unknown and not unseen.is_data(value):
            other = self._keep(value, Unknown(value.label, value.basis, sources=value.sources))
            if value.hidden_state is not None:
                unseen.network(vm, other).copy_of = presumed_weights(value)
            return other
        return value

    def _keep(self, original: Value, copy: Value) -> Value:
        self._copies[id(original)] = (original, copy)
        return copy

    def _instance(self, original: Instance, inner: partial[Value]) -> Value:
        vm = self._vm
        if original.cls.find("__deepcopy__") is not ABSENT:
            return calls.call_method(vm, original, "__deepcopy__", Dict(vm))
        if original.cls.inherits("enum.Enum"):
            return original
        copy = self._keep(original, Instance(vm, original.cls))
        attrs = original.attrs
        if original.cls.find("__getstate__") is not ABSENT:
            state = calls.call_method(vm, original, "__getstate__")
            attrs = state.slots if type(state) is Dict else {}
        copy.attrs = {name: inner(content) for name, content in attrs.items()}
        copy.payload, copy.structural, copy.state = inner(original.payload), original.structural, original.state
        if isinstance(original.state, modules.ModuleState):
            copy.state = replace(original.state, buffers=set(original.state.buffers))
        elif isinstance(original.state, distributions.Parameters):
            copy.state = replace(original.state, stored=[inner(value) for value in original.state.stored])
        return copy

    def _tensor(self, original: Tensor) -> Tensor:
        autograd = autograd_of(self._vm)
        refuse_attached(self._vm, autograd.variants(original)[0][1], "deepcopy")
        source = original.node.leaf
        copy = autograd.constant(original.shape, original.dtype, "deepcopy", [] if source else [original.node])
        copy.device = original.device
        if source is not None:
            leaf = autograd.make_leaf(copy)
            leaf.is_parameter, leaf.name, leaf.copy_of, leaf.presumed = (
                source.is_parameter,
                source.name,
                source,
                source.presumed,
            )
            leaf.owner = self._copies.get(id(source.owner), (None, None))[1]
            copy.trainable = original.trainable
            self._vm.counts.built += 1
        return copy


@function("copy", "deepcopy", whole=True)
def deep_copy(vm: Machine, arguments: Arguments) -> Value:
    return _Copier(vm).copy(arguments.get(0, "x"))


@function("copy", "copy")
def _shallow_copy(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    if type(value) is List:
        return lists.like(vm, value, list(lists.live(vm, value)))
    if type(value) is Dict:
        return dicts.copy(vm, value)
    if isinstance(value, Tensor):
        return Unknown("it is a shallow copy of a tensor", sources=value.provenance())
    if type(value) is not Instance:
        return value
    copy = Instance(vm, value.cls)
    copy.attrs, copy.payload, copy.state, copy.structural = (
        dict(value.attrs),
        value.payload,
        value.state,
        value.structural,
    )
    return copy
