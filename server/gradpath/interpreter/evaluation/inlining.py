"""Bounded inlining: following code for a while, and giving it up if it turns out to be long."""

from __future__ import annotations

import ast
from collections.abc import Callable
from itertools import chain

from gradpath.domain.guards import ALWAYS, OutOfBudget
from gradpath.domain.integers import SymInt
from gradpath.domain.values import ABSENT, Class, Dict, Instance, List, Segment, Unknown, Value, datum
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.state import Limits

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


def havoc(vm: Machine, value: Value) -> None:
    """The part of a call that was not followed may have changed whatever the methods of its arguments set."""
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
