"""Guards: Boolean functions of the decisions that a run could not settle.

A guard is an index into a shared binary decision diagram, so equal conditions are equal integers. The lowest bit
marks a complemented edge, which makes negation `guard ^ 1`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from gradpath.domain.integers import Comparison
    from gradpath.domain.values import Origin

    # A `NewType` would cost a call for each complemented edge in the diagram's inner loops.
    class Guard(int):
        def __xor__(self, flip: int, /) -> Guard: ...

else:
    Guard = int

NEVER: Final = Guard(0)
ALWAYS: Final = Guard(1)
MAX_PRODUCTS = 500_000
_MAX_TEST_NODES = 48
_SUPPORT_BITS = 2048


def negate(guard: Guard) -> Guard:
    return guard ^ 1


def literal(guard: Guard, outcome: bool) -> Guard:
    """Where `guard` has this outcome."""
    return guard if outcome else guard ^ 1


def certainly(outcome: bool) -> Guard:
    """The guard of a test whose outcome is known."""
    return ALWAYS if outcome else NEVER


def is_open(guard: Guard) -> bool:
    """Whether it holds on some paths and not on others."""
    return guard > ALWAYS


class Basis(Enum):
    """What it takes for a decision to go one way or the other."""

    DATA = auto()
    """Data, an environment's result or a random draw: a free choice."""
    COUNTER = auto()
    """Arithmetic on counters and lengths. A witness has to find values for it."""
    SETTING = auto()
    """A setting with a known default."""
    UNSEEN = auto()
    """Something fixed by code or configuration that we cannot see."""
    FIXED = auto()
    """Something that the program's constants fix, and that we do not compute: an element of a table."""
    ASSUMED = auto()
    """An assumption of ours, which holds where the decision is true."""


@dataclass(eq=False, slots=True)
class Decision:
    basis: Basis
    place: object = None
    """The same object for every pass through one test in the source."""
    note: str = ""
    default: bool = False
    test: Comparison | None = None
    """What it means, if its basis is COUNTER."""
    about: tuple[Origin, ...] = ()
    """The provenance of the number whose size it tests."""
    outcomes: tuple[str, str] | None = None
    """In words, what it is to be false and to be true, where that is known. They are more exact than `note`."""
    mixes_values: bool = False
    """It chooses between values in the place of guards that grew too large, so it may pair the wrong ones."""


class OutOfBudget(Exception):
    """A run has done all the work that it may."""


class Logic:
    def __init__(self) -> None:
        self.decisions: list[Decision] = []
        # Later decisions sit nearer the root, so narrowing a path by a new test adds one node.
        self._nodes: list[tuple[int, Guard, Guard]] = [(-1, NEVER, NEVER)]
        self._supports = [0]
        """For each node, one bit for each decision that it depends on. To bound memory, later decisions share bits."""
        self._unique: dict[tuple[int, Guard, Guard], Guard] = {}
        self._products: dict[int, Guard] = {}
        self._restrictions: dict[int, Guard] = {}
        self._unwieldy: dict[int, bool] = {}
        self.work = 0
        """One for each product, and a half for each restriction."""
        self.limit = MAX_PRODUCTS

    def decide(self, decision: Decision) -> Guard:
        self.decisions.append(decision)
        return self._node(len(self.decisions) - 1, NEVER, ALWAYS)

    def _node(self, index: int, low: Guard, high: Guard) -> Guard:
        if low == high:
            return low
        flip = low & 1
        key = (index, low ^ flip, high ^ flip)
        guard = self._unique.get(key)
        if guard is None:
            guard = self._unique[key] = Guard(len(self._nodes) << 1)
            self._nodes.append(key)
            self._supports.append(1 << index % _SUPPORT_BITS | self._supports[low >> 1] | self._supports[high >> 1])
        return guard ^ flip

    def and_(self, a: Guard, b: Guard) -> Guard:
        if a > b:
            a, b = b, a
        if a <= ALWAYS:
            return b if a else NEVER
        if a == b:
            return a
        if a ^ 1 == b:
            return NEVER
        key = a << 32 | b
        result = self._products.get(key)
        if result is not None:
            return result
        self.work += 1
        if self.work > self.limit:
            raise OutOfBudget
        top, low_a, high_a = self._nodes[a >> 1]
        top_b, low_b, high_b = self._nodes[b >> 1]
        flip_a, flip_b = a & 1, b & 1
        if top == top_b:
            low, high = self.and_(low_a ^ flip_a, low_b ^ flip_b), self.and_(high_a ^ flip_a, high_b ^ flip_b)
        elif top > top_b:
            low, high = self.and_(low_a ^ flip_a, b), self.and_(high_a ^ flip_a, b)
        else:
            top, low, high = top_b, self.and_(a, low_b ^ flip_b), self.and_(a, high_b ^ flip_b)
        result = self._products[key] = low if low == high else self._node(top, low, high)
        return result

    def or_(self, a: Guard, b: Guard) -> Guard:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def any_of(self, guards: Iterable[Guard]) -> Guard:
        return reduce(self.or_, guards, NEVER)

    def and_not(self, a: Guard, b: Guard) -> Guard:
        return self.and_(a, b ^ 1)

    def implies(self, a: Guard, b: Guard) -> bool:
        return a == b or not a or self.restrict(a, b) == ALWAYS

    def select(self, condition: Guard, then: Guard, otherwise: Guard) -> Guard:
        if then == otherwise:
            return then
        return self.or_(self.and_(condition, then), self.and_not(otherwise, condition))

    def restrict(self, path: Guard, guard: Guard) -> Guard:
        """A guard that agrees with `guard` wherever `path` holds: a constant if the path settles it, else small."""
        if guard <= ALWAYS or path <= ALWAYS:
            return guard
        if path >> 1 == guard >> 1:
            return ALWAYS if path == guard else NEVER
        if not self._supports[path >> 1] & self._supports[guard >> 1]:
            return guard
        flip = guard & 1
        key = path << 32 | guard ^ flip
        result = self._restrictions.get(key)
        if result is None:
            result = self._restrictions[key] = self._restrict_open(path, guard ^ flip)
            self.work += len(self._restrictions) & 1
        return result ^ flip

    def _restrict_open(self, path: Guard, guard: Guard) -> Guard:
        """Coudert and Madre's restriction: drop the parts of `guard` that the path never looks at."""
        top_path, low_path, high_path = self._nodes[path >> 1]
        top, low, high = self._nodes[guard >> 1]
        if path & 1:
            low_path, high_path = low_path ^ 1, high_path ^ 1
        if top_path > top:
            return self.restrict(self.and_(low_path ^ 1, high_path ^ 1) ^ 1, guard)
        if top_path < top:
            low_path = high_path = path
        if not low_path or not high_path:
            return self.restrict(low_path, low) if low_path else self.restrict(high_path, high)
        if self.work > self.limit:
            raise OutOfBudget
        return self._node(top, self.restrict(low_path, low), self.restrict(high_path, high))

    def is_unwieldy(self, guard: Guard) -> bool:
        """Whether a guard is so large that combining it with others could take very long."""
        if self._supports[guard >> 1].bit_count() < 7:
            return False
        if guard >> 1 not in self._unwieldy:
            self._unwieldy[guard >> 1] = any(islice(self._below(guard), _MAX_TEST_NODES - 1, None))
        return self._unwieldy[guard >> 1]

    def _below(self, guard: Guard) -> Iterator[int]:
        """The nodes of a guard, without the constant."""
        seen, pending = {0}, [guard >> 1]
        while pending:
            node = pending.pop()
            if node not in seen:
                seen.add(node)
                pending += (self._nodes[node][1] >> 1, self._nodes[node][2] >> 1)
                yield node

    def top(self, guard: Guard) -> int:
        """The newest decision that a guard depends on."""
        return self._nodes[guard >> 1][0]

    def support(self, guard: Guard) -> list[int]:
        """The indices of the decisions that a guard depends on, oldest first."""
        if self.top(guard) >= _SUPPORT_BITS:
            return sorted({self._nodes[node][0] for node in self._below(guard)})
        found = []
        bits = self._supports[guard >> 1]
        while bits:
            found.append(bits.bit_length() - 1)
            bits ^= 1 << found[-1]
        return found[::-1]

    def cofactor(self, guard: Guard, outcomes: Mapping[int, bool | None]) -> Guard:
        """Fix some decisions. For None, keep only what holds whichever way that decision goes."""
        if not outcomes:
            return guard
        oldest = min(outcomes)
        done: dict[Guard, Guard] = {}

        def visit(current: Guard) -> Guard:
            index, low, high = self._nodes[current >> 1]
            if index < oldest:
                return current
            if current not in done:
                low, high = low ^ (current & 1), high ^ (current & 1)
                if index not in outcomes:
                    done[current] = self._node(index, visit(low), visit(high))
                elif outcomes[index] is None:
                    done[current] = self.and_(visit(low), visit(high))
                else:
                    done[current] = visit(high if outcomes[index] else low)
            return done[current]

        return visit(guard)
