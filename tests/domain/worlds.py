"""Brute force for guards and symbolic integers: each is paired with its true value in every one of a few worlds.

Only this module knows how terms and decisions are stored, and how the solver is called.
"""

import itertools
import math
import operator
import random
from typing import NamedTuple

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Decision, Logic, negate
from gradpath.domain.integers import Arithmetic, Symbol, SymInt
from gradpath.domain.solver import judge

OPERATORS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod")},
    "min": min,
    "max": max,
}
COMPARISONS = {"lt": operator.lt, "eq": operator.eq}


class Known(NamedTuple):
    """A guard or a number, and what Python's own operators make of it in each world."""

    abstract: object
    values: tuple
    text: str


def pointwise(function, *operands):
    return tuple(map(function, *(operand.values for operand in operands)))


class Worlds:
    """Every outcome of some free decisions, with every value of some symbols.

    A symbol without a bound takes the values near its other bound or near zero, which can refute but not prove.
    """

    def __init__(self, seed, flags, ranges=(), gap=0):
        """`gap` is the number of unused decisions before each flag."""
        self.random = random.Random(seed)
        self.logic = Logic()
        self.arithmetic = Arithmetic(self.logic)
        rows = list(itertools.product(*[(False, True)] * flags, *(_sample(*each) for each in ranges)))
        self.size, columns = len(rows), list(zip(*rows, strict=True))
        self.flags, self._outcomes = [], {}
        for number in range(flags):
            guard = [self.logic.decide(Decision(Basis.DATA)) for _ in range(gap + 1)][-1]
            self.flags.append(Known(guard, columns[number], f"p{number}"))
            self._outcomes[self.index_of(self.flags[-1])] = columns[number]
        self.symbols = [
            Known(self.arithmetic.symbol(low, high), column, f"x{number}[{low}..{high}]")
            for number, ((low, high), column) in enumerate(zip(ranges, columns[flags:], strict=True))
        ]

    def index_of(self, flag):
        (index,) = self.logic.support(flag.abstract)
        return index

    # Reading gradpath's side

    def evaluate(self, number):
        """The value of a term in each world, from its stored formula."""
        if isinstance(number, Symbol):
            return next(symbol.values for symbol in self.symbols if symbol.abstract is number)
        if not isinstance(number, SymInt):
            return (number,) * self.size
        left, right = self.evaluate(number.left), self.evaluate(number.right)
        if number.operator == "pick":
            return tuple(map(_choose, self.truth(number.guard), left, right))
        return tuple(map(OPERATORS[number.operator], left, right))

    def truth(self, guard):
        """Whether a guard holds in each world."""
        support = self.logic.support(guard)
        rows = list(zip(*map(self._outcome, support), strict=True)) or [()] * self.size
        fixed = {row: self.logic.cofactor(guard, dict(zip(support, row, strict=True))) for row in set(rows)}
        assert set(fixed.values()) <= {ALWAYS, NEVER}
        return tuple(fixed[row] == ALWAYS for row in rows)

    def _outcome(self, index):
        if index not in self._outcomes:
            name, left, right = self.logic.decisions[index].test
            self._outcomes[index] = tuple(map(COMPARISONS[name], self.evaluate(left), self.evaluate(right)))
        return self._outcomes[index]

    def answer(self, guard):
        return judge(self.logic, guard, ALWAYS, [], 0).answer

    # Building both sides

    def constant(self, value):
        abstract = (ALWAYS if value else NEVER) if isinstance(value, bool) else value
        return Known(abstract, (value,) * self.size, str(value))

    def not_(self, a):
        return Known(negate(a.abstract), pointwise(operator.not_, a), f"not {a.text}")

    def connect(self, name, *operands):
        meaning = {"and_": operator.and_, "or_": operator.or_, "and_not": operator.gt, "select": _choose}[name]
        guard = getattr(self.logic, name)(*(operand.abstract for operand in operands))
        return Known(guard, pointwise(meaning, *operands), _call(name, operands))

    def apply(self, name, a, b):
        number = self.arithmetic.apply(name, a.abstract, b.abstract)
        return Known(number, pointwise(OPERATORS[name], a, b), _call(name, (a, b)))

    def pick(self, *operands):
        number = self.arithmetic.pick(*(operand.abstract for operand in operands))
        return Known(number, pointwise(_choose, *operands), _call("pick", operands))

    def compare(self, name, a, b):
        test = self.arithmetic.less if name == "lt" else self.arithmetic.equal
        return Known(test(a.abstract, b.abstract), pointwise(COMPARISONS[name], a, b), _call(name, (a, b)))

    # Drawing at random

    def formula(self, depth, atom=None):
        if not depth:
            return atom() if atom else self.random.choice([*self.flags * 4, self.constant(True), self.constant(False)])
        name = self.random.choice(("and_", "or_", "and_not", "select", "not"))
        count = {"select": 3, "not": 1}.get(name, 2)
        operands = [self.formula(self.random.choice((depth - 1, depth // 2)), atom) for _ in range(count)]
        return self.not_(*operands) if name == "not" else self.connect(name, *operands)

    def term(self, depth, operators=(*OPERATORS, "pick")):
        if not depth:
            return self.random.choice([*self.symbols, self.constant(self.random.randint(-3, 6))])
        name = self.random.choice(operators)
        a, b = (self.term(self.random.randrange(depth), operators) for _ in range(2))
        if name == "pick":
            condition = self.random.choice(self.flags) if self.random.random() < 0.6 else self.test(0)
            return self.pick(condition, a, b)
        # A zero divisor raises, so it gives no value to compare. Negative ones have tests of their own.
        if name in ("floordiv", "mod") and min(b.values) <= 0:
            b = self.constant(self.random.randint(1, 5))
        return self.apply(name, a, b)

    def test(self, depth, operators=(*OPERATORS, "pick")):
        name = self.random.choice(list(COMPARISONS))
        return self.compare(name, *(self.term(self.random.randint(0, depth), operators) for _ in range(2)))


def _sample(low, high):
    if low == -math.inf:
        return range(-4, 5) if high == math.inf else range(high - 7, high + 1)
    return range(low, low + 8 if high == math.inf else high + 1)


def _choose(condition, then, otherwise):
    return then if condition else otherwise


def _call(name, operands):
    return f"{name}({', '.join(operand.text for operand in operands)})"
