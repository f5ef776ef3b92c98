"""The solver against enumeration. It must never invent a model, and it finds a known share of those that exist."""

from functools import cache

import pytest

from gradpath.domain.guards import is_open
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
    """Conjunctions of small formulas that the diagram alone cannot settle, and whether each is called possible."""
    ranges, operators = FAMILIES[family]
    worlds, found = Worlds(0, int("pick" in operators), ranges), []
    while len(found) < CONDITIONS:
        parts = [worlds.formula(depth, lambda: worlds.test(2, operators)) for depth in (0, 1)]
        condition = worlds.connect("and_", *parts)
        if is_open(condition.abstract):
            found.append((condition, worlds.is_called_possible(condition.abstract)))
    return found


@pytest.mark.parametrize("family", FAMILIES)
def test_what_is_called_possible_has_a_model(family):
    impossible = [(condition, possible) for condition, possible in verdicts(family) if not any(condition.values)]
    assert len(impossible) >= CONDITIONS // 10
    assert [condition.text for condition, possible in impossible if possible] == []


@pytest.mark.parametrize(
    ("family", "found", "satisfiable"),
    [("one counter", 228, 234), ("linear", 197, 254), ("periodic", 228, 240), ("everything", 240, 281)],
)
def test_how_many_models_are_found(family, found, satisfiable):
    """A known fault: the search tries a few values of each symbol, and calls the rest impossible.

    When it finds more, raise the figure.
    """
    answers = [possible for condition, possible in verdicts(family) if any(condition.values)]
    assert (sum(answers), len(answers)) == (found, satisfiable)


@pytest.mark.parametrize("period", [2, 7, 100, 1000])
@pytest.mark.parametrize("warm_up", [0, 5, 999, 2500])
def test_an_update_on_a_period_after_a_warm_up_is_decided_exactly(period, warm_up):
    for last in (warm_up + 1, warm_up + period - 1, warm_up + period):
        worlds = Worlds(0, 0, [(0, last)])
        (step,) = worlds.symbols
        is_due = worlds.compare("eq", worlds.apply("mod", step, worlds.constant(period)), worlds.constant(0))
        update = worlds.connect("and_", worlds.compare("lt", worlds.constant(warm_up), step), is_due)
        assert worlds.is_called_possible(update.abstract) == any(update.values), update.text
