"""Probes what happens when a tensor meets NumPy, in an operator."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradpath.models.tables.arrays import ARRAY_RANKS, NUMPY_SCALAR, TENSOR_RANKS, case_name, shared_start

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def _tensor(shape: tuple[int, ...], attached: bool) -> Tensor:
    return torch.full(shape, 0.5, requires_grad=attached).clone()


def _attempt(function: Callable[..., object], *arguments: object) -> object:
    try:
        return function(*arguments)
    except Exception as error:
        return error


def probe_array_operators() -> dict[str, Any]:
    entries = {}
    both = (True, False)
    for name, tensor_left, attached, inplace in product((*_ARITHMETIC, *_COMPARISONS), both, both, both):
        if inplace and name in _COMPARISONS:
            continue
        cells = [
            [_cell(name, tensor_left, attached, inplace, array_rank, tensor_rank) for tensor_rank in TENSOR_RANKS]
            for array_rank in ARRAY_RANKS
        ]
        outcomes = sorted({cell for row in cells for cell in row if cell})
        grid = [[outcomes.index(cell) if cell else None for cell in row] for row in cells]
        entries[case_name(name, tensor_left, attached, inplace)] = {"outcomes": outcomes, "grid": grid}
    return entries


def _cell(
    name: str, tensor_left: bool, attached: bool, inplace: bool, array_rank: int, tensor_rank: int
) -> tuple[str, str] | None:
    """The verdict and message on which all sizes and dtypes agree. None if not even two arrays of these ranks work."""
    function = getattr(operator, "i" * inplace + name)

    def run(size: int, dtype: Any, other: object) -> object:
        array = dtype(0.5) if array_rank == NUMPY_SCALAR else np.full((size,) * array_rank, 0.5, dtype)
        return _attempt(function, *((other, array) if tensor_left else (array, other)))

    outcomes = set()
    for size, dtype in product((1, 3), (np.float32, np.float64)):
        shape = (size,) * tensor_rank
        if isinstance(run(size, dtype, np.full(shape, 0.5, np.float32)), Exception):
            continue
        result, detached = (run(size, dtype, _tensor(shape, each)) for each in (attached, False))
        if isinstance(detached, Exception) and isinstance(result, Exception):
            outcomes.add(("raises", _start(result)))
        elif isinstance(result, Exception):
            outcomes.add(("raises-attached", _start(result)))
        elif isinstance(result, Tensor):
            keeps_graph = result.requires_grad or not attached or name in _COMPARISONS
            outcomes.add(("tensor" if keeps_graph else "unknown", ""))
        else:
            outcomes.add(("array" if isinstance(result, np.ndarray | np.generic) else "unknown", ""))
    if not outcomes:
        return None
    verdicts, messages = zip(*outcomes, strict=True)
    return (verdicts[0], shared_start(messages)) if len(set(verdicts)) == 1 else ("unknown", "")


def _start(error: Exception) -> str:
    return str(error).splitlines()[0].split(". ")[0]
