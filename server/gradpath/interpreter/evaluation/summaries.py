"""Calls that need not be followed in detail, because no graph can be involved.

Validation, type dispatch and logging branch a great deal on values that we cannot see, and each branch makes every
later guard larger. Their results matter only as data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from gradpath.domain.guards import Basis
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
    sources_of,
)
from gradpath.interpreter.evaluation import inlining, installed
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Model

_BRANCHY = 3
"""How many decisions make a call worth a summary."""
_MAX_INSPECTED = 200
_UNSURE = frozenset({Unknown, Choice})


def call(vm: Machine, function: Function, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    """The result of `run`, which calls `function` with `values`, or something that stands for it."""
    if not _is_bystander(vm, function.closure):
        inlining.follow_in_full(vm)
    elif not inlining.is_bounded(vm) and _holds_only_data(vm, values):
        return _inline_briefly(vm, function, values, run)
    if _UNSURE.isdisjoint(map(type, values)):
        return run()
    started = vm.clock
    result = _summarised(vm, function, values, run)
    if type(result) is Choice and _wraps_unknown(vm, result, started):
        return _standing_for(vm, result, Basis.UNSEEN, function, values)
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
    summaries = _summaries(vm, function)
    if kinds not in summaries:
        before, decisions = _progress(vm), len(vm.logic.decisions)
        result = run()
        made = vm.logic.decisions[decisions:]
        if len(made) < _BRANCHY or before != _progress(vm) or not _is_vague(result):
            return result
        basis = Basis.DATA if all(decision.basis is Basis.DATA for decision in made) else Basis.UNSEEN
        summaries[kinds] = (result, basis)
    like, basis = summaries[kinds]
    results, key = _results(vm, function), tuple(values)
    if key not in results or basis is Basis.DATA:
        results[key] = _standing_for(vm, like, basis, function, values)
    return results[key]


@per_run
def _summaries(vm: Machine, function: Function) -> dict[tuple[object, ...], tuple[Value, Basis]]:
    """By the kinds of its arguments: what a call gave, and what decided that."""
    return {}


@per_run
def _results(vm: Machine, function: Function) -> dict[tuple[Value, ...], Value]:
    return {}


def _progress(vm: Machine) -> tuple[int, int, int]:
    """Unchanged by a call that is a pure function of its arguments."""
    return vm.host.changes, vm.counts.effects, vm.counts.outer_reads


def _is_vague(result: Value) -> bool:
    """Whether an unknown would say nearly as much. That a result is certainly modelled is worth keeping."""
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
    if type(value) is Truth or isinstance(value, SymInt):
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
        return [
            entry.size if type(entry) is Segment else entry.value if type(entry) is Guarded else entry
            for entry in value.entries
        ]
    found = [value.payload] if type(value) is Instance else []
    slots = value.attrs if type(value) is Instance else value.slots if type(value) is Dict else {}
    for content in slots.values():
        while type(content) is Layered:
            found.append(content.value)
            content = content.older
        found.append(content)
    return [each for each in found if each is not ABSENT]


def _standing_for(vm: Machine, like: Value, basis: Basis, function: Function, values: Sequence[Value]) -> Value:
    """A value of the kind that an earlier call gave, computed from `values`."""
    if like is None:
        return None
    arms = _parts(like) if type(like) is Choice else [like]
    plain = all(type(arm) in CONSTANTS or type(arm) is Truth or isinstance(arm, SymInt) for arm in arms)
    label = f"`{function.name}` works on values that cannot be seen"
    result = Unknown(label, basis, is_plain=plain and None not in arms, sources=vm.host.computed("call", values))
    if None not in arms:
        result.is_not_none = True
    return result


@per_run
def _involved_files(vm: Machine) -> dict[Path, bool]:
    return {}


def _is_bystander(vm: Machine, scope: Frame) -> bool:
    """Whether a module has nothing to do with a tracked package, and imports none that has."""
    module = scope.module
    if installed.unrelated(module):
        return True
    if module.is_bystander is None:
        module.is_bystander = not vm.imports.workspace.involves(
            scope.source.path, vm.host.tracked_packages, _involved_files(vm)
        )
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


def _inline_briefly(vm: Machine, function: Function, values: Sequence[Value], run: Callable[[], Value]) -> Value:
    result = ABSENT if function in vm.budget.abandoned else inlining.briefly(vm, run)
    if result is not ABSENT:
        return result
    vm.budget.abandoned.add(function)
    inlining.havoc(vm, function, values)
    packages = " or ".join(vm.host.tracked_packages)
    return Unknown(
        f"`{function.name}` has nothing to do with {packages}, and is too long to follow", sources=sources_of(values)
    )
