"""`untrained-parameters`: parameters get gradients, and nothing updates them.

Evidence: `backward`; `leaves`; `kind`, one of `plain container`, `never steps` and `no optimizer`; `container`, the
`List` or `Dict` that hides the layers from `parameters()`, or None; `optimizer`, the `NewOptimizer` event of the one
that never steps, or of the one that steps after this backward, or None; `step`, the step after it, or None.
"""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward, GradientRead, NewOptimizer, OptimizerStep, Write
from gradpath.autograd.graph import Leaf
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.values import Dict, Instance, List, Value
from gradpath.record import holdings
from gradpath.record.networks import name_of
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.ledger import origins
from gradpath.rules.silent.training import Training, diagnosis, outermost_call, tell
from gradpath.rules.story import Trace, code, quote

_Container = List | Dict


def check(training: Training) -> Iterator[Diagnosis]:
    if not training.recording.is_complete or not training.events(NewOptimizer):
        return
    if not training.recording.is_script and (training.has_unseen("step") or not training.events(OptimizerStep)):
        return
    read = LeafSet.of(event.leaf for event in training.events(GradientRead) if event.leaf)
    idle = training.reached & ~(training.stepped | training.rewritten | training.hidden | read)
    told = set()
    for events in training.passes if idle else ():
        certain = [event for event in events if not event.doubtful & idle]
        backward = next((event for event in certain if LeafSet.of(event.reached) & idle), (certain or events)[0])
        events = events[events.index(backward) :]
        bits = LeafSet.of(backward.reached) & idle & ~backward.doubtful
        if not bits or backward.site.node in training.explained["cut-gradient"]:
            continue
        leaves = _meant_to_learn(training, events, bits)
        if leaves and training.happens(backward.guard, backward, backward):
            idle &= ~LeafSet.of(leaves)
            training.blamed["untrained-parameters"] |= LeafSet.of(leaves)
            for container, group in _by_cause(training, leaves).items():
                for found in _explain(training, backward, group, container):
                    if found.site.user().span not in told:
                        told.add(found.site.user().span)
                        yield found


def _meant_to_learn(training: Training, events: list[Backward], bits: int) -> list[Leaf]:
    backward = events[0]
    if len(events) < 2 and not training.updates_between(backward.time, float("inf")):
        return []
    if LeafSet.of(backward.reached) & training.stepped:
        bits &= ~(_fixed(training, bits) | _targets(training, backward)) | _fitted(training, backward)
    elif bits & _fixed(training, bits) and training.trained:
        bits &= ~_fixed(training, bits) | LeafSet.of(leaf for leaf in training.leaves if leaf.copy_of)
    callers = {outermost_call(event.site) for event in training.events(NewOptimizer)}
    return [
        leaf
        for leaf in backward.reached
        if leaf.bit & bits
        and (leaf.is_parameter or _is_kept(training, events, leaf) or _replaces(training, backward, leaf))
        and (training.recording.is_script or outermost_call(leaf.node.site) in callers)
    ]


def _fixed(training: Training, bits: int) -> int:
    """Copies of other networks, and networks that are loaded or put in evaluation mode."""
    fixed = 0
    for write in training.events(Write):
        if write.leaf is not None and write.leaf.bit & bits:
            is_copy = any(node.leaf not in (None, write.leaf) for node in origins(write.sources))
            fixed |= write.leaf.bit if is_copy or write.op == "load_state_dict" else 0
    for leaf in training.leaves:
        modes = set(holdings.alternatives(leaf.owner.attrs.get("training") if type(leaf.owner) is Instance else None))
        if leaf.copy_of is not None or modes == {False}:
            fixed |= leaf.bit
    return fixed


def _targets(training: Training, backward: Backward) -> int:
    """The leaves that only give what a trained network is fitted to."""
    bits = 0
    for regression in algebra.regressions(backward.nodes):
        sides = [sum({node.reach for node in side[:1]}) for side in (regression.left, regression.right)]
        for side, other in (sides, sides[::-1]):
            if other & training.trained_by(backward) and not side & training.trained_by(backward):
                bits |= side
    return bits


def _fitted(training: Training, backward: Backward) -> int:
    """The leaves that have a part of the loss to themselves, which fits them to a target."""
    bits = 0
    for regression in algebra.regressions(backward.nodes):
        sides = [side for side in (regression.left, regression.right) if any(node.attached for node in side)]
        if len(sides) == 1 and not regression.node.reach & (training.stepped | training.trained):
            bits |= regression.node.reach
    return bits


def _is_kept(training: Training, events: list[Backward], leaf: Leaf) -> bool:
    """Whether a plain leaf is used across updates, and is not just the input of a network."""
    times = [event.time for event in events if leaf in event.reached]
    if len(times) < 2 or (training.updates and not training.updates_between(times[0], times[-1])):
        return False
    is_input = any(algebra.is_layer(node) and leaf.node in algebra.operand(node, 0) for node in events[0].nodes)
    return leaf.owner is not None or not is_input


def _replaces(training: Training, backward: Backward, leaf: Leaf) -> bool:
    """Whether a leaf has taken the place of one that it was made from, which the next step still expects."""
    following = training.updates_between(backward.time, float("inf"))
    step = next((event for event in following if isinstance(event, OptimizerStep)), None)
    older = [each for each in step.leaves if each.bit & leaf.node.influence] if step else []
    return bool(step and older) and not any(each.is_parameter or each in backward.reached for each in older)


def _by_cause(training: Training, leaves: list[Leaf]) -> dict[object, list[Leaf]]:
    containers: dict[Value, _Container] = {}

    def note(value: Value, container: _Container, depth: int) -> None:
        for inner in holdings.contents(value) if depth else ():
            if is_module(inner):
                containers.update(dict.fromkeys(training.recording.parameters_of(inner), container))
            elif type(inner) in (List, Dict):
                note(inner, container, depth - 1)
            elif getattr(getattr(inner, "node", None), "leaf", None):
                containers[inner.node.leaf] = container

    for module in training.recording.members:
        for value in (each for content in module.attrs.values() for each in holdings.alternatives(content)):
            if type(value) in (List, Dict):
                note(value, value, 2)
    groups: dict[object, list[Leaf]] = {}
    for leaf in leaves:
        optimizers = training.networks.optimizers[leaf]
        groups.setdefault(optimizers[0] if optimizers else containers.get(leaf), []).append(leaf)
    return groups


def _explain(training: Training, backward: Backward, leaves: list[Leaf], cause: object) -> Iterator[Diagnosis]:
    networks = training.networks.among(LeafSet.of(leaves))
    names, site = training.names(LeafSet.of(leaves)), networks[0].site
    following = training.updates_between(backward.time, float("inf"))
    step = next((event for event in following if isinstance(event, OptimizerStep)), None)
    container = cause if isinstance(cause, (List, Dict)) else None
    is_idle = cause is not None and container is None
    wanted = cause if is_idle else step and step.optimizer
    made = next((event for event in training.events(NewOptimizer) if event.optimizer is wanted), None)
    story = Trace()
    for network in networks[:3]:
        story.add(network.leaves[0].node.time, network.site, f"{quote(network.site)} makes the weights")
    if is_idle and made is not None:
        kind, site, optimizer = "never steps", made.site, code(name_of(made.optimizer, "the optimizer"))
        tell(story, made, "is given them, and never steps")
        message = (
            f"{quote(backward.site)} computes gradients for {names}, but `step()` is never called on {optimizer}, so "
            "the weights keep their starting values. Step it after the backward."
        )
    elif container is not None:
        kind, site = "plain container", container.names[0] if container.names else site
        plain, registered = ("dict", "Dict") if type(container) is Dict else ("list", "List")
        registered = f"nn.{'Module' if networks[0].module else 'Parameter'}{registered}"
        story.add(leaves[0].node.time + 0.5, site, f"{quote(site)} is a plain {plain}, which `parameters()` ignores")
        message = (
            f"{quote(site)} is a plain Python {plain}, so `parameters()` leaves out the weights in it. They get "
            f"gradients, and no optimizer updates them. Use `{registered}`."
        )
    else:
        kind = "no optimizer"
        message = (
            f"{quote(backward.site)} computes gradients for {names}, but no optimizer was given these very weights, so "
            "they keep their starting values. Give them to an optimizer once they are made, or freeze them."
        )
    if made is not None and not is_idle:
        tell(story, made, "is not given them")
    tell(story, backward, "computes their gradients")
    if step is not None:
        tell(story, step, "updates other weights only")
    yield from diagnosis(
        "untrained-parameters",
        site,
        message,
        story,
        backward=backward,
        leaves=leaves,
        kind=kind,
        container=container,
        optimizer=made,
        step=step,
    )
