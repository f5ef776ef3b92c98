"""What a test in a pass after an acceleration would have given in the first pass that was skipped."""

from __future__ import annotations

from functools import cache

from gradpath.domain.guards import Guard, Logic
from gradpath.domain.integers import Arithmetic, Number, Symbol, SymInt


def rewound(numbers: Arithmetic, logic: Logic, skipped: Symbol, since: int, guard: Guard) -> Guard:
    """The guard, with each number as it was before the acceleration at the time `since` moved it."""

    @cache
    def number(term: Number) -> Number:
        if isinstance(term, Symbol):
            is_moved = term is skipped or (term.order > skipped.order and 0 < term.finished_at <= since)
            return term.start if is_moved else term
        if not isinstance(term, SymInt):
            return term
        left, right = number(term.left), number(term.right)
        if term.operator == "pick":
            return numbers.pick(condition(term.guard), left, right)
        return term if left is term.left and right is term.right else numbers.apply(term.operator, left, right)

    @cache
    def condition(guard: Guard) -> Guard:
        for index in list(logic.support(guard)):
            if test := logic.decisions[index].test:
                left, right = number(test.left), number(test.right)
                if left is not test.left or right is not test.right:
                    holds = numbers.less(left, right) if test.operator == "lt" else numbers.equal(left, right)
                    guard = logic.select(holds, *(logic.cofactor(guard, {index: way}) for way in (True, False)))
        return guard

    return condition(guard)
