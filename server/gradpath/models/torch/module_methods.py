"""The methods of `nn.Module`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gradpath.autograd import presence
from gradpath.autograd.events import WeightCopy
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE, is_module
from gradpath.autograd.types import FLOATS
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.history import ModeSwitch
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Dict,
    Function,
    Instance,
    List,
    Unknown,
    Value,
    boolean,
    datum,
)
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import DTYPES, dtype_value
from gradpath.models.operands import detached, operand
from gradpath.models.torch import conversions, unseen, versions
from gradpath.models.torch.hooks import Hook, replaced
from gradpath.models.torch.modules import ModuleState, leaves, members, named_tensors, state_of, walk
from gradpath.models.torch.registries import Kind, Registry, register, submodules


def _listing(vm: Machine, rows: Sequence[tuple[Guard, str, Value]], named: bool) -> List:
    def shown(name: str) -> Value:
        return datum() if name.endswith(unseen.ALL_WEIGHTS) else name.removesuffix(".")

    entries = [api.make_tuple(vm, (shown(name), value)) if named else value for _, name, value in rows]
    return List(vm, [api.guarded(vm, entry, vm.restrict(row[0])) for entry, row in zip(entries, rows, strict=True)])


def _tensors(named: bool, buffers: bool, vm: Machine, module: Instance, arguments: Arguments) -> List:
    recurse = flag(vm, arguments, 1 if named else 0, "recurse", True) != NEVER
    found = _listing(vm, named_tensors(vm, module, parameters=not buffers, buffers=buffers, recurse=recurse), named)
    autograd_of(vm).generators[found] = vm.site()
    return found


def _children(named: bool, vm: Machine, module: Instance, arguments: Arguments) -> List:
    return _listing(vm, submodules(vm, module), named)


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
        arguments = _before_forward(vm, hook, module, arguments)
    result = api.call(vm, api.get_attribute(vm, module, "forward"), arguments)
    for hook in state.after_forward if state else ():
        result = replaced(vm, hook.run(vm, module, *_as_given_to(vm, hook, arguments), result), result)
    return result


def _as_given_to(vm: Machine, hook: Hook, arguments: Arguments) -> list[Value]:
    positional = api.make_tuple(vm, arguments.positional)
    return [positional, Dict(vm, dict(arguments.keywords.items()))] if hook.takes_keywords else [positional]


def _before_forward(vm: Machine, hook: Hook, module: Instance, arguments: Arguments) -> Arguments:
    given = _as_given_to(vm, hook, arguments)
    changed = hook.run(vm, module, *given)
    if changed is None:
        return arguments
    keywords = arguments.keywords
    if hook.takes_keywords:
        pair = replaced(vm, changed, api.make_tuple(vm, given))
        changed, named = api.get_item(vm, pair, 0), api.get_item(vm, pair, 1)
        if type(named) is Dict:
            keywords = {key: value for _, key, value in api.dict_items(vm, named) if isinstance(key, str)}
    inputs = vm.each(
        replaced(vm, changed, given[0]), lambda arm: arm if type(arm) is List else api.make_tuple(vm, [arm])
    )
    return api.spread(vm, inputs, Arguments((), keywords))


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
    vm.write(module.attrs, "training", mode, module.born, True)
    inside = [module]
    for each in inside:
        for guard, _, child in members(vm, each):
            if not is_module(child) or child in inside:
                continue
            if type(child.cls.find("train")) is Function:
                vm.under(guard, partial(api.call_method, vm, child, "train", mode))
            else:
                vm.write(child.attrs, "training", mode, child.born, True)
                inside.append(child)
    vm.history.mode_switches.append(ModeSwitch(vm.clock, vm.site(), inside))
    return module


def _zero_grad(vm: Machine, module: Instance, arguments: Arguments) -> None:
    presence.clear(
        autograd_of(vm), leaves(vm, module), flag(vm, arguments, 0, "set_to_none", versions.zero_grad_drops(vm)), module
    )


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
    assigns = flag(vm, arguments, 2, "assign")
    owners = {prefix: each for _, prefix, each in walk(vm, module)} if assigns else {}
    for guard, name, tensor in named_tensors(vm, module, buffers=True):
        present, value = api.dict_find(vm, given, name) if type(given) is Dict and not given.open else (NEVER, given)
        if strict or present or type(given) is not Dict:
            found = operand(autograd, value) if present else ()
            where, attribute = guard if strict else present, name.rpartition(".")[2]
            sources = tuple(source.node for _, source in found)
            autograd.bump(tensor, "load_state_dict", sources, vm.logic.and_not(where, assigns))
            owner = owners.get(name.removesuffix(attribute))
            if owner is not None and owner.attrs.get(attribute) is not None:
                vm.under(vm.logic.and_(where, assigns), partial(_replace, vm, owner, attribute, tensor, value))
    return datum()


def _replace(vm: Machine, owner: Instance, name: str, old: Tensor, loaded: Value) -> None:
    """`assign=True` makes a new parameter on the loaded tensor's memory. An optimizer still has the old one."""
    leaf = old.node.leaf
    if leaf is not None and leaf.presumed:
        return
    new = loaded if isinstance(loaded, Tensor) else autograd_of(vm).constant(old.type)
    if leaf is not None and (new.node.leaf is None or not new.node.leaf.is_parameter):
        made = api.call_library(vm, "torch.nn.Parameter", new, boolean(old.trainable))
        if isinstance(made, Tensor) and made.node.leaf is not None:
            new, made.node.leaf.owner, made.node.leaf.name = made, owner, name
    api.set_own_attribute(vm, owner, name, new)


def _register(kind: Kind, vm: Machine, module: Instance, arguments: Arguments) -> None:
    register(kind, vm, module, arguments.get(0, "name"), arguments.get(1, kind))


def _registry(kind: Kind, vm: Machine, module: Instance, arguments: Arguments) -> Registry:
    return Registry(kind, module)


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
    "register_forward_hook": lambda vm, module, given: state_of(module).after_forward.register(vm, given),
    "register_forward_pre_hook": lambda vm, module, given: state_of(module).before_forward.register(vm, given),
    "apply": _apply,
    "get_submodule get_parameter get_buffer": _member_at,
    "__init__ share_memory compile": lambda vm, module, _: module,
}
MODULE_METHODS = api.members(_METHODS)


def _module_class(find: api.Find) -> Class:
    cls = Class(MODULE, attrs={**MODULE_METHODS, "training": True})
    kinds: dict[str, Kind] = {"_modules": "module", "_parameters": "param", "_buffers": "tensor"}
    cls.attrs.update((name, api.getter(partial(_registry, kind))) for name, kind in kinds.items())
    cls.structural = True
    return cls


api.provide(MODULE, _module_class)
for _name in ("module", "activation", "batchnorm", "container", "conv", "dropout", "linear", "loss", "normalization"):
    api.alias(f"torch.nn.modules.{_name}", "torch.nn")
api.alias("torch.nn.modules", "torch.nn")
api.alias("torch.jit.ScriptModule", MODULE)
