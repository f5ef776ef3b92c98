"""The methods of `nn.Module`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gradpath.autograd.events import WeightCopy
from gradpath.autograd.objects import MODULE, is_module
from gradpath.autograd.types import FLOATS
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.values import ABSENT, Arguments, Class, Dict, Instance, List, Unknown, Value, datum
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import DTYPES, dtype_value
from gradpath.models.operands import detached, operand
from gradpath.models.torch import conversions
from gradpath.models.torch.modules import ModuleState, leaves, members, named_tensors, state_of, walk


def _listing(vm: Machine, rows: Sequence[tuple[Guard, str, Value]], named: bool) -> List:
    entries = [api.make_tuple(vm, (name.removesuffix("."), value)) if named else value for _, name, value in rows]
    return List(vm, [api.guarded(vm, entry, vm.restrict(row[0])) for entry, row in zip(entries, rows, strict=True)])


def _tensors(named: bool, buffers: bool, vm: Machine, module: Instance, arguments: Arguments) -> List:
    recurse = flag(vm, arguments, 1 if named else 0, "recurse", True) != NEVER
    found = _listing(vm, named_tensors(vm, module, parameters=not buffers, buffers=buffers, recurse=recurse), named)
    autograd_of(vm).generators[found] = vm.site()
    return found


def _children(named: bool, vm: Machine, module: Instance, arguments: Arguments) -> List:
    return _listing(vm, [row for row in members(vm, module) if is_module(row[2])], named)


def _member_at(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    """`get_submodule` and its like, which take a dotted path."""
    path = arguments.get(0, "target")
    if not isinstance(path, str):
        vm.escape(module)
        return Unknown("it is a member whose name cannot be seen")
    found: Value = module
    for wanted in filter(None, path.split(".")):
        held = members(vm, found) if is_module(found) else ()
        named = [(guard, value) for guard, name, value in held if name == wanted]
        found = vm.merge(named) if named else api.get_attribute(vm, found, wanted)
    return found


def _call(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    state = module.state_as(ModuleState)
    for hook in state.before_forward if state else ():
        changed = api.call(vm, hook, Arguments([module, api.make_tuple(vm, arguments.positional)]))
        if changed is not None:
            arguments = api.spread(vm, changed) if type(changed) is List else arguments.replace([changed])
    result = api.call(vm, api.get_attribute(vm, module, "forward"), arguments)
    for hook in state.after_forward if state else ():
        changed = api.call(vm, hook, Arguments([module, api.make_tuple(vm, arguments.positional), result]))
        result = result if changed is None else changed
    return result


def _add_hook(is_before: bool, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    hooks = state_of(module).before_forward if is_before else state_of(module).after_forward
    hook = arguments.get(0, "hook")
    hooks.append(hook)
    methods: dict[str, api.Method] = {"remove": lambda *_: hooks.remove(hook) if hook in hooks else None}
    return Instance(vm, api.make_class("torch.utils.hooks.RemovableHandle", methods))


def _move(vm: Machine, module: Instance, arguments: Arguments, to: Value = ABSENT) -> Instance:
    dtype, device = conversions.destination(vm, arguments if to is ABSENT else Arguments([to]))
    for guard, _, tensor in named_tensors(vm, module, buffers=True):
        own = dtype if tensor.dtype is None or tensor.dtype in FLOATS else ABSENT
        for _, real in tensor.variants():
            vm.under(guard, partial(shapes.retype, vm, real, conversions.converted(vm, real.type, own, device)))
    return module


def _retype(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    """`type`, whose argument may name a device too."""
    return _move(vm, module, Arguments((), {"dtype": api.first(vm, arguments), "device": Unknown()}))


def _set_training(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    mode = arguments.get(0, "mode", True)
    for _, _, child in walk(vm, module):
        vm.write(child.attrs, "training", mode, child.born, True)
    return module


def _zero_grad(vm: Machine, module: Instance, arguments: Arguments) -> None:
    autograd_of(vm).clear(leaves(vm, module), flag(vm, arguments, 0, "set_to_none", True), module)


def _requires_grad(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    wanted = flag(vm, arguments, 0, "requires_grad", True)
    for _, leaf in leaves(vm, module):
        autograd_of(vm).set_requires_grad(leaf.tensor, wanted)
    return module


@api.per_run
def _state_dict_owners(vm: Machine) -> dict[Value, Instance]:
    return {}


def _state_dict(vm: Machine, module: Instance, arguments: Arguments) -> Dict:
    keep = flag(vm, arguments, None, "keep_vars")
    rows = named_tensors(vm, module, buffers=True)
    mapping = Dict(vm, {name: tensor if keep else detached(vm, tensor, "state_dict") for _, name, tensor in rows})
    _state_dict_owners(vm)[mapping] = module
    return mapping


def _load_state_dict(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    given = arguments.get(0, "state_dict")
    given = given.payload if type(given) is Instance and given.payload is not None else given
    autograd.log(WeightCopy, target=module, source=_state_dict_owners(vm).get(given))
    strict = arguments.get(1, "strict", True) is True
    for guard, name, tensor in named_tensors(vm, module, buffers=True):
        present, value = api.dict_find(vm, given, name) if type(given) is Dict and not given.open else (NEVER, given)
        if strict or present or type(given) is not Dict:
            found = operand(autograd, value) if present else ()
            if not flag(vm, arguments, 2, "assign"):
                autograd.bump(
                    tensor, "load_state_dict", tuple(source.node for _, source in found), guard if strict else present
                )
    return datum()


def _register(kind: str, vm: Machine, module: Instance, arguments: Arguments) -> None:
    name, value = arguments.get(0, "name"), arguments.get(1, kind)
    if not isinstance(name, str):
        name = f"unnamed{len(module.attrs)}"
        vm.escape(value)
    if type(module.payload) is List and kind == "module" and module.cls.inherits("torch.nn.Sequential"):
        api.append(vm, module.payload, value)
    if kind == "tensor":
        state_of(module).buffers.add(name)
    api.set_own_attribute(vm, module, name, value)


def _apply(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    for guard, _, child in reversed(walk(vm, module)):
        vm.under(guard, partial(api.call, vm, arguments.get(0, "fn"), Arguments([child])))
    return module


def _eval(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    api.call_method(vm, module, "train", False)
    return module


_METHODS: dict[str, api.Method] = {
    "__call__": _call,
    "parameters": partial(_tensors, False, False),
    "named_parameters": partial(_tensors, True, False),
    "buffers": partial(_tensors, False, True),
    "named_buffers": partial(_tensors, True, True),
    "children": partial(_children, False),
    "named_children": partial(_children, True),
    "modules": lambda vm, module, _: _listing(vm, walk(vm, module), False),
    "named_modules": lambda vm, module, _: _listing(vm, walk(vm, module), True),
    "to": _move,
    "cpu": partial(_move, to="cpu"),
    "cuda": partial(_move, to="cuda"),
    **{name: partial(_move, to=dtype_value(DTYPES[name])) for name in ("float", "double", "half", "bfloat16")},
    "type": _retype,
    "train": _set_training,
    "eval": _eval,
    "zero_grad": _zero_grad,
    "requires_grad_": _requires_grad,
    "state_dict": _state_dict,
    "load_state_dict": _load_state_dict,
    "register_buffer": partial(_register, "tensor"),
    "register_parameter": partial(_register, "param"),
    "register_module": partial(_register, "module"),
    "add_module": partial(_register, "module"),
    "register_forward_hook": partial(_add_hook, False),
    "register_forward_pre_hook": partial(_add_hook, True),
    "apply": _apply,
    "get_submodule get_parameter get_buffer": _member_at,
    "__init__ share_memory compile": lambda vm, module, _: module,
}
MODULE_METHODS = api.members(_METHODS)


def _module_class(find: api.Find) -> Class:
    cls = Class(MODULE, attrs={**MODULE_METHODS, "training": True})
    cls.structural = True
    return cls


api.provide(MODULE, _module_class)
api.alias("torch.nn.modules.module", "torch.nn")
api.alias("torch.nn.modules", "torch.nn")
api.alias("torch.jit.ScriptModule", MODULE)
