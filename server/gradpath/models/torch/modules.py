"""`nn.Module` and its containers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from gradpath.autograd.events import WeightCopy
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.objects import MODULE, is_module
from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Choice,
    Class,
    Dict,
    Instance,
    List,
    Segment,
    Unknown,
    Value,
    datum,
)
from gradpath.interpreter.containers import dicts, list_changes, lists
from gradpath.interpreter.evaluation import attributes, builtins, calls, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.models.registry import (
    Function,
    Registry,
    alias,
    autograd_of,
    define,
    define_class,
    first,
    flag,
    methods,
    nothing,
    provide,
    wrapper,
)
from gradpath.models.torch import conversions, operations, tensors, unseen

Method = Callable[[Machine, Instance, Arguments], Value]


@dataclass
class ModuleState:
    buffers: set[str] = field(default_factory=set)
    before_forward: list[Value] = field(default_factory=list)
    after_forward: list[Value] = field(default_factory=list)
    computes_weight: bool = False


def state_of(module: Instance) -> ModuleState:
    if module.state is None:
        module.state = ModuleState()
    state: ModuleState = module.state
    return state


def members(vm: Machine, module: Instance) -> Iterator[tuple[Guard, str, Value]]:
    """What a module holds directly, under the names that `named_parameters` would use."""
    payload = module.payload
    held: list[tuple[Guard, str, Value]] = [
        (ALWAYS, name, content) for name, content in module.attrs.items() if type(content) not in CONSTANTS
    ]
    if type(payload) is List:
        held += [(guard, str(i), value) for i, (guard, value) in enumerate(lists.present(lists.live(vm, payload)))]
    elif type(payload) is Dict:
        held += [
            (guard, key if isinstance(key, str) else "item", value) for guard, key, value in dicts.entries(vm, payload)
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
        if module in found:
            found[module] = (vm.logic.or_(found[module][0], guard), *found[module][1:])
            return
        found[module] = (guard, prefix, module)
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


def _listing(vm: Machine, rows: list[tuple[Guard, str, Value]], named: bool) -> List:
    entries = [lists.make_tuple(vm, (name.removesuffix("."), value)) if named else value for _, name, value in rows]
    return List(vm, [lists.restrict(vm, entry, vm.restrict(row[0])) for entry, row in zip(entries, rows, strict=True)])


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
        found = vm.merge(named) if named else attributes.get(vm, found, wanted)
    return found


def _call(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    state = module.state
    for hook in state.before_forward if state else ():
        changed = calls.call(vm, hook, Arguments([module, lists.make_tuple(vm, arguments.positional)]))
        if changed is not None:
            arguments = calls.spread(vm, changed) if type(changed) is List else arguments.replace([changed])
    result = calls.call(vm, attributes.get(vm, module, "forward"), arguments)
    for hook in state.after_forward if state else ():
        changed = calls.call(vm, hook, Arguments([module, lists.make_tuple(vm, arguments.positional), result]))
        result = result if changed is None else changed
    return result


def _add_hook(which: str, vm: Machine, module: Instance, arguments: Arguments) -> Value:
    hooks: list[Value] = getattr(state_of(module), which)
    hook = arguments.get(0, "hook")
    hooks.append(hook)
    remove = methods({"remove": lambda vm, _: hooks.remove(hook) if hook in hooks else None})
    return Instance(vm, Class("torch.utils.hooks.RemovableHandle", attrs=remove))


def _move(vm: Machine, module: Instance, arguments: Arguments, device: Value = ABSENT) -> Instance:
    target = arguments.get(0, "device") if device is ABSENT else device
    for _, _, tensor in named_tensors(vm, module, buffers=True):
        if type(target) is conversions.DataType:
            tensor.dtype = target.name
        elif target is not None:
            tensor.device = conversions.device_key(target)
    return module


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


def _state_dict(vm: Machine, module: Instance, arguments: Arguments) -> Dict:
    keep = flag(vm, arguments, None, "keep_vars")
    rows = named_tensors(vm, module, buffers=True)
    mapping = Dict(
        vm, {name: tensor if keep else tensors.detached(vm, tensor, "state_dict") for _, name, tensor in rows}
    )
    vm.answers["state of", mapping] = module
    return mapping


def _load_state_dict(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    given = arguments.get(0, "state_dict")
    given = given.payload if type(given) is Instance and given.payload is not None else given
    autograd.log(WeightCopy, target=module, source=vm.answers.get(("state of", given)))
    strict = arguments.get(1, "strict", True) is True
    for guard, name, tensor in named_tensors(vm, module, buffers=True):
        present, value = dicts.find(vm, given, name) if type(given) is Dict and not given.open else (NEVER, given)
        if strict or present or type(given) is not Dict:
            found = operations.operand(autograd, value) if present else ()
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
    if module.payload is not None and kind == "module" and module.cls.inherits("torch.nn.Sequential"):
        list_changes.append(vm, module.payload, value)
    if kind == "tensor":
        state_of(module).buffers.add(name)
    attributes.set_own(vm, module, name, value)


def _apply(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    for guard, _, child in reversed(walk(vm, module)):
        vm.under(guard, partial(calls.call, vm, arguments.get(0, "fn"), Arguments([child])))
    return module


def on_instance(method: Method) -> Function:
    def run(vm: Machine, arguments: Arguments) -> Value:
        return vm.each(
            arguments.get(0), lambda this: method(vm, this, arguments.rest()) if type(this) is Instance else Unknown()
        )

    return run


def _itself(vm: Machine, module: Instance, arguments: Arguments) -> Instance:
    return module


_MODULE_METHODS: dict[str, Method] = {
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
    "cpu": partial(_move, device="cpu"),
    "cuda": partial(_move, device="cuda"),
    "double": partial(_move, device=conversions.DataType("double")),
    "train": _set_training,
    "eval": lambda vm, module, _: (calls.call_method(vm, module, "train", False), module)[1],
    "zero_grad": _zero_grad,
    "requires_grad_": _requires_grad,
    "state_dict": _state_dict,
    "load_state_dict": _load_state_dict,
    "register_buffer": partial(_register, "tensor"),
    "register_parameter": partial(_register, "param"),
    "register_module": partial(_register, "module"),
    "add_module": partial(_register, "module"),
    "register_forward_hook": partial(_add_hook, "after_forward"),
    "register_forward_pre_hook": partial(_add_hook, "before_forward"),
    "apply": _apply,
    **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), _member_at),
    **dict.fromkeys(("__init__", "float", "half", "bfloat16", "type", "share_memory", "compile"), _itself),
}
MODULE_METHODS = methods({name: on_instance(method) for name, method in _MODULE_METHODS.items()})


def _module_class(registry: Registry) -> Class:
    cls = Class(MODULE, attrs={**MODULE_METHODS, "training": True})
    cls.structural = True
    return cls


def _hold_list(vm: Machine, module: Instance, arguments: Arguments) -> None:
    given = next(iter(arguments.values()), None)
    module.payload = List(vm, []) if given is None else iteration.collect(vm, given)


def _hold_dict(vm: Machine, module: Instance, arguments: Arguments) -> None:
    module.payload = builtins.make_dict(vm, Arguments(arguments.values()))


def _held_by_name(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    present, value = dicts.find(vm, module.payload, arguments.get(0)) if type(module.payload) is Dict else (NEVER, None)
    return value if present else Unknown(f"nothing in sight sets `.{arguments.get(0)}`", Basis.UNSEEN)


def _sequential(vm: Machine, module: Instance, arguments: Arguments) -> None:
    given = arguments.get(0)
    if type(given) is Dict:
        module.attrs.update((key, value) for _, key, value in dicts.entries(vm, given) if isinstance(key, str))
    entries = dicts.view(vm, given, "values") if type(given) is Dict else arguments.entries or arguments.positional
    module.payload = List(vm, list(entries))


def _run_sequence(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    def apply(value: Value, layer: Value) -> Value:
        return calls.call(vm, layer, Arguments([value]))

    layers = module.payload or List(vm, [])
    result = builtins.fold(vm, layers, arguments.get(0, "input"), apply)
    if isinstance(result, Tensor) and any(type(entry) is Segment for entry in layers.entries):
        result.shape = None
    return result


def _sequence_item(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    found = operators.subscript(vm, module.payload, arguments.get(0))
    if type(found) is not List:
        return found
    part = Instance(vm, vm.host.library("torch.nn.Sequential"))
    part.payload = found
    return part


def _wrap(vm: Machine, module: Instance, arguments: Arguments) -> None:
    module.attrs["module"] = arguments.get(0, "module")


def _run_wrapped(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    return calls.call(vm, attributes.get(vm, module, "module"), arguments)


def _reparametrize(vm: Machine, arguments: Arguments) -> Value:
    """The layer now computes its weight at each call, and saves that instead of the parameter."""
    module = arguments.get(0, "module")
    if type(module) is Instance:
        state_of(module).computes_weight = True
    return module


def define_module(name: str, functions: dict[str, Method], **attrs: Value) -> None:
    define_class(name, {key: on_instance(method) for key, method in functions.items()}, MODULE, **attrs)


provide(MODULE, _module_class)
define_module("torch.nn.Sequential", {"__init__": _sequential, "forward": _run_sequence, "__getitem__": _sequence_item})
define_module("torch.nn.ModuleList", {"__init__": _hold_list})
define_module("torch.nn.ParameterList", {"__init__": _hold_list})
define_module("torch.nn.ModuleDict", {"__init__": _hold_dict, "__getattr__": _held_by_name})
define_module("torch.nn.ParameterDict", {"__init__": _hold_dict, "__getattr__": _held_by_name})
define_module("torch.nn.Identity", {"forward": lambda vm, module, given: first(vm, given)})
for _name in ("torch.nn.DataParallel", "torch.nn.parallel.DistributedDataParallel"):
    define_module(_name, {"__init__": _wrap, "forward": _run_wrapped, "no_sync": lambda vm, module, _: Unknown()})
alias("torch.nn.parallel.DataParallel", "torch.nn.DataParallel")
alias("torch.nn.parameter.Parameter", "torch.nn.Parameter")
alias("torch.nn.modules.module", "torch.nn")
alias("torch.nn.modules", "torch.nn")
alias("torch.jit.ScriptModule", MODULE)
define("torch", "compile", wrapper, whole=True)
define("torch.jit", "script trace script_method export ignore unused", wrapper, whole=True)
define("torch.compiler", "disable allow_in_graph", wrapper, whole=True)
define("torch.compiler", "cudagraph_mark_step_begin", nothing)
for _name in ("torch.nn.utils", "torch.nn.utils.parametrizations"):
    define(_name, "weight_norm spectral_norm orthogonal", _reparametrize)
