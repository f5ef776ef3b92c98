"""Functions, tensor methods and operators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from gradpath.models.tables import storage
from gradpath.models.tables.behaviour import Behaviour
from gradpath.models.tables.patterns import Patterns

# PyTorch's argument parser takes NumPy's spellings too.
_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input", "x1": "input", "x2": "other"}


def bind(parameters: Mapping[str, int], positional: int, count: int, keywords: Sequence[str]) -> list[int | None]:
    """The slot of each of `count` arguments, the last of which are named by `keywords`. None where none fits."""
    slots: list[int | None] = [index if index < positional else None for index in range(count - len(keywords))]
    for keyword in keywords:
        slot = parameters.get(keyword, parameters.get(_SPELLINGS.get(keyword, keyword)))
        slots.append(None if slot in slots else slot)
    return slots[:count]


class Operation:
    def __init__(self, name: str, entry: Mapping[str, Any]) -> None:
        self.name = name
        self.parameters: Mapping[str, int] = entry["parameters"]
        """The position of each named parameter. Keyword-only ones are numbered after the rest."""
        self._positional: int = entry["positional"]
        self._patterns = Patterns(entry["rows"], entry.get("options", ()))
        self.behaviour = cache(self._behaviour)

    def _behaviour(self, kinds: tuple[str, ...], keywords: tuple[str, ...] = ()) -> Behaviour:
        """`kinds` has a letter for each positional argument, then for each of `keywords`.

        g is a tensor that requires grad and t any other tensor. G is a list of tensors of which some require grad,
        and T a list of others. n is None, and s is anything else.
        """
        answer = self._patterns.behaviour(kinds, bind(self.parameters, self._positional, len(kinds), keywords))
        if answer.shape == "reduce" and not self._reads_as_reduction(kinds[: len(kinds) - len(keywords)]):
            return replace(answer, shape="other")
        return answer

    def _reads_as_reduction(self, positional: tuple[str, ...]) -> bool:
        """`reduce` promises that positional options are `dim` and then `keepdim`, which `norm(x, 2)` would break."""
        expected = {self.parameters.get("dim"): 1, self.parameters.get("keepdim"): 2}
        return all(expected.get(position) == position for position, kind in enumerate(positional) if kind == "s")


@cache
def operation(name: str) -> Operation | None:
    """Look up `mul`, `mul_`, `__rmul__`, `nn.functional.linear` or `Tensor.where`.

    One name serves the function and the method. `Tensor.NAME` finds the method even where their arguments differ.
    """
    entry = storage.entry("operations", name)
    if entry is None:
        return operation(name.removeprefix("Tensor.")) if name.startswith("Tensor.") else None
    # An entry that equals an earlier one holds only its name.
    return Operation(name, storage.entry("operations", entry) if isinstance(entry, str) else entry)
