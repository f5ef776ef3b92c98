"""A module's tables of members: `_modules`, `_parameters` and `_buffers`."""

from __future__ import annotations

from functools import partial
from typing import Literal, TypeAlias

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.integers import Number
from gradpath.domain.values import ABSENT, Dict, Instance, List, Part, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model
from gradpath.models.torch.modules import members, named_tensors, state_of

Kind: TypeAlias = Literal["module", "param", "tensor"]
"""What is registered, by the name of its argument. A `tensor` is a buffer."""
_READS = frozenset({"items", "keys", "values", "get", "copy"})


def submodules(vm: Machine, module: Instance) -> list[tuple[Guard, str, Value]]:
    """Each once, under its first name."""
    found: dict[Value, tuple[Guard, str, Value]] = {}
    for guard, name, child in members(vm, module):
        if is_module(child):
            earlier, first, _ = found.get(child, (NEVER, name, child))
            found[child] = (vm.logic.or_(earlier, guard), first, child)
    return list(found.values())


def register(kind: Kind, vm: Machine, module: Instance, name: Value, value: Value) -> None:
    """A container runs its submodules in the order of their names' first use."""
    payload = module.payload if kind == "module" else None
    if type(payload) is Dict:
        api.set_item(vm, payload, name, value)
        return
    if type(payload) is List:
        old = vm.read(module.attrs.get(name, ABSENT)) if isinstance(name, str) else ABSENT
        position = next((i for i, entry in enumerate(vm.contents(payload)) if entry is old), None)
        if position is None and isinstance(name, str) and name.isdecimal() and int(name) < len(payload.entries):
            api.set_item(vm, payload, int(name), value)
            return
        if position is None:
            api.append(vm, payload, value)
        else:
            api.set_item(vm, payload, position, value)
    if not isinstance(name, str):
        if payload is not None:
            return
        name = f"unnamed{len(module.attrs)}"
        vm.escape(value)
    if kind == "tensor":
        state_of(module).buffers.add(name)
    api.set_own_attribute(vm, module, name, value)


class Registry(Model):
    """One table. A write to it changes the module."""

    def __init__(self, kind: Kind, module: Instance) -> None:
        self._kind, self._module = kind, module

    def _snapshot(self, vm: Machine) -> Dict:
        mapping, rows = Dict(vm), list(submodules(vm, self._module))
        if self._kind != "module":
            is_buffer = self._kind == "tensor"
            rows = [*named_tensors(vm, self._module, parameters=not is_buffer, buffers=is_buffer, recurse=False)]
        for guard, name, value in rows:
            vm.under(guard, partial(api.dict_put, vm, mapping, name, value))
        return mapping

    def attribute(self, vm: Machine, name: str) -> Value:
        if name in _READS:
            return api.get_attribute(vm, self._snapshot(vm), name)
        self.escape(vm)
        return ABSENT

    def item(self, vm: Machine, key: Value) -> Value:
        own = api.own_attribute(vm, self._module, key) if isinstance(key, str) else ABSENT
        return api.get_item(vm, self._snapshot(vm), key) if own is ABSENT else own

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        register(self._kind, vm, self._module, key, value)
        if self._kind == "param" and isinstance(value, Tensor) and value.node.leaf is None:
            # `parameters()` now gives a computed tensor, and ours gives only leaves.
            vm.escape(value)

    def length(self, vm: Machine) -> Number:
        return api.length(vm, self._snapshot(vm))

    def parts(self, vm: Machine) -> list[Part]:
        return api.parts(vm, self._snapshot(vm))

    def escape(self, vm: Machine) -> None:
        vm.escape(self._module)
