"""What a module holds: its submodules, parameters and buffers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import CONSTANTS, Choice, Content, Dict, Instance, List, State, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of
from gradpath.models.torch import unseen
from gradpath.models.torch.hooks import Hooks


@dataclass
class ModuleState(State):
    buffers: set[str] = field(default_factory=set)
    before_forward: Hooks = field(default_factory=Hooks)
    after_forward: Hooks = field(default_factory=Hooks)
    computed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The weights that a hook sets before each call, with the names of the parameters that each comes from."""

    def copied(self, copy: Callable[[Value], Value]) -> ModuleState:
        before, after = self.before_forward.copied(copy), self.after_forward.copied(copy)
        return ModuleState(set(self.buffers), before, after, dict(self.computed))


def state_of(module: Instance) -> ModuleState:
    if not isinstance(module.state, ModuleState):
        module.state = ModuleState()
    return module.state


def members(vm: Machine, module: Instance) -> Iterator[tuple[Guard, str, Value]]:
    """What a module holds directly, under the names that `named_parameters` would use."""
    payload = module.payload
    held: list[tuple[Guard, str, Content]] = [
        (ALWAYS, name, content) for name, content in module.attrs.items() if type(content) not in CONSTANTS
    ]
    if type(payload) is List:
        held += [(guard, str(i), value) for i, (guard, value) in enumerate(api.elements(vm, payload))]
    elif type(payload) is Dict:
        held += [
            (guard, key if isinstance(key, str) else "item", value) for guard, key, value in api.dict_items(vm, payload)
        ]
    for guard, name, content in held:
        value = vm.read(content)
        if type(value) is Choice:
            yield from ((vm.logic.and_(guard, inner), name, arm) for inner, arm in value.arms)
        else:
            yield guard, name, value


def walk(vm: Machine, root: Instance, recurse: bool = True) -> list[tuple[Guard, str, Instance]]:
    """A module and those inside it, each once, with the prefix of its members' names."""
    found: dict[Instance, tuple[Guard, str, Instance]] = {}

    def visit(guard: Guard, prefix: str, module: Instance) -> None:
        earlier, first, _ = found.get(module, (NEVER, prefix, module))
        if module in found and vm.logic.implies(guard, earlier):
            return
        found[module] = (vm.logic.or_(earlier, guard), first, module)
        for inner, name, value in members(vm, module) if recurse else ():
            if is_module(value):
                visit(vm.logic.and_(guard, inner), f"{prefix}{name}.", value)

    visit(ALWAYS, "", root)
    return list(found.values())


def named_tensors(
    vm: Machine, root: Instance, *, parameters: bool = True, buffers: bool = False, recurse: bool = True
) -> list[tuple[Guard, str, Tensor]]:
    found: dict[Tensor, tuple[Guard, str, Tensor]] = {}
    for outer, prefix, module in walk(vm, root, recurse):
        for inner, name, value in members(vm, module):
            if type(value) is Unknown and parameters and module.cls.node and unseen.may_be_network(value):
                value = unseen.network(vm, value).tensor
            if not isinstance(value, Tensor):
                continue
            for arm, real in autograd_of(vm).variants(value):
                is_parameter = real.node.leaf is not None and real.node.leaf.is_parameter
                if parameters if is_parameter else buffers and name in state_of(module).buffers:
                    guard = vm.logic.and_(vm.logic.and_(outer, inner), arm)
                    earlier, label, _ = found.get(real, (NEVER, prefix + name, real))
                    found[real] = (vm.logic.or_(earlier, guard), label, real)
    return list(found.values())


def leaves(vm: Machine, module: Instance) -> list[tuple[Guard, Leaf]]:
    return [(guard, tensor.node.leaf) for guard, _, tensor in named_tensors(vm, module) if tensor.node.leaf]
