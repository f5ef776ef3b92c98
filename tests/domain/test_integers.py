"""Symbolic integers against Python's own."""

import itertools
from math import inf, nan

import pytest

from gradpath.domain.guards import is_open
from gradpath.domain.integers import bounds, difference, gain
from tests.domain.worlds import OPERATORS, Worlds

RANGES = {
    "counters": [(0, 6), (1, 5)],
    "signed": [(-3, 3), (-5, -1)],
    "endless": [(0, inf), (1, inf)],
    "unbounded": [(-inf, inf), (-inf, 2)],
}


@pytest.fixture(scope="module", params=RANGES)
def worlds(request):
    return Worlds(0, 1, RANGES[request.param])


@pytest.fixture(scope="module")
def terms(worlds):
    return [worlds.term(depth) for depth in range(5) for _ in range(120)]


@pytest.fixture(scope="module")
def pairs(worlds, terms):
    """Unrelated terms, and terms beside one that is computed from them."""
    drawn = [worlds.random.sample(terms, 2) for _ in range(300)]
    for a, b in drawn[:200]:
        start = worlds.apply("add", a, worlds.constant(worlds.random.randint(-2, 2)))
        shifted = worlds.apply("add", a, worlds.constant(worlds.random.randint(-2, 2)))
        summed = worlds.apply("add", shifted, b)
        drawn += [(later, start) for later in (shifted, summed, worlds.pick(worlds.flags[0], summed, start))]
    return drawn


def is_within_bounds(term):
    low, high = bounds(term.abstract)
    return low <= min(term.values) and max(term.values) <= high


def test_simplification_keeps_the_value(worlds, terms):
    for term in terms:
        assert worlds.evaluate(term.abstract) == term.values, term.text


def test_bounds_hold_every_value(terms):
    assert [term.text for term in terms if not is_within_bounds(term)] == []


@pytest.mark.parametrize("name", OPERATORS)
def test_bounds_of_each_operator_hold_on_all_small_intervals(name):
    intervals = list(itertools.combinations((-inf, -3, -1, 0, 1, 2, 5, inf), 2))
    wrong = []
    for a, b in itertools.product(intervals, repeat=2):
        worlds = Worlds(0, 0, [a, b])
        x, y = worlds.symbols
        low, high = bounds(worlds.arithmetic.apply(name, x.abstract, y.abstract))
        operands = [(i, j) for i, j in zip(x.values, y.values, strict=True) if j or name not in ("floordiv", "mod")]
        if not all(low <= OPERATORS[name](i, j) <= high for i, j in operands):
            wrong.append((a, b))
    assert wrong == []


@pytest.mark.parametrize("name", ["lt", "eq"])
def test_a_comparison_holds_where_it_is_true(worlds, pairs, name):
    tests = [worlds.compare(name, a, b) for a, b in pairs]
    for test in tests:
        assert worlds.truth(test.abstract) == test.values, test.text
    assert {is_open(test.abstract) for test in tests} == {False, True}


def test_a_constant_difference_is_true(pairs):
    steps = [(a, b, step) for a, b in pairs if (step := difference(a.abstract, b.abstract)) is not None]
    assert len(steps) >= 200
    for a, b, step in steps:
        assert {i - j for i, j in zip(a.values, b.values, strict=True)} == {step}, (a.text, b.text)


def test_the_bounds_of_a_gain_hold(pairs):
    gains = [(a, b, *gain(a.abstract, b.abstract)) for a, b in pairs]
    assert sum(low >= 0 for _, _, low, _ in gains) >= 100
    for a, b, low, high in gains:
        assert all(low <= i - j <= high for i, j in zip(a.values, b.values, strict=True)), (a.text, b.text)


@pytest.mark.parametrize("name", ["lt", "eq"])
@pytest.mark.parametrize("constant", [-inf, -0.5, 2.0, 2.5, inf, nan])
def test_a_comparison_with_a_float_holds_where_it_is_true(worlds, name, constant):
    for a, b in itertools.permutations((worlds.symbols[0], worlds.constant(constant))):
        test = worlds.compare(name, a, b)
        assert worlds.truth(test.abstract) == test.values, test.text


@pytest.mark.parametrize("name", OPERATORS)
def test_the_same_formula_is_the_same_term_and_the_same_decision(name):
    worlds = Worlds(0, 0, [(1, 9), (2, 5)])
    first, second = (worlds.apply(name, *worlds.symbols) for _ in range(2))
    assert first.abstract is second.abstract
    assert len({worlds.compare("lt", term, worlds.constant(3)).abstract for term in (first, second)}) == 1
