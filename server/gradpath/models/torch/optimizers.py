"""`torch.optim`, its schedulers, and `GradScaler`."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.events import NewOptimizer, SchedulerStep
from gradpath.autograd.faults import NonLeafParameter
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import Arguments, Class, Dict, Instance, List, Unknown, Value
from gradpath.interpreter.containers import dicts, list_changes, lists
from gradpath.interpreter.evaluation import calls, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Native
from gradpath.models.registry import (
    Registry,
    alias,
    autograd_of,
    define_class,
    flag,
    methods,
    nothing,
    provide,
    resolve_with,
)
from gradpath.models.torch import gradients, operations
from gradpath.models.torch.modules import on_instance

OPTIMIZER = "torch.optim.Optimizer"
_NAMES = [
    "SGD",
    "Adam",
    "AdamW",
    "RMSprop",
    "Adagrad",
    "Adadelta",
    "Adamax",
    "NAdam",
    "RAdam",
    "ASGD",
    "Rprop",
    "SparseAdam",
    "LBFGS",
    "Adafactor",
    "Muon",
]


def _add_group(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    autograd = autograd_of(vm)
    group = arguments.get(0, "param_group")
    if type(group) is not Dict or "param_groups" not in optimizer.attrs:
        vm.escape(group)
        autograd.log(NewOptimizer, optimizer=optimizer, complete=False)
        return
    given = operators.subscript(vm, group, "params")
    entries = [given] if isinstance(given, Tensor) else iteration.collect(vm, given).entries
    parameters = List(vm, [_unnamed(entry) for entry in entries])
    found = operations.operand(autograd, parameters)
    for guard, tensor in found:
        if (
            not tensor.node.assumption
            and tensor.node.op != "summary"
            and not (tensor.memo and "retains_grad" in tensor.memo)
        ):
            computed = vm.logic.and_(guard, tensor.node.attached)
            autograd.fault(NonLeafParameter(), tensor.node, computed)
            if not computed and not tensor.node.opaque:
                autograd.make_leaf(tensor)
    leaves = tuple(tensor.node.leaf for _, tensor in found if tensor.node.leaf is not None)
    autograd.log(NewOptimizer, optimizer=optimizer, leaves=leaves, complete=len(leaves) == len(found))
    dicts.put(vm, group, "params", parameters)
    defaults = vm.read(optimizer.attrs["defaults"])
    for key, value in defaults.slots.items() if type(defaults) is Dict else ():
        group.slots.setdefault(key, value)
    list_changes.append(vm, vm.read(optimizer.attrs["param_groups"]), group)


def _unnamed(entry: Value) -> Value:
    return (
        entry.entries[1]
        if type(entry) is List and len(entry.entries) == 2 and isinstance(entry.entries[0], str)
        else entry
    )


def _initialise(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    state = Dict(vm)
    state.factory = Native(lambda vm, _: Dict(vm))
    defaults = arguments.get(1, "defaults")
    optimizer.attrs.update(
        param_groups=List(vm, []), state=state, defaults=defaults if type(defaults) is Dict else Dict(vm)
    )
    vm.counts.built += 1

    def add(given: Value) -> None:
        if type(given) is List:
            autograd_of(vm).used_up.add(given)
        items = List(vm, [given]) if isinstance(given, Tensor) else iteration.collect(vm, given)
        groups = [(guard, value) for guard, value in lists.present(items.entries) if type(value) is Dict]
        for guard, group in groups or [(ALWAYS, Dict(vm, {"params": items}))]:
            vm.under(guard, partial(_add_group, vm, optimizer, Arguments([group])))

    vm.each(arguments.get(0, "params"), add)


def _initialise_standard(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    options = {key: value for key, value in arguments.keywords.items() if key != "params"}
    defaults = Dict(vm, {**options, "lr": Unknown(is_plain=True)})
    _initialise(vm, optimizer, Arguments([arguments.get(0, "params"), defaults]))


def leaves(vm: Machine, optimizer: Instance) -> list[tuple[Guard, Leaf]]:
    groups = vm.read(optimizer.attrs.get("param_groups"))
    found: dict[Leaf, Guard] = {}
    for outer, group in lists.present(lists.live(vm, groups)) if type(groups) is List else ():
        if type(group) is Dict and "params" in group.slots:
            for guard, leaf in gradients.leaves_in(vm, vm.read(group.slots["params"])):
                found[leaf] = vm.logic.or_(found.get(leaf, NEVER), vm.logic.and_(outer, guard))
    return [(guard, leaf) for leaf, guard in found.items()]


def _step(passes: int, vm: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    defaults = vm.read(optimizer.attrs.get("defaults"))
    # A fused step writes the weights without counting a new version.
    fused = type(defaults) is Dict and operators.truth(vm, vm.read(defaults.slots.get("fused"))) != NEVER
    closure, loss = arguments.get(0, "closure"), None
    for _ in range(passes):
        if closure is not None:
            loss = gradients.Mode(vm, enabled=ALWAYS).run(vm, lambda: calls.call(vm, closure, Arguments()))
        autograd_of(vm).step(optimizer, leaves(vm, optimizer), versioned=not fused)
    return loss


def _zero_grad(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    autograd_of(vm).clear(leaves(vm, optimizer), flag(vm, arguments, 0, "set_to_none", True), optimizer)


def _optimizer_class(registry: Registry) -> Class:
    functions = {"__init__": _initialise, "zero_grad": _zero_grad, "add_param_group": _add_group}
    attrs = methods({name: on_instance(method) for name, method in functions.items()})
    cls = Class(OPTIMIZER, attrs={**attrs, **methods({"state_dict": _plain_data, "load_state_dict": nothing})})
    cls.structural = True
    return cls


def _plain_data(vm: Machine, arguments: Arguments) -> Value:
    return Unknown(is_plain=True)


def _scheduler_class(name: str, registry: Registry) -> Class:
    def initialise(vm: Machine, scheduler: Instance, arguments: Arguments) -> None:
        scheduler.attrs["optimizer"] = arguments.get(0, "optimizer")

    def step(vm: Machine, scheduler: Instance, arguments: Arguments) -> None:
        autograd_of(vm).log(SchedulerStep, optimizer=scheduler.attrs.get("optimizer"))

    functions = {"__init__": on_instance(initialise), "step": on_instance(step), "load_state_dict": nothing}
    return Class(
        f"torch.optim.lr_scheduler.{name}",
        attrs=methods({**functions, "get_last_lr": _plain_data, "state_dict": _plain_data}),
    )


def _scale(vm: Machine, scaler: Instance, arguments: Arguments) -> Value:
    loss = arguments.get(0, "outputs")
    if not isinstance(loss, Tensor):
        return loss
    return autograd_of(vm).tensor(autograd_of(vm).derived("scale", loss, True), loss.shape, loss.dtype)


provide(OPTIMIZER, _optimizer_class)
for _name in _NAMES:
    # L-BFGS calls its closure again after each change of the weights.
    _functions = {"__init__": _initialise_standard, "step": partial(_step, 2 if _name == "LBFGS" else 1)}
    define_class(f"torch.optim.{_name}", {key: on_instance(method) for key, method in _functions.items()}, OPTIMIZER)  # type: ignore[arg-type]
    alias(f"torch.optim.{_name.lower()}", "torch.optim")
alias("torch.optim.optimizer", "torch.optim")
resolve_with("torch.optim.lr_scheduler", _scheduler_class)
define_class(
    "torch.amp.GradScaler",
    {
        "scale": on_instance(_scale),
        "step": lambda vm, given: calls.call_method(vm, given.get(1, "optimizer"), "step"),
        **dict.fromkeys(("__init__", "unscale_", "update", "load_state_dict"), nothing),
        **dict.fromkeys(("get_scale", "state_dict", "is_enabled"), _plain_data),
    },
)
for _name in ("torch.GradScaler", "torch.cuda.amp.GradScaler", "torch.cpu.amp.GradScaler"):
    alias(_name, "torch.amp.GradScaler")
