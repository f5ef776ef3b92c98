"""Gradient buffers that one network hands to another, as the workers of A3C do."""

from __future__ import annotations

from gradpath.autograd.events import Backward, Clear, GradientWrite, OptimizerStep, UnseenCall, Write
from gradpath.record.evidence import DiscardedGradients
from gradpath.record.ledger import Contribution, Update
from gradpath.record.training import Training


def shared_buffer(training: Training, backward: Backward, clear: Clear) -> GradientWrite | None:
    """The assignment that gave other weights the very buffer of a leaf of `backward`, if `clear` drops such buffers."""
    writes = training.events(GradientWrite)
    return next((each for each in writes if clear.drops and each.shares and each.shares in backward.reached), None)


def severed(training: Training, given: Contribution) -> DiscardedGradients | None:
    """The giver drops a buffer that it shared and fills a new one, while the taker goes on stepping with the old."""
    handover, logic = given.handed, training.logic
    dropped = next(((clear, where) for clear, where in given.clears if clear.drops), None)
    if handover is None or handover.shares is None or dropped is None:
        return None
    clear, where = dropped
    refill = next((each for each in training.backwards if each.time > clear.time and given.leaf in each.reached), None)
    if refill is None or any(each.uses or each.handed for each in training.ledger.contributions[refill]):
        return None
    updates: list[Update] = [
        each for each in training.events(OptimizerStep, refill.time) if handover.leaf in each.leaves
    ]
    updates += (each for each in training.events(Write, refill.time) if each.leaf is handover.leaf)
    guard = logic.and_(logic.and_(where, handover.guard), refill.guard)
    update = next((each for each in updates if logic.and_(guard, each.guard)), None)
    if update is None or not training.happens(logic.and_(guard, update.guard), given.backward, update):
        return None
    if training.events(UnseenCall, refill.time, update.time):
        return None
    return DiscardedGradients(refill, clear, update, accumulates=False)
