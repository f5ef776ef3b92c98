"""Probes the layers and losses of `torch.nn`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from gradpath.models.tables.layers import mode_name
from tools.probe.calls import Experiment, Sample, Seen
from tools.probe.layer_samples import LayerSample, layer_samples
from tools.probe.observe import Refused
from tools.probe.rows import rows_of, without_repeats
from tools.probe.tensors import seed


def probe_layers() -> dict[str, Any]:
    return {name: _entry(getattr(nn, name), samples) for name, samples in sorted(layer_samples().items())}


def _entry(cls: type[nn.Module], samples: Sequence[LayerSample]) -> dict[str, Any]:
    seed()
    declared = _constructor_parameters(cls)
    defaults = {each.name: each.default for each in declared if isinstance(each.default, int | float | str | None)}
    first = samples[0].constructor
    given = dict(zip((each.name for each in declared), first.args, strict=False)) | dict(first.kwargs)
    required = {name: value for name, value in given.items() if not isinstance(defaults.get(name), bool)}
    plain = cls(**required)
    optional = _optional(cls, required, defaults)
    parameters = [name for name, _ in plain.named_parameters()]
    buffers = [name for name, _ in plain.named_buffers()]
    state = {*parameters, *buffers, *optional}
    modes = {}
    for trainable, training, inplace in product((True, False), (True, False), (False, True)):
        if (not trainable or state) and (not inplace or "inplace" in defaults):
            seen = [each for sample in samples for each in _observe(cls, sample, trainable, training, inplace)]
            modes[mode_name(trainable, training, inplace)] = rows_of(_with_shared_state(seen, state))
    if not all(modes.values()):
        raise RuntimeError(f"no sample of {cls.__name__} runs in every mode")
    return {
        "arguments": [each.name for each in declared],
        "defaults": defaults,
        "parameters": parameters,
        "buffers": buffers,
        "optional": optional,
        "modes": without_repeats(modes),
    }


def _constructor_parameters(cls: type[nn.Module]) -> list[inspect.Parameter]:
    recurrent = issubclass(cls, nn.RNNBase)
    declared = inspect.signature(nn.RNNBase if recurrent else cls.__init__).parameters.values()
    named = [
        each
        for each in declared
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name != ("mode" if recurrent else "self")
    ]
    if cls is nn.RNN:
        # It takes this one out of `*args` before it hands the rest to `RNNBase`.
        named.insert(3, inspect.Parameter("nonlinearity", inspect.Parameter.POSITIONAL_OR_KEYWORD, default="tanh"))
    return named


def _state(module: nn.Module) -> dict[str, Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def _optional(cls: type[nn.Module], required: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, str]:
    """The flag that each parameter or buffer needs. Of two such flags, the one that switches more off."""
    needs = {}
    for flag in (name for name, default in defaults.items() if isinstance(default, bool)):
        on, off = (_state(cls(**required, **{flag: value})) for value in (True, False))
        needs[flag] = [name for name in on if name not in off]
    return {name: flag for flag in sorted(needs, key=lambda flag: len(needs[flag])) for name in needs[flag]}


def _observe(
    cls: type[nn.Module], sample: LayerSample, trainable: bool, training: bool, inplace: bool
) -> Iterator[tuple[Seen, set[str]]]:
    """Each observation, with the names of the state that this instance has."""
    module = cls(*sample.constructor.args, **sample.constructor.kwargs, **({"inplace": True} if inplace else {}))
    values, nesting = tree_flatten(sample.inputs)
    with torch.no_grad():
        # A lazy layer makes its parameters in its first call.
        module(*tree_unflatten(Sample(tuple(values)).converted(Tensor.clone).args, nesting))
    module.train(training).requires_grad_(trainable)
    state = _state(module)
    if trainable and not list(module.parameters()):
        return

    def forward(*flat: object) -> object:
        return module(*tree_unflatten(flat, nesting))

    with suppress(Refused):
        for seen in Experiment(forward, Sample(tuple(values)), range(len(values)), state=state).observations():
            yield seen, set(state)


def _with_shared_state(observations: Sequence[tuple[Seen, set[str]]], names: set[str]) -> list[Seen]:
    """An instance that lacks a parameter says nothing about whether that parameter is saved."""
    ever_saved: dict[str, set[str]] = {}
    for seen, _ in observations:
        ever_saved.setdefault(repr(seen.kinds), set()).update(names.intersection(seen.behaviour.saves_state))
    shared = []
    for seen, present in observations:
        saved = (
            name for name in ever_saved[repr(seen.kinds)] if name in seen.behaviour.saves_state or name not in present
        )
        shared.append(replace(seen, behaviour=replace(seen.behaviour, saves_state=tuple(sorted(saved)))))
    return shared
