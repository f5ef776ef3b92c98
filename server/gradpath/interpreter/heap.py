"""Guarded reads and writes of slots, and what follows from storing, observing or giving away a value."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from functools import cache, partial
from operator import is_
from typing import TYPE_CHECKING, TypeVar

from gradpath.domain import values
from gradpath.domain.guards import ALWAYS, Guard, is_open
from gradpath.domain.history import Kill, Observation
from gradpath.domain.integers import SymInt
from gradpath.domain.objects import Dict, Guarded, Holder, Instance, List, Segment
from gradpath.domain.rewinding import rewound
from gradpath.domain.sites import Module, Site
from gradpath.domain.values import ABSENT, CONSTANTS, MAX_NAMES, Arm, Bound, Choice, Content, Layered, Value, sources_of
from gradpath.interpreter.merging import NUMBERS
from gradpath.interpreter.protocol import Model, Native
from gradpath.interpreter.state import NumberSlot

if TYPE_CHECKING:
    from gradpath.interpreter.machine import Machine

_Key = TypeVar("_Key", bound=Hashable)
MAX_OBSERVATIONS = 48
_UNREMARKABLE = CONSTANTS | {SymInt, values.Truth, Native, Bound, values.Function, Module}
_MAX_KILLS = 2_000
_MAX_LAYERS = 24
_STORE_DEPTH = 2
_ESCAPE_DEPTH = 5


def read(vm: Machine, content: Content) -> Value:
    """The value that a slot's content has on the current path."""
    if type(content) is Layered:
        if content.guard == vm.path_condition and type(content.value) is not Choice:
            return content.value
        if content.seen_on != vm.path_condition or not vm.path_condition:
            content.seen, content.seen_on = _flatten(vm, content), vm.path_condition
        return content.seen
    return vm.merge(content.arms) if type(content) is Choice else content


def _flatten(vm: Machine, top: Layered) -> Value:
    arms = _visible(vm, top)
    if len(arms) > _MAX_LAYERS:
        _join_older(vm, top)
    return vm.merge(arms) if len(arms) > 1 or type(arms[0][1]) is Choice else arms[0][1]


def _join_older(vm: Machine, top: Layered) -> None:
    """Each layer lengthens the guard of all below it, so many of one library's kind become one value."""
    path, vm.path_condition = vm.path_condition, ALWAYS
    arms = _visible(vm, top.older)
    first = arms[0][1]
    if isinstance(first, Model) and all(type(value) is type(first) for _, value in arms):
        joined = first.join(vm, arms)
        top.older = top.older if joined is ABSENT else joined
    vm.path_condition = path


def _visible(vm: Machine, content: Content) -> list[Arm]:
    """The layers that show on the current path."""
    logic, path, left = vm.logic, vm.path_condition, ALWAYS
    arms = []
    while type(content) is Layered and path:
        guard = vm.beside(left, logic.restrict(path, content.guard))
        if guard:
            rest = logic.restrict(path, logic.and_not(left, guard))
            if not rest:
                break
            if here := logic.restrict(path, logic.and_(left, guard)):
                arms.append((here, content.value))
                left = rest
        content = content.older
    arms.append((left, content.value if type(content) is Layered else content))
    return arms


def write(
    vm: Machine, slots: dict[_Key, Content], key: _Key, value: Value, born: Guard, fallback: Content = ABSENT
) -> None:
    """Set a slot on the current path. An empty slot is set on every path, unless `fallback` is its content."""
    older = slots.get(key, fallback)
    if slots is not vm.frame.names:
        vm.counts.effects += 1
    if older is ABSENT and key not in slots:
        slots[key] = value
        return
    write_set = vm.passes.write_set
    if write_set and _may_move(older, value) and (id(slots), key) not in write_set.numbers:
        rewrite = partial(write, vm, slots, key, born=ALWAYS)
        write_set.numbers[id(slots), key] = NumberSlot(older, partial(slots.get, key), rewrite)
    path = vm.path_condition
    if vm.passes.accelerated and type(older) not in CONSTANTS:
        # What an expression chooses lets go of the older value as a branch would.
        for guard, arm in value.arms if type(value) is Choice else value.joined() if isinstance(value, Model) else ():
            if arm is not older:
                vm.under(guard, partial(_note_overwrite, vm, older, arm))
    if path == born or vm.logic.implies(born, path):
        slots[key] = value
        if write_set and type(value) is List and type(older) is List:
            write_set.replacements[value] = older
    elif path:
        if vm.passes.accelerated and type(older) not in CONSTANTS:
            _note_overwrite(vm, older, value)
        while type(older) is Layered and vm.logic.implies(older.guard, path):
            older = older.older
        slots[key] = value if older is value else Layered(path, value, older)


def _may_move(older: Content, value: Value) -> bool:
    """Whether a write may be one step of a count, or of a size, that further passes take further."""
    if type(value) is Choice:
        return any(type(arm) in NUMBERS for _, arm in value.arms)
    return type(value) in NUMBERS or is_resized(older.value if type(older) is Layered else older, value)


def is_resized(old: Value, new: Value) -> bool:
    """Whether `new` has another shape than `old`, or is a longer list or text that starts with it."""
    if type(new) is str and type(old) is str:
        return len(new) > len(old) and new.startswith(old)
    if type(new) is List and type(old) is List:
        return len(new.entries) > len(old.entries) and all(map(is_, old.entries, new.entries))
    return isinstance(new, Model) and not new.is_like(old) and not new.structural


def _note_overwrite(vm: Machine, older: Content, new: Value) -> None:
    old = older.value if type(older) is Layered else older
    if type(new) is int and isinstance(count := read(vm, older), SymInt):
        note_kill(vm, count)
    was_attached = isinstance(old, Model) and any(source.reach for source in old.provenance())
    if not (was_attached or type(old) is List) or any(source.reach for source in sources_of([new])):
        return
    for each in [old] if was_attached else [value for _, value in _visible(vm, older) if type(value) is List]:
        note_kill(vm, each)
        if type(each) is List and type(new) is List and vm.passes.write_set is not None:
            vm.passes.write_set.successors[new] = each


def note_kill(vm: Machine, value: Value, trims: bool = False) -> None:
    """Note that the current path empties or trims a list, resets a count, or lets go of the attached `value`."""
    if len(vm.history.kills) < _MAX_KILLS:
        vm.history.kills += [each._replace(trims=trims) for each in kills_here(vm, value)]


def kills_here(vm: Machine, value: Value) -> list[Kill]:
    """For each loop around that has skipped passes: where in those they may have done what this one does now."""
    kills = []
    for skipped, start, entry in vm.passes.accelerated:
        if is_open(guard := vm.logic.restrict(entry, vm.path_condition)):
            at_once = cache(partial(rewound, vm.numbers, vm.logic, skipped, start, guard))
            kills.append(Kill(skipped, start, guard, value, at_once))
    return kills


def _is_name(vm: Machine) -> bool:
    """Whether the target that is being bound says what a value is called. A library's variables do not."""
    return not isinstance(vm.node, ast.Call) and (vm.frame.module.is_user_code or type(vm.node) is not ast.Name)


def note_store(vm: Machine, value: Value, holder: Value, key: Hashable = None, depth: int = _STORE_DEPTH) -> None:
    if type(value) in CONSTANTS:
        return
    if isinstance(value, Model):
        value.stored(vm, holder, key)
    elif type(value) is Choice:
        for _, arm in value.arms:
            note_store(vm, arm, holder, key, depth)
    elif isinstance(value, Holder):
        if depth == _STORE_DEPTH and len(value.names) < MAX_NAMES and _is_name(vm):
            value.names += (vm.site(),)
        if holder is not None and depth and not (type(value) is Instance and value.structural):
            for inner in contents(vm, value)[:12]:
                note_store(vm, inner, holder, key, depth - 1)


def contents(vm: Machine, value: values.Entry) -> list[Value]:
    """What a value holds directly, on any path. None marks a segment's place."""
    if type(value) is List:
        return [e.value if type(e) is Guarded else None if type(e) is Segment else e for e in value.entries]
    if type(value) is Choice:
        return [arm for _, arm in value.arms]
    if type(value) is Bound:
        return [value.receiver]
    if type(value) is Dict:
        return [read(vm, content) for content in value.slots.values()]
    if type(value) is Instance:
        return [value.payload, *(read(vm, content) for content in value.attrs.values())]
    return []


def escape(vm: Machine, value: values.Entry, depth: int = _ESCAPE_DEPTH) -> None:
    """Note that code which we cannot see may do anything with a value."""
    if type(value) in CONSTANTS:
        return
    if isinstance(value, Model):
        value.escape(vm)
        return
    if isinstance(value, Holder):
        if value.escaped and (depth < _ESCAPE_DEPTH or type(value) is Instance):
            return
        value.escaped = True
    if depth:
        for inner in contents(vm, value):
            escape(vm, inner, depth - 1)


def observe(vm: Machine, node: ast.AST, value: Value) -> None:
    if vm.history.observed is None or not vm.path_condition or not vm.frame.module.is_user_code:
        return
    kind = type(value)
    kinds = vm.history.kinds.get(node) or vm.history.kinds.setdefault(node, set())
    if type(value) is Choice:
        kinds.update(type(arm) for _, arm in value.arms)
    else:
        kinds.add(kind)
    if kind in _UNREMARKABLE:
        return
    seen = vm.history.observed.setdefault(node, [])
    if len(seen) >= MAX_OBSERVATIONS:
        del seen[MAX_OBSERVATIONS // 2]
    origins = value.provenance() if isinstance(value, Model) else () if kind is List else sources_of([value])
    seen.append(Observation(Site(node, vm.frame), value, origins, vm.clock, vm.path_condition))
