"""`idle-step`: an optimizer steps after a loss is computed, and no backward ever gives it a gradient."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from gradpath.autograd.events import Backward, GradientWrite, OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.values import Value
from gradpath.record.operations import ancestors
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.declaration import Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_MAX_NODES_BACK = 2000


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[None]]:
    training = recording.view(Training)
    if not recording.is_script or not training.sees_every_backward or training.crashing:
        return
    steps: dict[Value, list[OptimizerStep]] = defaultdict(list)
    for step in training.events(OptimizerStep):
        steps[step.optimizer].append(step)
    assigned = LeafSet.of(event.leaf for event in training.events(GradientWrite) if event.op == "assign")
    may_have_gradient = training.reached | assigned | training.presumed | training.unseen.reach
    for own in steps.values():
        held = LeafSet.of(leaf for step in own for leaf in step.leaves)
        if held and not held & may_have_gradient:
            abandoned = ((step, _abandoned_loss(training, step, held)) for step in (own[0], own[-1]))
            if found := next(((step, loss) for step, loss in abandoned if loss and training.occurs(step)), None):
                yield _explain(training, *found, held)


def _abandoned_loss(training: Training, step: OptimizerStep, held: LeafSet) -> Node | None:
    """The last value with a graph before the step, unless it goes into a loss by way of a cut."""
    nodes = training.recording.nodes
    end = bisect_left(nodes, step.time, key=lambda node: node.time)
    recent = reversed(nodes[max(0, end - _MAX_NODES_BACK) : end])
    loss = next((node for node in recent if node.reach & held and node.attached), None)
    if loss is None:
        return None
    roots = [root for event in training.events(Backward, loss.time, step.time) for root in event.roots]
    return None if loss in ancestors(roots, lambda _, edge: edge.node.time >= loss.time) else loss


def _explain(training: Training, step: OptimizerStep, loss: Node, held: LeafSet) -> Diagnosis[None]:
    trace = Trace()
    trace.tell(loss, "has a graph, and no backward goes through it")
    trace.end(step.site, f"{quote(step.site)} finds no gradient")
    message = (
        f"{quote(step.site)} never has a gradient to step on. No backward reaches {training.names(held)}, so those "
        f"weights never change. Before the step, call `backward()` on {code(value_name(loss))} or a loss made from it."
    )
    return Diagnosis(step.site, message, trace, None, Claim(leaves=held))


RULE = Rule("idle-step", _check, supersedes=("ineffective-clip",))
