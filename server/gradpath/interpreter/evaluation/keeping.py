"""Graphs that unseen code may have put away, and may give back later, as a buffer or a heap does."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.domain.values import Dict, List, Origin, Unknown, Value, sources_of
from gradpath.interpreter.evaluation import unseen_calls
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run


@per_run
def _kept(vm: Machine) -> dict[Value, tuple[Origin, ...]]:
    """By holder, the last values with a graph that it was given."""
    return {}


def _is_container(value: Value) -> bool:
    return type(value) is Dict or (type(value) is List and value.kind != "tuple")


def put_away(vm: Machine, places: Sequence[Value], values: Sequence[Value]) -> None:
    if graphs := tuple(each for each in sources_of(values) if each.reach):
        _kept(vm).update(dict.fromkeys(places, graphs))


def kept_in(vm: Machine, places: Sequence[Value]) -> tuple[Origin, ...]:
    kept = _kept(vm)
    return tuple(each for place in places for each in kept.get(place, ())) if kept else ()


def exchange(vm: Machine, callee: Unknown, arguments: Sequence[Value]) -> tuple[Origin, ...]:
    """What a call may take out of its object and of the containers that it is given.

    One that is made only for its effect may put its other arguments in.
    """
    places = [each for each in arguments if _is_container(each)]
    if callee.parent is not None and not unseen_calls.is_imported(callee):
        places.append(callee.parent)
    if vm.node in vm.history.discarded:
        put_away(vm, places, [each for each in arguments if not _is_container(each)])
    return kept_in(vm, places)
