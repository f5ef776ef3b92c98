"""Whether a guard can hold in a real run: a bounded search for counter values and outcomes that satisfy it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, Logic, is_open, literal, negate
from gradpath.domain.history import Kill
from gradpath.domain.integers import ARITHMETIC, INFINITY, Comparison, Number, Symbol, SymInt

_MAX_EVALUATIONS = 150_000
_MAX_SCAN = 260
_MAX_STARTS = 7
_MAX_TESTS = 6
_FAR = 1 << 40
_Outcomes: TypeAlias = dict[int, bool | None]
"""By a decision's index. None quantifies it universally."""


@dataclass(frozen=True)
class Verdict:
    possible: bool
    conditions: tuple[str, ...] = ()
    """What the run also needs, in words. Empty when nothing is assumed."""
    unseen: int = 0
    """How many of those are tests of things that we cannot see."""


def judge(
    logic: Logic, guard: Guard, reached: Guard, aborted: list[Guard], time: int, avoid: Sequence[Kill] = ()
) -> Verdict:
    """Whether `guard` can hold for an event at `time`, on a line whose path condition is `reached`.

    We look first for a witness that assumes nothing, then for one that assumes as little as it can. No witness takes
    an `aborted` path, or has a skipped pass that must make one of the kills in `avoid`.
    """

    def has_witness(condition: Guard) -> bool | None:
        return _Search(logic, time, avoid).run(condition)

    unassuming, cautious = _without_assumptions(logic, guard, reached, aborted)
    found = has_witness(unassuming)
    if found:
        return Verdict(True)
    guard = _exclude(logic, guard, aborted)
    if found is None or not cautious or not has_witness(guard):
        return Verdict(False)
    # Greedily keep each cautious outcome that leaves the guard satisfiable. The others have to be assumed away.
    assumed = []
    for index, outcome in cautious.items():
        if narrower := logic.cofactor(guard, {index: outcome}):
            guard = narrower
        else:
            assumed.append(logic.decisions[index])
    if assumed and not has_witness(guard):
        return Verdict(False)
    notes = tuple(dict.fromkeys(decision.note for decision in assumed))
    unseen = len({decision.place for decision in assumed if decision.basis is Basis.UNSEEN})
    return Verdict(bool(notes), notes, unseen)


def _without_assumptions(logic: Logic, guard: Guard, reached: Guard, aborted: list[Guard]) -> tuple[Guard, _Outcomes]:
    """Where `guard` holds with nothing assumed, and the cautious outcomes that this imposes.

    Settings have their defaults, our assumptions are false, and unseen decisions are universally quantified. An unseen
    test on the way to the line is exempt: it may decide whether the line runs, but not what happens when it does.
    """
    decisions = logic.decisions
    deciding = logic.support(logic.restrict(reached, guard))
    surviving, reached = _exclude(logic, guard, aborted), _exclude(logic, reached, aborted)
    on_the_way = set(logic.support(reached))
    exempt = {decisions[index].place for index in on_the_way}
    cautious: _Outcomes = {}
    for index in logic.support(surviving):
        decision = decisions[index]
        if decision.basis is Basis.SETTING:
            cautious[index] = decision.default
        elif decision.basis is Basis.ASSUMED:
            cautious[index] = False
        elif decision.basis is Basis.UNSEEN and decision.place not in exempt:
            cautious[index] = None
    unassuming = logic.cofactor(surviving, cautious)
    gates = [index for index in deciding if index in on_the_way and decisions[index].basis is Basis.UNSEEN]
    if unassuming and gates:
        # These decide both. Whichever way they go, reaching the line must imply the guard.
        fixed = {index: outcome for index, outcome in cautious.items() if outcome is not None}
        implied = logic.cofactor(logic.or_(negate(reached), guard), fixed)
        decisive = [index for index in gates if not logic.and_(unassuming, logic.cofactor(implied, {index: None}))]
        unassuming = logic.and_(unassuming, logic.cofactor(implied, dict.fromkeys(gates)))
        cautious.update(dict.fromkeys(decisive or gates))
    return unassuming, cautious


def _exclude(logic: Logic, guard: Guard, aborted: list[Guard]) -> Guard:
    support = set(logic.support(guard))
    for paths in aborted:
        if is_open(paths) and logic.top(paths) in support and not logic.is_unwieldy(paths):
            guard = logic.and_not(guard, paths)
    return guard


class _Exhausted(Exception):
    pass


class _Open(Exception):
    """Evaluation met a symbol without a value, or a pick whose guard is not fixed yet."""

    def __init__(self, term: SymInt) -> None:
        self.term = term


class _Search:
    def __init__(self, logic: Logic, time: int, avoid: Sequence[Kill]) -> None:
        self._logic, self._avoid = logic, avoid
        self._time = time
        self._values: dict[Symbol, int] = {}
        self._picks: dict[Guard, bool] = {}
        self._outcomes: _Outcomes = {}
        self._evaluations = 0

    def run(self, guard: Guard) -> bool | None:
        """None if the search ran out of budget."""
        try:
            return self._solve(guard)
        except (_Exhausted, RecursionError):
            return None

    def _solve(self, guard: Guard) -> bool:
        if guard == NEVER:
            return False
        logic = self._logic
        support = logic.support(guard)
        self._spend(len(support) * 3)
        tests = self._comparisons(support)
        if not tests or logic.cofactor(guard, dict.fromkeys(tests)):
            return not any(map(self._is_forced, self._avoid))
        return self._solve_test(guard, *next(iter(tests.items())))

    def _comparisons(self, indices: list[int]) -> dict[int, Comparison]:
        return {index: test for index in indices if (test := self._logic.decisions[index].test)}

    def _is_forced(self, kill: Kill) -> bool:
        """Whether the counters leave one of the skipped passes no choice but to make a kill."""
        logic, skipped = self._logic, self._values.get(kill.skipped, 0)
        tests = self._comparisons(logic.support(kill.guard))
        if not tests:
            return False
        for value in range(max(0, skipped - _MAX_SCAN), skipped):
            known: dict[SymInt, int] = {kill.skipped: value}
            with suppress(ArithmeticError):
                outcomes = {index: self._holds(test, known, guess=True) for index, test in tests.items()}
                if logic.cofactor(kill.guard, outcomes) == ALWAYS:
                    return True
        return False

    def _solve_test(self, guard: Guard, index: int, test: Comparison) -> bool:
        try:
            outcome = self._outcome(test)
        except ArithmeticError:
            return False
        except _Open as missing:
            term = missing.term
        else:
            self._outcomes[index] = outcome
            solved = self._solve(self._logic.cofactor(guard, {index: outcome}))
            del self._outcomes[index]
            return solved
        if isinstance(term, Symbol):
            for value in self._candidates(term, guard):
                self._values[term] = value
                if self._solve_test(guard, index, test):
                    return True
                del self._values[term]
            return False
        for taken in (True, False):
            arm = self._logic.cofactor(literal(term.guard, taken), self._outcomes)
            self._picks[term.guard] = taken
            narrower = self._logic.and_(guard, arm)
            if narrower and self._solve_test(narrower, index, test):
                return True
            del self._picks[term.guard]
        return False

    def _spend(self, amount: int) -> None:
        self._evaluations += amount
        if self._evaluations > _MAX_EVALUATIONS:
            raise _Exhausted

    def _evaluate(self, term: Number, known: dict[SymInt, int], guess: bool = False) -> int:
        """With `guess`, whatever is still open takes its simplest value."""
        if not isinstance(term, SymInt):
            return term
        if term not in known:
            self._spend(1)
            if isinstance(term, Symbol):
                if term not in self._values and not guess:
                    raise _Open(term)
                known[term] = self._values.get(term, _simplest(term))
            elif term.operator == "pick":
                if term.guard not in self._picks and not guess:
                    raise _Open(term)
                known[term] = self._evaluate(
                    term.left if self._picks.get(term.guard, True) else term.right, known, guess
                )
            else:
                left, right = self._evaluate(term.left, known, guess), self._evaluate(term.right, known, guess)
                known[term] = ARITHMETIC[term.operator](left, right)
        return known[term]

    def _holds(self, test: Comparison, known: dict[SymInt, int], guess: bool = False) -> bool:
        a, b = self._side(test.left, known, guess), self._side(test.right, known, guess)
        return a < b if test.operator == "lt" else a == b

    def _side(self, side: Number | float, known: dict[SymInt, int], guess: bool) -> float:
        return self._evaluate(side, known, guess) if isinstance(side, SymInt) else side

    def _outcome(self, test: Comparison) -> bool | None:
        """None for an equality that fails here but holds in a skipped pass: the guard must hold either way."""
        known: dict[SymInt, int] = {}
        outcome = self._holds(test, known)
        symbols = [term for term in known if isinstance(term, Symbol)]
        for symbol in symbols:
            if symbol.limit is not None and self._values[symbol] > self._limit(symbol):
                raise ArithmeticError
        counts = [symbol for symbol in symbols if symbol.counts_passes]
        if outcome or test.operator == "lt" or not counts:
            return outcome
        count = max(counts, key=lambda symbol: symbol.order)
        value = self._values[count]
        skipped = [*range(max(0, value - _MAX_SCAN), value)]
        if count.trailing is not None and count.finished_at < self._time:
            end = value + self._evaluate(count.trailing, {}, guess=True)
            skipped += range(max(value + 1, end - _MAX_SCAN), end + 1)
        return None if any(self._holds(test, {count: other}, guess=True) for other in skipped) else False

    def _limit(self, symbol: Symbol) -> float:
        """The loop's length bounds its skipped passes. An unseen length is taken to be long enough."""
        try:
            return float(self._evaluate(symbol.limit, {})) if symbol.limit is not None else symbol.high
        except (_Open, ArithmeticError):
            return symbol.high

    def _candidates(self, symbol: Symbol, guard: Guard) -> Iterator[int]:
        """The simplest value, then values at which one of the guard's tests changes its outcome."""
        first = _simplest(symbol)
        yield first
        high = min(symbol.high, self._limit(symbol), _FAR)
        comparisons = self._comparisons(self._logic.support(guard)).values()
        tests = [test for test in comparisons if self._mentions(test, symbol)][:_MAX_TESTS]
        starts = {first}
        for test in tests:
            starts.update(self._crossings(test, symbol, first, int(high)))
        found = set(starts)
        for test in tests:
            for start in {first, *sorted(starts)[-_MAX_STARTS:]}:
                found.update(self._repeats(test, symbol, start))
        found.update((first + 1, first + 2, first + 3, first - 1, _FAR if not symbol.counts_passes else first))
        if symbol.counts_passes and high < _FAR:
            found.add(int(high))
        yield from (value for value in sorted(found - {first}, key=abs) if symbol.low <= value <= high)

    def _mentions(self, test: Comparison, symbol: Symbol) -> bool:
        known: dict[SymInt, int] = {}
        try:
            self._holds(test, known, guess=True)
        except ArithmeticError:
            return True
        return symbol in known

    def _distance(self, left: Number | float, right: Number | float, symbol: Symbol, value: int) -> float:
        known: dict[SymInt, int] = {symbol: value}
        try:
            return float(self._side(left, known, True) - self._side(right, known, True))
        except ArithmeticError:
            return INFINITY

    def _crossings(self, test: Comparison, symbol: Symbol, low: int, high: int) -> tuple[int, ...]:
        """Where the two sides of a test cross, found by bisection."""
        _, left, right = test
        start = self._distance(left, right, symbol, low)
        if low >= high or start * self._distance(left, right, symbol, high) > 0:
            return ()
        while high - low > 1 and start:
            middle = (low + high) // 2
            low, high = (middle, high) if start * self._distance(left, right, symbol, middle) > 0 else (low, middle)
        return (high - 1, high, high + 1) if start else (low + 1,)

    def _repeats(self, test: Comparison, symbol: Symbol, start: int) -> tuple[int, ...]:
        """The next value from `start` at which a remainder test holds."""
        _, left, right = test
        if not isinstance(left, SymInt) or left.operator != "mod":
            left, right = right, left
        if not isinstance(left, SymInt) or left.operator != "mod":
            return ()
        period = self._distance(left.right, 0, symbol, start)
        if not 0 < period < INFINITY:
            return ()
        offset = self._distance(left.left, right, symbol, start)
        slope = self._distance(left.left, right, symbol, start + 1) - offset
        if slope in (1, -1):
            steps = [int(-offset * slope % period)]
        else:
            steps = [n for n in range(int(min(period, 20_000))) if (offset + slope * n) % period == 0][:1]
        return tuple(start + step + extra for step in steps for extra in (0, 1))


def _simplest(symbol: Symbol) -> int:
    return int(min(max(symbol.low, 0 if symbol.counts_passes or symbol.low >= 0 else 1), symbol.high))
