"""The classes of `torch.distributions` whose parameters are tensors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from gradpath.models.tables import storage
from gradpath.models.tables.behaviour import Behaviour
from gradpath.models.tables.patterns import Patterns

CONSTRUCTOR = "__init__"


class Distribution:
    def __init__(self, name: str, entry: Mapping[str, Any]) -> None:
        self.name = name
        self.arguments: tuple[str, ...] = tuple(entry["arguments"])
        """The constructor's parameters, in order."""
        self.has_rsample: bool = entry["has_rsample"]
        self.properties: frozenset[str] = frozenset(entry["properties"])
        """The members that are read and not called."""
        self._members: Mapping[str, Any] = entry["members"]
        self._behaviour = cache(self._look_up)

    def constructor(self, given: tuple[str, ...], kinds: tuple[str, ...]) -> Behaviour:
        """The graph that `__init__` records, which all later calls share. `given` names the arguments.

        The one output stands for all the stored tensors. `alias` is view if they are the arguments themselves, fresh
        if they are derived from them, and maybe if there are both sorts.
        """
        return self._behaviour(CONSTRUCTOR, given, kinds, "")

    def member(self, name: str, given: tuple[str, ...], kinds: tuple[str, ...], value: str = "") -> Behaviour | None:
        """A method or a property, or None if the class does not implement it.

        Positions count the tensors stored for `given`, and then the method's argument, whose kind is `value`.
        """
        return self._behaviour(name, given, kinds, value) if name in self._members else None

    def _look_up(self, member: str, given: tuple[str, ...], kinds: tuple[str, ...], value: str) -> Behaviour:
        slots = [self.arguments.index(name) if name in self.arguments else None for name in given]
        slots = (slots + [None] * len(kinds))[: len(kinds)]
        if value:
            kinds, slots = (*kinds, value), [*slots, len(self.arguments)]
        answer = Patterns(self._members[member]).behaviour(kinds, slots)
        # A member's row speaks of the first parameter, which need not be the first one given.
        if member != CONSTRUCTOR and answer.alias == "view" and slots[:1] != [0]:
            return replace(answer, alias="maybe")
        return answer


@cache
def distribution(name: str) -> Distribution | None:
    entry = storage.entry("distributions", name)
    return None if entry is None else Distribution(name, entry)
