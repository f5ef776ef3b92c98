"""Sets of leaves. Every node has two, so they are bit vectors, and a union that adds nothing allocates nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Final, final

if TYPE_CHECKING:
    from gradpath.autograd.graph import Leaf


@final
class LeafSet:
    __slots__ = ("_bits",)

    def __init__(self, bits: int) -> None:
        self._bits = bits

    @staticmethod
    def of(leaves: Iterable[Leaf | None]) -> LeafSet:
        return LeafSet(sum({1 << leaf.index for leaf in leaves if leaf is not None}))

    @staticmethod
    def union(sets: Iterable[LeafSet]) -> LeafSet:
        return reduce(LeafSet.__or__, sets, NO_LEAVES)

    def indices(self) -> Iterator[int]:
        bits = self._bits
        while bits:
            index = bits.bit_length() - 1
            yield index
            bits ^= 1 << index

    def __or__(self, other: LeafSet) -> LeafSet:
        bits = self._bits | other._bits
        return self if bits == self._bits else other if bits == other._bits else LeafSet(bits)

    def __and__(self, other: LeafSet) -> LeafSet:
        bits = self._bits & other._bits
        return LeafSet(bits) if bits else NO_LEAVES

    def __sub__(self, other: LeafSet) -> LeafSet:
        return LeafSet(self._bits & ~other._bits)

    def __le__(self, other: LeafSet) -> bool:
        return not self._bits & ~other._bits

    def __contains__(self, leaf: Leaf | None) -> bool:
        return leaf is not None and bool(self._bits >> leaf.index & 1)

    def __bool__(self) -> bool:
        return self._bits != 0

    def __len__(self) -> int:
        return self._bits.bit_count()

    def __eq__(self, other: object) -> bool:
        return type(other) is LeafSet and self._bits == other._bits

    def __hash__(self) -> int:
        return hash(self._bits)


NO_LEAVES: Final = LeafSet(0)
