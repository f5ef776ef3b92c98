"""Satisfiability of a guard over the integers: a case split on its tests, with linear arithmetic for each case.

A term that is not linear starts as a variable within its bounds, and is split into linear cases only once the tests
have a model. A model is a witness if the passes that loops skipped cannot have spoilt it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from gradpath.domain import linear
from gradpath.domain.guards import ALWAYS, Guard, Logic, literal
from gradpath.domain.history import Kill
from gradpath.domain.integers import ARITHMETIC, INFINITY, Comparison, Number, Symbol, SymInt
from gradpath.domain.linear import ONE, Form, Model, combine, value_of

_MAX_WORK = 20_000
_MAX_SCAN = 260
"""How many of the skipped passes, the latest, are tried against a model."""
_MAX_SPOILT = 24
_MAX_FACTORS = 16
"""How many values of a factor or a divisor are tried."""


class Found(Enum):
    WITNESS = auto()
    NOTHING = auto()
    """There is no model."""
    SPOILT = auto()
    """There are models, but in those that we tried a skipped pass would have changed what the guard rests on."""
    GAVE_UP = auto()


class _Cap(NamedTuple):
    """Of these skipped passes, the one after the first `most` spoils a model."""

    passes: Number
    most: int


class _GaveUp(Exception):
    pass


@dataclass(frozen=True, slots=True)
class _Case:
    guard: Guard
    """What must hold, with the conditions of the picks that have been split."""
    outcomes: Mapping[int, bool] = field(default_factory=dict)
    zeros: tuple[Form, ...] = ()
    naturals: tuple[Form, ...] = ()
    atoms: frozenset[SymInt] = frozenset()
    """The terms that stand in the constraints as variables."""
    unsplit: tuple[SymInt, ...] = ()
    arms: Mapping[SymInt, Number] = field(default_factory=dict)
    """What each pick that has been split gives."""
    model: Model = field(default_factory=dict)


class Search:
    """For an event at `time`. In a witness, no skipped pass has to make one of the kills in `avoid`."""

    def __init__(self, logic: Logic, time: int, avoid: Sequence[Kill], limit: int = _MAX_WORK) -> None:
        self._logic, self._time, self._avoid, self._limit = logic, time, avoid, limit
        self._variables: dict[object, int] = {}
        self._forms: dict[SymInt, tuple[Form, frozenset[SymInt]]] = {}
        self._work = self._spoilt = 0
        self._is_exhaustive = True

    def run(self, guard: Guard) -> Found:
        try:
            if self._has_witness(_Case(guard)):
                return Found.WITNESS
        except (_GaveUp, RecursionError):
            self._is_exhaustive = False
        return Found.SPOILT if self._spoilt else Found.NOTHING if self._is_exhaustive else Found.GAVE_UP

    def _has_witness(self, start: _Case) -> bool:
        for case in self._cases(start):
            caps = self._spoilers(case)
            if not caps:
                return True
            self._spoilt += 1
            if self._spoilt == _MAX_SPOILT:
                raise _GaveUp
            case, counts = self._mention(case, *(cap.passes for cap in caps))
            fewer = [combine({ONE: cap.most}, count, -1) for cap, count in zip(caps, counts, strict=True)]
            if any(map(self._has_witness, self._solved(case, [], fewer))):
                return True
        return False

    def _spend(self, amount: int) -> None:
        self._work += amount
        if self._work > self._limit:
            raise _GaveUp

    def _tests(self, guard: Guard) -> dict[int, Comparison]:
        support = self._logic.support(guard)
        self._spend(1 + len(support) // 2)
        return {index: test for index in support if (test := self._logic.decisions[index].test)}

    def _cases(self, case: _Case) -> Iterator[_Case]:
        """The refinements of a case in which its guard holds and every term has its true value."""
        rest = self._logic.cofactor(case.guard, case.outcomes)
        if not rest:
            return
        tests = self._tests(rest)
        if tests and not self._logic.cofactor(rest, dict.fromkeys(tests)):
            narrower = self._split_test(case, rest, *tests.popitem())
        elif case.unsplit:
            narrower = self._split_term(replace(case, unsplit=case.unsplit[1:]), case.unsplit[0])
        else:
            yield case
            return
        for each in narrower:
            yield from self._cases(each)

    def _split_test(self, case: _Case, rest: Guard, index: int, test: Comparison) -> Iterator[_Case]:
        case, (left, right) = self._mention(case, test.left, test.right)
        excess, shortfall = combine(left, right, -1), combine(right, left, -1)
        ways: list[tuple[bool, list[Form], list[Form]]] = [(True, [], [_less_one(shortfall)]), (False, [], [excess])]
        if test.operator == "eq":
            ways = [(True, [excess], []), (False, [], [_less_one(shortfall)]), (False, [], [_less_one(excess)])]
        # The way that the model already goes costs nothing, and keeps the numbers small.
        for outcome, zeros, naturals in sorted(ways, key=lambda way: not _satisfies(case.model, *way[1:])):
            if self._logic.cofactor(rest, {index: outcome}):
                yield from self._solved(replace(case, outcomes={**case.outcomes, index: outcome}), zeros, naturals)

    def _split_term(self, case: _Case, term: SymInt) -> Iterator[_Case]:
        own = self._variable(term)
        if term.operator == "pick":
            for taken, arm in ((True, term.left), (False, term.right)):
                guard = self._logic.and_(case.guard, literal(term.guard, taken))
                if self._logic.cofactor(guard, case.outcomes):
                    chosen, (value,) = self._mention(replace(case, guard=guard, arms={**case.arms, term: arm}), arm)
                    yield from self._solved(chosen, [combine(own, value, -1)], [])
            return
        case, (left, right) = self._mention(case, term.left, term.right)
        if term.operator in ("min", "max"):
            sign = 1 if term.operator == "max" else -1
            lead = combine({}, combine(left, right, -1), sign)
            yield from self._solved(case, [combine(own, left, -1)], [lead])
            yield from self._solved(case, [combine(own, right, -1)], [combine({ONE: -1}, lead, -1)])
            return
        for fixed, factor in self._values(case, right):
            if term.operator == "mul":
                yield from self._solved(fixed, [combine(own, left, -factor)], [])
            elif factor:
                yield from self._solved(fixed, *self._division(term, left, factor))

    def _values(self, case: _Case, form: Form) -> Iterator[tuple[_Case, int]]:
        """The case with each value that a form can have."""
        ranges, tried = list(self._solved(case, [], [])), 0
        while ranges and tried < _MAX_FACTORS:
            within, tried = ranges.pop(0), tried + 1
            value = value_of(form, within.model)
            excess = combine(form, {ONE: value}, -1)
            yield replace(within, zeros=(*within.zeros, excess)), value
            ranges += self._solved(within, [], [_less_one(excess)])
            ranges += self._solved(within, [], [combine({ONE: -1}, excess, -1)])
        self._is_exhaustive &= not ranges

    def _division(self, term: SymInt, dividend: Form, divisor: int) -> tuple[list[Form], list[Form]]:
        """`dividend == divisor * quotient + remainder`, where the remainder has the divisor's sign."""
        quotient = self._variable((term.left, term.right))
        remainder, sign = combine(dividend, quotient, -divisor), 1 if divisor > 0 else -1
        definition = combine(self._variable(term), remainder if term.operator == "mod" else quotient, -1)
        return [definition], [combine({}, remainder, sign), combine({ONE: abs(divisor) - 1}, remainder, -sign)]

    def _solved(self, case: _Case, zeros: Sequence[Form], naturals: Sequence[Form]) -> Iterator[_Case]:
        """The case with more constraints, if it still has a model."""
        case = replace(case, zeros=(*case.zeros, *zeros), naturals=(*case.naturals, *naturals))
        self._spend(1 + len(case.naturals) // 8)
        if _satisfies(case.model, case.zeros, case.naturals):
            yield case
        elif (model := next(linear.solutions(case.zeros, case.naturals, self._spend), None)) is not None:
            yield replace(case, model=model)

    def _variable(self, key: object) -> Form:
        return {self._variables.setdefault(key, len(self._variables) + 1): 1}

    def _linear(self, number: Number) -> tuple[Form, frozenset[SymInt]]:
        """A number as a sum of multiples of atoms, and those atoms."""
        if not isinstance(number, SymInt):
            return combine({}, {ONE: number}), frozenset()
        if number not in self._forms:
            left, right = number.left, number.right
            if number.operator in ("add", "sub"):
                (a, atoms), (b, others) = self._linear(left), self._linear(right)
                self._forms[number] = combine(a, b, 1 if number.operator == "add" else -1), atoms | others
            elif number.operator == "mul" and (factors := [each for each in (left, right) if isinstance(each, int)]):
                form, atoms = self._linear(left if isinstance(right, int) else right)
                self._forms[number] = combine({}, form, factors[0]), atoms
            else:
                self._forms[number] = self._variable(number), frozenset([number])
        return self._forms[number]

    def _mention(self, case: _Case, *numbers: Number) -> tuple[_Case, list[Form]]:
        """The forms of some numbers, and the case with what is known of their atoms."""
        atoms, zeros, naturals, unsplit = set(case.atoms), [*case.zeros], [*case.naturals], [*case.unsplit]

        def form_of(number: Number) -> Form:
            form, mentioned = self._linear(number)
            for atom in sorted(mentioned - atoms, key=self._variables.__getitem__):
                if atom not in atoms:
                    atoms.add(atom)
                    introduce(atom, self._variable(atom))
            return form

        def introduce(atom: SymInt, own: Form) -> None:
            if atom.low > -INFINITY:
                naturals.append(combine(own, {ONE: int(atom.low)}, -1))
            if atom.high < INFINITY:
                naturals.append(combine({ONE: int(atom.high)}, own, -1))
            if isinstance(atom, Symbol):
                if atom.limit is not None:
                    naturals.append(combine(form_of(atom.limit), own, -1))
            elif atom.operator in ("mod", "floordiv") and isinstance(atom.right, int):
                definition, remainder = self._division(atom, form_of(atom.left), atom.right)
                zeros.extend(definition)
                naturals.extend(remainder)
            else:
                unsplit.append(atom)

        forms = [form_of(number) for number in numbers]
        known = replace(case, atoms=frozenset(atoms), zeros=(*zeros,), naturals=(*naturals,), unsplit=(*unsplit,))
        return known, forms

    def _spoilers(self, case: _Case) -> list[_Cap]:
        """The skipped passes that keep a model from being a witness."""
        values = {atom: value_of(self._variable(atom), case.model) for atom in case.atoms if isinstance(atom, Symbol)}
        run, tests = _Run(values, case.arms), self._tests(case.guard)
        outcomes: dict[int, bool | None] = {index: case.outcomes.get(index) for index in tests}
        caps = [_Cap(symbol, 0) for symbol, value in values.items() if value and symbol.is_loose()]
        for index, test in tests.items():
            is_missed = outcomes[index] is False and test.operator == "eq"
            # What the test controls has then happened all the same, so the guard has to hold either way.
            if is_missed and (earlier := run.skipped_where_it_holds(test, self._time)):
                if self._logic.cofactor(case.guard, {**outcomes, index: None}):
                    outcomes[index] = None
                else:
                    caps += earlier
        return caps or [cap for kill in self._avoid if (cap := self._forced(kill, run))]

    def _forced(self, kill: Kill, run: _Run) -> _Cap | None:
        """The first skipped pass that the counters leave no choice but to make a kill, or a count that shows one."""
        for symbol, amount in run.values.items():
            if amount and symbol.needs and symbol.needs(kill.guard):
                return _Cap(symbol, 0)
        skipped = run.values.get(kill.skipped, 0)
        if skipped and (tests := self._tests(kill.guard)):
            for value in range(max(0, skipped - _MAX_SCAN), skipped):
                known: dict[SymInt, int] = {kill.skipped: value}
                outcomes = {index: run.holds(test, known) for index, test in tests.items()}
                if self._logic.cofactor(kill.guard, outcomes) == ALWAYS:
                    return _Cap(kill.skipped, value)
        return None


def _less_one(form: Form) -> Form:
    return combine(form, {ONE: -1})


def _satisfies(model: Model, zeros: Sequence[Form], naturals: Sequence[Form]) -> bool:
    return all(value_of(form, model) >= 0 for form in reversed(naturals)) and not any(
        value_of(form, model) for form in zeros
    )


@dataclass(frozen=True, slots=True)
class _Run:
    """A model, in which what it leaves open takes its simplest value."""

    values: Mapping[Symbol, int]
    arms: Mapping[SymInt, Number]

    def evaluate(self, term: Number, known: dict[SymInt, int]) -> int:
        if not isinstance(term, SymInt):
            return term
        if term not in known:
            if isinstance(term, Symbol):
                known[term] = self.values.get(term, int(min(max(term.low, 0), term.high)))
            elif term.operator == "pick":
                known[term] = self.evaluate(self.arms.get(term, term.left), known)
            else:
                known[term] = ARITHMETIC[term.operator](
                    self.evaluate(term.left, known), self.evaluate(term.right, known)
                )
        return known[term]

    def holds(self, test: Comparison, known: dict[SymInt, int]) -> bool:
        with suppress(ZeroDivisionError):
            a, b = self.evaluate(test.left, known), self.evaluate(test.right, known)
            return a < b if test.operator == "lt" else a == b
        return False

    def skipped_where_it_holds(self, test: Comparison, time: int) -> list[_Cap]:
        """The first pass in which a test holds, of those skipped before its own, and of those skipped after."""
        known: dict[SymInt, int] = {}
        self.holds(test, known)
        counts = [term for term in known if isinstance(term, Symbol) and term.counts_passes]
        if not counts:
            return []
        count = max(counts, key=lambda symbol: symbol.order)
        stretches: list[tuple[Number, int, int]] = [(count, 0, known[count])]
        if count.trailing is not None and count.finished_at < time:
            with suppress(ZeroDivisionError):
                stretches.append((count.trailing, known[count] + 1, self.evaluate(count.trailing, {})))
        caps = []
        for passes, start, length in stretches:
            offsets = range(max(0, length - _MAX_SCAN), length)
            first = next((offset for offset in offsets if self.holds(test, {count: start + offset})), None)
            if first is not None:
                caps.append(_Cap(passes, first))
        return caps
