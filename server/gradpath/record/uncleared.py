"""The ledger of weights that nothing clears. A program that steps them is taken to train them, in unseen ways too."""

from __future__ import annotations

from gradpath.autograd.events import Backward, Event, OptimizerStep, OwnStep, UnseenCall
from gradpath.autograd.leaves import LeafSet
from gradpath.record.ledger import Ledger
from gradpath.record.training import Training


def ledger_of(training: Training) -> Ledger:
    """The usual ledger, unless some such weights have a backward or a step that it would miss."""
    if any(call.method == "zero_grad" for call in training.events(UnseenCall)):
        return training.ledger
    by_unseen = _named_by(training, UnseenCall) - training.cleared - training.optimized
    by_own = _named_by(training, OwnStep) - training.cleared
    uncleared = by_unseen | by_own | (training.stepped - training.cleared)
    behind = {each: _behind_unseen(each) & uncleared for each in training.backwards} if uncleared else {}
    if not (by_unseen or by_own or any(behind.values())):
        return training.ledger
    return _Presuming(training, by_unseen, by_own, behind)


def _named_by(training: Training, kind: type[OwnStep] | type[UnseenCall]) -> LeafSet:
    events: list[OwnStep | UnseenCall] = [*training.events(kind)]
    return LeafSet.union(map(LeafSet.of, {event.leaves for event in events}))


def _behind_unseen(backward: Backward) -> LeafSet:
    """The leaves whose graphs went into the unseen code that the loss came through."""
    unknowns = (node for node in backward.nodes if node.op == "unknown" and node.opaque)
    return LeafSet.union(edge.node.reach for node in unknowns for edge in node.inputs) - LeafSet.of(backward.reached)


class _Presuming(Ledger):
    def __init__(
        self, training: Training, by_unseen: LeafSet, by_own: LeafSet, behind: dict[Backward, LeafSet]
    ) -> None:
        self._by_unseen, self._by_own, self._behind = by_unseen, by_own, behind
        super().__init__(training.recording, apart=behind.values())

    def _replay(self, event: Event) -> None:
        super()._replay(event)
        match event:
            case Backward(functional=False):
                self._backward(
                    event, {leaf: leaf.tensor.trainable for leaf in self._groups if leaf in self._behind[event]}
                )
            case UnseenCall(method="step") if LeafSet.of(event.leaves) <= self._by_unseen:
                self._step(OptimizerStep(event.site, event.time, event.guard, leaves=event.leaves))
            case OwnStep():
                self._own_step(event)

    def _own_step(self, event: OwnStep) -> None:
        """An optimizer applies its gradients, even if their way to the weights was lost, as in a fused kernel."""
        step = OptimizerStep(event.site, event.time, event.guard, event.optimizer, event.leaves)
        for leaf in self._replayed(leaf for leaf in event.leaves if leaf in self._by_own):
            uses = (use for each in self._buffers[leaf] for use in each.contribution.uses)
            if all(isinstance(use.update, OptimizerStep) and not use.update.updated for use in uses):
                self._use(step, leaf, self._buffers[leaf])
