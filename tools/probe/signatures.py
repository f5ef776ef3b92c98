"""Finds a PyTorch callable by name, and the names and positions of its parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._jit_internal import boolean_dispatched

from tools.probe.calls import Sample

# These methods put their arguments in another order than the function and its schema do.
_METHOD_PARAMETERS = {"Tensor.where": ["input", "condition", "other"], "Tensor.polygamma": ["input", "n"]}


def resolve(name: str) -> Callable[..., object] | None:
    """`torch.NAME` or else `Tensor.NAME`. For a function with an `inplace` option, `NAME_` sets that option."""
    if name.startswith("nn.functional.") and name.endswith("_"):
        plain = resolve(name[:-1])
        if plain is not None and has_option(plain, "inplace"):
            return partial(plain, inplace=True)
    for owner in (torch.Tensor,) if name.startswith("__") else (torch, torch.Tensor):
        found: Any = owner
        for part in name.split("."):
            found = getattr(found, part, None)
        if inspect.isgetsetdescriptor(found):
            return attrgetter(name)
        if callable(found):
            return found  # type: ignore[no-any-return]
    return None


def has_option(function: Callable[..., object] | None, option: str) -> bool:
    return any(option in ordered for ordered in _overloads(function))


def signature(name: str, function: Callable[..., object], samples: Iterable[Sample]) -> tuple[dict[str, int], int]:
    """The slot of each parameter name, and how many slots can be filled by position."""
    overloads = [_METHOD_PARAMETERS[name]] if name in _METHOD_PARAMETERS else _overloads(function)
    parameters: dict[str, int] = {}
    for ordered in sorted(overloads, key=len, reverse=True):
        for slot, parameter in enumerate(ordered):
            parameters.setdefault("input" if parameter == "self" else parameter, slot)
    samples = list(samples)
    positional = max([len(ordered) for ordered in overloads] + [len(sample.args) for sample in samples])
    keywords = [key for sample in samples for key in sample.kwargs]
    for slot, keyword in enumerate(sorted(set(keywords) - set(parameters)), positional):
        parameters[keyword] = slot
    return parameters, positional


def _overloads(function: Any) -> list[list[str]]:
    """The positional parameters of each overload."""
    function = function.func if isinstance(function, partial) else function
    if inspect.isfunction(function):
        if function in boolean_dispatched:
            function = boolean_dispatched[function]["if_false"]
        if inspect.isfunction(inspect.unwrap(function)):
            declared = inspect.signature(function).parameters.values()
            return [[each.name for each in declared if each.kind == each.POSITIONAL_OR_KEYWORD]]
    overloads = []
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{getattr(function, '__name__', '')}"):
        # TorchScript adds overloads for Python's own types, which have no kernel.
        qualified = f"{schema.name}.{schema.overload_name}".rstrip(".")
        if torch._C._dispatch_has_kernel(qualified) and not any(argument.is_out for argument in schema.arguments):
            overloads.append([argument.name for argument in schema.arguments if not argument.kwarg_only])
    return overloads
