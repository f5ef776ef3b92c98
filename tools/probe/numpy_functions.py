"""Probes which arguments of NumPy's functions refuse an attached tensor, or a list of them."""

from __future__ import annotations

import inspect
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

_DATA = object()
_FILE = object()
_SHAPES = ((), (1,), (3,), (3, 3))
_KINDS = ("tensor", "list")
# These use files or change NumPy's own state, or take no data.
_LEFT_OUT = re.compile(
    r"^(get|from|load|show|busday|is_busday|nested|printoptions|errstate|info|test|genfrom)|^set(?!.*1d)"
)
_LEFT_OUT_OF_RANDOM = re.compile(r"seed|state|shuffle|generator|default_rng|test")
_USUAL_CALLS: tuple[tuple[object, ...], ...] = ((_DATA,), (_DATA, _DATA), (_DATA, _DATA, _DATA), (_DATA, 1))
_OWN_CALLS: dict[str, tuple[object, ...]] = {
    "average": (_DATA, None, _DATA),
    "expand_dims": (_DATA, 0),
    "full": ((3, 3), _DATA),
    "insert": (_DATA, 0, _DATA),
    "moveaxis": (_DATA, 0, -1),
    "polyfit": (_DATA, _DATA, 1),
    "random.choice": (3, None, True, _DATA),
    "random.multinomial": (1, _DATA),
    "reshape": (_DATA, (-1,)),
    "swapaxes": (_DATA, 0, -1),
    "where": (True, _DATA, _DATA),
    **dict.fromkeys(("delete", "take"), (_DATA, 0)),
    **dict.fromkeys(("array_split", "percentile", "quantile", "repeat", "roll", "split", "tile"), (_DATA, 1)),
    **dict.fromkeys(("save", "savetxt", "savez", "savez_compressed"), (_FILE, _DATA)),
}


def _functions() -> Iterator[tuple[str, Callable[..., object]]]:
    for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft), ("random.", np.random)):
        for name in sorted(set(module.__all__)):
            function = getattr(module, name)
            left_out = (_LEFT_OUT_OF_RANDOM if module is np.random else _LEFT_OUT).search(name)
            is_number_type = re.fullmatch(r"(float|int)(16|32|64)", name)
            if callable(function) and not left_out and (is_number_type or not isinstance(function, type)):
                yield prefix + name, function


def probe_numpy_functions() -> dict[str, Any]:
    """For each function, the verdicts for each argument that takes data, by position and by name."""
    entries = {}
    for name, function in _functions():
        names = _parameter_names(function)
        slots = {}
        for position in range(4):
            verdicts = _slot([_OWN_CALLS[name]] if name in _OWN_CALLS else _USUAL_CALLS, function, position)
            if verdicts and (not position or "raises-attached" in verdicts.values()):
                slots[str(position)] = verdicts | ({"name": names[position]} if position < len(names) else {})
        if slots:
            entries[name] = slots
    return dict(sorted(entries.items()))


def _parameter_names(function: Callable[..., object]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def _slot(calls: Any, function: Callable[..., object], position: int) -> dict[str, str]:
    """The verdicts from the shortest call that works with an array at `position`."""
    for call in calls:
        if call[position : position + 1] == (_DATA,):
            verdicts = {kind: _verdict(function, call, position, kind) for kind in _KINDS}
            if any(verdicts.values()):
                return {kind: verdict or "unknown" for kind, verdict in verdicts.items()}
    return {}


def _verdict(function: Callable[..., object], call: tuple[object, ...], position: int, kind: str) -> str:
    """What holds for every shape on which the function accepts arrays. Empty if there is none."""

    def fails(shape: tuple[int, ...], form: str) -> bool:
        def data(form: str) -> object:
            tensor = torch.full(shape, 1 / 3, dtype=torch.float64, requires_grad=form == "attached").clone()
            value = tensor.numpy() if form == "array" else tensor
            return value if kind == "tensor" else [value] * 3

        arguments = [
            data(form if index == position else "array") if each is _DATA else io.BytesIO() if each is _FILE else each
            for index, each in enumerate(call)
        ]
        try:
            function(*arguments)
        except Exception:
            return True
        return False

    verdicts = {
        "runs" if not fails(shape, "attached") else "raises" if fails(shape, "detached") else "raises-attached"
        for shape in _SHAPES
        if not fails(shape, "array")
    }
    # It always raises, and detaching mends it for some shapes.
    if verdicts == {"raises", "raises-attached"}:
        return "raises-attached"
    return "unknown" if len(verdicts) > 1 else "".join(verdicts)
