"""The binary decision diagram against truth tables."""

import itertools

import pytest

from gradpath.domain.guards import ALWAYS, NEVER, is_open, negate
from tests.domain.worlds import Worlds

FLAGS = 5


# With the gaps, the decisions outnumber the bits that summarise a guard's support, and every other flag shares one.
@pytest.fixture(scope="module", params=[(0, 0), (1, 0), (2, 1023)], ids=lambda param: "seed {}, gap {}".format(*param))
def worlds(request):
    seed, gap = request.param
    return Worlds(seed, FLAGS, gap=gap)


@pytest.fixture(scope="module")
def formulas(worlds):
    drawn = [worlds.formula(depth) for depth in range(6) for _ in range(40)]
    assert len({formula.values for formula in drawn}) > 100
    return drawn


@pytest.fixture(scope="module")
def pairs(worlds, formulas):
    """Of any two, one seldom implies the other, so half of the pairs are made to."""
    drawn = [worlds.random.sample(formulas, 2) for _ in range(300)]
    return drawn + [(worlds.connect("and_", a, b), worlds.random.choice((b, worlds.not_(b)))) for a, b in drawn]


def fixed(values, position, outcome):
    """A truth table with one flag fixed. For None, what holds either way."""
    bit = 1 << FLAGS - 1 - position
    sides = {True: (bit,), False: (0,), None: (0, bit)}[outcome]
    return tuple(all(values[row & ~bit | side] for side in sides) for row in range(len(values)))


def test_the_connectives_have_their_truth_tables(worlds, formulas):
    for formula in formulas:
        assert worlds.truth(formula.abstract) == formula.values, formula.text


def test_equal_functions_are_equal_guards(worlds, formulas):
    guards = {(True,) * worlds.size: ALWAYS, (False,) * worlds.size: NEVER}
    for formula in [*formulas, *map(worlds.not_, formulas)]:
        assert guards.setdefault(formula.values, formula.abstract) == formula.abstract, formula.text
        assert is_open(formula.abstract) == (len(set(formula.values)) == 2)
        assert negate(negate(formula.abstract)) == formula.abstract
    assert len(set(guards.values())) == len(guards)


def test_a_guard_rebuilt_from_its_truth_table_is_the_same(worlds, formulas):
    def rebuilt(values, flags):
        if not flags:
            return ALWAYS if values[0] else NEVER
        half = len(values) // 2
        low, high = rebuilt(values[:half], flags[1:]), rebuilt(values[half:], flags[1:])
        return worlds.logic.select(flags[0].abstract, high, low)

    for formula in formulas:
        assert rebuilt(formula.values, worlds.flags) == formula.abstract, formula.text


def test_implies_is_exact(worlds, pairs):
    for a, b in pairs:
        expected = all(itertools.compress(b.values, a.values))
        assert worlds.logic.implies(a.abstract, b.abstract) == expected, (a.text, b.text)


def test_restrict_agrees_on_the_path_and_is_constant_if_the_path_settles_it(worlds, pairs):
    logic = worlds.logic
    for path, guard in pairs:
        restricted = logic.restrict(path.abstract, guard.abstract)
        on_path = list(itertools.compress(guard.values, path.values))
        assert list(itertools.compress(worlds.truth(restricted), path.values)) == on_path, (path.text, guard.text)
        assert set(logic.support(restricted)) <= set(logic.support(guard.abstract))
        if on_path:
            assert is_open(restricted) == (len(set(on_path)) == 2), (path.text, guard.text)


def test_the_support_is_the_decisions_that_matter(worlds, formulas):
    for formula in formulas:
        matter = [
            worlds.index_of(flag)
            for position, flag in enumerate(worlds.flags)
            if fixed(formula.values, position, True) != formula.values
        ]
        assert worlds.logic.support(formula.abstract) == matter, formula.text
        if matter:
            assert worlds.logic.top(formula.abstract) == matter[-1]


def test_cofactor_fixes_or_quantifies_decisions(worlds, formulas):
    for formula in formulas:
        values, outcomes = formula.values, {}
        for position in worlds.random.sample(range(FLAGS), worlds.random.randint(0, 3)):
            outcome = outcomes[worlds.index_of(worlds.flags[position])] = worlds.random.choice((True, False, None))
            values = fixed(values, position, outcome)
        assert worlds.truth(worlds.logic.cofactor(formula.abstract, outcomes)) == values, (formula.text, outcomes)
