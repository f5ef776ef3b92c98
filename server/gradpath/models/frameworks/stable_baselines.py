"""The buffers of Stable-Baselines3. The rest of it is a stub.

They keep NumPy arrays, so an attached tensor cannot go in, and what comes out is a new tensor with no graph.
"""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Signal
from gradpath.domain.values import Arguments, Class, Dict, Instance, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Constructor, Machine
from gradpath.models.frameworks import transitions
from gradpath.models.numpy import arrays

_COMMON = "stable_baselines3.common"
_FIELDS = {
    "Replay": ("observations", "actions", "next_observations", "dones", "rewards", "discounts"),
    "Rollout": ("observations", "actions", "old_values", "old_log_prob", "advantages", "returns"),
}
_SIGNALS = {"next_observations": Signal.OBSERVATION, "rewards": Signal.REWARD, "dones": Signal.TERMINATION}


def _samples_class(name: str, fields: tuple[str, ...], find: api.Find) -> Class:
    cls = Class(name, attrs={"discounts": None} if "discounts" in fields else {})
    cls.fields, cls.make = fields, Constructor(api.make_named_tuple)
    return cls


def _store(vm: Machine, buffer: Instance, arguments: Arguments) -> None:
    for value in arguments.values():
        for each in vm.contents(value) if type(value) is Dict else [value]:
            arrays.refuse_attached(vm, each, "Stable-Baselines3's buffer", api.autograd_of(vm).enabled)


def _tensor(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    return api.autograd_of(vm).constant(op="tensor")


def _batch(samples: str, keyed: bool, vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    def field(name: str) -> Value:
        if name == "discounts":
            return None
        if keyed and "observations" in name:
            return datum()
        if name in _SIGNALS:
            return api.autograd_of(vm).constant(op="tensor", sources=[transitions.signal(vm, _SIGNALS[name])])
        return _tensor(vm, buffer, arguments)

    cls = api.library_class(vm, samples)
    return api.make_named_tuple(vm, cls, Arguments([field(name) for name in cls.fields]))


def _sample(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    """Through `_get_samples`, which is what a subclass overrides."""
    return api.call_method(vm, buffer, "_get_samples", datum(), arguments.get(1, "env"))


def _batches(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    return api.stream(vm.numbers.symbol(1), lambda _: _sample(vm, buffer, Arguments()))


def _data(vm: Machine, buffer: Instance, arguments: Arguments) -> Value:
    """Its arrays, sizes and counters."""
    return Unknown("it belongs to the buffer", is_plain=True)


def _define_buffer(name: str, fields: tuple[str, ...], keyed: bool) -> None:
    samples = f"{_COMMON}.type_aliases.{name}Samples"
    api.provide(samples, partial(_samples_class, samples, fields))
    api.alias(f"{_COMMON}.buffers.{name}Samples", samples)
    methods: dict[str, api.Method] = {
        "__init__ reset": api.nothing,
        "add extend compute_returns_and_advantage": _store,
        "size __getattr__": _data,
        "to_torch": _tensor,
        "_get_samples": partial(_batch, samples, keyed),
        "sample": _sample,
        "get": _batches,
    }
    api.define_class(f"{_COMMON}.buffers.{name}", methods)


for _kind, _fields in _FIELDS.items():
    _define_buffer(f"{_kind}Buffer", _fields, keyed=False)
    _define_buffer(f"Dict{_kind}Buffer", _fields, keyed=True)
