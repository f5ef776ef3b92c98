"""Probes what happens when a tensor meets NumPy, in an operator or as a function's argument."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradpath.libraries.tables.arrays import ARRAY_RANKS, NUMPY_SCALAR, TENSOR_RANKS, case_name, shared_start

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")

_OF_ONE = """
    abs absolute all amax amin any arccos arcsin arctan arctanh argmax argmin argsort argwhere around array asanyarray
    asarray ascontiguousarray atleast_1d atleast_2d average ceil column_stack concatenate copy cos cosh count_nonzero
    cumprod cumsum diag diff dstack empty_like exp expm1 flatnonzero flip float32 float64 floor hstack int32 int64
    isfinite isinf isnan isscalar linalg.norm log log10 log1p log2 logical_not max mean median min nan_to_num nanmax
    nanmean nanmin nanstd nansum ndim negative nonzero ones_like prod ptp random.permutation ravel reciprocal rint round
    shape sign sin sinh size sort sqrt square squeeze stack std sum tan tanh transpose unique var vstack zeros_like
""".split()  # noqa: SIM905
_OF_TWO = """
    add allclose append arctan2 array_equal divide dot equal greater inner isclose less logical_and logical_or matmul
    maximum minimum mod multiply outer power subtract
""".split()  # noqa: SIM905
_WITH_OPTIONS: dict[str, tuple[object, ...]] = {
    "array_split": (1,),
    "clip": (0.0, 1.0),
    "delete": (0,),
    "expand_dims": (0,),
    "full_like": (1.0,),
    "insert": (0, 1.0),
    "moveaxis": (0, -1),
    "pad": (1,),
    "percentile": (50,),
    "quantile": (0.5,),
    "repeat": (2,),
    "reshape": ((-1,),),
    "roll": (1,),
    "split": (1,),
    "swapaxes": (0, -1),
    "take": (0,),
    "tile": (2,),
}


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


def probe_numpy_functions() -> dict[str, Any]:
    return {
        name: {argument: _verdict(name, argument) for argument in ("tensor", "list")}
        for name in sorted((*_OF_ONE, *_OF_TWO, *_WITH_OPTIONS, "where"))
    }


def _verdict(name: str, argument: str) -> str:
    """What holds for every shape on which the function accepts arrays."""
    function: Any = reduce(getattr, name.split("."), np)
    verdicts = set()
    for shape in ((), (1,), (3,), (3, 3)):
        tensors = (_tensor(shape, False).numpy(), _tensor(shape, False), _tensor(shape, True))
        inputs = [each if argument == "tensor" else [each, each] for each in tensors]
        results = (_attempt(function, *_arguments(name, each)) for each in inputs)
        on_array, on_detached, on_attached = (isinstance(result, Exception) for result in results)
        if not on_array:
            verdicts.add("runs" if not on_attached else "raises" if on_detached else "raises-attached")
    # It always raises, and detaching mends it for some shapes.
    if verdicts == {"raises", "raises-attached"}:
        return "raises-attached"
    return verdicts.pop() if len(verdicts) == 1 else "unknown"


def _arguments(name: str, value: object) -> tuple[object, ...]:
    if name == "where":
        return True, value, 0.0
    return (value, value) if name in _OF_TWO else (value, *_WITH_OPTIONS.get(name, ()))
