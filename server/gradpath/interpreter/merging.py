"""One value for several that hold on different paths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.integers import SymInt
from gradpath.domain.values import ABSENT, CONSTANTS, Choice, List, Truth, Unknown, Value, boolean, datum, sources_of
from gradpath.interpreter.protocol import Model

if TYPE_CHECKING:
    from gradpath.interpreter.machine import Machine

MAX_ARMS = 8
NUMBERS = frozenset({int, float, SymInt})


def merge(vm: Machine, arms: Sequence[tuple[Guard, Value]]) -> Value:
    """One value for several that hold under guards which exclude each other."""
    logic, path = vm.logic, vm.path_condition
    distinct: dict[Any, tuple[Guard, Value]] = {}
    for outer, held in arms:
        outer = logic.restrict(path, outer)
        for inner, value in held.arms if type(held) is Choice else ((ALWAYS, held),):
            guard = outer if inner == ALWAYS else logic.restrict(path, logic.and_(outer, logic.restrict(path, inner)))
            if guard and path:
                key = (type(value), value) if type(value) in CONSTANTS else id(value)
                distinct[key] = (logic.or_(distinct[key][0], guard) if key in distinct else guard, value)
    if len(distinct) <= 1:
        return next(iter(distinct.values()))[1] if distinct else Unknown()
    arms, unknown, is_unwieldy = [], 0, False
    for guard, value in distinct.values():
        guard = logic.restrict(path, guard)
        arms.append((guard, value))
        unknown += type(value) is Unknown
        is_unwieldy = is_unwieldy or logic.is_unwieldy(guard)
    if unknown > 1 and (pooled := _pool_unknowns(vm, arms)) is not arms:
        if len(pooled) == 1:
            return pooled[0][1]
        arms, is_unwieldy = pooled, any(logic.is_unwieldy(guard) for guard, _ in pooled)
    if is_unwieldy:
        arms = _blur(vm, arms)
    return _join(vm, arms)


def _pool_unknowns(vm: Machine, arms: list[tuple[Guard, Value]]) -> list[tuple[Guard, Value]]:
    """A choice between things that we cannot see is one such thing. Kept apart, each would need its own tests."""
    pooled = [arm for arm in arms if type(arm[1]) is Unknown and arm[1].hidden_state is None and not arm[1].attrs]
    members = [value for _, value in pooled]
    if len(pooled) < 2 or (len(pooled) == 2 and any(value.basis is Basis.DATA for value in members)):
        return arms
    one = vm.answers.get(("pool", *pooled))
    if one is None:
        plain, sources = all(value.is_plain for value in members), sources_of(members)
        basis = Basis.DATA if all(value.basis is Basis.DATA for value in members) else Basis.UNSEEN
        one = vm.answers[("pool", *pooled)] = Unknown(members[0].label, basis, is_plain=plain, sources=sources)
        if all(value.is_not_none for value in members):
            one.is_not_none = True
    anywhere = NEVER
    for guard, _ in pooled:
        anywhere = vm.logic.or_(anywhere, guard)
    return [*(arm for arm in arms if not any(arm[1] is value for value in members)), (anywhere, one)]


def _blur(vm: Machine, arms: list[tuple[Guard, Value]]) -> list[tuple[Guard, Value]]:
    """The same values, chosen between by decisions that we cannot see into."""
    blurred, rest = [], ALWAYS
    for guard, value in arms[:-1]:
        if ("blurred", guard >> 1) not in vm.answers:
            vm.answers["blurred", guard >> 1] = vm.decide(Basis.UNSEEN, "the value is the one that leads here")
        here = vm.logic.and_(rest, vm.answers["blurred", guard >> 1] ^ guard & 1)
        blurred.append((here, value))
        rest = vm.logic.and_not(rest, here)
    return [*blurred, (rest, arms[-1][1])]


def _join(vm: Machine, arms: list[tuple[Guard, Value]]) -> Value:
    logic = vm.logic
    kinds = {type(value) for _, value in arms}
    first = arms[0][1]
    if kinds <= {bool, Truth}:
        true = NEVER
        for guard, value in arms:
            true = logic.or_(true, logic.and_(guard, value.guard if type(value) is Truth else int(value)))
        return boolean(vm.restrict(true))
    if kinds <= {int, SymInt} and (SymInt in kinds or len(arms) > 2):
        number = arms[-1][1]
        for guard, value in reversed(arms[:-1]):
            number = vm.numbers.pick(guard, value, number)
        return number
    if len(arms) > 2 and all(type(v) in NUMBERS or (type(v) is Unknown and v.is_plain) for _, v in arms):
        return datum(sources_of([value for _, value in arms]))
    if len(kinds) == 1 and isinstance(first, Model):
        joined = first.join(vm, arms)
        if joined is not ABSENT:
            return joined
    if kinds == {List} and all(v.kind == "tuple" and v.is_exact and v.cls is first.cls for _, v in arms):
        if len({len(value.entries) for _, value in arms}) == 1:
            columns = range(len(first.entries))
            joined = List(vm, [merge(vm, [(g, v.entries[i]) for g, v in arms]) for i in columns], "tuple", True)
            joined.cls = first.cls
            return joined
    elif len(kinds) > 1 and len(arms) > 2:
        arms = _join_alike(vm, arms)
    if len(arms) > MAX_ARMS:
        rest = NEVER
        for guard, value in arms[MAX_ARMS - 1 :]:
            rest = logic.or_(rest, guard)
            vm.escape(value)
        arms = [*arms[: MAX_ARMS - 1], (rest, Unknown("it can be too many different things"))]
    return Choice(arms)


def _join_alike(vm: Machine, arms: list[tuple[Guard, Value]]) -> list[tuple[Guard, Value]]:
    groups: dict[type, list[tuple[Guard, Value]]] = {}
    for arm in arms:
        groups.setdefault(type(arm[1]), []).append(arm)
    joined: list[tuple[Guard, Value]] = []
    for group in groups.values():
        value = _join(vm, group) if len(group) > 1 else Choice(group)
        anywhere = NEVER
        for guard, _ in group:
            anywhere = vm.logic.or_(anywhere, guard)
        joined += value.arms if type(value) is Choice else [(anywhere, value)]
    return joined
