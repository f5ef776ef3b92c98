"""Containers and objects in the hands of unseen code, which may rewrite what they hold.

A run takes the values to stay, so that a configuration which is logged still decides what runs. A wary run makes them
unknown instead, and shows which of the other's errors rest on them (`analysis/wariness.py`).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from gradpath.domain.guards import ALWAYS, Basis, Guard
from gradpath.domain.history import Handing
from gradpath.domain.integers import SymInt
from gradpath.domain.values import (
    CONSTANTS,
    Choice,
    Content,
    Dict,
    Foreign,
    Instance,
    List,
    Segment,
    Truth,
    Unknown,
    Value,
    sources_of,
)
from gradpath.interpreter.containers import list_changes
from gradpath.interpreter.evaluation import unseen_calls
from gradpath.interpreter.machine import Machine

_MAX_DEPTH = 4
_Key = TypeVar("_Key", bound=Hashable)
_Changeable = List | Dict | Instance | Unknown


def hand_over(vm: Machine, callee: Unknown, arguments: Iterable[Value]) -> None:
    """Unseen code runs with these arguments, and with the object whose method it is."""
    if (vm.history.handings and not vm.budget.is_wary) or not unseen_calls.is_unpredictable(vm, callee):
        return
    holders = _changeable(vm, [callee.parent, *arguments], set(), _MAX_DEPTH)
    if (first := next(holders, None)) is None:
        return
    handing = Handing(vm.clock, vm.site().user(), [])
    vm.history.handings.append(handing)
    if vm.budget.is_wary:
        for holder in (first, *holders):
            _forget(vm, holder, handing)


def _changeable(vm: Machine, values: Iterable[Value], seen: set[_Changeable], depth: int) -> Iterator[_Changeable]:
    """The holders among and inside the values, but for a library's layers and optimizers."""
    for value in values:
        if type(value) is Choice:
            yield from _changeable(vm, vm.contents(value), seen, depth)
        if not isinstance(value, _Changeable) or value in seen or _is_librarys(value):
            continue
        seen.add(value)
        inner = [vm.read(each) for each in value.attrs.values()] if type(value) is Unknown else vm.contents(value)
        if type(value) is List:
            if value.kind != "tuple" and all(_is_replaceable(each) for each in inner):
                yield value
        elif inner or type(value) is Dict:
            yield value
        if depth:
            yield from _changeable(vm, inner, seen, depth - 1)


def _is_librarys(value: Value) -> bool:
    if type(value) is not Instance or not value.cls.structural:
        return False
    return value.cls.frame is None or not value.cls.frame.module.is_user_code


def _is_replaceable(value: Value) -> bool:
    """Whether it is a setting, a count or a tensor. The program's structure and code are taken to stay."""
    if type(value) is Choice:
        return all(_is_replaceable(arm) for _, arm in value.arms)
    if type(value) is List:
        return value.kind == "tuple" and all(type(each) in CONSTANTS for each in value.entries)
    if isinstance(value, Foreign):
        return bool(value.provenance()) and not value.structural
    return type(value) in CONSTANTS or isinstance(value, (SymInt, Truth))


def _forget(vm: Machine, holder: _Changeable, handing: Handing) -> None:
    def in_place_of(values: list[Value]) -> Unknown:
        label = f"`{handing.site.text}` may have changed it"
        handing.unknowns.append(Unknown(label, Basis.UNSEEN, sources=sources_of(values)))
        return handing.unknowns[-1]

    def rewrite(slots: dict[_Key, Content], born: Guard) -> None:
        for key, content in list(slots.items()):
            if _is_replaceable(value := vm.read(content)):
                vm.write(slots, key, in_place_of([value]), born)

    if isinstance(holder, List):
        rest = Segment(ALWAYS, vm.numbers.symbol(0))
        list_changes.replace(vm, holder, [in_place_of(vm.contents(holder)), rest])
    elif isinstance(holder, Dict):
        rewrite(holder.slots, holder.born)
        holder.open = True
    else:
        rewrite(holder.attrs, holder.born if isinstance(holder, Instance) else ALWAYS)
