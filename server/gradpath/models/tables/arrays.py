"""What happens when a tensor meets NumPy."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import takewhile

from gradpath.models.tables import storage

NUMPY_SCALAR = -1
HIGHEST_RANK = 3
"""Higher ranks act as this one does."""
ARRAY_RANKS = range(NUMPY_SCALAR, HIGHEST_RANK + 1)
TENSOR_RANKS = range(HIGHEST_RANK + 1)


def case_name(operator: str, tensor_left: bool, attached: bool, inplace: bool) -> str:
    tensor = "attached" if attached else "tensor"
    left, right = (tensor, "array") if tensor_left else ("array", tensor)
    return f"{left} {'i' * inplace}{operator} {right}"


def shared_start(messages: Iterable[str]) -> str:
    columns = zip(*(message.split() for message in messages), strict=False)
    return " ".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns))


@cache
def _outcomes(case: str, array_rank: int | None, tensor_rank: int | None) -> list[tuple[str, str]]:
    """The verdict and the message for each pair of ranks that the arguments allow."""
    entry = storage.entry("array_operators", case)
    if entry is None:
        return []
    cells = (
        entry["grid"][ARRAY_RANKS.index(array)][tensor]
        for array in _possible(array_rank, ARRAY_RANKS)
        for tensor in _possible(tensor_rank, TENSOR_RANKS)
    )
    return [tuple(entry["outcomes"][cell]) for cell in cells if cell is not None]


def _possible(rank: int | None, probed: range) -> list[int]:
    return [each for each in probed if (each >= 1 if rank is None else each == min(rank, HIGHEST_RANK))]


def array_operation(
    operator: str,
    tensor_left: bool,
    attached: bool,
    array_rank: int | None,
    tensor_rank: int | None,
    inplace: bool = False,
) -> str:
    """tensor, array, raises-attached (it works once detached), raises (attached or not), or unknown.

    `operator` is a name from the `operator` module. An `array_rank` of -1 is a NumPy scalar. A rank of None is any
    rank from 1 up, and the answer then holds for all of them.
    """
    outcomes = _outcomes(case_name(operator, tensor_left, attached, inplace), array_rank, tensor_rank)
    verdicts = {verdict for verdict, _ in outcomes}
    return verdicts.pop() if len(verdicts) == 1 else "unknown"


def array_error(
    operator: str,
    tensor_left: bool,
    attached: bool,
    array_rank: int | None,
    tensor_rank: int | None,
    inplace: bool = False,
) -> str:
    """How the message starts when `array_operation` raises. Empty if it does not, or if the messages differ."""
    outcomes = _outcomes(case_name(operator, tensor_left, attached, inplace), array_rank, tensor_rank)
    return shared_start(message for _, message in outcomes)


@cache
def numpy_function(name: str, argument: str, slot: int | str = 0) -> str:
    """raises-attached, raises, runs or unknown, for `numpy.NAME` given an attached `tensor` or a `list` of them.

    `slot` is the argument's position or keyword.
    """
    slots: dict[str, dict[str, str]] = storage.entry("numpy_functions", name) or {}
    found = (verdicts for position, verdicts in slots.items() if str(slot) in (position, verdicts.get("name")))
    return next(found, {}).get(argument, "unknown")


def is_numpy_function(name: str) -> bool:
    return storage.entry("numpy_functions", name) is not None
