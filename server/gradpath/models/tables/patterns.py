"""Finds the behaviour of a call among the argument patterns that were probed.

Each parameter of a callable has a numbered slot. A pattern has a letter for each slot: `g`, `t`, `G` or `T` for
tensors, `s` for an option that is given and is known to matter, and `-` for anything else.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from gradpath.models.tables.behaviour import Behaviour, merge

TENSOR_KINDS = frozenset("gtGT")
ATTACHED_KINDS = frozenset("gG")
_DETACHED = str.maketrans("gG", "tT")


def pattern_of(kinds: Mapping[int, str], options: Collection[int] = ()) -> str:
    """The pattern of a call, from the kind in each of its slots."""
    letters = ["-"] * (max(kinds, default=-1) + 1)
    for slot, kind in kinds.items():
        if kind in TENSOR_KINDS:
            letters[slot] = kind
        elif kind != "n" and slot in options:
            letters[slot] = "s"
    return "".join(letters).rstrip("-")


def _tensors_only(pattern: str) -> str:
    return pattern.replace("s", "-").rstrip("-")


def _distance(one: str, other: str) -> int:
    """How unlike two patterns are. A tensor in place of an option selects another overload, so it counts most."""
    return sum(
        0 if a == b else 1 if a.translate(_DETACHED) == b.translate(_DETACHED) else 4 if {a, b} == {"s", "-"} else 16
        for a, b in zip_longest(one, other, fillvalue="-")
    )


def _decoded(row: Mapping[str, Any]) -> Behaviour:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
    return Behaviour(**fields)


class Patterns:
    """The probed rows of one callable."""

    def __init__(self, rows: Mapping[str, Mapping[str, Any]], options: Collection[int] = ()) -> None:
        self._options = options
        self._rows = {pattern: _decoded(row) for pattern, row in rows.items()}

    def behaviour(self, kinds: Sequence[str], slots: Sequence[int | None], *, trainable: bool = False) -> Behaviour:
        """`slots` places each argument, or holds None for one that fits no parameter.

        `trainable` says that the callable has state of its own that requires grad.
        """
        positions = {slot: position for position, slot in enumerate(slots) if slot is not None}
        pattern = pattern_of({slot: kinds[position] for slot, position in positions.items()}, self._options)
        stray = any(kind in TENSOR_KINDS and slot is None for kind, slot in zip(kinds, slots, strict=True))
        if not stray:
            if pattern in self._rows:
                return self._rows[pattern].renumbered(positions)
            same_tensors = [each for each in self._nearest(pattern) if _tensors_only(each) == _tensors_only(pattern)]
            if same_tensors:
                return merge([self._rows[each] for each in same_tensors]).renumbered(positions)
        return self._unprobed(pattern, kinds, slots, trainable)

    def _nearest(self, pattern: str) -> list[str]:
        return sorted(self._rows, key=lambda each: _distance(each, pattern))

    def _unprobed(self, pattern: str, kinds: Sequence[str], slots: Sequence[int | None], trainable: bool) -> Behaviour:
        """Nothing is certain to be saved. Whatever the callable does for some pattern, it may do for this one."""
        nearest = self._rows[self._nearest(pattern)[0]]
        overall = merge([nearest, *self._rows.values()])
        inert = {slot for each in self._rows for slot, kind in enumerate(each) if kind in ATTACHED_KINDS}
        inert -= set(overall.flows)
        differentiable = any(overall.attached)
        flows = tuple(
            position
            for position, kind in enumerate(kinds)
            if differentiable and kind in ATTACHED_KINDS and slots[position] not in inert
        )
        plain = Behaviour(
            outputs=nearest.outputs,
            fields=nearest.fields,
            attached=(False,) * len(nearest.attached),
            alias=overall.alias,
            dtype=nearest.dtype,
            shape=overall.shape if overall.alias == "self" else "other",
        )
        if not flows and not (trainable and differentiable):
            return plain
        saves_anything = overall.frees or overall.may_free
        return replace(
            plain,
            attached=overall.attached,
            flows=flows,
            may_save=tuple(position for position, kind in enumerate(kinds) if saves_anything and kind in TENSOR_KINDS),
            may_save_outputs=tuple(range(len(nearest.attached))) if saves_anything else (),
            may_free=saves_anything,
            single_node=not saves_anything,
        )
