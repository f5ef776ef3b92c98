"""Reading, assigning and deleting `container[key]`."""

from __future__ import annotations

from contextlib import suppress

from gradpath.domain.guards import ALWAYS, Basis, negate
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Choice,
    Class,
    Dict,
    Instance,
    List,
    Segment,
    Slice,
    Unknown,
    Value,
    datum,
    is_structural,
    sources_of,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, elements, list_changes, lists
from gradpath.interpreter.evaluation import attributes, calls, keeping
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model


def subscript(vm: Machine, container: Value, key: Value) -> Value:
    if type(container) is Choice:
        return vm.each(container, lambda arm: ABSENT if arm is None else subscript(vm, arm, vm.read(key)))
    if type(key) is Choice:
        return vm.each(key, lambda arm: subscript(vm, container, arm))
    if type(container) is List:
        return _from_list(vm, container, key)
    if type(container) is Dict:
        return _from_dict(vm, container, key)
    if isinstance(container, Model):
        result = container.item(vm, key)
        return Unknown(sources=sources_of([container])) if result is ABSENT else result
    if type(container) is Unknown:
        return _from_unknown(vm, container, key)
    if type(container) is Instance:
        if container.cls.find("__getitem__") is not ABSENT:
            return calls.call_method(vm, container, "__getitem__", key)
        return subscript(vm, container.payload or attributes.missing(vm, container, "__getitem__"), key)
    if type(container) is Class:
        if not container.inherits("enum.Enum"):
            return container
        return vm.read(container.attrs.get(key, Unknown())) if isinstance(key, str) else Unknown()
    return _from_text(container, key) if isinstance(container, (str, bytes)) else Unknown()


def _entry(key: str) -> str:
    """Where an unknown mapping keeps an entry among its attributes. No attribute can have that name."""
    return f"[{key!r}]"


def _from_unknown(vm: Machine, container: Unknown, key: Value) -> Value:
    if isinstance(key, str) and _entry(key) in container.attrs:
        return vm.read(container.attrs[_entry(key)])
    if graphs := keeping.kept_in(vm, [container]):
        return Unknown(container.label, sources=graphs)
    return unknowns.derive(container, ("item", unknowns.key_of(key)))


def _set_in_unknown(vm: Machine, container: Unknown, key: Value, value: Value) -> None:
    """What takes a text for a key is a mapping, and gives back the very graph that it was given."""
    vm.escape(value)
    container.version = vm.tick()
    if container.is_plain or value is ABSENT:
        return
    if not isinstance(key, str):
        keeping.put_away(vm, [container], [value])
    elif _entry(key) in container.attrs or lists.is_attached(vm, value):
        before = unknowns.derive(container, ("item", unknowns.key_of(key)))
        vm.write(container.attrs, _entry(key), value, ALWAYS, before)


def _from_text(text: str | bytes, key: Value) -> Value:
    with suppress(TypeError, IndexError, ValueError):
        if type(key) is Slice:
            start, stop, step = (bound for bound in key if bound is None or isinstance(bound, int))
            return text[start:stop:step]
        if isinstance(key, int):
            return text[key]
    return datum()


def _index(vm: Machine, key: Value) -> Value:
    if type(key) is Slice:
        return Slice(*(bound if bound is None else _index(vm, bound) for bound in key))
    if isinstance(key, Model):
        key = key.scalar(vm)
    if type(key) is Choice or (type(key) is Unknown and unknowns.is_counted(key) and key.draw is None):
        return iteration.number(vm, key)
    return key


def _from_list(vm: Machine, items: List, key: Value) -> Value:
    if type(key) is List and key.kind == "tuple":
        return Unknown("a list cannot take a tuple for an index", sources=sources_of([items]))
    key = _index(vm, key)
    if type(key) is Slice:
        return lists.section(vm, items, key)
    value = elements.element(vm, items, key)
    if vm.passes.write_set is not None:
        if is_structural(value):
            vm.passes.write_set.lookups[vm.node] = value
            if isinstance(key, int) and any(type(entry) is Segment for entry in items.entries):
                vm.passes.write_set.open_indices[vm.node] = key
        elif isinstance(key, int) and elements.is_varied(vm, items):
            vm.note_test(key)
    return value


def _from_dict(vm: Machine, mapping: Dict, key: Value) -> Value:
    if type(key) is Unknown and (registered := dicts.from_registry(vm, mapping, key)) is not ABSENT:
        return registered
    guard, value = dicts.find(vm, mapping, key)
    if guard != ALWAYS and mapping.factory is not None:
        vm.under(negate(guard), lambda: dicts.put(vm, mapping, key, calls.call(vm, mapping.factory, Arguments())))
        guard, value = dicts.find(vm, mapping, key)
    if vm.passes.write_set is not None and is_structural(value):
        vm.passes.write_set.lookups[vm.node] = value
    return value if guard else Unknown("the key was not found", Basis.UNSEEN)


def set_subscript(vm: Machine, container: Value, key: Value, value: Value) -> None:
    """Assign to a subscript, or delete it if `value` is ABSENT."""
    if type(container) is Choice:
        vm.each(container, lambda arm: set_subscript(vm, arm, key, value))
    elif type(key) is Choice:
        vm.each(key, lambda arm: set_subscript(vm, container, arm, value))
    elif type(container) is Dict:
        dicts.put(vm, container, key, value)
    elif type(container) is List:
        _set_in_list(vm, container, _index(vm, key), value)
    elif type(container) is Instance:
        method, extra = ("__delitem__", ()) if value is ABSENT else ("__setitem__", (value,))
        if container.cls.find(method) is ABSENT and container.payload is not None:
            set_subscript(vm, container.payload, key, value)
        else:
            calls.call_method(vm, container, method, key, *extra)
    elif isinstance(container, Model) and value is not ABSENT:
        container.set_item(vm, key, value)
    elif type(container) is Unknown:
        _set_in_unknown(vm, container, key, value)
    else:
        vm.escape(value)


def _set_in_list(vm: Machine, items: List, key: Value, value: Value) -> None:
    if value is ABSENT:
        list_changes.remove(vm, items, key)
    elif type(key) is Slice:
        added = iteration.collect(vm, value).entries
        list_changes.remove(vm, items, key)
        for entry in added:
            list_changes.append(vm, items, entry)
    else:
        list_changes.set_element(vm, items, key, value)
