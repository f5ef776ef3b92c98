"""`idle-step`: an optimizer never has a gradient to step on, or its step can never be reached."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from gradpath.autograd.events import Backward, GradientWrite, NewOptimizer, OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.gates import Gate, refuting_gate, sole_trainers
from gradpath.record.misdirection import misdirections
from gradpath.record.operations import DISTANCES, REDUCTIONS, ancestors, operation
from gradpath.record.recording import Recording
from gradpath.record.slips import IdleStep
from gradpath.record.training import Training
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_MAX_NODES_BACK = 2000


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[IdleStep | Gate]]:
    training = recording.view(Training)
    if not recording.is_script or not training.sees_every_backward or training.crashing:
        return
    steps = training.steps_of
    assigned = LeafSet.of(event.leaf for event in training.events(GradientWrite) if event.op == "assign")
    may_learn = training.trained | assigned | training.presumed | training.unseen.reach
    misdirected = {each.step.optimizer for each in recording.view(misdirections)}
    for optimizer, own in steps.items():
        held = LeafSet.of(leaf for step in own for leaf in step.leaves)
        if held and not held & may_learn and optimizer not in misdirected:
            abandoned = ((step, _abandoned_loss(training, step, held)) for step in (own[0], own[-1]))
            if found := next(((step, loss) for step, loss in abandoned if loss and training.occurs(step)), None):
                yield _explain(training, *found, held)
    for made in sole_trainers(training):
        others = (own[0] for own in steps.values() if own[0].optimizer is not made.optimizer)
        followed = steps.get(made.optimizer)
        gate = refuting_gate(recording, followed) if followed else None
        # Beside a network that learns, a threshold out of reach is a way to leave another out.
        if gate and (gate.is_periodic or not any(map(training.occurs, others))):
            yield _explain_gate(training, gate, made, LeafSet.of(made.leaves))


def _abandoned_loss(training: Training, step: OptimizerStep, held: LeafSet) -> Node | None:
    """The last value with a graph before the step that goes into no loss, not even by way of a cut."""
    nodes = training.recording.nodes
    end = bisect_left(nodes, step.time, key=lambda node: node.time)
    recent = [node for node in nodes[max(0, end - _MAX_NODES_BACK) : end] if node.reach & held and node.attached]
    recent = [node for node in recent if training.recording.logic.and_(node.guard, step.guard)]
    if not recent:
        return None
    roots = [root for event in training.events(Backward, recent[0].time) for root in event.roots]
    used = ancestors(roots, lambda _, edge: edge.node.time >= recent[0].time, len(nodes))
    unused = [node for node in recent if node not in used and node not in training.last_walked]
    # A total is a loss even if other losses are computed after it.
    totals: set[Node] = set()
    for node in unused:
        if operation(node) in DISTANCES | REDUCTIONS or any(edge.node in totals for edge in node.inputs):
            totals.add(node)
    has_backward = held & training.reached or training.events(Backward, recent[-1].time, step.time)
    is_only_loss = not has_backward and unused[-1:] == recent[-1:]
    loss = max(totals, key=lambda node: node.time, default=unused[-1] if is_only_loss else None)
    # A crash on the way explains why no backward has got the loss.
    faults = (fault for crash in training.crashes for fault in crash.faults)
    return None if loss is None or any(loss.time < fault.time < step.time for fault in faults) else loss


def _explain(training: Training, step: OptimizerStep, loss: Node, held: LeafSet) -> Diagnosis[IdleStep | Gate]:
    trace = Trace()
    trace.tell(loss, "has a graph, and no backward goes through it")
    trace.end(step.site, f"{quote(step.site)} finds no gradient")
    message = (
        f"{quote(step.site)} never has a gradient to step on, so the weights of {training.names(held)} never change. "
        f"Before the step, call `backward()` on {code(value_name(loss))} or a loss made from it."
    )
    return Diagnosis(step.site, message, trace, IdleStep(step, loss), Claim(leaves=held))


def _explain_gate(training: Training, gate: Gate, made: NewOptimizer, held: LeafSet) -> Diagnosis[IdleStep | Gate]:
    trace = Trace()
    trace.tell(made, "makes the optimizer")
    trace.end(gate.step, f"{quote(gate.step)} never runs")
    message = (
        f"{quote(gate.step)} can never be reached. {quote(gate.test)} never lets a run through to it, so "
        f"the weights of {training.names(held)} never change. Correct the test, or the numbers in it."
    )
    backwards = frozenset(each.site.node for each in training.backwards if LeafSet.of(each.reached) & held)
    unchanging = LeafSet.of(training.recording.leaves) - training.trained
    return Diagnosis(gate.test, message, trace, gate, Claim(backwards, leaves=unchanging))


def _fixes() -> Builders[IdleStep | Gate]:
    from gradpath.fixes.builders import upkeep

    return (upkeep.missing_backward,)


RULE = Rule(
    "idle-step",
    _check,
    _fixes,
    supersedes=("ineffective-clip", "cut-gradient", "untrained-parameters", "frozen-target"),
)
