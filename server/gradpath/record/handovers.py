"""Gradient buffers that one network hands to another, as the workers of A3C do."""

from __future__ import annotations

from gradpath.autograd.events import Backward, Clear, GradientWrite
from gradpath.record.training import Training


def shared_buffer(training: Training, backward: Backward, clear: Clear) -> GradientWrite | None:
    """The assignment that gave other weights the very buffer of a leaf of `backward`, if `clear` drops such buffers."""
    writes = training.events(GradientWrite)
    return next((each for each in writes if clear.drops and each.shares and each.shares in backward.reached), None)
