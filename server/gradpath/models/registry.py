"""Stores the models that `api` registers, and finds the one for a library name."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

from gradpath.domain.values import ABSENT, Value
from gradpath.interpreter.evaluation import builtins
from gradpath.interpreter.evaluation.imports import Library

Find: TypeAlias = Callable[[str], Value]
"""Gives this run's value of a dotted library name."""

FACTORIES: dict[str, Callable[[Find], Value]] = {}
RESOLVERS: dict[str, Callable[[str, Find], Value]] = {}
DEFAULTS: dict[str, Value] = {}
ALIASES: dict[str, str] = {}
MODULES: set[str] = set()


@cache
def _canonical(dotted: str) -> str:
    prefix = dotted
    while prefix and prefix not in ALIASES:
        prefix = prefix.rpartition(".")[0]
    return _canonical(ALIASES[prefix] + dotted[len(prefix) :]) if prefix else dotted


class Registry:
    """The library values of one run."""

    def __init__(self) -> None:
        self._values: dict[str, Value] = {}

    def find(self, dotted: str, guess: bool = True) -> Value:
        value = self._values.get(dotted, ABSENT)
        if value is ABSENT:
            name = _canonical(dotted)
            value = self._build(name) if name == dotted else self.find(name, guess=False)
            if value is not ABSENT:
                self._values[dotted] = value
            elif guess:
                while name and name not in DEFAULTS:
                    name = name.rpartition(".")[0]
                return DEFAULTS.get(name, ABSENT)
        return value

    def _build(self, dotted: str) -> Value:
        if dotted in FACTORIES:
            return FACTORIES[dotted](self.find)
        if dotted in MODULES:
            return Library(dotted)
        parent, _, name = dotted.rpartition(".")
        if parent == "builtins":
            return builtins.lookup(name, self.find)
        return RESOLVERS[parent](name, self.find) if parent in RESOLVERS else ABSENT
