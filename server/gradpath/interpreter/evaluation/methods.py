"""The methods of built-in values, and which class a value belongs to."""

from __future__ import annotations

import collections.abc
import numbers
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import takewhile
from types import FunctionType, ModuleType
from typing import TypeAlias, TypeVar

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, certainly, is_open, negate
from gradpath.domain.integers import SymInt
from gradpath.domain.sites import Module
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Bound,
    Choice,
    Class,
    Constant,
    Dict,
    Entry,
    Function,
    Instance,
    List,
    Slice,
    Truth,
    Unknown,
    Value,
    boolean,
    datum,
    is_constant,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, list_changes, lists
from gradpath.interpreter.evaluation import attributes, calls, operators, subscripts
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Model, Native

_Receiver = TypeVar("_Receiver")
Method: TypeAlias = Callable[[Machine, _Receiver, Arguments], Value]
_MAX_SORTED = 16
NOTHING = Native(lambda vm, arguments: None, whole=True)
ABSTRACT_TYPES: dict[str, type] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (collections.abc, numbers)
    for name in module.__all__
    if name != "ByteString"
}


def _names(real: type, *more: str) -> tuple[str, ...]:
    concrete = (f"{base.__module__}.{base.__name__}" for base in real.__mro__)
    return (*concrete, *more, *(name for name, base in ABSTRACT_TYPES.items() if issubclass(real, base)))


_TYPE_NAMES: dict[type | str, tuple[str, ...]] = {
    **{real: _names(real) for real in (bool, int, float, complex, str, bytes, type(None))},
    **{real.__name__: _names(real) for real in (list, tuple, collections.deque)},
    **dict.fromkeys((Function, Bound, Native), _names(FunctionType)),
    "set": _names(set, "builtins.frozenset"),
    Truth: _names(bool),
    Dict: _names(dict, "collections.OrderedDict"),
    Slice: _names(slice),
    Class: _names(type),
    Module: _names(ModuleType),
}


_PROTOCOLS = {
    "collections.abc.Callable": ("__call__",),
    "collections.abc.Iterable": ("__iter__",),
    "collections.abc.Sized": ("__len__",),
    "collections.abc.Collection": ("__len__", "__iter__"),
}
_HOOKS = {"__call__": "call", "__iter__": "parts", "__len__": "length"}


def _type_names(value: Value) -> tuple[str, ...]:
    if isinstance(value, Model):
        return value.type_names
    if type(value) is List:
        return _TYPE_NAMES[value.kind]
    return _TYPE_NAMES.get(int if isinstance(value, SymInt) else str if isinstance(value, str) else type(value), ())


def own_class(value: Value) -> Class | None:
    return value.cls if isinstance(value, (Instance, List)) else None


def class_of(vm: Machine, value: Value) -> Value:
    if type(value) is Unknown:
        return unknowns.attribute(value, "__class__")
    if cls := own_class(value):
        return cls
    names = _type_names(value)
    found = vm.host.library(names[0]) if names else ABSENT
    return Unknown(basis=Basis.UNSEEN) if found is ABSENT else found


def is_instance(vm: Machine, value: Value, cls: Value) -> Guard:
    if type(cls) is List:
        guard = NEVER
        for _, option in lists.present(cls.entries):
            guard = vm.logic.or_(guard, is_instance(vm, value, option))
        return guard
    if type(value) is Choice:
        return operators.truth(vm, vm.each(value, lambda arm: boolean(is_instance(vm, arm, cls))))
    if type(value) is Unknown:
        if value.is_plain and type(cls) is Class and _is_never_data(vm, cls):
            return NEVER
        return vm.restrict(unknowns.fact(vm, value, ("instance", cls), Basis.UNSEEN))
    if cls is None:
        return certainly(value is None)
    if type(cls) is not Class:
        return _undecided(vm, value, cls) if _may_belong_to_unseen_class(value) else NEVER
    if cls.name == "builtins.object":
        return ALWAYS
    if (own := own_class(value)) and cls in own.mro:
        return ALWAYS
    if type(value) is Instance:
        if value.payload is not None and cls.name in _type_names(value.payload):
            return ALWAYS
        protocol = _PROTOCOLS.get(cls.name)
        if protocol and all(value.cls.find(method) is not ABSENT for method in protocol):
            return ALWAYS
        return _undecided(vm, value, cls) if value.cls.opaque and cls.node is None else NEVER
    if isinstance(value, Model) and cls.node is None and cls.name not in value.type_names:
        if not value.type_names:
            return NEVER if cls.make is not None else _undecided(vm, value, cls)
        hooks = [_HOOKS[method] for method in _PROTOCOLS.get(cls.name, ())]
        return certainly(bool(hooks) and all(getattr(type(value), hook) is not getattr(Model, hook) for hook in hooks))
    return certainly(cls.name in _type_names(value))


def _is_never_data(vm: Machine, cls: Class) -> bool:
    return cls.node is not None or cls.name.partition(".")[0] in vm.host.tracked_packages


def _may_belong_to_unseen_class(value: Value) -> bool:
    """We know every class of built-in values, of named foreign ones, and of objects with only the user's bases."""
    if type(value) is Instance:
        return value.cls.opaque or value.cls.node is None
    return isinstance(value, Model) and not value.type_names


def _undecided(vm: Machine, value: Value, cls: Value) -> Guard:
    return vm.restrict(_instance_test(vm, value, cls))


@per_run
def _instance_test(vm: Machine, value: Value, cls: Value) -> Guard:
    return vm.decide(Basis.UNSEEN)


def _extend(vm: Machine, items: List, arguments: Arguments) -> None:
    for value in arguments.positional[:1]:
        for entry in iteration.collect(vm, value).entries:
            list_changes.append(vm, items, entry)


def _insert(vm: Machine, items: List, arguments: Arguments) -> None:
    position = arguments.get(0)
    place = position if isinstance(position, int) and (position == 0 or items.is_exact) else None
    list_changes.append(vm, items, arguments.get(1), place)


def _remove(vm: Machine, items: List, arguments: Arguments) -> None:
    position = next((i for i, entry in enumerate(lists.live(vm, items)) if entry is arguments.get(0)), Unknown())
    list_changes.remove(vm, items, position)


def _index_of(vm: Machine, items: List, arguments: Arguments) -> Value:
    values, wanted = lists.exact(vm, items), arguments.get(0)
    if values is not None and all(type(value) in CONSTANTS or value is wanted for value in values) and wanted in values:
        return values.index(wanted)
    return datum()


def _reverse(vm: Machine, items: List, arguments: Arguments) -> None:
    list_changes.replace(vm, items, lists.live(vm, items)[::-1])


def _rotate(vm: Machine, items: List, arguments: Arguments) -> None:
    values, steps = lists.exact(vm, items), arguments.get(0, default=1)
    if values and isinstance(steps, int):
        split = -steps % len(values)
        list_changes.replace(vm, items, [*values[split:], *values[:split]])


def sort(vm: Machine, items: List, arguments: Arguments) -> None:
    """A short list is sorted if constants decide its order. Any other stays as it is."""
    values, key = lists.exact(vm, items), arguments.get(None, "key")
    if not values or (key is not None and len(values) > _MAX_SORTED):
        return
    ranks = [value if key is None else calls.call(vm, key, Arguments([value])) for value in values]
    leading = [[*takewhile(is_constant, rank.entries if type(rank) is List else [rank])] for rank in ranks]
    backwards = operators.truth(vm, arguments.get(None, "reverse"))
    if all(leading) and not is_open(backwards):
        with suppress(TypeError):
            order = sorted(range(len(values)), key=leading.__getitem__, reverse=bool(backwards))
            list_changes.replace(vm, items, [values[position] for position in order])


def _refill(vm: Machine, items: List, arguments: Arguments) -> None:
    if items.entries:
        list_changes.replace(vm, items, [])
    _extend(vm, items, arguments)


def _get(vm: Machine, mapping: Dict, arguments: Arguments) -> Value:
    def look_up(key: Value) -> Value:
        guard, value = dicts.find(vm, mapping, key)
        return value if guard == ALWAYS else vm.select(guard, value, arguments.get(1, "default"))

    return vm.each(arguments.get(0), look_up)


def _pop(vm: Machine, mapping: Dict, arguments: Arguments) -> Value:
    value = _get(vm, mapping, arguments if len(arguments.positional) > 1 else Arguments([arguments.get(0), Unknown()]))
    subscripts.set_subscript(vm, mapping, arguments.get(0), ABSENT)
    return value


def _pop_item(vm: Machine, mapping: Dict, arguments: Arguments) -> Value:
    rows = dicts.entries(vm, mapping)
    if not rows:
        return lists.make_tuple(vm, (Unknown(), Unknown()))
    _, key, value = rows[0 if arguments.get(0, "last") is False else -1]
    dicts.put(vm, mapping, key, ABSENT)
    return lists.make_tuple(vm, (key, value))


def _set_default(vm: Machine, mapping: Dict, arguments: Arguments) -> Value:
    guard, _ = dicts.find(vm, mapping, arguments.get(0))
    vm.under(negate(guard), lambda: dicts.put(vm, mapping, arguments.get(0), arguments.get(1)))
    return _get(vm, mapping, arguments)


def fill_dict(vm: Machine, mapping: Dict, arguments: Arguments) -> None:
    """`mapping.update(...)`."""

    def add(source: Value) -> None:
        source = source.payload if type(source) is Instance and source.payload is not None else source
        if type(source) is Dict:
            dicts.update(vm, mapping, source)
        elif type(source) in (Unknown, Instance):
            dicts.update_unseen(vm, mapping)
        elif source is not None:
            iteration.for_each(
                vm, source, lambda pair: subscripts.set_subscript(vm, mapping, *iteration.unpack(vm, pair, 2))
            )

    vm.each(arguments.get(0), add)
    for key, value in arguments.keywords.items():
        dicts.put(vm, mapping, key, value)
    mapping.open = mapping.open or arguments.open


def _clear_dict(vm: Machine, mapping: Dict, arguments: Arguments) -> None:
    for key in list(mapping.slots):
        vm.write(mapping.slots, key, ABSENT, mapping.born)


def _view(which: str, vm: Machine, mapping: Dict, arguments: Arguments) -> Value:
    return List(vm, dicts.view(vm, mapping, which))


_CONTAINER: dict[str, Method[Value]] = {
    "__getitem__": lambda vm, this, given: subscripts.subscript(vm, this, given.get(0)),
    "__setitem__": lambda vm, this, given: subscripts.set_subscript(vm, this, given.get(0), given.get(1)),
    "__delitem__": lambda vm, this, given: subscripts.set_subscript(vm, this, given.get(0), ABSENT),
    "__contains__": lambda vm, this, given: boolean(operators.contains(vm, this, given.get(0))),
    "__len__": lambda vm, this, given: iteration.length(vm, this),
    "__iter__": lambda vm, this, given: iteration.Stream(iteration.parts(vm, this)),
}
_LIST: dict[str, Method[List]] = {
    **_CONTAINER,
    "__init__": _refill,
    "append": lambda vm, this, given: list_changes.append(vm, this, given.get(0)),
    "add": lambda vm, this, given: list_changes.append(vm, this, given.get(0)),
    "appendleft": lambda vm, this, given: list_changes.append(vm, this, given.get(0), 0),
    "extend": _extend,
    "update": _extend,
    "insert": _insert,
    "pop": lambda vm, this, given: list_changes.remove(vm, this, given.get(0, default=-1)),
    "popleft": lambda vm, this, given: list_changes.remove(vm, this, 0),
    "remove": _remove,
    "discard": _remove,
    "clear": lambda vm, this, given: list_changes.replace(vm, this, []),
    "copy": lambda vm, this, given: lists.like(vm, this, list(lists.live(vm, this))),
    "index": _index_of,
    "count": lambda vm, this, given: datum(),
    "reverse": _reverse,
    "sort": sort,
    "rotate": _rotate,
}
_DICT: dict[str, Method[Dict]] = {
    **_CONTAINER,
    "__init__": fill_dict,
    "update": fill_dict,
    "get": _get,
    "pop": _pop,
    "popitem": _pop_item,
    "setdefault": _set_default,
    "clear": _clear_dict,
    "copy": lambda vm, this, given: dicts.copy(vm, this),
    "keys": partial(_view, "keys"),
    "values": partial(_view, "values"),
    "items": partial(_view, "items"),
}
_TEXT = frozenset(
    """lower upper strip lstrip rstrip startswith endswith split rsplit partition rpartition replace join format find
    isupper islower
    removeprefix removesuffix isdigit capitalize title count""".split()  # noqa: SIM905
)


def _text_method(name: str, vm: Machine, text: str, arguments: Arguments) -> Value:
    def concrete(value: Entry) -> object:
        if type(value) is List and value.is_exact:
            return tuple(map(concrete, value.entries))
        if type(value) not in CONSTANTS or (name == "format" and ":" in text):
            raise TypeError
        return value

    if name == "lower" and text == text.lower():
        return text
    try:
        given = [concrete(value) for value in arguments.positional]
        if name in ("replace", "join") and len(text) * len(str(given)) > operators.MAX_TEXT * 64:
            return datum()
        result: Constant | list[str] | tuple[str, ...] = getattr(text, name)(
            *given, **{key: concrete(value) for key, value in arguments.keywords.items()}
        )
    except (TypeError, ValueError, LookupError, AttributeError):
        return datum()
    if isinstance(result, (list, tuple)):
        return List(vm, list(result)) if len(result) <= list_changes.MAX_ENTRIES else datum()
    return datum() if isinstance(result, str) and len(result) > operators.MAX_TEXT else result


def find(value: Value, name: str) -> Value:
    """A method of a built-in value, bound to it, or ABSENT."""
    if type(value) is List and name in _LIST:
        return _bound(_LIST[name], value)
    if type(value) is Dict and name in _DICT:
        return _bound(_DICT[name], value)
    if isinstance(value, str) and name in _TEXT:
        return _bound(partial(_text_method, name), value)
    return value.limit if name == "maxlen" and type(value) is List else ABSENT


def _bound(method: Method[_Receiver], receiver: _Receiver) -> Native:
    return Native(lambda vm, arguments: method(vm, receiver, arguments), whole=True)


def unbound(name: str) -> Native:
    """A method read from a built-in class, as in `dict.__getitem__`."""

    def run(vm: Machine, arguments: Arguments) -> Value:
        receiver = arguments.get(0)
        if name == "fromkeys":
            mapping = Dict(vm)
            iteration.for_each(vm, receiver, lambda key: subscripts.set_subscript(vm, mapping, key, arguments.get(1)))
            return mapping
        method = find(receiver.payload if type(receiver) is Instance else receiver, name)
        if type(method) is not Native:
            return OBJECT[name].run(vm, arguments) if name in OBJECT else Unknown()
        return method.run(vm, arguments.rest())

    return Native(run, method=True, whole=True)


def _set_attribute(vm: Machine, arguments: Arguments) -> None:
    instance, name = arguments.get(0), arguments.get(1)
    if type(instance) is Instance and isinstance(name, str):
        attributes.set_own(vm, instance, name, arguments.get(2))


def _get_attribute(vm: Machine, arguments: Arguments) -> Value:
    instance, name = arguments.get(0), arguments.get(1)
    if type(instance) is not Instance or not isinstance(name, str):
        return Unknown()
    value = attributes.own(vm, instance, name)
    return attributes.missing(vm, instance, name) if value is ABSENT else value


def _new(vm: Machine, arguments: Arguments) -> Value:
    return Instance(vm, cls) if type(cls := arguments.get(0)) is Class else Unknown()


OBJECT = {
    "__init__": NOTHING,
    "__new__": Native(_new),
    "__setattr__": Native(_set_attribute, whole=True),
    "__getattr__": Native(_get_attribute),
    "__getattribute__": Native(_get_attribute),
}
