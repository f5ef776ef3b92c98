"""The calls that PyTorch or NumPy refuses because of the types of their operands."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from gradpath.autograd.types import Axes, DType, TensorType

HAS_GPU = "the machine has a GPU"
"""The note of the decision that `torch.cuda.is_available()` makes."""
HAS_SEVERAL = "the batch has several samples"


class Problem(Enum):
    SHAPE = auto()
    DTYPE = auto()
    DEVICE = auto()
    UNSUPPORTED = auto()


@dataclass(frozen=True, slots=True)
class Refusal:
    problem: Problem
    error: str
    """The name of the exception's class."""
    text: str
    """The library's own message."""
    operands: tuple[TensorType, ...]
    """Those involved. The likeliest culprit is first."""
    wanted: DType | None = None
    """A dtype that the culprit could have instead."""
    operation: str = ""
    advice: str = ""
    """For an unsupported operation: what to do instead."""
    expected: Axes | None = None
    """A shape that the culprit could have instead."""
    assumption: str = ""
    """What the call needs in order to raise, if its operands' types do not settle that."""
