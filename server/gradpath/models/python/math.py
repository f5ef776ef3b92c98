"""Modules that only give numbers: `math`, `statistics` and `time`."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial

from gradpath.domain.integers import SymInt
from gradpath.domain.values import ABSENT, Arguments, Value, some
from gradpath.models import api, shapes
from gradpath.models.api import Machine, Native
from gradpath.models.numpy import arrays

_FOLDED = ("floor", "ceil", "sqrt", "log", "exp")
"""Programs compute sizes with these, so they are evaluated on constants."""


def _apply(name: str, vm: Machine, arguments: Arguments) -> Value:
    given = arguments.positional
    if name in ("floor", "ceil", "trunc") and given and isinstance(given[0], SymInt):
        return given[0]
    if name == "prod" and len(arguments.values()) == 1 and (sizes := arrays.whole_numbers(vm, arguments.get(0))):
        return shapes.sizes_of(vm).product(sizes)
    if name in _FOLDED and all(type(value) in (int, float) for value in given):
        with suppress(ArithmeticError, TypeError, ValueError):
            result: float = vars(math)[name](*given)
            return result
    return some(None if name in ("modf", "frexp") else "number", vm.host.computed(name, given))


def _member(name: str, find: api.Find) -> Value:
    real: object = vars(math).get(name)
    if isinstance(real, float):
        return real
    return Native(partial(_apply, name)) if callable(real) else ABSENT


api.resolve_with("math", _member)
for _name in ("time", "statistics"):
    api.default(_name, Native(api.reads, whole=True))
