"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from functools import partial
from typing import TypeVar

from gradpath.autograd.faults import GraphCopied
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import presumed_weights
from gradpath.domain.values import ABSENT, Arguments, Bound, Choice, Content, Dict, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.numpy import arrays
from gradpath.models.torch import unseen

_MAX_DEPTH = 24
_Copy = TypeVar("_Copy", bound=Value)


def refuse_attached(vm: Machine, tensor: Tensor, by_deepcopy: bool) -> None:
    """Neither `deepcopy` nor pickling for another process accepts a tensor that has a graph."""
    node = tensor.node
    if not node.assumption:
        api.autograd_of(vm).fault(GraphCopied(by_deepcopy), node, vm.logic.and_(node.attached, node.guard))


def _is_its_own_dict(instance: Instance) -> bool:
    return type(instance.payload) is Dict and id(instance.payload.slots) == id(instance.attrs)


class _Copier:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._copies: dict[int, tuple[Value, Value]] = {}
        """By the id of an original: itself, which keeps the id taken, and its copy."""

    def copy(self, content: Content, depth: int = _MAX_DEPTH) -> Value:
        vm = self._vm
        value = vm.read(content)
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if not depth:
            return Unknown()
        inner = partial(self.copy, depth=depth - 1)
        if type(value) is Choice or (isinstance(value, Tensor) and value.arms):
            return vm.each(Choice(list(value.arms)), inner)
        if type(value) is Bound:
            return Bound(value.function, inner(value.receiver))
        if isinstance(value, Tensor):
            return self._keep(value, self._tensor(value))
        if type(value) is List:
            items = self._keep(value, api.list_like(vm, value, []))
            items.entries, items.is_exact = api.changed_entries(vm, value, inner), value.is_exact
            return items
        if type(value) is Dict:
            mapping = self._keep(value, api.copy_dict(vm, value))
            mapping.slots = {key: inner(content) for key, content in value.slots.items()}
            return mapping
        if type(value) is Instance:
            return self._instance(value, inner)
        if type(value) is Unknown and not unseen.is_data(value):
            other = self._keep(value, Unknown(value.label, value.basis, sources=value.sources))
            if value.hidden_state is not None:
                unseen.network(vm, other).copy_of = presumed_weights(value)
            return other
        return arrays.copied(value)

    def _keep(self, original: Value, copy: _Copy) -> _Copy:
        self._copies[id(original)] = (original, copy)
        return copy

    def _instance(self, original: Instance, inner: partial[Value]) -> Value:
        vm = self._vm
        if original.cls.find("__deepcopy__") is not ABSENT:
            return api.call_method(vm, original, "__deepcopy__", Dict(vm))
        if original.cls.inherits("enum.Enum"):
            return original
        copy = self._keep(original, Instance(vm, original.cls))
        attrs = original.attrs
        if original.cls.find("__getstate__") is not ABSENT:
            state = api.call_method(vm, original, "__getstate__")
            slots = state.slots if type(state) is Dict else {}
            attrs = {name: content for name, content in slots.items() if isinstance(name, str)}
        copy.attrs = {name: inner(content) for name, content in attrs.items()}
        copy.payload = api.attribute_dict(vm, copy) if _is_its_own_dict(original) else inner(original.payload)
        copy.structural = original.structural
        copy.state = original.state and original.state.copied(inner)
        return copy

    def _tensor(self, original: Tensor) -> Tensor:
        autograd = api.autograd_of(self._vm)
        refuse_attached(self._vm, autograd.variants(original)[0][1], by_deepcopy=True)
        source = original.node.leaf
        copy = autograd.constant(autograd.type_of(original), "deepcopy", [] if source else [original.node])
        if source is not None:
            leaf = autograd.make_leaf(copy)
            leaf.is_parameter, leaf.name, leaf.presumed = source.is_parameter, source.name, source.presumed
            leaf.copy_of = source
            leaf.owner = self._copies.get(id(source.owner), (None, None))[1]
            copy.trainable = original.trainable
            self._vm.counts.built += 1
        return copy


@api.function("copy", "deepcopy", whole=True)
def deep_copy(vm: Machine, arguments: Arguments) -> Value:
    return _Copier(vm).copy(arguments.get(0, "x"))


@api.function("copy", "copy")
def _shallow_copy(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    if type(value) is List:
        return api.list_like(vm, value, list(api.live(vm, value)))
    if type(value) is Dict:
        return api.copy_dict(vm, value)
    if isinstance(value, Tensor):
        return Unknown("it is a shallow copy of a tensor", sources=value.provenance())
    if type(value) is not Instance:
        return arrays.copied(value)
    if value.cls.find("__copy__") is not ABSENT:
        return api.call_method(vm, value, "__copy__")
    copy = Instance(vm, value.cls)
    copy.attrs = dict(value.attrs)
    copy.payload = api.attribute_dict(vm, copy) if _is_its_own_dict(value) else value.payload
    copy.state, copy.structural = value.state, value.structural
    return copy
