"""Bounded inlining: following code for a while, and giving it up if it turns out to be long."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import TypeVar

from gradpath.domain.guards import ALWAYS, Basis, OutOfBudget
from gradpath.domain.integers import SymInt
from gradpath.domain.values import (
    ABSENT,
    Class,
    Content,
    Dict,
    Function,
    Instance,
    List,
    Segment,
    Unknown,
    Value,
    datum,
    is_structural,
    sources_of,
)
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.state import Limits

_Key = TypeVar("_Key", bound=Hashable)
WORK = 1_000


def is_bounded(vm: Machine) -> bool:
    return bool(vm.budget.outer_limits)


def briefly(vm: Machine, run: Callable[[], Value], work: int = WORK) -> Value:
    """The result of `run`, or ABSENT if that takes more than `work`. What it has written by then stays.

    A bound around this one is not charged for it.
    """
    budget, logic, state = vm.budget, vm.logic, vm.position()
    outer, started = budget.outer_limits, Limits(vm.work, logic.work)
    outer.append(Limits(budget.limit, logic.limit))
    depth, whole = len(outer), outer[0]
    budget.limit, logic.limit = min(whole.work, vm.work + work), logic.work + work * 4
    try:
        return run()
    except OutOfBudget:
        if vm.work > whole.work or len(outer) < depth:
            raise
        vm.resume(state)
        return ABSENT
    finally:
        if len(outer) == depth:
            budget.limit, logic.limit = outer.pop()
            if outer:
                budget.limit += vm.work - started.work
                logic.limit += logic.work - started.logic


def follow_in_full(vm: Machine) -> None:
    """Lift the bounds, because the code has led to some that matters."""
    if outer := vm.budget.outer_limits:
        vm.budget.limit, vm.logic.limit = outer[0]
        outer.clear()


def havoc(vm: Machine, function: Function, values: Sequence[Value]) -> None:
    """Forget what the part of a call that was not followed may have changed in its arguments."""
    written = _written_into(vm, function.node)
    for parameter, value in zip(function.node.args.args, values, strict=False):
        if parameter.arg in written and type(value) is Dict:
            _forget(vm, value.slots)
        elif parameter.arg in written and type(value) is Instance and not value.structural:
            _forget(vm, value.attrs)
    for value in values:
        _loosen(vm, value)


@per_run
def _written_into(vm: Machine, function: ast.AST) -> frozenset[str]:
    """The variables in whose values it may set any key or attribute."""
    found = set()
    for node in ast.walk(function):
        match node:
            case (
                ast.Subscript(ast.Name(name), _, ast.Store())
                | ast.Call(ast.Attribute(ast.Name(name), "update"))
                | ast.Call(ast.Name("setattr"), [ast.Name(name), *_])
            ):
                found.add(name)
    return frozenset(found)


def _forget(vm: Machine, slots: dict[_Key, Content]) -> None:
    for key, content in slots.items():
        if not is_structural(value := vm.read(content)):
            slots[key] = Unknown("code that was not followed may set it", Basis.UNSEEN, sources=sources_of([value]))


def _loosen(vm: Machine, value: Value) -> None:
    """A container may have grown, and an object's methods may have run."""
    if type(value) is List and value.kind != "tuple" and not any(type(entry) is Segment for entry in value.entries):
        value.entries, value.is_exact = [*value.entries, Segment(ALWAYS, vm.numbers.symbol(0))], False
    elif type(value) is Dict:
        value.open = True
    elif type(value) is Instance:
        for name in _set_after_construction(vm, value.cls).intersection(value.attrs):
            is_number = isinstance(vm.read(value.attrs[name]), (int, float, SymInt))
            value.attrs[name] = datum() if is_number else Unknown(f"`.{name}` is set by code that was not followed")


@per_run
def _set_after_construction(vm: Machine, cls: Class) -> frozenset[str]:
    bodies = chain.from_iterable(base.node.body for base in cls.mro if base.node is not None)
    later = (each for each in bodies if not (isinstance(each, ast.FunctionDef) and each.name == "__init__"))
    nodes = chain.from_iterable(map(ast.walk, later))
    return frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
