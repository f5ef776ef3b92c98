"""Finds the model of a library name. Each module of this package registers its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from gradpath.autograd.host import autograd_of as autograd_of
from gradpath.domain.guards import Guard
from gradpath.domain.values import ABSENT, Arguments, Class, Value
from gradpath.interpreter.evaluation import builtins, operators
from gradpath.interpreter.evaluation.imports import Library
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Native

Function = Callable[[Machine, Arguments], Value]
_Function = TypeVar("_Function", bound=Function)
Resolver = Callable[[str, "Registry"], Value]

_FACTORIES: dict[str, Callable[[Registry], Value]] = {}
_RESOLVERS: dict[str, Resolver] = {}
_DEFAULTS: dict[str, Value] = {}
_ALIASES: dict[str, str] = {}
_MODULES: set[str] = set()


def flag(vm: Machine, arguments: Arguments, position: int | None, name: str, default: bool = False) -> Guard:
    """Where a boolean argument is true."""
    return operators.truth(vm, arguments.get(position, name, default))


def first(vm: Machine, arguments: Arguments) -> Value:
    """A function that returns its argument, as far as autograd can tell."""
    return next(iter(arguments.values()), None)


def nothing(vm: Machine, arguments: Arguments) -> None:
    """A function with no effect on autograd."""


def wrapper(vm: Machine, arguments: Arguments) -> Value:
    """A decorator that changes nothing, used with options or without."""
    subject = arguments.get(0)
    return subject if subject is not None and not isinstance(subject, (int, str)) else Native(first, whole=True)


def provide(name: str, factory: Callable[[Registry], Value]) -> None:
    """Register a value that is built anew for each run, because a program can change it."""
    _FACTORIES[name] = factory
    parent = name.rpartition(".")[0]
    while parent:
        _MODULES.add(parent)
        parent = parent.rpartition(".")[0]


def constant(name: str, value: Value) -> None:
    provide(name, lambda _: value)


def define(prefix: str, names: str | Iterable[str], run: Function, whole: bool = False) -> None:
    for name in names.split() if isinstance(names, str) else names:
        constant(f"{prefix}.{name}", Native(run, whole=whole, name=name))


def function(prefix: str, names: str, whole: bool = False) -> Callable[[_Function], _Function]:
    def register(run: _Function) -> _Function:
        define(prefix, names, run, whole)
        return run

    return register


def methods(functions: dict[str, Function]) -> dict[str, Value]:
    return {name: Native(run, method=True, whole=True, name=name) for name, run in functions.items()}


def define_class(name: str, functions: dict[str, Function] | None = None, base: str = "", **attrs: Value) -> None:
    """Register a class that the user's own can extend."""

    def build(registry: Registry) -> Class:
        return Class(name, [registry.find(base)] if base else [], {**methods(functions or {}), **attrs})

    provide(name, build)


def define_type(name: str, make: Function | None = None) -> None:
    """Register a class whose instances are built-in values or `Model`s."""
    provide(name, lambda _: builtins.builtin_type(name, make))


def resolve_with(prefix: str, resolver: Resolver) -> None:
    """Let a function, which usually reads a table, answer for the names in a module."""
    _RESOLVERS[prefix] = resolver
    constant(f"{prefix}.__name__", prefix)


def default(prefix: str, value: Value) -> None:
    """Give every other name in a package the same model."""
    _DEFAULTS[prefix] = value
    constant(f"{prefix}.__name__", prefix)


def alias(name: str, target: str) -> None:
    """Make a name, and everything under it, mean another."""
    _ALIASES[name] = target
    constant(f"{name}.__name__", name)


@cache
def _canonical(dotted: str) -> str:
    prefix = dotted
    while prefix and prefix not in _ALIASES:
        prefix = prefix.rpartition(".")[0]
    return _canonical(_ALIASES[prefix] + dotted[len(prefix) :]) if prefix else dotted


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
                while name and name not in _DEFAULTS:
                    name = name.rpartition(".")[0]
                return _DEFAULTS.get(name, ABSENT)
        return value

    def _build(self, dotted: str) -> Value:
        if dotted in _FACTORIES:
            return _FACTORIES[dotted](self)
        if dotted in _MODULES:
            return Library(dotted)
        parent, _, name = dotted.rpartition(".")
        if parent == "builtins":
            return builtins.lookup(name, self.find)
        return _RESOLVERS[parent](name, self) if parent in _RESOLVERS else ABSENT
