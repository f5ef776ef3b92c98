"""The buffers of Stable-Baselines3, for a project whose environment lacks their source.

They keep NumPy arrays, so an attached tensor cannot go in, and what comes out is a new tensor with no graph.
"""

from __future__ import annotations

from functools import partial

from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import ABSENT, Arguments, Class, Dict, Instance, Part, Unknown, Value, datum
from gradpath.interpreter.evaluation import calls, classes, imports
from gradpath.interpreter.evaluation.imports import Library
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Constructor
from gradpath.models.numpy import arrays
from gradpath.models.registry import Registry, autograd_of, constant, define_class, nothing, provide
from gradpath.models.torch.modules import Method, on_instance

_PREFIX = "fallback."
_COMMON = f"{_PREFIX}stable_baselines3.common"
_FIELDS = {
    "Replay": ("observations", "actions", "next_observations", "dones", "rewards", "discounts"),
    "Rollout": ("observations", "actions", "old_values", "old_log_prob", "advantages", "returns"),
}


class _Package(Library):
    def attribute(self, vm: Machine, name: str) -> Value:
        dotted = f"{self.dotted}.{name}"
        value = vm.host.library(dotted)
        return (
            imports.unseen(vm, dotted, f"`{dotted.removeprefix(_PREFIX)}` was not found") if value is ABSENT else value
        )


def _samples_class(name: str, fields: tuple[str, ...], registry: Registry) -> Class:
    cls = Class(name, attrs={"discounts": None} if "discounts" in fields else {})
    cls.fields, cls.make = fields, Constructor(classes.make_named_tuple)
    return cls


def _store(vm: Machine, buffer: Instance, arguments: Arguments) -> None:
    for value in arguments.values():
        for each in vm.contents(value) if type(value) is Dict else [value]:
            arrays.refuse_attached(vm, each, "Stable-Baselines3's buffer", autograd_of(vm).enabled)


def _tensor(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    tensor = autograd_of(vm).constant(None, None, "tensor")
    tensor.device = None
    return tensor


def _batch(samples: str, keyed: bool, vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    def field(name: str) -> Value:
        if name == "discounts":
            return None
        return datum() if keyed and "observations" in name else _tensor(vm, buffer, arguments)

    cls = vm.host.library(samples)
    return classes.make_named_tuple(vm, cls, Arguments([field(name) for name in cls.fields]))


def _sample(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    """Through `_get_samples`, which is what a subclass overrides."""
    return calls.call_method(vm, buffer, "_get_samples", datum(), arguments.get(1, "env"))


def _batches(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    return iteration.Stream([Part(ALWAYS, vm.numbers.symbol(1), lambda _: _sample(vm, buffer, Arguments()))])


def _data(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    """Its arrays, sizes and counters."""
    return Unknown("it belongs to the buffer", is_plain=True)


for _kind, _fields in _FIELDS.items():
    for _keyed in ("", "Dict"):
        _name = f"{_keyed}{_kind}Buffer"
        _samples = f"{_COMMON}.type_aliases.{_name}Samples"
        provide(_samples, partial(_samples_class, _samples.removeprefix(_PREFIX), _fields))
        provide(f"{_COMMON}.buffers.{_name}Samples", partial(Registry.find, dotted=_samples))
        _methods: dict[str, Method] = {
            **dict.fromkeys(("add", "extend", "compute_returns_and_advantage"), _store),
            **dict.fromkeys(("size", "__getattr__"), _data),
            "to_torch": _tensor,
            "_get_samples": partial(_batch, _samples, bool(_keyed)),
            "sample": _sample,
            "get": _batches,
        }
        define_class(
            f"{_COMMON}.buffers.{_name}",
            {"__init__": nothing, "reset": nothing, **{key: on_instance(run) for key, run in _methods.items()}},
        )
for _name in (_COMMON.removesuffix(".common"), _COMMON, f"{_COMMON}.buffers", f"{_COMMON}.type_aliases"):
    constant(_name, _Package(_name))
