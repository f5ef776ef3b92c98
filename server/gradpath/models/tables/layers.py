"""The layers and losses of `torch.nn`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from gradpath.models.tables import storage
from gradpath.models.tables.behaviour import Behaviour
from gradpath.models.tables.patterns import Patterns


def mode_name(trainable: bool, training: bool, inplace: bool) -> str:
    return ("trainable" if trainable else "frozen") + (" train" if training else " eval") + " inplace" * inplace


class Layer:
    def __init__(self, name: str, entry: Mapping[str, Any]) -> None:
        self.name = name
        self.arguments: tuple[str, ...] = tuple(entry["arguments"])
        """The constructor's parameters, in order."""
        self.defaults: Mapping[str, int | float | str | None] = entry["defaults"]
        self.parameters: tuple[str, ...] = tuple(entry["parameters"])
        """The names that the layer has with default options, as have `buffers`."""
        self.buffers: tuple[str, ...] = tuple(entry["buffers"])
        self.optional: Mapping[str, str] = entry["optional"]
        """The constructor flag without which a parameter or buffer does not exist."""
        self._modes: Mapping[str, Any] = entry["modes"]
        self.behaviour = cache(self._behaviour)

    def _behaviour(
        self, kinds: tuple[str, ...], trainable: bool, training: bool = True, inplace: bool = False
    ) -> Behaviour:
        """`kinds` describes the positional arguments of `forward`. Nested tuples are flattened, in outputs too."""
        trainable = trainable and mode_name(True, True, False) in self._modes
        rows = self._modes[mode_name(trainable, training, inplace and "inplace" in self.arguments)]
        # A mode that equals an earlier one holds only its name.
        patterns = Patterns(self._modes[rows] if isinstance(rows, str) else rows)
        return patterns.behaviour(kinds, range(len(kinds)), trainable=trainable)


@cache
def layer(name: str) -> Layer | None:
    entry = storage.entry("layers", name)
    return None if entry is None else Layer(name, entry)
