"""The parts of the standard library that training code leans on."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Consumer,
    Descriptor,
    Dict,
    Instance,
    List,
    Part,
    Slice,
    Unknown,
    Value,
    datum,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import elements, lists
from gradpath.interpreter.evaluation import attributes, builtins, calls, classes, imports, methods, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.loops.iteration import Generator, Stream
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Constructor, Model, Native
from gradpath.models.numpy import arrays
from gradpath.models.registry import (
    Registry,
    alias,
    constant,
    define,
    define_class,
    define_type,
    first,
    function,
    nothing,
    provide,
    resolve_with,
)

_OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]


def _deque(vm: Machine, arguments: Arguments) -> List:
    given = arguments.get(0, "iterable")
    items = List(vm, [], "deque") if given is None else iteration.collect(vm, given, "deque")
    items.limit = arguments.get(1, "maxlen")
    return items


def _default_dict(vm: Machine, arguments: Arguments) -> Dict:
    mapping = builtins.make_dict(vm, arguments.rest())
    mapping.factory = arguments.get(0)
    return mapping


def _named_tuple_base(registry: Registry) -> Class:
    cls = Class("typing.NamedTuple")
    cls.make = Constructor(
        lambda vm, made, given: classes.make_named_tuple(vm, made, given) if made.fields else _named_tuple(vm, given)
    )
    return cls


@function("collections", "namedtuple")
def _named_tuple(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.get(1, "field_names")
    names = given.replace(",", " ").split() if isinstance(given, str) else lists.exact(vm, iteration.collect(vm, given))
    fields = [name.entries[0] if type(name) is List and name.entries else name for name in names or ()]
    if not fields or not all(isinstance(name, str) for name in fields):
        return Unknown("its fields cannot be seen")
    cls = Class(arguments.get(0) if isinstance(arguments.get(0), str) else "namedtuple")
    cls.fields, cls.make = tuple(fields), Constructor(classes.make_named_tuple)
    defaults = arguments.get(None, "defaults")
    if type(defaults) is List:
        cls.attrs.update(zip(reversed(fields), reversed(defaults.entries), strict=False))
    return cls


def _abstract_class(name: str, registry: Registry) -> Class:
    cls = Class(name)
    cls.opaque = name.endswith(("Mapping", "MutableSequence", "Set"))  # These supply methods, which are not modelled.
    return cls


def _enumeration(registry: Registry) -> Class:
    def member(vm: Machine, cls: Class, arguments: Arguments) -> Value:
        members = [value for value in cls.attrs.values() if type(value) is Instance]
        matching = (found for found in members if arguments.get(0) in (found, found.attrs.get("value")))
        return next(matching, Unknown(basis=Basis.UNSEEN))

    cls = Class("enum.Enum")
    cls.make = Constructor(member)
    return cls


@function("dataclasses", "dataclass")
def _dataclass(vm: Machine, arguments: Arguments) -> Value:
    cls = arguments.get(0)
    return classes.make_dataclass(vm, cls) if type(cls) is Class else Native(_dataclass)


@function("dataclasses", "field", whole=True)
def _field(vm: Machine, arguments: Arguments) -> Value:
    get = arguments.keywords.get
    return classes.Field(get("default", ABSENT), get("default_factory", ABSENT), get("init", True) is not False)


def _field_values(vm: Machine, instance: Value) -> dict[str, Value]:
    names = classes.dataclass_fields(instance.cls) if type(instance) is Instance else {}
    return {name: attributes.get(vm, instance, name) for name in names}


@function("dataclasses", "replace")
def _replace(vm: Machine, arguments: Arguments) -> Value:
    instance = arguments.get(0)
    if type(instance) is not Instance:
        return instance
    return calls.call(vm, instance.cls, Arguments((), {**_field_values(vm, instance), **arguments.keywords}))


@function("dataclasses", "fields")
def _fields(vm: Machine, arguments: Arguments) -> Value:
    cls = getattr(arguments.get(0), "cls", arguments.get(0))
    if type(cls) is not Class:
        return Unknown()
    return lists.make_tuple(vm, [namespace(vm, {"name": name}) for name in classes.dataclass_fields(cls)])


def namespace(vm: Machine, attrs: dict[str, Value]) -> Instance:
    instance = Instance(vm, vm.host.library("types.SimpleNamespace"))
    instance.attrs.update(attrs)
    return instance


def _as_dict(vm: Machine, arguments: Arguments) -> Value:
    return Dict(vm, _field_values(vm, arguments.get(0))) if type(arguments.get(0)) is Instance else Unknown()


@function("functools", "partial", whole=True)
def _partial(vm: Machine, fixed: Arguments) -> Value:
    def run(vm: Machine, given: Arguments) -> Value:
        arguments = Arguments([*fixed.positional[1:], *given.positional], {**fixed.keywords, **given.keywords})
        return calls.call(vm, fixed.get(0), arguments)

    return Native(run, whole=True)


@function("functools", "reduce")
def _reduce(vm: Machine, arguments: Arguments) -> Value:
    def combine(a: Value, b: Value) -> Value:
        return calls.call(vm, arguments.get(0), Arguments([a, b]))

    return builtins.fold(vm, arguments.get(1), arguments.get(2, default=ABSENT), combine)


@function("functools", "cache lru_cache")
def _cached(vm: Machine, arguments: Arguments) -> Value:
    cached = arguments.get(0)
    if cached is None or isinstance(cached, int):
        return Native(_cached)
    results = Dict(vm)

    def run(vm: Machine, given: Arguments) -> Value:
        key = unknowns.key_of(lists.make_tuple(vm, given.values()))
        if key not in results.slots:
            results.slots[key] = calls.call(vm, cached, given)
        return vm.read(results.slots[key])

    return Native(run, method=True)


class _Managed(Model):
    """What a `@contextmanager` function returns: the body of the `with` runs at its `yield`."""

    def __init__(self, generator: Value) -> None:
        self._generator = generator

    def within(self, vm: Machine, body: Consumer) -> None:
        if type(self._generator) is Generator:
            iteration.for_each(vm, self._generator, body)
        else:
            body(self._generator)


class _ExitStack(Model):
    def __init__(self) -> None:
        self._entered: list[Value] = []

    def attribute(self, vm: Machine, name: str) -> Value:
        def enter(vm: Machine, arguments: Arguments) -> Value:
            self._entered.append(arguments.get(0))
            return calls.call_method(vm, arguments.get(0), "__enter__")

        return Native(enter) if name == "enter_context" else ABSENT

    def within(self, vm: Machine, body: Consumer) -> None:
        body(self)
        while self._entered:
            calls.call_method(vm, self._entered.pop(), "__exit__", None, None, None)


@function("contextlib", "contextmanager")
def _context_manager(vm: Machine, decorated: Arguments) -> Value:
    return Native(lambda vm, given: _Managed(calls.call(vm, decorated.get(0), given)), method=True, whole=True)


def _chained(vm: Machine, iterables: Value) -> Generator:
    return iteration.mapped(vm, iterables, lambda iterable, consumer: iteration.for_each(vm, iterable, consumer))


def _chain_class(registry: Registry) -> Class:
    cls = builtins.builtin_type(
        "itertools.chain", lambda vm, given: _chained(vm, List(vm, given.entries or given.positional))
    )
    cls.attrs["from_iterable"] = Native(lambda vm, given: _chained(vm, given.get(0)))
    return cls


def _endless(vm: Machine, at: Callable[[Number], Value]) -> Stream:
    return Stream([Part(ALWAYS, vm.numbers.symbol(0), at, endless=True)])


@function("itertools", "count")
def _count(vm: Machine, arguments: Arguments) -> Value:
    start, step = iteration.number(vm, arguments.get(0, "start", 0)), iteration.number(vm, arguments.get(1, "step", 1))
    return _endless(vm, lambda position: vm.numbers.add(start, vm.numbers.apply("mul", position, step)))


@function("itertools", "repeat")
def _repeat(vm: Machine, arguments: Arguments) -> Value:
    times = arguments.get(1, "times")
    size = vm.numbers.symbol(0) if times is None else iteration.number(vm, times)
    return Stream([Part(ALWAYS, size, lambda _: arguments.get(0))])


@function("itertools", "cycle")
def _cycle(vm: Machine, arguments: Arguments) -> Value:
    return _endless(vm, partial(iteration.element_at, vm, iteration.parts(vm, arguments.get(0))))


@function("itertools", "islice")
def _islice(vm: Machine, arguments: Arguments) -> Value:
    bounds = arguments.positional[1:4]
    key = Slice(None, *bounds) if len(bounds) == 1 else Slice(*bounds)
    source = iteration.resolve(vm, arguments.get(0))
    if type(source) is Generator and key.start is None:
        return source
    piece = operators.subscript(vm, iteration.collect(vm, source), key)
    if type(source) is Stream and "builtins.iterator" in source.type_names:
        source.skip(vm, key.stop if isinstance(key.stop, int) else 1)
    return piece


@function("itertools", "product")
def _product(vm: Machine, arguments: Arguments) -> Value:
    def produce(chosen: tuple[Value, ...], consumer: Consumer) -> None:
        if len(chosen) == len(arguments.positional):
            consumer(lists.make_tuple(vm, chosen))
        else:
            iteration.for_each(vm, arguments.get(len(chosen)), lambda value: produce((*chosen, value), consumer))

    return Unknown() if arguments.keywords else Generator(partial(produce, ()))


@function("random", "choice")
def _choice(vm: Machine, arguments: Arguments) -> Value:
    return operators.subscript(vm, arguments.get(0), unknowns.random_draw())


def _sample(distinct: bool, vm: Machine, arguments: Arguments) -> Value:
    population = iteration.resolve(vm, arguments.get(0, "population"))
    if type(population) is Unknown:
        return Unknown(population.label, is_plain=population.is_plain, sources=population.sources)
    if type(population) is not List:
        return unknowns.random_draw(distinct)
    size = arguments.keywords.get("k", 1 if type(arguments.get(1)) in (List, type(None)) else arguments.get(1))
    return elements.sample(vm, population, iteration.number(vm, size))


def _mathematics(name: str, registry: Registry) -> Value:
    real = getattr(math, name, ABSENT)

    def run(vm: Machine, arguments: Arguments) -> Value:
        given = arguments.positional
        if name in ("floor", "ceil", "trunc") and given and isinstance(given[0], SymInt):
            return given[0]
        if name in ("floor", "ceil", "sqrt", "log", "exp") and all(type(value) in (int, float) for value in given):
            with suppress(ArithmeticError, TypeError, ValueError):
                return real(*given)
        return builtins.reads(vm, arguments)

    return Native(run) if callable(real) else real


def _getter(read: Callable[[Machine, Value, Value], Value], vm: Machine, keys: Arguments) -> Value:
    def run(vm: Machine, given: Arguments) -> Value:
        values = [read(vm, given.get(0), key) for key in keys.positional]
        return values[0] if len(values) == 1 else lists.make_tuple(vm, values)

    return Native(run)


def _named_attribute(vm: Machine, value: Value, name: Value) -> Value:
    return attributes.get(vm, value, name) if isinstance(name, str) else Unknown()


def _keywords_as_attributes(vm: Machine, arguments: Arguments) -> None:
    for name, value in arguments.keywords.items():
        attributes.assign(vm, arguments.get(0), name, value)


define_type("collections.deque", _deque)
define_type("collections.defaultdict", _default_dict)
define_type("collections.OrderedDict", builtins.make_dict)
define_type("collections.Counter", lambda vm, given: datum())
provide("typing.NamedTuple", _named_tuple_base)
provide("enum.Enum", _enumeration)
provide("itertools.chain", _chain_class)
for _name in ("IntEnum", "StrEnum", "Flag"):
    alias(f"enum.{_name}", "enum.Enum")
for _name in methods.ABSTRACT_TYPES:
    provide(_name, partial(_abstract_class, _name))
    if _name.startswith("collections.abc."):
        for _module in ("typing", "collections"):
            alias(f"{_module}.{_name.rpartition('.')[2]}", _name)
for _name in ("List", "Dict", "Tuple"):
    alias(f"typing.{_name}", f"builtins.{_name.lower()}")
for _name in ("abc.ABC", "abc.ABCMeta", "typing.Generic", "typing.Protocol"):
    define_class(_name)
alias("typing_extensions", "typing")
alias("typing.TypedDict", "builtins.dict")
define_class("types.SimpleNamespace", {"__init__": _keywords_as_attributes})
constant("typing.TYPE_CHECKING", False)
define("typing", "cast", lambda vm, given: given.get(1, "val"), whole=True)
define("typing", "overload final override no_type_check", first, whole=True)
define("abc", "abstractmethod", first, whole=True)
define("dataclasses", "asdict", _as_dict)
define("dataclasses", "astuple", lambda vm, given: lists.make_tuple(vm, list(_field_values(vm, given.get(0)).values())))
define("functools", "wraps", lambda vm, given: Native(first, whole=True), whole=True)
define("functools", "cached_property", lambda vm, given: Descriptor("cached_property", given.get(0)))
define("contextlib", "nullcontext", lambda vm, given: _Managed(given.get(0)))
define("contextlib", "ExitStack", lambda vm, given: _ExitStack())
define(
    "itertools",
    "zip_longest",
    lambda vm, given: calls.call(vm, vm.host.library("builtins.zip"), given.replace(given.positional, given.entries)),
)
define(
    "random",
    "randint randrange random uniform gauss normalvariate getrandbits",
    lambda vm, given: unknowns.random_draw(),
)
define("random", "sample", partial(_sample, True))
define("random", "choices", partial(_sample, False))
define("random", "seed setstate", nothing, whole=True)
define("random", "shuffle", arrays.shuffle)
define("random", "Random", lambda vm, given: imports.Library("random"))
resolve_with("math", _mathematics)
for _name in _OPERATORS:
    define(
        "operator",
        [_name],
        partial(lambda name, vm, given: operators.binary(vm, name, given.get(0), given.get(1)), _name),
    )
define("operator", "itemgetter", partial(_getter, operators.subscript))
define("operator", "attrgetter", partial(_getter, _named_attribute))
define("sys", "exit", builtins.leave)
