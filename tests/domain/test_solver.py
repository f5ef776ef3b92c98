"""The solver against enumeration. It never invents a model, and never refutes what has one."""

from collections import Counter
from functools import cache
from math import inf

import pytest

from gradpath.domain.guards import is_open
from gradpath.domain.solver import Answer
from tests.domain.worlds import OPERATORS, Worlds

CONDITIONS = 400
FAMILIES = {
    "one counter": ([(0, 60)], ("add", "sub", "mod")),
    "linear": ([(0, 9), (-4, 5)], ("add", "sub")),
    "periodic": ([(0, 14), (1, 6)], ("add", "mod", "floordiv")),
    "everything": ([(0, 7), (-3, 4)], (*OPERATORS, "pick")),
}


@cache
def verdicts(family):
    """Conjunctions of small formulas that the diagram alone cannot settle, and the answer for each."""
    ranges, operators = FAMILIES[family]
    worlds, found = Worlds(0, int("pick" in operators), ranges), []
    while len(found) < CONDITIONS:
        parts = [worlds.formula(depth, lambda: worlds.test(2, operators)) for depth in (0, 1)]
        condition = worlds.connect("and_", *parts)
        if is_open(condition.abstract):
            found.append((condition, worlds.answer(condition.abstract)))
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_what_has_no_model_is_refuted(family):
    """Only a product, or a division by a term with many values, can leave it undecided."""
    answers = Counter(answer for condition, answer in verdicts(family) if not any(condition.values))
    assert answers[Answer.REFUTED] >= CONDITIONS // 10
    assert answers[Answer.PROVED] == 0
    assert answers[Answer.UNDECIDED] <= (0 if family == "linear" else CONDITIONS // 100)


@pytest.mark.parametrize("family", FAMILIES)
def test_what_has_a_model_is_proved(family):
    possible = [(condition, answer) for condition, answer in verdicts(family) if any(condition.values)]
    assert len(possible) >= CONDITIONS // 2
    assert [condition.text for condition, answer in possible if answer is not Answer.PROVED] == []


def test_periods_that_never_meet_are_refuted_on_an_endless_counter():
    worlds = Worlds(0, 0, [(0, inf)])
    remainders = [worlds.apply("mod", *worlds.symbols, worlds.constant(period)) for period in (1000, 6)]
    tests = [worlds.compare("eq", each, worlds.constant(rest)) for rest, each in enumerate(remainders)]
    assert worlds.answer(worlds.connect("and_", *tests).abstract) is Answer.REFUTED


def test_a_search_that_gives_up_refutes_nothing():
    """The only factors of 10403 are 101 and 103."""
    worlds = Worlds(0, 0, [(2, inf), (2, inf)])
    product = worlds.compare("eq", worlds.apply("mul", *worlds.symbols), worlds.constant(10403))
    assert worlds.answer(product.abstract) is Answer.UNDECIDED


@pytest.mark.parametrize("period", [2, 7, 100, 1000])
@pytest.mark.parametrize("warm_up", [0, 5, 999, 2500])
def test_an_update_on_a_period_after_a_warm_up_is_decided_exactly(period, warm_up):
    for last in (warm_up + 1, warm_up + period - 1, warm_up + period):
        worlds = Worlds(0, 0, [(0, last)])
        (step,) = worlds.symbols
        is_due = worlds.compare("eq", worlds.apply("mod", step, worlds.constant(period)), worlds.constant(0))
        update = worlds.connect("and_", worlds.compare("lt", worlds.constant(warm_up), step), is_due)
        assert worlds.answer(update.abstract) is (Answer.PROVED if any(update.values) else Answer.REFUTED), update.text
