"""Seeded operands for the real libraries, and the same operands as the shape functions see them."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch

from gradpath.autograd.types import CPU, Axis, TensorType
from gradpath.domain.guards import Logic
from gradpath.domain.integers import Arithmetic, Number
from gradpath.models.shape_table.calls import DTypeName, Items, Range
from gradpath.models.shape_table.sizes import Sizes

DTYPES = ["float32"] * 9 + ["float64", "float64", "int64", "int64", "bool", "int32", "uint8", "float16"]


class Draw:
    """Operands that often fit each other, and often nearly do."""

    def __init__(self, seed: str, is_numpy: bool = False) -> None:
        self.random, self.is_numpy = random.Random(seed), is_numpy
        self.pick = self.random.choice
        self.shape = [self.size() for _ in range(self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]))]
        self.dtype = self.pick(DTYPES)

    def size(self) -> int:
        return self.pick([1, 1, 2, 3, 4, 6])

    def near(self, shape: list[int] | None = None) -> list[int]:
        shape = list(self.shape if shape is None else shape)
        change = self.pick(["none"] * 5 + ["drop", "add", "resize", "one"])
        if change == "add":
            shape.insert(self.random.randint(0, len(shape)), self.pick([1, 1, 2]))
        elif change != "none" and shape:
            position = self.random.randrange(len(shape))
            shape[position : position + 1] = {"drop": [], "resize": [self.size()], "one": [1]}[change]
        return shape

    def tensor(self, shape: list[int] | None = None, dtype: str | None = None, value: float = 1) -> Any:
        dtype = dtype or (self.dtype if self.random.random() < 0.7 else self.pick(DTYPES))
        array = np.full(self.shape if shape is None else shape, value, dtype)
        return array if self.is_numpy else torch.from_numpy(array)

    def other(self, shape: list[int] | None = None) -> Any:
        return self.tensor(self.near(shape))

    def floats(self, shape: list[int] | None = None) -> Any:
        return self.tensor(self.near(shape), self.pick(["float32"] * 8 + ["float64", "int64"]))

    def index(self, shape: list[int] | None = None) -> Any:
        return self.tensor(self.near(shape), self.pick(["int64"] * 6 + ["int32", "float32"]), 0)

    def mask(self) -> Any:
        return self.tensor(self.near(), self.pick(["bool"] * 5 + ["float32"]))

    def operand(self) -> Any:
        return self.pick([2, 0.5, True]) if self.random.random() < 0.25 else self.other()

    def dim(self) -> int:
        rank = len(self.shape)
        return self.random.randint(-rank - 1, rank) if self.random.random() < 0.2 or not rank else self.inner_dim()

    def inner_dim(self) -> int:
        return self.random.randrange(-len(self.shape), len(self.shape)) if self.shape else 0

    def flag(self) -> bool:
        return self.random.random() < 0.5

    def sizes(self) -> list[int]:
        """A shape with about as many elements."""
        sizes = self.near()
        if len(sizes) > 1 and self.flag():
            sizes[:2] = [sizes[0] * sizes[1]]
        if sizes and self.flag():
            sizes[self.random.randrange(len(sizes))] = -1
        return sizes or [-1]

    def key(self) -> Any:
        def part(size: int) -> Any:
            bound = [None, None, 0, 1, -1, 2]
            return self.pick([
                *(0, -1, self.size(), None, ..., slice(None), slice(None), [0, 0]),
                slice(self.pick(bound), self.pick(bound), self.pick([None, None, 2, -1])),
                *(self.index([2]), self.index([3, 1]), self.tensor(self.near([size]), "bool")),
            ])  # fmt: skip

        parts = [part(size) for size in [*self.shape, 2][: self.random.randint(1, len(self.shape) + 1)]]
        parts = [each for position, each in enumerate(parts) if each is not ... or not position]
        return parts[0] if len(parts) == 1 and self.flag() else tuple(parts)


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


class View:
    """Describes real operands. If it `hides`, some sizes become symbols, and some ranks and dtypes unknown."""

    def __init__(self, seed: str, hides: bool) -> None:
        self._random, self.hides = random.Random(seed), hides
        self.sizes = Sizes(Arithmetic(Logic()))
        self.meanings: dict[Number, int] = {}

    def _hidden(self) -> bool:
        return self.hides and self._random.random() < 0.2

    def _size(self, size: int) -> Number:
        symbol = self.sizes.answer(size) if self._hidden() else size
        self.meanings[symbol] = size
        return symbol

    def describe(self, value: Any) -> Any:
        if isinstance(value, (torch.Tensor, np.ndarray)):
            axes = None if self._hidden() else tuple(Axis(self._size(size)) for size in value.shape)
            dtype: Any = None if self._hidden() else dtype_name(value.dtype)
            return TensorType(axes, dtype, CPU, isinstance(value, np.ndarray))
        if isinstance(value, (list, tuple)):
            return Items([self.describe(each) for each in value], len(value), True, isinstance(value, tuple))
        if isinstance(value, slice):
            return Range(value.start, value.stop, value.step)
        return DTypeName(dtype_name(value)) if isinstance(value, (torch.dtype, np.dtype)) else value  # type: ignore[arg-type]
