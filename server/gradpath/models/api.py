"""What a model is written in. `docs/models.md` is the manual.

A model takes abstract values (`gradpath.domain.values`) and gives one. It runs under the machine's path condition.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias, TypeVar

from gradpath.autograd.host import autograd_of as autograd_of
from gradpath.domain.guards import ALWAYS, Guard
from gradpath.domain.integers import Number
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Descriptor,
    Entry,
    Guarded,
    Instance,
    List,
    Part,
    Segment,
    Unknown,
    Value,
    datum,
)
from gradpath.domain.values import State as State
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, list_changes, lists
from gradpath.interpreter.containers.elements import element as element
from gradpath.interpreter.containers.elements import sample as sample
from gradpath.interpreter.evaluation import (
    attributes,
    builtins,
    calls,
    classes,
    expressions,
    imports,
    operators,
    subscripts,
)
from gradpath.interpreter.evaluation.imports import Library as Library
from gradpath.interpreter.evaluation.methods import is_instance as is_instance
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.loops.iteration import Generator as Generator
from gradpath.interpreter.loops.iteration import Stream as Stream
from gradpath.interpreter.machine import Machine as Machine
from gradpath.interpreter.memo import per_run as per_run
from gradpath.interpreter.protocol import Constructor as Constructor
from gradpath.interpreter.protocol import Model as Model
from gradpath.interpreter.protocol import Native as Native
from gradpath.models import registry

Run: TypeAlias = Callable[[Machine, Arguments], Value]
"""The model of a function."""
Method: TypeAlias = Callable[[Machine, Instance, Arguments], Value]
"""The model of a method: its receiver, and the other arguments."""
Find: TypeAlias = registry.Find
_Run = TypeVar("_Run", bound=Run)
_State = TypeVar("_State", bound=State)

# Registering. Wherever names are given, one string may hold several, with spaces between them.


def provide(name: str, build: Callable[[Find], Value]) -> None:
    """Register a value that is built anew for each run, because a program can change it."""
    registry.FACTORIES[name] = build
    while name := name.rpartition(".")[0]:
        registry.MODULES.add(name)


def constant(name: str, value: Value) -> None:
    provide(name, lambda _: value)


def define(module: str, names: str, run: Run, whole: bool = False) -> None:
    """Register functions. Unless `whole`, one runs once for each arm of a `Choice` among its arguments."""
    for name in names.split():
        constant(f"{module}.{name}", Native(run, whole=whole, name=name))


def function(module: str, names: str, whole: bool = False) -> Callable[[_Run], _Run]:
    """`define`, as a decorator."""

    def register(run: _Run) -> _Run:
        define(module, names, run, whole)
        return run

    return register


def define_class(name: str, methods: Mapping[str, Method], base: str = "", **attrs: Value) -> None:
    """Register a class that the user's own can extend. `attrs` are its other attributes."""
    if misplaced := [key for key, run in methods.items() if not callable(run)]:
        raise TypeError(f"{name}: {misplaced[0]} is no function. Give a property as a keyword argument.")
    provide(name, lambda find: make_class(name, methods, find(base) if base else None, **attrs))


def define_type(name: str, make: Run | None = None, **attrs: Value) -> None:
    """Register a class whose instances are built-in values or `Model`s."""

    def build(find: Find) -> Class:
        cls = builtins.builtin_type(name, make)
        cls.attrs.update(attrs)
        return cls

    provide(name, build)


def resolve_with(module: str, resolve: Callable[[str, Find], Value]) -> None:
    """Let a function, which usually reads a table, answer for a module's other names. It may give ABSENT."""
    registry.RESOLVERS[module] = resolve
    constant(f"{module}.__name__", module)


def default(package: str, value: Value) -> None:
    """Give every other name in a package the same model."""
    registry.DEFAULTS[package] = value
    constant(f"{package}.__name__", package)


def alias(name: str, target: str) -> None:
    """Make a name, and everything under it, mean another."""
    registry.ALIASES[name] = target
    constant(f"{name}.__name__", name)


# Classes and their instances.


def make_class(name: str, methods: Mapping[str, Method], base: Value = None, /, **attrs: Value) -> Class:
    return Class(name, [base] if type(base) is Class else [], {**members(methods), **attrs})


def members(methods: Mapping[str, Method]) -> dict[str, Native]:
    return {name: method(run, name) for names, run in methods.items() for name in names.split()}


def method(run: Method, name: str = "") -> Native:
    """A method, as a class holds it. On a receiver that we cannot see, its result is unknown."""

    def on_receiver(vm: Machine, arguments: Arguments) -> Value:
        return vm.each(
            arguments.get(0), lambda this: run(vm, this, arguments.rest()) if type(this) is Instance else Unknown()
        )

    return Native(on_receiver, method=True, whole=True, name=name)


def getter(run: Method, cached: bool = False) -> Descriptor:
    """A property, as a class holds it."""
    return Descriptor("cached_property" if cached else "property", Native(method(run).run))


def without_receiver(run: Run) -> Method:
    return lambda vm, _, arguments: run(vm, arguments)


def state(value: Value, kind: type[_State]) -> _State | None:
    """What a model keeps on an instance, if the value is one and has state of this kind."""
    return value.state_as(kind) if type(value) is Instance else None


# Arguments, and models that many functions share.


def flag(vm: Machine, arguments: Arguments, position: int | None, name: str, default: bool = False) -> Guard:
    """Where a boolean argument is true."""
    return operators.truth(vm, arguments.get(position, name, default))


def first(vm: Machine, arguments: Arguments) -> Value:
    """A function that returns its argument, as far as autograd can tell."""
    return next(iter(arguments.values()), None)


def nothing(vm: Machine, *given: object) -> None:
    """A function or method with no effect on autograd."""


def plain_data(vm: Machine, *given: object) -> Unknown:
    """A function or method that gives ordinary data, and has no effect on autograd."""
    return datum()


def wrapper(vm: Machine, arguments: Arguments) -> Value:
    """A decorator that changes nothing, used with options or without."""
    subject = arguments.get(0)
    return subject if subject is not None and not isinstance(subject, (int, str)) else Native(first, whole=True)


reads = builtins.reads

# What the program itself could do to a value. Each takes the machine first.

evaluate = expressions.evaluate
call = calls.call
call_method = calls.call_method
call_unseen = calls.call_unseen
spread = calls.spread
yields = calls.yields
get_attribute = attributes.get
own_attribute = attributes.own
set_attribute = attributes.assign
set_own_attribute = attributes.set_own
get_item = subscripts.subscript
set_item = subscripts.set_subscript
truth = operators.truth
compare = operators.compare
MIRRORED = operators.MIRRORED
binary = operators.binary
contains = operators.contains
length = iteration.length
number = iteration.number
unseen = imports.unseen
attribute_dict = attributes.attribute_dict

iterable = iteration.resolve
element_at = iteration.element_at
for_each = iteration.for_each
collect = iteration.collect
mapped = iteration.mapped
fold = builtins.fold
parts = iteration.parts
total = iteration.total
zipped = iteration.zipped

make_tuple = lists.make_tuple
make_named_tuple = classes.make_named_tuple
list_like = lists.like
guarded = lists.restrict
append = list_changes.append
exact = lists.exact
live = lists.live
present = lists.present

make_dict = builtins.make_dict
copy_dict = dicts.copy
dict_items = dicts.entries
dict_view = dicts.view
dict_find = dicts.find
dict_put = dicts.put


def elements(vm: Machine, items: List) -> list[tuple[Guard, Value]]:
    """The elements that a list can have on the current path, each with where it is there."""
    return present(live(vm, items))


def changed_entries(vm: Machine, items: List, change: Callable[[Value], Value]) -> list[Entry]:
    """A list's entries with each element changed, on the paths where it is there. Segments stay as they are."""

    def changed(entry: Entry) -> Entry:
        if type(entry) is Guarded:
            value = vm.under(entry.guard, lambda: change(entry.value))
            return entry if value is ABSENT else Guarded(entry.guard, value)
        return entry if type(entry) is Segment else change(entry)

    return [changed(entry) for entry in live(vm, items)]


def stream(size: Number, at: Callable[[Number], Value]) -> Stream:
    """An iterator whose elements are computed from their positions, as a loop asks for them."""
    return Stream([Part(ALWAYS, size, at)])


def library_class(vm: Machine, name: str) -> Class:
    """A class that some model has registered."""
    cls = vm.host.library(name)
    assert type(cls) is Class, f"no model registers the class {name}"
    return cls


def instantiate(vm: Machine, name: str) -> Instance:
    """A new instance of a registered class. Its `__init__` does not run."""
    return Instance(vm, library_class(vm, name))


def call_library(vm: Machine, name: str, *values: Value) -> Value:
    """Call another model, by its dotted name."""
    return call(vm, vm.host.library(name), Arguments(values))


# Unknown values.

key_of = unknowns.key_of
as_number = unknowns.as_number
as_scalar = unknowns.as_scalar
is_counted = unknowns.is_counted
derive = unknowns.derive
part_of_draw = unknowns.part_of_draw
random_draw = unknowns.random_draw
unknown_attribute = unknowns.attribute
