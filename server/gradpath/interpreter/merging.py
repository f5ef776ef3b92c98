"""One value for several that hold on different paths."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from textwrap import shorten
from typing import TYPE_CHECKING

from gradpath.domain.guards import ALWAYS, Basis, Guard, certainly, literal, negate
from gradpath.domain.integers import SymInt
from gradpath.domain.objects import List
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arm,
    Choice,
    Truth,
    Unknown,
    Value,
    boolean,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Model

if TYPE_CHECKING:
    from gradpath.interpreter.machine import Machine

MAX_ARMS = 8
NUMBERS = frozenset({int, float, SymInt})


def merge(vm: Machine, given: Sequence[Arm]) -> Value:
    """One value for several that hold under guards which exclude each other."""
    logic, path = vm.logic, vm.path_condition
    distinct: dict[object, Arm] = {}
    for outer, held in given:
        outer = logic.restrict(path, outer)
        for inner, value in held.arms if type(held) is Choice else ((ALWAYS, held),):
            guard = outer if inner == ALWAYS else logic.restrict(path, logic.and_(outer, logic.restrict(path, inner)))
            if guard and path:
                key = (type(value), value) if type(value) in CONSTANTS else id(value)
                distinct[key] = (logic.or_(distinct[key][0], guard) if key in distinct else guard, value)
    if len(distinct) <= 1:
        return next(iter(distinct.values()))[1] if distinct else Unknown()
    arms: list[Arm] = []
    unknown, is_unwieldy = 0, False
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


def _pool_unknowns(vm: Machine, arms: list[Arm]) -> list[Arm]:
    """A choice between things that we cannot see is one such thing. Kept apart, each would need its own tests."""
    pooled = [(g, v) for g, v in arms if type(v) is Unknown and v.hidden_state is None and not v.attrs]
    if len(pooled) < 2 or (len(pooled) == 2 and any(value.basis is Basis.DATA for _, value in pooled)):
        return arms
    others = [arm for arm in arms if not any(arm[1] is value for _, value in pooled)]
    return [*others, (_anywhere(vm, pooled), _pool(vm, *pooled))]


@per_run
def _pool(vm: Machine, *arms: tuple[Guard, Unknown]) -> Unknown:
    members = [value for _, value in arms]
    basis = members[0].basis if all(value.basis is members[0].basis for value in members) else Basis.UNSEEN
    one = Unknown(members[0].label, basis, is_plain=all(v.is_plain for v in members), sources=sources_of(members))
    one.is_not_none = all(value.is_not_none for value in members)
    one.scalar, one.is_setting = scalar_of(*members), all(value.is_setting for value in members)
    return one


def _anywhere(vm: Machine, arms: Sequence[Arm]) -> Guard:
    return vm.logic.any_of(guard for guard, _ in arms)


@per_run
def _opaque_guards(vm: Machine) -> dict[Guard, Guard]:
    return {}


def opaque(vm: Machine, guard: Guard) -> Guard:
    """An unseen decision in the place of an unwieldy guard. A guard and its negation share one."""
    known, regular = _opaque_guards(vm), min(guard, negate(guard))
    if regular not in known:
        known[regular] = vm.decide(Basis.UNSEEN, _tests_behind(vm, guard))
    return literal(known[regular], guard == regular)


def _tests_behind(vm: Machine, guard: Guard) -> str:
    """The latest two tests that an unwieldy guard is made of, as an assumption."""
    places = dict.fromkeys(vm.logic.decisions[index].place for index in sorted(vm.logic.support(guard), reverse=True))
    tests = [place for place in places if isinstance(place, ast.expr)][:2]
    quoted = ", ".join(_quoted(vm, test) for test in tests)
    return f"{quoted} and the other tests that decide `{vm.site().text}` allow it" if tests else ""


@per_run
def _quoted(vm: Machine, test: ast.expr) -> str:
    return f"`{shorten(ast.unparse(test), 60, placeholder='...')}`"


def _blur(vm: Machine, arms: list[Arm]) -> list[Arm]:
    """The same values, chosen between by decisions that we cannot see into."""
    blurred, rest = [], ALWAYS
    for guard, value in arms[:-1]:
        decision = opaque(vm, guard)
        vm.logic.decisions[vm.logic.top(decision)].mixes_values = True
        here = vm.logic.and_(rest, decision)
        blurred.append((here, value))
        rest = vm.logic.and_not(rest, here)
    return [*blurred, (rest, arms[-1][1])]


def _join(vm: Machine, arms: list[Arm]) -> Value:
    kinds = {type(value) for _, value in arms}
    first = arms[0][1]
    if kinds <= {bool, Truth}:
        true = (vm.logic.and_(g, v.guard if type(v) is Truth else certainly(v is True)) for g, v in arms)
        return boolean(vm.restrict(vm.loosely_any(true)))
    if kinds <= {int, SymInt} and (SymInt in kinds or len(arms) > 2):
        *earlier, (_, number) = [(guard, value) for guard, value in arms if isinstance(value, (int, SymInt))]
        for guard, term in reversed(earlier):
            number = vm.numbers.pick(guard, term, number)
        return number
    if len(arms) > 2 and all(type(v) in NUMBERS or (type(v) is Unknown and v.is_plain) for _, v in arms):
        values = [value for _, value in arms]
        return some(scalar_of(*values), sources_of(values))
    if len(kinds) == 1 and isinstance(first, Model) and (joined := first.join(vm, arms)) is not ABSENT:
        return joined
    if kinds == {List} and (row := _join_tuples(vm, [(g, v) for g, v in arms if type(v) is List])):
        return row
    if len(kinds) > 1 and len(arms) > 2:
        arms = _join_alike(vm, arms)
    if len(arms) > MAX_ARMS:
        arms, dropped = arms[: MAX_ARMS - 1], arms[MAX_ARMS - 1 :]
        arms.append((_anywhere(vm, dropped), Unknown("it can be too many different things")))
        for _, value in dropped:
            vm.escape(value)
    return Choice(arms)


def _join_tuples(vm: Machine, arms: list[tuple[Guard, List]]) -> List | None:
    """Exact tuples of one class and length join field by field."""
    cls, width = arms[0][1].cls, len(arms[0][1].entries)
    if not all(v.kind == "tuple" and v.is_exact and v.cls is cls and len(v.entries) == width for _, v in arms):
        return None
    joined = List(vm, [merge(vm, [(g, v.elements[i]) for g, v in arms]) for i in range(width)], "tuple", True)
    joined.cls = cls
    return joined


def _join_alike(vm: Machine, arms: list[Arm]) -> list[Arm]:
    groups: dict[type, list[Arm]] = {}
    for arm in arms:
        groups.setdefault(type(arm[1]), []).append(arm)
    joined: list[Arm] = []
    for group in groups.values():
        value = _join(vm, group) if len(group) > 1 else Choice(group)
        anywhere = _anywhere(vm, group)
        joined += value.arms if type(value) is Choice else [(anywhere, value)]
    return joined
