"""Whole numbers that a run knows only as formulas: widened counters, lengths and unseen sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Decision, Guard, Logic, certainly

_Relation: TypeAlias = Literal["lt", "eq"]
INFINITY = math.inf
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}
_MAX_DEPTH = 120
_MAX_DISTRIBUTED_DEPTH = 4


class SymInt:
    """`operator(left, right)`, or for `pick`, `left` where `guard` holds and `right` elsewhere."""

    __slots__ = ("depth", "guard", "high", "left", "low", "operator", "right", "terms")
    depth: int

    def __init__(self, name: str, left: Number, right: Number, low: float, high: float, guard: Guard = ALWAYS) -> None:
        self.operator, self.left, self.right, self.low, self.high, self.guard = name, left, right, low, high, guard
        self.depth = 1 + max(0 if isinstance(left, int) else left.depth, 0 if isinstance(right, int) else right.depth)
        self.terms: dict[SymInt, int] | None = None
        """For a sum or a multiple: the coefficient of each term that is neither."""


class Symbol(SymInt):
    """A number that a witness chooses. It may count the passes that an acceleration left out."""

    __slots__ = ("counts_passes", "finished_at", "is_large", "is_loose", "limit", "needs", "order", "start", "trailing")

    def __init__(self, order: int, low: float, high: float) -> None:
        super().__init__("symbol", 0, 0, low, high)
        self.order = order
        self.counts_passes = False
        self.is_large = False
        """It counts something that is seldom small, such as the batches of a dataset."""
        self.is_loose: Callable[[], bool] = bool
        """Whether it counts what few of the skipped passes do, or none, so that its bounds are not all reached."""
        self.needs: Callable[[Guard], bool] | None = None
        """If it is how far skipped passes raised a count: whether a pass raises that only where a guard holds."""
        self.start: Number = 0
        """If skipped passes have moved it: its value had there been none."""
        self.limit: Number | None = None
        self.trailing: Number | None = None
        """How many more passes the loop left out at its end."""
        self.finished_at = 0
        """If it counts skipped passes: when their loop ended. If it counts what they did: when they were skipped."""


Number: TypeAlias = int | SymInt


class Comparison(NamedTuple):
    operator: _Relation
    left: Number
    right: Number


def bounds(number: Number | float) -> tuple[float, float]:
    return (number.low, number.high) if isinstance(number, SymInt) else (number, number)


def split(number: Number) -> tuple[SymInt | None, int]:
    """A number as a formula plus a constant."""
    if not isinstance(number, SymInt):
        return None, number
    if number.operator == "add" and isinstance(number.left, SymInt) and isinstance(number.right, int):
        return number.left, number.right
    return number, 0


def _terms(base: SymInt) -> dict[SymInt, int]:
    return base.terms or {base: 1}


def coefficient(number: Number, atom: SymInt) -> int:
    base, _ = split(number)
    return 0 if base is None else _terms(base).get(atom, 0)


def direction(number: Number) -> int:
    """The sign that a sum has once its terms are large. 0 if they disagree, or it has a remainder."""
    base, _ = split(number)
    terms = _terms(base) if base else {}
    signs = {0 if atom.operator == "mod" or atom.low < 0 else 1 if factor > 0 else -1 for atom, factor in terms.items()}
    return signs.pop() if len(signs) == 1 else 0


def symbols_in(numbers: Iterable[object]) -> Iterator[Symbol]:
    seen: set[SymInt] = set()
    pending = list(numbers)
    while pending:
        term = pending.pop()
        if isinstance(term, SymInt) and term not in seen:
            seen.add(term)
            pending += (term.left, term.right)
            if isinstance(term, Symbol):
                yield term


def difference(a: Number, b: Number) -> int | None:
    (base_a, offset_a), (base_b, offset_b) = split(a), split(b)
    return offset_a - offset_b if base_a is base_b else None


def gain(after: Number, before: Number) -> tuple[float, float]:
    """Bounds on `after - before`, from the way that `after` was computed."""
    origin, start = split(before)
    since = _terms(origin) if origin else {}

    @cache
    def above_origin(number: Number) -> tuple[float, float]:
        base, offset = split(number)
        terms = dict(_terms(base)) if base else {}
        branch = next(
            (atom for atom in terms if atom.operator == "pick" and terms[atom] == 1 and atom not in since), None
        )
        if branch is None:
            for atom, factor in since.items():
                terms[atom] = terms.get(atom, 0) - factor
            return _sum_bounds(terms, offset)
        del terms[branch]
        lows, highs = zip(above_origin(branch.left), above_origin(branch.right), strict=True)
        low, high = _sum_bounds(terms, offset)
        return low + min(lows), high + max(highs)

    (least, most), (low, high) = above_origin(after), _range("sub", after, before)
    return max(low, least - start), min(high, most - start)


def _sum_bounds(terms: dict[SymInt, int], offset: int) -> tuple[float, float]:
    """The upper bound uses limits: the passes that one loop skips at several points add up to no more than it has."""
    low = offset + sum(factor * (atom.low if factor > 0 else atom.high) for atom, factor in terms.items() if factor)
    while limited := [
        atom for atom, factor in terms.items() if factor > 0 and isinstance(atom, Symbol) and atom.limit is not None
    ]:
        newest = max(limited, key=lambda symbol: symbol.order)
        factor, (base, constant) = terms.pop(newest), split(newest.limit or 0)
        offset += factor * constant
        for atom, each in (_terms(base) if base else {}).items():
            terms[atom] = terms.get(atom, 0) + factor * each
    return low, offset + sum(
        factor * (atom.high if factor > 0 else atom.low) for atom, factor in terms.items() if factor
    )


def _range(name: str, a: Number, b: Number) -> tuple[float, float]:
    (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
    if name == "add":
        return low_a + low_b, high_a + high_b
    if name == "sub":
        return low_a - high_b, high_a - low_b
    if name == "mul":
        corners = [x * y if x and y else 0 for x in (low_a, high_a) for y in (low_b, high_b)]
        return min(corners), max(corners)
    if name == "mod":
        return min(low_b + 1, 0), max(high_b - 1, 0)
    if name == "floordiv":
        if low_a < 0 or low_b < 0:
            return -INFINITY, INFINITY
        low = 0 if high_b == INFINITY else low_a // max(high_b, 1)
        return low, high_a if high_a == INFINITY else high_a // max(low_b, 1)
    return (min(low_a, low_b), min(high_a, high_b)) if name == "min" else (max(low_a, low_b), max(high_a, high_b))


class Arithmetic:
    """Builds terms and tests. The same formula is the same object, and the same test the same decision."""

    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._terms: dict[tuple[str, Number, Number, Guard], SymInt] = {}
        self._tests: dict[tuple[_Relation, Number, Number], Guard] = {}
        self._symbols = 0

    def symbol(self, low: float = -INFINITY, high: float = INFINITY) -> Symbol:
        self._symbols += 1
        return Symbol(self._symbols, low, high)

    def _term(self, name: str, a: Number, b: Number, low: float, high: float, guard: Guard = ALWAYS) -> Number:
        if low == high:
            return int(low)
        key = (name, a, b, guard)
        term = self._terms.get(key)
        if term is None:
            term = SymInt(name, a, b, low, high, guard)
            if term.depth > _MAX_DEPTH:
                term = self.symbol(low, high)
            self._terms[key] = term
        return term

    def add(self, a: Number, b: Number) -> Number:
        return self._sum("add", a, b)

    def subtract(self, a: Number, b: Number) -> Number:
        return self._sum("sub", a, b)

    def _sum(self, name: Literal["add", "sub"], a: Number, b: Number) -> Number:
        """Terms cancel, so a counter is a plain number again once a loop's skipped and remaining passes are added."""
        (base_a, offset_a), (base_b, offset_b), sign = split(a), split(b), 1 if name == "add" else -1
        base: Number = base_a or 0
        if base_b is not None:
            terms = dict(_terms(base_a)) if base_a else {}
            for atom, factor in _terms(base_b).items():
                terms[atom] = terms.get(atom, 0) + sign * factor
            if not all(terms.values()):
                base = 0
                for atom, factor in terms.items():
                    base = self.add(base, self._multiple(atom, factor))
            else:
                base = base_b if name == "add" and not base_a else self._linear(name, base, base_b, terms)
        offset = offset_a + sign * offset_b
        if not isinstance(base, SymInt):
            return base + offset
        return self._term("add", base, offset, base.low + offset, base.high + offset) if offset else base

    def _multiple(self, number: Number, factor: int) -> Number:
        base, offset = split(number)
        if base is None or factor in (0, 1):
            return number if factor == 1 else offset * factor
        terms = {atom: each * factor for atom, each in _terms(base).items()}
        return self.add(self._linear("mul", base, factor, terms), offset * factor)

    def _linear(self, name: str, a: Number, b: Number, terms: dict[SymInt, int]) -> Number:
        term = self._term(name, a, b, *_range(name, a, b))
        if isinstance(term, SymInt) and term.operator == name:
            term.terms = terms
        return term

    def known_natural(self, number: Number) -> Number:
        """The same number, which the caller knows not to be negative wherever it is used."""
        base, offset = split(number)
        if base is None or base.terms is None:
            return self.apply("max", number, 0)
        base.low = max(base.low, -offset)
        self._terms.pop(("add", base, offset, ALWAYS), None)
        return self.add(base, offset)

    def apply(self, name: str, a: Number, b: Number) -> Number:
        if name == "add":
            return self.add(a, b)
        if name == "sub":
            return self.subtract(a, b)
        if name in ("floordiv", "mod") and b == 0:
            return self.symbol()
        if not isinstance(a, SymInt) and not isinstance(b, SymInt):
            return int(ARITHMETIC[name](a, b))
        if name == "mul" and (factors := [each for each in (a, b) if isinstance(each, int)]):
            return self._multiple(a if isinstance(b, int) else b, factors[0])
        if name == "mod" and isinstance(b, int) and (base := split(a)[0]):
            # A remainder within a remainder by the same divisor changes nothing.
            for atom, factor in _terms(base).items():
                if atom.operator == "mod" and atom.right == b:
                    return self.apply(name, self.add(a, self.apply("mul", self.subtract(atom.left, atom), factor)), b)
        if (name == "floordiv" and b == 1) or (name in ("min", "max") and a is b):
            return a
        if name in ("min", "max"):
            for small, large in ((a, b), (b, a)):
                if bounds(small)[1] <= bounds(large)[0]:
                    return small if name == "min" else large
        return self._term(name, a, b, *_range(name, a, b))

    def pick(self, guard: Guard, a: Number, b: Number) -> Number:
        if guard == ALWAYS or a is b:
            return a
        if guard == NEVER:
            return b
        (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
        return self._term("pick", a, b, min(low_a, low_b), max(high_a, high_b), guard)

    def less(self, a: Number | float, b: Number | float) -> Guard:
        return self._test("lt", a, b)

    def equal(self, a: Number | float, b: Number | float) -> Guard:
        return self._test("eq", a, b)

    def impossible(self) -> Guard:
        """A new open decision that no numbers satisfy."""
        return self._open_test("lt", self.symbol(low=0), 0)

    def _test(self, name: _Relation, a: Number | float, b: Number | float) -> Guard:
        if isinstance(a, SymInt) and isinstance(b, SymInt) and (step := difference(a, b)) is not None:
            a, b = step, 0
        if not isinstance(a, SymInt) and not isinstance(b, SymInt):
            return certainly(a < b if name == "lt" else a == b)
        (low_a, high_a), (low_b, high_b) = bounds(a), bounds(b)
        if high_a < low_b:
            return certainly(name == "lt")
        if low_a > high_b or (name == "lt" and low_a == high_b):
            return NEVER
        if isinstance(a, float) or isinstance(b, float):
            constant = a if isinstance(a, float) else b if isinstance(b, float) else 0.0
            if not math.isfinite(constant):
                return certainly(name == "lt" and constant == (-INFINITY if constant is a else INFINITY))
            if name == "eq" and constant % 1:
                return NEVER
        key = (name, a if isinstance(a, SymInt) else math.floor(a), b if isinstance(b, SymInt) else math.ceil(b))
        if key not in self._tests:
            self._tests[key] = self._open_test(*key)
        return self._tests[key]

    def _open_test(self, name: _Relation, a: Number, b: Number) -> Guard:
        # Against a constant, a shallow pick is tested arm by arm, which ties the outcome to the pick's own guard.
        term, *others = [side for side in (a, b) if isinstance(side, SymInt)]
        base, offset = split(term)
        if others or base is None or base.operator != "pick" or base.depth > _MAX_DISTRIBUTED_DEPTH:
            return self._logic.decide(Decision(Basis.COUNTER, test=Comparison(name, a, b)))
        arms = (self.add(arm, offset) for arm in (base.left, base.right))
        outcomes = (self._test(name, arm, b) if term is a else self._test(name, a, arm) for arm in arms)
        return self._logic.select(base.guard, *outcomes)
