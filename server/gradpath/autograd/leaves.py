"""Sets of leaves. Every node has two, so they are bit vectors, and a union that adds nothing allocates nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Final, final

if TYPE_CHECKING:
    from gradpath.autograd.graph import Leaf

    _Base = object
else:
    _Base = int


@final
class LeafSet(_Base):
    __slots__ = ()

    if TYPE_CHECKING:

        def __init__(self, bits: int) -> None: ...

        def __bool__(self) -> bool: ...

    @staticmethod
    def of(leaves: Iterable[Leaf | None]) -> LeafSet:
        return LeafSet(sum({1 << leaf.index for leaf in leaves if leaf is not None}))

    @staticmethod
    def union(sets: Iterable[LeafSet]) -> LeafSet:
        found = NO_LEAVES
        for each in sets:
            found |= each
        return found

    def __or__(self, other: LeafSet) -> LeafSet:
        return LeafSet(int.__or__(self, other))  # type: ignore[operator]

    def __and__(self, other: LeafSet) -> LeafSet:
        return LeafSet(int.__and__(self, other))  # type: ignore[operator]

    def __sub__(self, other: LeafSet) -> LeafSet:
        return self & ~other  # type: ignore[operator,no-any-return]

    def __le__(self, other: LeafSet) -> bool:
        return not self - other

    def __contains__(self, leaf: Leaf | None) -> bool:
        return leaf is not None and bool(self >> leaf.index & 1)  # type: ignore[operator]

    def __len__(self) -> int:
        return int.bit_count(self)  # type: ignore[arg-type]

    if not TYPE_CHECKING:
        __ror__, __rand__ = __or__, __and__

        def __radd__(self, other):
            return LeafSet(int(self) + int(other))

        __add__ = __radd__


NO_LEAVES: Final = LeafSet(0)
