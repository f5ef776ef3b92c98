"""`torch.optim`, its schedulers, and `GradScaler`."""

from __future__ import annotations

from functools import partial

from gradpath.autograd import presence
from gradpath.autograd.events import NewOptimizer, OwnStep, SchedulerStep
from gradpath.autograd.faults import NonLeafParameter
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import OPTIMIZER
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import Arguments, Class, Dict, Entry, Function, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native, autograd_of, flag
from gradpath.models.operands import operand
from gradpath.models.torch import gradients, versions
from gradpath.models.torch.hooks import Hooks
from gradpath.models.torch.modes import Mode

_CHECKPOINTS: dict[str, api.Method] = {"state_dict": api.plain_data, "load_state_dict": api.nothing}
_NAMES = "SGD Adam AdamW RMSprop Adagrad Adadelta Adamax NAdam RAdam ASGD Rprop SparseAdam LBFGS Adafactor Muon"


def _add_group(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    autograd = autograd_of(vm)
    group = arguments.get(0, "param_group")
    if type(group) is not Dict or "param_groups" not in optimizer.attrs:
        vm.escape(group)
        autograd.log(NewOptimizer, optimizer=optimizer, complete=False)
        return
    given = api.get_item(vm, group, "params")
    entries = [given] if isinstance(given, Tensor) else api.collect(vm, given).entries
    parameters = List(vm, [_unnamed(entry) for entry in entries])
    found = operand(autograd, parameters)
    for guard, tensor in found:
        if not tensor.node.assumption and tensor.node.op != "summary" and not tensor.retains_grad:
            computed = vm.logic.and_(guard, tensor.node.attached)
            autograd.fault(NonLeafParameter(), tensor.node, computed)
            if not computed and not tensor.node.opaque:
                autograd.make_leaf(tensor)
    leaves = tuple(tensor.node.leaf for _, tensor in found if tensor.node.leaf is not None)
    autograd.log(NewOptimizer, optimizer=optimizer, leaves=leaves, complete=len(leaves) == len(found))
    autograd.doubts.trains(LeafSet.of(leaves))
    api.dict_put(vm, group, "params", parameters)
    defaults = vm.read(optimizer.attrs["defaults"])
    for key, value in defaults.slots.items() if type(defaults) is Dict else ():
        group.slots.setdefault(key, value)
    if type(groups := vm.read(optimizer.attrs["param_groups"])) is List:
        api.append(vm, groups, group)


def _unnamed(entry: Entry) -> Entry:
    """The parameter of a pair from `named_parameters`."""
    pair = entry.entries if type(entry) is List else []
    return pair[1] if len(pair) == 2 and isinstance(pair[0], str) else entry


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
        items = List(vm, [given]) if isinstance(given, Tensor) else api.collect(vm, given)
        groups = [(guard, value) for guard, value in api.present(items.entries) if type(value) is Dict]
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
    for outer, group in api.elements(vm, groups) if type(groups) is List else ():
        if type(group) is Dict and "params" in group.slots:
            for guard, leaf in gradients.leaves_in(vm, vm.read(group.slots["params"])):
                found[leaf] = vm.logic.or_(found.get(leaf, NEVER), vm.logic.and_(outer, guard))
    return [(guard, leaf) for leaf, guard in found.items()]


@api.per_run
def _step_hooks(vm: Machine, optimizer: Instance | None, is_before: bool) -> Hooks:
    """Those of one optimizer, or with None those of all."""
    return Hooks()


def _add_hook(is_before: bool, vm: Machine, optimizer: Instance | None, arguments: Arguments) -> Value:
    if optimizer is not None and type(optimizer.cls.find("step")) is Function:
        # PyTorch wraps the subclass's own `step`, and we do not.
        vm.escape(optimizer)
    return _step_hooks(vm, optimizer, is_before).register(vm, arguments)


def _run_hooks(vm: Machine, optimizer: Instance, arguments: Arguments, is_before: bool) -> None:
    for owner in (None, optimizer) if is_before else (optimizer, None):
        for hook in _step_hooks(vm, owner, is_before):
            keywords = Dict(vm, dict(arguments.keywords.items()))
            hook.run(vm, optimizer, api.make_tuple(vm, [optimizer, *arguments.positional]), keywords)


def _why_unnoticed(vm: Machine, optimizer: Instance) -> str:
    """Why a step of this optimizer counts no new version of the weights, if it does not."""
    if not versions.step_counts_as_write(vm):
        return "the installed torch is older than 1.5"
    groups = (each for each in vm.contents(vm.read(optimizer.attrs.get("param_groups"))) if type(each) is Dict)
    is_fused = any(api.truth(vm, vm.read(group.slots.get("fused"))) for group in groups)
    return "the optimizer is fused" if is_fused else ""


def _step(vm: Machine, optimizer: Instance, arguments: Arguments) -> Value:
    closure, loss = arguments.get(0, "closure"), None
    _run_hooks(vm, optimizer, arguments, is_before=True)
    # L-BFGS calls its closure again after each change of the weights.
    for _ in range(2 if optimizer.cls.inherits("torch.optim.LBFGS") else 1):
        if closure is not None:
            loss = Mode(vm, enabled=ALWAYS).run(vm, lambda: api.call(vm, closure, Arguments()))
        presence.step(autograd_of(vm), optimizer, leaves(vm, optimizer), _why_unnoticed(vm, optimizer))
    _run_hooks(vm, optimizer, arguments, is_before=False)
    return loss


def note_own_step(vm: Machine, optimizer: Instance) -> None:
    if vm.path_condition:
        autograd_of(vm).log(OwnStep, optimizer=optimizer, leaves=tuple(leaf for _, leaf in leaves(vm, optimizer)))


def _zero_grad(vm: Machine, optimizer: Instance, arguments: Arguments) -> None:
    drops = flag(vm, arguments, 0, "set_to_none", versions.zero_grad_drops(vm))
    presence.clear(autograd_of(vm), leaves(vm, optimizer), drops, optimizer)


def _optimizer_class(find: api.Find) -> Class:
    methods: dict[str, api.Method] = {"__init__": _initialise, "zero_grad": _zero_grad, "add_param_group": _add_group}
    methods.update(register_step_pre_hook=partial(_add_hook, True), register_step_post_hook=partial(_add_hook, False))
    cls = api.make_class(OPTIMIZER, {**methods, **_CHECKPOINTS})
    cls.structural = True
    return cls


def _scheduler_class(name: str, find: api.Find) -> Class:
    def initialise(vm: Machine, scheduler: Instance, arguments: Arguments) -> None:
        scheduler.attrs["optimizer"] = arguments.get(0, "optimizer")

    def step(vm: Machine, scheduler: Instance, arguments: Arguments) -> None:
        autograd_of(vm).log(SchedulerStep, optimizer=vm.read(scheduler.attrs.get("optimizer")))

    methods: dict[str, api.Method] = {"__init__": initialise, "step": step, "get_last_lr": api.plain_data}
    return api.make_class(f"torch.optim.lr_scheduler.{name}", {**methods, **_CHECKPOINTS})


def _scale(vm: Machine, scaler: Instance, arguments: Arguments) -> Value:
    loss = arguments.get(0, "outputs")
    if type(loss) is List:
        return api.list_like(
            vm, loss, api.changed_entries(vm, loss, lambda each: _scale(vm, scaler, Arguments([each])))
        )
    if not isinstance(loss, Tensor):
        return loss
    return autograd_of(vm).tensor(autograd_of(vm).derived("scale", loss, True), loss.type)


api.provide(OPTIMIZER, _optimizer_class)
for _name in _NAMES.split():
    api.define_class(f"torch.optim.{_name}", {"__init__": _initialise_standard, "step": _step}, OPTIMIZER)
    api.alias(f"torch.optim.{_name.lower()}", "torch.optim")
api.define("torch.optim", "register_optimizer_step_pre_hook", lambda vm, given: _add_hook(True, vm, None, given))
api.define("torch.optim", "register_optimizer_step_post_hook", lambda vm, given: _add_hook(False, vm, None, given))
api.alias("torch.optim.optimizer", "torch.optim")
api.resolve_with("torch.optim.lr_scheduler", _scheduler_class)
api.define_class(
    "torch.amp.GradScaler",
    {
        "scale": _scale,
        "step": lambda vm, _, given: api.call_method(vm, given.get(0, "optimizer"), "step"),
        "__init__ unscale_ update": api.nothing,
        "get_scale is_enabled _found_inf_per_device": api.plain_data,
        **_CHECKPOINTS,
    },
)
for _name in ("torch", "torch.cuda.amp", "torch.cpu.amp"):
    api.alias(f"{_name}.GradScaler", "torch.amp.GradScaler")
for _name in ("torch.amp", "torch.cuda.amp", "torch.cpu.amp"):
    api.alias(f"{_name}.grad_scaler", _name)
    api.alias(f"{_name}.autocast_mode", _name)
