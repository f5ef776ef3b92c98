"""Arithmetic on sizes. A result that is not a constant is an uninterpreted symbol, which costs the solver nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from gradpath.domain.integers import Arithmetic, Number, SymInt

_FEW = 3


class Product(NamedTuple):
    constant: int
    factors: Counter[SymInt]

    def equals(self, other: Product) -> bool:
        return self.constant == other.constant and self.factors == other.factors

    def differs(self, other: Product) -> bool:
        return self.constant != other.constant and self.factors == other.factors


class Sizes:
    def __init__(self, numbers: Arithmetic) -> None:
        self._numbers = numbers
        self._symbols: dict[Hashable, SymInt] = {}
        self._products: dict[SymInt, Product] = {}
        self._collected: set[SymInt] = set()

    def fresh(self) -> SymInt:
        return self._numbers.symbol(1)

    def collected(self, count: Number) -> Number:
        """Note that a loop or a loader has gathered this many samples."""
        if isinstance(count, SymInt) and count.high > _FEW:
            self._collected.add(count)
        return count

    def is_collected(self, size: Number) -> bool:
        """Such a size may be 1, but a program that needs it to be is wrong. Any other unknown size may always be 1."""
        return size in self._collected

    def answer(self, *question: Hashable) -> SymInt:
        """A size that we cannot work out. The same question gives the same size."""
        if question not in self._symbols:
            self._symbols[question] = self.fresh()
        return self._symbols[question]

    def add(self, a: Number, b: Number) -> Number:
        return self._numbers.add(a, b) if isinstance(a, int) or isinstance(b, int) else self.answer("add", a, b)

    def factorise(self, sizes: Iterable[Number]) -> Product:
        constant, factors = 1, Counter[SymInt]()
        pending = list(sizes)
        while pending:
            size = pending.pop()
            if isinstance(size, int):
                constant *= size
            elif size in self._products:
                constant *= self._products[size].constant
                factors += self._products[size].factors
            elif size.operator == "mul":
                pending += (size.left, size.right)
            else:
                factors[size] += 1
        return Product(constant, factors)

    def product(self, sizes: Iterable[Number]) -> Number:
        return self._number(self.factorise(sizes))

    def quotient(self, whole: Product, part: Product) -> Number | None:
        """None unless the division is certainly exact."""
        if not part.constant or whole.constant % part.constant or part.factors - whole.factors:
            return None
        return self._number(Product(whole.constant // part.constant, whole.factors - part.factors))

    def _number(self, product: Product) -> Number:
        if not product.factors or not product.constant:
            return product.constant
        if product.constant == 1 and product.factors.total() == 1:
            return next(iter(product.factors))
        symbol = self.answer("mul", product.constant, frozenset(product.factors.items()))
        self._products[symbol] = product
        return symbol
