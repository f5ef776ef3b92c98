"""Python's built-in functions and types."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial

from gradpath.domain.guards import ALWAYS, Basis, Guard, literal
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.sites import Module
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Bound,
    Choice,
    Class,
    Constant,
    Consumer,
    Descriptor,
    DescriptorKind,
    Dict,
    Function,
    Instance,
    List,
    ListKind,
    Part,
    ScalarKind,
    Segment,
    Slice,
    Truth,
    Unknown,
    Value,
    boolean,
    datum,
    is_structural,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import elements, lists
from gradpath.interpreter.evaluation import attributes, calls, imports, methods, operators, statements
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.loops.iteration import Stream
from gradpath.interpreter.loops.unrolling import MAX_NOVEL_PASSES
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Constructor, Model, Native

Builtin = Callable[[Machine, Arguments], Value]
_MAX_PLAIN_TERMS = 32
"""Later numbers are left out of a sum, which then is any number. Anything else may bring a graph, and counts."""
_MAX_RIVALS = 4


def builtin_type(name: str, make: Builtin | None = None, whole: bool = False) -> Class:
    cls = Class(name)
    if make is not None:
        cls.make = Constructor(lambda vm, _, arguments: make(vm, arguments), whole)
    return cls


def container(kind: ListKind, vm: Machine, arguments: Arguments) -> List:
    return iteration.collect(vm, arguments.get(0), kind) if arguments.positional else List(vm, [], kind)


def make_dict(vm: Machine, arguments: Arguments) -> Dict:
    mapping = Dict(vm)
    methods.fill_dict(vm, mapping, arguments)
    return mapping


def _convert(kind: Callable[..., Constant], vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0, default=kind())
    if isinstance(value, Model):
        if kind is int or kind is float:
            value.needs_scalar(vm, kind)
        value = value.scalar(vm)
        if kind is str and value is True:
            return Unknown(basis=Basis.UNSEEN, is_plain=True)
    if type(value) in CONSTANTS:
        try:
            return value if isinstance(value, str) and kind is str else kind(value)
        except (TypeError, ValueError, OverflowError):
            return datum()
    if kind is int and isinstance(value, SymInt):
        return value
    if kind is int and type(value) is Truth:
        return vm.numbers.pick(value.guard, 1, 0)
    scalar: ScalarKind | None = "int" if kind is int else "float" if kind is float else None
    if type(value) is not Unknown:
        return some(scalar)
    if value.is_plain or (kind is int and value.basis is not Basis.DATA):
        return unknowns.as_scalar(value, scalar) if scalar and value.is_plain else value
    converted = unknowns.derive(value, ("converted",))
    converted.is_plain, converted.parent, converted.scalar = True, None, scalar and "number"
    return converted


def _range(vm: Machine, arguments: Arguments) -> Value:
    """A choice of counts that are all too large to unroll gives one loop, and any other a loop for each."""
    arms = (arm for value in arguments.positional if type(value) is Choice for _, arm in value.arms)
    is_one_loop = all(type(arm) is int and arm > MAX_NOVEL_PASSES for arm in arms)
    return calls.call(vm, Native(_one_range, whole=is_one_loop), arguments)


def _one_range(vm: Machine, arguments: Arguments) -> Value:
    numbers = vm.numbers
    given = [iteration.number(vm, value) for value in arguments.positional[:3]] or [0]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    backwards = isinstance(step, int) and step < 0
    span = numbers.subtract(start, stop) if backwards else numbers.subtract(stop, start)
    stride = -step if isinstance(step, int) and backwards else step
    size: Number = numbers.apply("floordiv", numbers.add(span, numbers.subtract(stride, 1)), stride)
    is_derived = stride != 1 or (start != 0 and not backwards and not unknowns.is_unseen(size))
    if isinstance(size, SymInt) and is_derived and size.high == float("inf") and size.low < 2:
        size = numbers.symbol(0)
    part = Part(ALWAYS, max(size, 0) if isinstance(size, int) else size, partial(_nth, vm, start, step))
    return Stream([part], "builtins.range")


def _nth(vm: Machine, start: Number, step: Number, position: Number) -> Number:
    return vm.numbers.add(start, vm.numbers.apply("mul", position, step))


def _zip(vm: Machine, arguments: Arguments) -> Value:
    if arguments.entries is not None:
        return iteration.transposed(vm, arguments.entries)
    return Stream(iteration.zipped(vm, [iteration.parts(vm, value) for value in arguments.positional]))


def _map(vm: Machine, arguments: Arguments) -> Value:
    function, columns = arguments.get(0), arguments.rest()
    node = vm.node

    def apply(element: Value, consumer: Consumer) -> None:
        vm.node = node
        single = len(columns.positional) == 1
        consumer(calls.call(vm, function, Arguments([element]) if single else calls.spread(vm, element)))

    return iteration.mapped(vm, columns.get(0) if len(columns.positional) == 1 else _zip(vm, columns), apply)


def _filter(vm: Machine, arguments: Arguments) -> Value:
    def keep(element: Value, consumer: Consumer) -> None:
        verdict = element if arguments.get(0) is None else calls.call(vm, arguments.get(0), Arguments([element]))
        vm.under(operators.truth(vm, verdict), lambda: consumer(element))

    return iteration.mapped(vm, arguments.get(1), keep)


def fold(vm: Machine, iterable: Value, start: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine the elements from the left. ABSENT as `start` means the first element."""
    node = vm.node
    total = start
    entries = iteration.collect(vm, iterable).entries
    for position, (guard, value) in enumerate(lists.present(entries)):
        if position >= _MAX_PLAIN_TERMS and (type(value) in CONSTANTS or type(value) in (SymInt, Truth)):
            continue
        vm.node = node
        result = value if total is ABSENT else vm.under(guard, partial(combine, total, vm.read(value)))
        if result is not ABSENT:
            total = result if guard == ALWAYS or total is ABSENT else vm.select(guard, result, total)
    skipped = len(entries) > _MAX_PLAIN_TERMS or any(type(entry) is Segment for entry in entries)
    if skipped and isinstance(total, (int, float, SymInt)):
        return some("number")
    if type(total) is List and any(type(entry) is Segment for entry in entries):
        return List(vm, [*total.entries, Segment(ALWAYS, vm.havoc())], total.kind)
    return datum() if total is ABSENT else total


def _sum(vm: Machine, arguments: Arguments) -> Value:
    return fold(vm, arguments.get(0), arguments.get(1, "start", 0), partial(operators.binary, vm, "add"))


def _extreme(name: str, vm: Machine, arguments: Arguments) -> Value:
    def better(a: Value, b: Value) -> Value:
        if isinstance(a, (int, float)) and isinstance(b, (int, float)):
            if isinstance(a, int) and isinstance(b, int):
                vm.note_test(a, b)
            return min(a, b) if name == "min" else max(a, b)
        if isinstance(a, (int, SymInt)) and isinstance(b, (int, SymInt)):
            return vm.numbers.apply(name, a, b)
        if all(type(v) in CONSTANTS or isinstance(v, SymInt) or type(v) is Unknown for v in (a, b)):
            result = Unknown(is_plain=all(v.is_plain for v in (a, b) if type(v) is Unknown), sources=sources_of((a, b)))
            result.formula, result.scalar = (name, a, b), scalar_of(a, b)
            return result
        for compared in (a, b):
            if isinstance(compared, Model):
                compared.needs_scalar(vm, bool)
        return vm.select(vm.decide(Basis.DATA), a, b)

    values = arguments.get(0) if len(arguments.positional) == 1 else List(vm, arguments.positional)
    if "key" in arguments.keywords:
        return _extreme_by(name, vm, iteration.collect(vm, values), arguments.keywords["key"])
    return fold(vm, values, ABSENT, better)


def _extreme_by(name: str, vm: Machine, items: List, key: Value) -> Value:
    """Among a few known values the keys decide. A network cannot be one of several, so it is left to an index."""
    values = lists.exact(vm, items)
    if not values or len(values) > _MAX_RIVALS or is_structural(items):
        return elements.element(vm, items, Unknown())
    node = vm.node
    (best, record), *others = [(each, calls.call(vm, key, Arguments([each]))) for each in values]
    for value, rank in others:
        vm.node = node
        wins = operators.truth(vm, operators.compare(vm, "lt" if name == "min" else "gt", rank, record))
        best, record = vm.select(wins, value, best), vm.select(wins, rank, record)
    return best


def _quantify(sought: bool, vm: Machine, arguments: Arguments) -> Value:
    """`any` looks for a true element, and `all` for a false one."""
    node = vm.node

    def is_sought(value: Value) -> Guard:
        vm.node = node
        return literal(operators.truth(vm, vm.read(value)), sought)

    elements = lists.present(iteration.collect(vm, arguments.get(0)).entries)
    return boolean(literal(vm.loosely_any(vm.logic.and_(guard, is_sought(value)) for guard, value in elements), sought))


def _sorted(vm: Machine, arguments: Arguments) -> Value:
    items = iteration.collect(vm, arguments.get(0))
    methods.sort(vm, items, arguments)
    return items


def _getattr(vm: Machine, arguments: Arguments) -> Value:
    value, name = arguments.get(0), arguments.get(1)
    if not isinstance(name, str):
        vm.escape(value)
        return Unknown("it is an attribute whose name cannot be seen", Basis.UNSEEN)
    guard = attributes.has(vm, value, name) if len(arguments.positional) > 2 else ALWAYS
    return vm.select(guard, attributes.get(vm, value, name), arguments.get(2)) if guard else arguments.get(2)


def _setattr(vm: Machine, arguments: Arguments) -> None:
    if isinstance(name := arguments.get(1), str):
        attributes.assign(vm, arguments.get(0), name, arguments.get(2, default=ABSENT))
    else:
        vm.escape(arguments.get(0))
        vm.escape(arguments.get(2))


def _hasattr(vm: Machine, arguments: Arguments) -> Value:
    name = arguments.get(1)
    return boolean(attributes.has(vm, arguments.get(0), name) if isinstance(name, str) else vm.decide(Basis.UNSEEN))


def _super(vm: Machine, arguments: Arguments) -> Value:
    function = vm.frame.function
    owner = arguments.get(0) if arguments.positional else function and function.owner
    return attributes.Super(owner, arguments.get(1, default=vm.frame.receiver)) if type(owner) is Class else Unknown()


def _is_subclass(vm: Machine, arguments: Arguments) -> Value:
    cls = arguments.get(0)
    return boolean(methods.is_instance(vm, Instance(vm, cls) if type(cls) is Class else cls, arguments.get(1)))


def _callable(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    if type(value) in (Unknown, Instance):
        return boolean(attributes.has(vm, value, "__call__"))
    return type(value) in (Function, Native, Bound, Class) or (
        isinstance(value, Model) and type(value).call is not Model.call
    )


def _iter(vm: Machine, arguments: Arguments) -> Value:
    value = iteration.resolve(vm, arguments.get(0))
    return value if type(value) in (iteration.Generator, Unknown) else Stream(iteration.parts(vm, value))


def _vars(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    if type(value) is Instance:
        return attributes.attribute_dict(vm, value)
    if isinstance(value, (Module, imports.Library)):
        return attributes.ModuleNames(value)
    return unknowns.attribute(value, "__dict__") if type(value) is Unknown else Unknown()


def _globals(vm: Machine, arguments: Arguments) -> Value:
    return attributes.ModuleNames(vm.frame.module)


def _slice(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.positional[:3]
    return Slice(None, *given) if len(given) == 1 else Slice(*given)


def _descriptor(kind: DescriptorKind, vm: Machine, arguments: Arguments) -> Value:
    return Descriptor(kind, arguments.get(0, "fget"), arguments.get(1, "fset"))


def leave(vm: Machine, arguments: Arguments) -> None:
    """`sys.exit`."""
    statements.throw(vm, calls.call(vm, vm.host.library("builtins.SystemExit"), Arguments()), meant=True)


def reads(vm: Machine, arguments: Arguments) -> Value:
    """A function that only looks at its arguments, and gives ordinary data."""
    return datum(sources_of(arguments.values()))


def _divmod(vm: Machine, arguments: Arguments) -> Value:
    operands = arguments.get(0), arguments.get(1)
    return lists.make_tuple(vm, [operators.binary(vm, name, *operands) for name in ("floordiv", "mod")])


def _round(vm: Machine, arguments: Arguments) -> Value:
    return arguments.get(0) if isinstance(arguments.get(0), (int, SymInt)) else reads(vm, arguments)


_FUNCTIONS: dict[str, Builtin] = {
    "len": lambda vm, given: iteration.length(vm, given.get(0)),
    "enumerate": lambda vm, given: iteration.enumerated(
        vm, given.get(0), iteration.number(vm, given.get(1, "start", 0))
    ),
    "reversed": lambda vm, given: Stream(iteration.backwards(vm, iteration.parts(vm, given.get(0)))),
    "iter": _iter,
    "next": lambda vm, given: iteration.advance(vm, given.get(0)),
    "map": _map,
    "filter": _filter,
    "sum": _sum,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "any": partial(_quantify, True),
    "all": partial(_quantify, False),
    "sorted": _sorted,
    "abs": lambda vm, given: operators.unary(vm, "abs", given.get(0)),
    "pow": lambda vm, given: operators.binary(vm, "pow", given.get(0), given.get(1)),
    "divmod": _divmod,
    "round": _round,
    "getattr": _getattr,
    "delattr": _setattr,
    "hasattr": _hasattr,
    "issubclass": _is_subclass,
    "callable": _callable,
    "vars": _vars,
    "globals": _globals,
    "super": _super,
    "exit": leave,
    "quit": leave,
    "id": lambda vm, given: given.get(0),
    **{kind: partial(_descriptor, kind) for kind in ("property", "staticmethod", "classmethod")},
}
_WHOLE_FUNCTIONS: dict[str, Builtin] = {
    "zip": _zip,
    "setattr": _setattr,
    "isinstance": lambda vm, given: boolean(methods.is_instance(vm, given.get(0), given.get(1))),
    "print": lambda vm, given: None,
    "locals": lambda vm, given: Unknown("it is `locals()`"),
    **dict.fromkeys(("repr", "format", "hash", "input", "ord", "chr", "hex", "bin", "dir", "complex"), reads),
}
_TYPES: dict[str, Builtin | None] = {
    **{kind: partial(container, kind) for kind in ("list", "tuple", "set")},
    **{kind.__name__: partial(_convert, kind) for kind in (int, float, str)},
    "frozenset": partial(container, "set"),
    "dict": make_dict,
    "bool": lambda vm, given: boolean(operators.truth(vm, given.get(0))),
    "bytes": reads,
    "range": _range,
    "slice": _slice,
    "type": lambda vm, given: methods.class_of(vm, given.get(0)) if len(given.positional) == 1 else Unknown(),
    "object": None,
    "NoneType": None,
}


def lookup(name: str, library: Callable[[str], Value]) -> Value:
    """The model of a built-in, or ABSENT. `library` finds other models by their dotted name."""
    if name in _TYPES:
        return builtin_type(f"builtins.{name}", _TYPES[name], whole=name == "range")
    if name in _FUNCTIONS or name in _WHOLE_FUNCTIONS:
        return Native(_FUNCTIONS.get(name) or _WHOLE_FUNCTIONS[name], whole=name in _WHOLE_FUNCTIONS)
    real = getattr(builtins, name, None)
    if isinstance(real, type) and issubclass(real, BaseException):
        bases = (library(f"builtins.{base.__name__}") for base in real.__bases__)
        return Class(f"builtins.{name}", [base for base in bases if type(base) is Class])
    return ... if name == "Ellipsis" else True if name == "__debug__" else ABSENT
