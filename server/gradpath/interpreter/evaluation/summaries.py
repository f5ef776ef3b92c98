"""Calls that need not be followed in detail, because no graph can be involved.

Validation, type dispatch and logging branch a great deal on values that we cannot see, and each branch makes every
later guard larger. Their results matter only as data.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from itertools import chain

from gradpath.domain.guards import ALWAYS, Basis, OutOfBudget
from gradpath.domain.integers import SymInt
from gradpath.domain.sites import Frame
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Choice,
    Class,
    Dict,
    Function,
    Guarded,
    Instance,
    Layered,
    List,
    Segment,
    Truth,
    Unknown,
    Value,
    datum,
    sources_of,
)
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model

_BRANCHY = 3
"""How many decisions make a call worth a summary."""
_DETOUR_WORK = 1_000
_MAX_INSPECTED = 200
_UNSURE = frozenset({Unknown, Choice})


def call(vm: Machine, function: Function, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """The result of `run`, which calls `function` with `values`, or something that stands for it."""
    if not vm.budget.is_inlining and _is_bystander(vm, function.closure) and _holds_only_data(vm, values):
        return _detour(vm, function, values, run)
    if _UNSURE.isdisjoint(map(type, values)):
        return run()
    started = vm.clock
    result = _summarised(vm, function, values, run)
    if type(result) is Choice and _wraps_unknown(vm, result, started):
        return _standing_for(result, Basis.UNSEEN, function, values)
    return result


def _wraps_unknown(vm: Machine, result: Choice, started: int) -> bool:
    """Whether a result is an unknown or one of several new objects around it, as when an environment is wrapped."""
    arms = _parts(result)
    made = [arm for arm in arms if type(arm) is Instance and arm.time >= started]
    rest = [arm for arm in arms if arm not in made]
    return len(made) > 1 and {type(arm) for arm in rest} == {Unknown} and _holds_only_data(vm, arms, any_class=True)


def _summarised(vm: Machine, function: Function, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """A function that only pores over unknowns tells us nothing new the second time."""
    kinds = tuple(map(_kind, values))
    if function.closure.parent is not None or None in kinds:
        return run()
    summary = vm.answers.get(("summary", function, kinds))
    if summary is None:
        before, decisions = (vm.host.changes, vm.counts.effects, vm.counts.outer_reads), len(vm.logic.decisions)
        result = run()
        made = vm.logic.decisions[decisions:]
        if (
            len(made) < _BRANCHY
            or before != (vm.host.changes, vm.counts.effects, vm.counts.outer_reads)
            or not _is_vague(result)
        ):
            return result
        basis = Basis.DATA if all(decision.basis is Basis.DATA for decision in made) else Basis.UNSEEN
        summary = vm.answers["summary", function, kinds] = (result, basis)
    question = ("result", function, *values)
    if question not in vm.answers or summary[1] is Basis.DATA:
        vm.answers[question] = _standing_for(summary[0], summary[1], function, values)
    return vm.answers[question]


def _is_vague(result: Value) -> bool:
    """Whether an unknown would say nearly as much. That a result is certainly a tensor or an array is worth keeping."""
    arms = _parts(result) if type(result) is Choice else [result]
    exact = type(result) in (List, Dict, Class) or (type(result) in CONSTANTS and result is not None)
    return _kind(result) is not None and not exact and not all(isinstance(arm, Model) for arm in arms)


def _kind(value: Value, depth: int = 2) -> object:
    """What decides how a function treats a value that has no graph. None if it may have one that we track."""
    if type(value) in CONSTANTS:
        return (value,)
    if type(value) is Unknown:
        return (
            type(value)
            if value.hidden_state is None and (value.is_plain or not any(each.reach for each in value.sources))
            else None
        )
    if type(value) in (Truth, Segment) or isinstance(value, SymInt):
        return SymInt
    if type(value) is Class:
        return value
    if isinstance(value, Model):
        return type(value) if value.is_data else None
    if type(value) is Choice or (type(value) in (List, Dict) and depth):
        inner = frozenset(_kind(each, depth - (type(value) is not Choice)) for each in _parts(value))
        return None if None in inner else (type(value), inner)
    return None


def _parts(value: Value) -> list[Value]:
    """What a value holds on any path, without the cost of reading it on this one."""
    if type(value) is Choice:
        return [arm for _, arm in value.arms]
    if type(value) is List:
        return [entry.value if type(entry) is Guarded else entry for entry in value.entries]
    found = [value.payload] if type(value) is Instance else []
    for content in (value.attrs if type(value) is Instance else value.slots).values():
        while type(content) is Layered:
            found.append(content.value)
            content = content.older
        found.append(content)
    return [each for each in found if each is not ABSENT]


def _standing_for(like: Value, basis: Basis, function: Function, values: Sequence[Value]) -> Value:
    """A value of the kind that an earlier call gave, computed from `values`."""
    if like is None:
        return None
    arms = _parts(like) if type(like) is Choice else [like]
    plain = all(type(arm) in CONSTANTS or type(arm) is Truth or isinstance(arm, SymInt) for arm in arms)
    label = f"`{function.name}` works on values that cannot be seen"
    result = Unknown(label, basis, is_plain=plain and None not in arms, sources=sources_of(values))
    if None not in arms:
        result.is_not_none = True
    return result


def _is_bystander(vm: Machine, scope: Frame) -> bool:
    """Whether a module has nothing to do with torch, and imports none that has."""
    module = scope.module
    if module.is_bystander is None:
        known = vm.answers.setdefault(("uses torch",), {})
        module.is_bystander = not vm.imports.workspace.reaches(scope.source.path, lambda text: "torch" in text, known)
    return module.is_bystander


def _holds_only_data(vm: Machine, values: Sequence[Value], any_class: bool = False) -> bool:
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if type(value) in (List, Dict, Instance, Choice):
            if type(value) is Instance and (value.structural or not (any_class or _is_plain_class(vm, value.cls))):
                return False
            if id(value) not in seen:
                seen.add(id(value))
                pending += _parts(value)
            if len(seen) > _MAX_INSPECTED:
                return False
        elif type(value) is Class or _kind(value) is None or (isinstance(value, Model) and value.is_tracked):
            return False
    return True


def _is_plain_class(vm: Machine, cls: Class) -> bool:
    frames = (base.frame for base in cls.mro if base.frame is not None)
    return all(_is_bystander(vm, frame) for frame in frames)


def _detour(vm: Machine, function: Function, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """Follow code that has nothing to do with torch for a while, and give it up if it turns out to be long."""
    if function not in vm.budget.abandoned:
        state, limits = vm.position(), (vm.budget.limit, vm.logic.limit)
        vm.budget.is_inlining = True
        vm.budget.limit, vm.logic.limit = min(vm.budget.limit, vm.work + _DETOUR_WORK), vm.logic.work + _DETOUR_WORK * 4
        try:
            return run()
        except OutOfBudget:
            if vm.work > limits[0]:
                raise
            vm.resume(state)
            vm.budget.abandoned.add(function)
        finally:
            vm.budget.is_inlining = False
            vm.budget.limit, vm.logic.limit = limits
    for value in values:
        _forget(vm, value)
    return Unknown(
        f"`{function.name}` has nothing to do with torch, and is too long to follow", sources=sources_of(values)
    )


def _forget(vm: Machine, value: Value) -> None:
    """The part of the call that was not followed may have changed whatever the methods of its arguments set."""
    if type(value) is List and value.kind != "tuple" and not any(type(entry) is Segment for entry in value.entries):
        value.entries, value.is_exact = [*value.entries, Segment(ALWAYS, vm.numbers.symbol(0))], False
    elif type(value) is Dict:
        value.open = True
    elif type(value) is Instance:
        for name in _set_after_construction(vm, value.cls).intersection(value.attrs):
            plain = isinstance(vm.read(value.attrs[name]), (int, float, SymInt))
            value.attrs[name] = datum() if plain else Unknown(f"`.{name}` is set by code that was not followed")


def _set_after_construction(vm: Machine, cls: Class) -> frozenset[str]:
    if ("set later", cls) not in vm.answers:
        bodies = chain.from_iterable(base.node.body for base in cls.mro if base.node is not None)
        nodes = chain.from_iterable(ast.walk(each) for each in bodies if getattr(each, "name", "") != "__init__")
        vm.answers["set later", cls] = frozenset(
            node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        )
    names: frozenset[str] = vm.answers["set later", cls]
    return names
