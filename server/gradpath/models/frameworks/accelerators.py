"""Accelerate's `Accelerator` and Lightning's `Fabric`, as they behave on one device.

Every pass is taken to be one on which gradients are synchronised. On the others, a step and the clearing after it are
both skipped, so what holds between one step and the next is the same.
"""

from __future__ import annotations

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import ALWAYS, NEVER, Basis
from gradpath.domain.values import Arguments, Instance, List, Unknown, Value
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import calls
from gradpath.interpreter.machine import Machine
from gradpath.models.registry import Function, alias, define_class, first, nothing
from gradpath.models.torch import gradients, optimizers

FABRIC = "lightning.fabric.Fabric"
_FIRST_PROCESS: dict[str, Value] = {"is_main_process": True, "is_local_main_process": True, "is_global_zero": True}


def without_receiver(run: Function) -> Function:
    return lambda vm, arguments: run(vm, arguments.rest())


def backward(vm: Machine, arguments: Arguments) -> None:
    """The loss, followed by the options of `Tensor.backward`."""
    loss = arguments.get(0, "loss", arguments.get(None, "tensor"))
    gradients.backward(vm, arguments.replace([loss, *arguments.positional[1:]]))


def clip_optimized(vm: Machine, optimizer: Value, limit: Value) -> Value:
    """Clip the gradients of an optimizer's parameters."""

    def clip(arm: Value) -> Value:
        found = optimizers.leaves(vm, arm) if type(arm) is Instance else []
        parameters = List(vm, [lists.restrict(vm, leaf.tensor, guard) for guard, leaf in found])
        return gradients.clip(vm, Arguments([parameters, limit]))

    return vm.each(optimizer, clip)


def autocast_for(precision: Value) -> int:
    """Where a `precision` option turns autocast on."""
    return (
        ALWAYS
        if precision == 16 or (isinstance(precision, str) and "16" in precision and "true" not in precision)
        else NEVER
    )


def _initialise(vm: Machine, arguments: Arguments) -> None:
    this = arguments.get(0)
    if type(this) is Instance:
        this.attrs["device"] = Unknown("it depends on the machine", Basis.UNSEEN, is_plain=True)
        this.state = autocast_for(arguments.get(None, "mixed_precision", arguments.get(None, "precision")))


def _autocast(vm: Machine, arguments: Arguments) -> Value:
    return gradients.Mode(vm, autocast=getattr(arguments.get(0), "state", None) or NEVER)


def _prepared(vm: Machine, arguments: Arguments) -> Value:
    """The wrappers share their weights and state with what they wrap."""
    given = arguments.positional or arguments.values()[:1]
    return given[0] if len(given) == 1 and not arguments.open else List(vm, arguments.entries or given, "tuple")


def gathered(vm: Machine, arguments: Arguments) -> Value:
    """One process keeps the graph and several drop it, so nothing is claimed of the result."""
    subject = first(vm, arguments)
    sources = subject.provenance() if isinstance(subject, Tensor) else ()
    return Unknown("it is gathered from other processes", sources=sources)


def _clip_gradients(vm: Machine, arguments: Arguments) -> Value:
    limit = arguments.get(3, "max_norm", arguments.get(2, "clip_val"))
    return clip_optimized(vm, arguments.get(1, "optimizer"), limit)


def _launch(vm: Machine, arguments: Arguments) -> Value:
    fabric, function = arguments.get(0), arguments.get(1, "function")
    rest = {name: value for name, value in arguments.keywords.items() if name != "function"}
    return function and calls.call(vm, function, Arguments([fabric, *arguments.positional[2:]], rest))


def _no_effect(vm: Machine, arguments: Arguments) -> Value:
    return gradients.Mode(vm)


def _methods(table: dict[str, Function]) -> dict[str, Function]:
    shared: dict[str, Function] = {"__init__": _initialise, "autocast": _autocast}
    return {**shared, **{name: without_receiver(run) for names, run in table.items() for name in names.split()}}


define_class(
    "accelerate.Accelerator",
    _methods(
        {
            "backward": backward,
            "prepare": _prepared,
            "prepare_model prepare_optimizer prepare_data_loader prepare_scheduler unwrap_model": first,
            "clip_grad_norm_ clip_grad_value_": gradients.clip,
            "accumulate no_sync main_process_first local_main_process_first": _no_effect,
            "gather gather_for_metrics reduce pad_across_processes": gathered,
            "get_state_dict": lambda vm, given: calls.call_method(vm, given.get(0, "model"), "state_dict"),
            "print log init_trackers end_training wait_for_everyone unscale_gradients": nothing,
            "save save_model save_state": nothing,
        }
    ),
    sync_gradients=True,
    **_FIRST_PROCESS,
)
alias("accelerate.accelerator", "accelerate")
define_class(
    FABRIC,
    {
        "launch": _launch,
        **_methods(
            {
                "backward": backward,
                "setup setup_optimizers setup_dataloaders": _prepared,
                "setup_module to_device broadcast": first,
                "clip_gradients": _clip_gradients,
                "no_backward_sync init_module init_tensor rank_zero_first": _no_effect,
                "all_gather all_reduce": gathered,
                "print log log_dict barrier save seed_everything": nothing,
            }
        ),
    },
    **_FIRST_PROCESS,
)
alias("lightning.Fabric", FABRIC)
alias("lightning_fabric", "lightning.fabric")
