"""Accelerate's `Accelerator` and Lightning's `Fabric`, as they behave on one device.

Every pass is taken to be one on which gradients are synchronised. On the others, a step and the clearing after it are
both skipped, so what holds between one step and the next is the same.
"""

from __future__ import annotations

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import NEVER, Basis, Guard, certainly
from gradpath.domain.values import Arguments, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.torch import gradients, modes, optimizers

_FABRIC = "lightning.fabric.Fabric"
_FIRST_PROCESS: dict[str, Value] = {"is_main_process": True, "is_local_main_process": True, "is_global_zero": True}


class _Precision(api.State):
    def __init__(self, autocast: Guard) -> None:
        self.autocast = autocast


def backward(vm: Machine, this: Instance, arguments: Arguments) -> None:
    """The loss, followed by the options of `Tensor.backward`."""
    loss = arguments.get(0, "loss", arguments.get(None, "tensor"))
    gradients.backward(vm, arguments.replace([loss, *arguments.positional[1:]]))


def clip_optimized(vm: Machine, optimizer: Value, limit: Value) -> Value:
    """Clip the gradients of an optimizer's parameters."""

    def clip(arm: Value) -> Value:
        found = optimizers.leaves(vm, arm) if type(arm) is Instance else []
        parameters = List(vm, [api.guarded(vm, leaf.tensor, guard) for guard, leaf in found])
        return gradients.clip(vm, Arguments([parameters, limit]))

    return vm.each(optimizer, clip)


def autocast_for(precision: Value) -> Guard:
    """Where a `precision` option turns autocast on."""
    return certainly(precision == 16 or (isinstance(precision, str) and "16" in precision and "true" not in precision))


def _initialise(vm: Machine, this: Instance, arguments: Arguments) -> None:
    this.attrs["device"] = Unknown("it depends on the machine", Basis.UNSEEN, is_plain=True)
    this.state = _Precision(autocast_for(arguments.get(None, "mixed_precision", arguments.get(None, "precision"))))


def _autocast(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    precision = this.state_as(_Precision)
    return modes.Mode(vm, autocast=precision.autocast if precision else NEVER)


def _prepared(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    """The wrappers share their weights and state with what they wrap."""
    given = arguments.positional or arguments.values()[:1]
    return given[0] if len(given) == 1 and not arguments.open else List(vm, arguments.entries or given, "tuple")


def gathered(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    """One process keeps the graph and several drop it, so nothing is claimed of the result."""
    subject = api.first(vm, arguments)
    sources = subject.provenance() if isinstance(subject, Tensor) else ()
    return Unknown("it is gathered from other processes", sources=sources)


def _clip_gradients(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    limit = arguments.get(3, "max_norm", arguments.get(2, "clip_val"))
    return clip_optimized(vm, arguments.get(1, "optimizer"), limit)


def _launch(vm: Machine, fabric: Instance, arguments: Arguments) -> Value:
    function = arguments.get(0, "function")
    rest = {name: value for name, value in arguments.keywords.items() if name != "function"}
    return function and api.call(vm, function, Arguments([fabric, *arguments.positional[1:]], rest))


def _no_effect(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    return modes.Mode(vm)


_UNWRAPPED = api.without_receiver(api.first)
_SHARED: dict[str, api.Method] = {"__init__": _initialise, "autocast": _autocast, "backward": backward}
_ACCELERATOR_METHODS: dict[str, api.Method] = {
    "prepare": _prepared,
    "prepare_model prepare_optimizer prepare_data_loader prepare_scheduler unwrap_model": _UNWRAPPED,
    "clip_grad_norm_ clip_grad_value_": api.without_receiver(gradients.clip),
    "accumulate no_sync main_process_first local_main_process_first": _no_effect,
    "gather gather_for_metrics reduce pad_across_processes": gathered,
    "get_state_dict": lambda vm, _, given: api.call_method(vm, given.get(0, "model"), "state_dict"),
    "print log init_trackers end_training wait_for_everyone unscale_gradients save save_model save_state": api.nothing,
}
_FABRIC_METHODS: dict[str, api.Method] = {
    "launch": _launch,
    "setup setup_optimizers setup_dataloaders": _prepared,
    "setup_module to_device broadcast": _UNWRAPPED,
    "clip_gradients": _clip_gradients,
    "no_backward_sync init_module init_tensor rank_zero_first": _no_effect,
    "all_gather all_reduce": gathered,
    "print log log_dict barrier save seed_everything": api.nothing,
}
api.define_class("accelerate.Accelerator", _SHARED | _ACCELERATOR_METHODS, "", sync_gradients=True, **_FIRST_PROCESS)
api.alias("accelerate.accelerator", "accelerate")
api.define_class(_FABRIC, _SHARED | _FABRIC_METHODS, "", **_FIRST_PROCESS)
api.alias("lightning.Fabric", _FABRIC)
api.alias("lightning_fabric", "lightning.fabric")
