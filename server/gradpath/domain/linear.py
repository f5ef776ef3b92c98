"""Integer solutions of linear constraints, by the elimination steps of Pugh's Omega test.

A form maps variables to coefficients, with its constant under `ONE`. Every step keeps all the integer solutions, so
an enumeration that ends without one is a proof that there is none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, takewhile
from math import gcd, inf
from typing import TypeAlias

ONE = 0
Form: TypeAlias = dict[int, int]
Model: TypeAlias = dict[int, int]
"""A variable that it leaves out is zero."""


def combine(a: Form, b: Form, factor: int = 1) -> Form:
    """`a + factor * b`."""
    total = dict(a)
    for variable, coefficient in b.items():
        if summed := total.get(variable, 0) + factor * coefficient:
            total[variable] = summed
        else:
            total.pop(variable, None)
    return total


def value_of(form: Form, model: Model) -> int:
    return sum(coefficient * (model.get(variable, 0) if variable else 1) for variable, coefficient in form.items())


def solutions(zeros: Sequence[Form], naturals: Sequence[Form], spend: Callable[[int], None]) -> Iterator[Model]:
    """The models in which each of `zeros` is 0 and each of `naturals` is at least 0, those near the origin first."""
    pending, bounds = list(zeros), list(naturals)
    substitutions: list[tuple[int, Form]] = []
    while pending:
        form = pending.pop()
        divisor = _content(form)
        if form.get(ONE, 0) % divisor if divisor else form:
            return
        if not divisor:
            continue
        form = {variable: coefficient // divisor for variable, coefficient in form.items()}
        variable = min((each for each in form if each), key=lambda each: (abs(form[each]), -each))
        pivot = form[variable]
        # With a unit pivot this solves for the variable. Otherwise it is one step of Euclid's algorithm.
        shift = {each: -(coefficient // pivot) for each, coefficient in form.items()}
        if abs(pivot) > 1:
            del shift[variable]
            pending.append(form)
        substitutions.append((variable, shift))
        spend(1 + (len(pending) + len(bounds)) // 8)
        pending, bounds = (
            [combine(each, shift, each[variable]) if variable in each else each for each in forms]
            for forms in (pending, bounds)
        )
    for found in _within(bounds, spend):
        model = dict(found)
        for variable, shift in reversed(substitutions):
            model[variable] = model.get(variable, 0) + value_of(shift, model)
        yield model


def _content(form: Form) -> int:
    return gcd(*(coefficient for variable, coefficient in form.items() if variable))


def _tighten(forms: Sequence[Form], into: dict[frozenset[tuple[int, int]], Form]) -> bool:
    """Keep the strongest bound in each direction, rounded to the integers. False if one cannot hold."""
    for form in forms:
        divisor = _content(form)
        if not divisor:
            if form.get(ONE, 0) < 0:
                return False
            continue
        reduced = form if divisor == 1 else {variable: each // divisor for variable, each in form.items()}
        direction = frozenset(item for item in reduced.items() if item[0])
        if direction not in into or reduced.get(ONE, 0) < into[direction].get(ONE, 0):
            into[direction] = reduced
    return True


def _within(forms: Sequence[Form], spend: Callable[[int], None]) -> Iterator[Model]:
    """Fourier and Motzkin's elimination, then the variables are given values in the opposite order."""
    bounds: dict[frozenset[tuple[int, int]], Form] = {}
    eliminated: list[tuple[int, list[Form]]] = []
    if not _tighten(forms, bounds):
        return
    while bounds:
        sides = Counter((variable, each > 0) for direction in bounds for variable, each in direction)
        variable, _ = min(sides, key=lambda side: (sides[side[0], True] * sides[side[0], False], -side[0]))
        own = [bounds.pop(direction) for direction, form in list(bounds.items()) if variable in form]
        eliminated.append((variable, own))
        lower, upper = [form for form in own if form[variable] > 0], [form for form in own if form[variable] < 0]
        spend(1 + len(bounds) // 4 + len(lower) * len(upper))
        shadow = [combine(combine({}, a, -b[variable]), b, a[variable]) for a in lower for b in upper]
        if not _tighten(shadow, bounds):
            return
    yield from _assign(eliminated, {}, spend)


def _assign(
    eliminated: Sequence[tuple[int, list[Form]]], model: Model, spend: Callable[[int], None]
) -> Iterator[Model]:
    if not eliminated:
        yield model
        return
    variable, own = eliminated[-1]
    low, high = -inf, inf
    for form in own:
        rest, coefficient = value_of(form, model), form[variable]
        low, high = (
            (max(low, -(rest // coefficient)), high) if coefficient > 0 else (low, min(high, rest // -coefficient))
        )
    if low > high:
        return
    start = int(min(max(0, low), high))
    for distance in takewhile(lambda step: start + step <= high or start - step >= low, count()):
        for value in dict.fromkeys((start + distance, start - distance)):
            if low <= value <= high:
                spend(1)
                yield from _assign(eliminated[:-1], {**model, variable: value}, spend)
