"""Whether a guard can hold in a real run: a bounded search for counter values and outcomes that satisfy it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, Logic, is_open, literal, negate
from gradpath.domain.history import Kill
from gradpath.domain.integers import ARITHMETIC, INFINITY, Symbol, SymInt

_MAX_EVALUATIONS = 150_000
_MAX_SCAN = 260
_MAX_STARTS = 7
_FAR = 1 << 40


@dataclass(frozen=True)
class Verdict:
    possible: bool
    conditions: tuple[str, ...] = ()
    """What the run also needs, in words. Empty when nothing is assumed."""
    unseen: int = 0
    """How many of those are tests of things that we cannot see."""


def judge(
    logic: Logic, guard: Guard, reached: Guard, excluded: list[Guard], time: int, avoid: Sequence[Kill] = ()
) -> Verdict:
    """Judge `guard` for an event at `time`, on a line that runs under `reached`. `excluded` paths never get there.

    No skipped pass may make one of the releases in `avoid`.
    """
    decisions = logic.decisions
    deciding = logic.support(logic.restrict(reached, guard))
    happens, guard = guard, _exclude(logic, guard, excluded)
    reached = _exclude(logic, reached, excluded)
    on_the_way = set(logic.support(reached))
    places = {decisions[index].place for index in on_the_way}
    strict: dict[int, bool | None] = {}
    for index in logic.support(guard):
        decision = decisions[index]
        if decision.basis is Basis.SETTING:
            strict[index] = decision.default
        elif decision.basis is Basis.ASSUMED:
            strict[index] = False
        elif decision.basis is Basis.UNSEEN and decision.place not in places:
            strict[index] = None
    certain = logic.cofactor(guard, strict)
    # What we cannot see may decide whether the line runs at all. It may not decide what happens when it does.
    leading: dict[int, bool | None] = {
        index: None for index in deciding if index in on_the_way and decisions[index].basis is Basis.UNSEEN
    }
    if certain and leading:
        fixed = {index: outcome for index, outcome in strict.items() if outcome is not None}
        spared = logic.and_not(reached, happens)
        unspared = logic.cofactor(negate(spared), fixed)
        matter = [index for index in leading if not logic.and_(certain, logic.cofactor(unspared, {index: None}))]
        certain = logic.and_(certain, logic.cofactor(unspared, leading))
        strict.update(dict.fromkeys(matter or leading))
    found = _Search(logic, time, avoid).run(certain)
    if found:
        return Verdict(True)
    if found is None or not strict or not _Search(logic, time, avoid).run(guard):
        return Verdict(False)
    needed = []
    for index, outcome in strict.items():
        narrower = logic.cofactor(guard, {index: outcome})
        if narrower:
            guard = narrower
        else:
            needed.append(decisions[index])
    if needed and not _Search(logic, time, avoid).run(guard):
        return Verdict(False)
    notes = tuple(dict.fromkeys(decision.note for decision in needed))
    unseen = len({decision.place for decision in needed if decision.basis is Basis.UNSEEN})
    return Verdict(bool(notes), notes, unseen)


def _exclude(logic: Logic, guard: Guard, excluded: list[Guard]) -> Guard:
    support = set(logic.support(guard))
    for paths in excluded:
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
        self._outcomes: dict[int, bool | None] = {}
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
        counters = [index for index in support if logic.decisions[index].basis is Basis.COUNTER]
        if not counters or logic.cofactor(guard, dict.fromkeys(counters)):
            return not any(map(self._is_forced, self._avoid))
        index = counters[0]
        return self._solve_test(guard, index, logic.decisions[index].test)

    def _is_forced(self, release: Kill) -> bool:
        """Whether the counters leave one of the skipped passes no choice but to make a release."""
        logic, skipped = self._logic, self._values.get(release.gap, 0)
        tests = {i: logic.decisions[i].test for i in logic.support(release.guard) if logic.decisions[i].test}
        for value in range(max(0, skipped - _MAX_SCAN), skipped) if tests else ():
            known: dict[SymInt, Any] = {release.gap: value}
            with suppress(ArithmeticError):
                outcomes = {index: self._holds(test, known, guess=True) for index, test in tests.items()}
                if logic.cofactor(release.guard, outcomes) == ALWAYS:
                    return True
        return False

    def _solve_test(self, guard: Guard, index: int, test: Any) -> bool:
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

    def _evaluate(self, term: Any, known: dict[SymInt, Any], guess: bool = False) -> Any:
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

    def _holds(self, test: Any, known: dict[SymInt, Any], guess: bool = False) -> bool:
        name, left, right = test
        a, b = self._evaluate(left, known, guess), self._evaluate(right, known, guess)
        return bool(a < b if name == "lt" else a == b)

    def _outcome(self, test: Any) -> bool | None:
        """None for an equality that fails here but holds in a skipped pass: the guard must hold either way."""
        known: dict[SymInt, Any] = {}
        outcome = self._holds(test, known)
        symbols = [term for term in known if isinstance(term, Symbol)]
        for symbol in symbols:
            if symbol.limit is not None and self._values[symbol] > self._limit(symbol):
                raise ArithmeticError
        gaps = [symbol for symbol in symbols if symbol.skips]
        if outcome or test[0] == "lt" or not gaps:
            return outcome
        gap = max(gaps, key=lambda symbol: symbol.order)
        value = self._values[gap]
        skipped = [*range(max(0, value - _MAX_SCAN), value)]
        if gap.trailing is not None and gap.finished_at < self._time:
            end = value + self._evaluate(gap.trailing, {}, guess=True)
            skipped += range(max(value + 1, end - _MAX_SCAN), end + 1)
        return None if any(self._holds(test, {gap: other}, guess=True) for other in skipped) else False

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
        decisions = self._logic.decisions
        tests = [decisions[i].test for i in self._logic.support(guard) if decisions[i].basis is Basis.COUNTER]
        tests = [test for test in tests if self._mentions(test, symbol)][:6]
        starts = {first}
        for test in tests:
            starts.update(self._crossings(test, symbol, first, int(high)))
        found = set(starts)
        for test in tests:
            for start in {first, *sorted(starts)[-_MAX_STARTS:]}:
                found.update(self._repeats(test, symbol, start))
        found.update((first + 1, first + 2, first + 3, first - 1, _FAR if not symbol.skips else first))
        if symbol.skips and high < _FAR:
            found.add(int(high))
        yield from (value for value in sorted(found - {first}, key=abs) if symbol.low <= value <= high)

    def _mentions(self, test: Any, symbol: Symbol) -> bool:
        known: dict[SymInt, Any] = {}
        try:
            self._holds(test, known, guess=True)
        except ArithmeticError:
            return True
        return symbol in known

    def _gap(self, left: Any, right: Any, symbol: Symbol, value: int) -> float:
        known: dict[SymInt, Any] = {symbol: value}
        try:
            return float(self._evaluate(left, known, True) - self._evaluate(right, known, True))
        except ArithmeticError:
            return INFINITY

    def _crossings(self, test: Any, symbol: Symbol, low: int, high: int) -> tuple[int, ...]:
        """Where the two sides of a test cross, found by bisection."""
        _, left, right = test
        start = self._gap(left, right, symbol, low)
        if low >= high or start * self._gap(left, right, symbol, high) > 0:
            return ()
        while high - low > 1 and start:
            middle = (low + high) // 2
            low, high = (middle, high) if start * self._gap(left, right, symbol, middle) > 0 else (low, middle)
        return (high - 1, high, high + 1) if start else (low + 1,)

    def _repeats(self, test: Any, symbol: Symbol, start: int) -> tuple[int, ...]:
        """The next value from `start` at which a remainder test holds."""
        _, left, right = test
        if not isinstance(left, SymInt) or left.operator != "mod":
            left, right = right, left
        if not isinstance(left, SymInt) or left.operator != "mod":
            return ()
        period = self._gap(left.right, 0, symbol, start)
        if not 0 < period < INFINITY:
            return ()
        offset = self._gap(left.left, right, symbol, start)
        slope = self._gap(left.left, right, symbol, start + 1) - offset
        if slope in (1, -1):
            steps = [int(-offset * slope % period)]
        else:
            steps = [n for n in range(int(min(period, 20_000))) if (offset + slope * n) % period == 0][:1]
        return tuple(start + step + extra for step in steps for extra in (0, 1))


def _simplest(symbol: Symbol) -> int:
    return int(min(max(symbol.low, 0 if symbol.skips or symbol.low >= 0 else 1), symbol.high))
