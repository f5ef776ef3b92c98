"""`untrained-parameters`: parameters get gradients, and nothing updates them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from gradpath.autograd.events import Backward, NewOptimizer, OptimizerStep
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import NEVER
from gradpath.domain.sites import Frame, Site
from gradpath.domain.values import Dict, Instance, List, Value
from gradpath.record import holdings
from gradpath.record.evidence import UntrainedParameters
from gradpath.record.misdirection import Misdirection, Mixup, misdirections
from gradpath.record.networks import name_of
from gradpath.record.operations import RESHAPES, ancestors, is_layer, operand, operation
from gradpath.record.recording import Recording
from gradpath.record.switches import switched_off
from gradpath.record.training import Training
from gradpath.record.unseen import proviso
from gradpath.record.wording import code, quote
from gradpath.results import Span
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[UntrainedParameters]]:
    training = recording.view(Training)
    yield from (_explain_misdirection(training, each) for each in recording.view(misdirections))
    yield from _moved_to_gpu(training)
    sees_the_steps = recording.is_script or (training.events(OptimizerStep) and not training.has_unseen_step)
    if not recording.is_complete or not training.events(NewOptimizer) or not sees_the_steps:
        return
    # A plain leaf, such as an input, may be there for the size of its gradient alone.
    inputs = LeafSet.of(leaf for leaf in recording.leaves if not leaf.is_parameter)
    used = training.stepped | training.rewritten | training.taken | training.read & inputs | training.variables
    idle = training.reached - (used | training.presumed)
    idle -= LeafSet.union(each.meant for each in recording.view(misdirections))
    found: dict[Span, Diagnosis[UntrainedParameters]] = {}
    for passes in training.passes(but=claimed.backwards):
        certain = [event for event in passes if not event.doubtful & idle]
        backward = next((event for event in certain if LeafSet.of(event.reached) & idle), (certain or passes)[0])
        suspects = LeafSet.of(backward.reached) & idle - backward.doubtful
        leaves = _meant_to_learn(training, passes[passes.index(backward) :], suspects) if suspects else []
        if leaves and training.occurs(backward):
            idle -= LeafSet.of(leaves)
            for group in _by_cause(training, backward, leaves):
                new = _explain(training, group)
                first = found.setdefault(new.site.user().span, new)
                found[new.site.user().span] = replace(first, claim=first.claim | new.claim)
    yield from found.values()


def _meant_to_learn(training: Training, passes: list[Backward], suspects: LeafSet) -> list[Leaf]:
    backward, recording = passes[0], training.recording
    is_one_off = len(passes) < 2 and not _is_in_training(training, backward)
    if is_one_off:
        return []
    suspects -= recording.view(switched_off) - training.optimized
    if LeafSet.of(backward.reached) & training.stepped:
        teachers = training.held_fixed(backward, suspects) | _in_targets(training, backward)
        suspects -= teachers - _fitted(training, backward)
    elif training.trained:
        # A loss that steps nothing and reaches a deep copy was given the copy in place of the original.
        copies = LeafSet.of(leaf for leaf in recording.leaves if leaf.copy_of)
        suspects -= training.held_fixed(backward, suspects) - copies
    # Unless a script or a framework runs it all, only the call that made the optimizers shows what they were given.
    callers = {_outermost_call(event.site) for event in training.events(NewOptimizer)}
    is_whole = recording.is_script or any(not framework.module.is_user_code for framework in callers)
    return [
        leaf
        for leaf in backward.reached
        if leaf in suspects
        and (leaf.is_parameter or _is_kept(training, passes, leaf) or _replaces(training, backward, leaf))
        and (is_whole or _outermost_call(leaf.node.site) in callers)
    ]


def _is_in_training(training: Training, backward: Backward) -> bool:
    """Whether an update follows, by hand or by an optimizer that there already is."""
    later = {event.optimizer for event in training.events(NewOptimizer, after=backward.time)}
    updates = training.updates_between(backward.time)
    return any(not isinstance(each, OptimizerStep) or each.optimizer not in later for each in updates)


def _outermost_call(site: Site) -> Frame:
    return next((each.frame for each in reversed(list(site.stack())) if each.frame.depth), site.frame)


def _in_targets(training: Training, backward: Backward) -> LeafSet:
    """The leaves that only give what a trained network is fitted to."""
    trained = training.trained_by(backward)
    return LeafSet.union(
        target[0].reach
        for regression in training.objective(backward).regressions
        for prediction, target in regression.both_ways()
        if prediction and target and prediction[0].reach & trained and not target[0].reach & trained
    )


def _fitted(training: Training, backward: Backward) -> LeafSet:
    """The leaves that have a part of the loss to themselves, which fits them to a constant."""
    return LeafSet.union(
        node.reach
        for node, left, right in training.objective(backward).regressions
        if any(each.attached for each in left) != any(each.attached for each in right)
        and not node.reach & (training.stepped | training.trained)
    )


def _is_kept(training: Training, passes: list[Backward], leaf: Leaf) -> bool:
    """Whether a plain leaf is used across updates, and is not just the input of a network."""
    times = [event.time for event in passes if leaf in event.reached]
    if len(times) < 2 or (training.updates and not training.updates_between(times[0], times[-1])):
        return False
    given = [each for node in passes[0].nodes if is_layer(node) for each in operand(node, 0)]
    is_input = leaf.node in ancestors(given, lambda node, _: operation(node) in RESHAPES, inf)
    return is_module(leaf.owner) or not is_input


def _replaces(training: Training, backward: Backward, leaf: Leaf) -> bool:
    """Whether a leaf has taken the place of one that it was made from, which the next step still expects."""
    step = training.next_step(backward)
    older = [each for each in step.leaves if each in leaf.node.influence] if step else []
    return bool(older) and not any(each.is_parameter or each in backward.reached for each in older)


def _plain_containers(recording: Recording) -> dict[Leaf | None, List | Dict]:
    """The user's list or dictionary in a module's attribute that holds each leaf."""
    found: dict[Leaf | None, List | Dict] = {}

    def note(value: Value, container: List | Dict, depth: int) -> None:
        for inner in holdings.contents(value):
            if is_module(inner):
                found.update(dict.fromkeys(recording.parameters_of(inner), container))
            elif isinstance(inner, Tensor):
                found[inner.node.leaf] = container
            elif isinstance(inner, (List, Dict)) and depth:
                note(inner, container, depth - 1)

    for module in recording.members:
        for value in (each for content in module.attrs.values() for each in holdings.alternatives(content)):
            if isinstance(value, (List, Dict)) and all(name.frame.module.is_user_code for name in value.names[:1]):
                note(value, value, 1)
    return found


def _making(training: Training, optimizer: Value) -> NewOptimizer | None:
    return next((event for event in training.events(NewOptimizer) if event.optimizer is optimizer), None)


def _by_cause(training: Training, backward: Backward, leaves: list[Leaf]) -> list[UntrainedParameters]:
    containers, step = training.recording.view(_plain_containers), training.next_step(backward)
    groups: dict[NewOptimizer | List | Dict | None, list[Leaf]] = defaultdict(list)
    for leaf in leaves:
        optimizers = training.networks.optimizers[leaf]
        groups[_making(training, optimizers[0]) if optimizers else containers.get(leaf)].append(leaf)
    # An optimizer that is there for another loss is no place for these weights.
    is_own = step and (step in training.steps_after(backward) or any(leaf in backward.reached for leaf in step.leaves))
    stepping = _making(training, step.optimizer) if step and is_own else None
    return [UntrainedParameters(backward, group, cause, stepping) for cause, group in groups.items()]


def _explain(training: Training, found: UntrainedParameters) -> Diagnosis[UntrainedParameters]:
    backward, cause, leaves = found.backward, found.cause, LeafSet.of(found.leaves)
    networks = training.networks.among(leaves)
    site, names = networks[0].site, training.names(leaves)
    trace = Trace()
    for network in networks[:3]:
        trace.add(network.leaves[0].node.time, network.site, f"{quote(network.site)} makes the weights")
    if isinstance(cause, NewOptimizer):
        # The step belongs after the backward, so a file that only makes the optimizer has nothing to change.
        is_beside = cause.site.user().span.path == backward.site.user().span.path
        site, optimizer = cause.site if is_beside else backward.site, code(name_of(cause.optimizer, "the optimizer"))
        trace.tell(cause, "is given them, and never steps")
        message = (
            f"`step()` is never called on {optimizer}. {quote(backward.site)} computes gradients for {names}, but the "
            "weights keep their starting values. Step it after the backward."
        )
    elif cause is not None:
        site, plain = cause.names[0] if cause.names else site, "dict" if type(cause) is Dict else "list"
        registered = f"nn.{'Module' if networks[0].module else 'Parameter'}{plain.title()}"
        ignored = f"{quote(site)} is a plain {plain}, which `parameters()` ignores"
        trace.add(found.leaves[0].node.time + 0.5, site, ignored)
        message = (
            f"{quote(site)} is a plain Python {plain}, so `parameters()` leaves out the weights in it. They get "
            f"gradients, and no optimizer updates them. Use `{registered}`."
        )
    else:
        message = (
            f"No optimizer is given the weights of {names}. {quote(backward.site)} computes their gradients, but they "
            "keep their starting values. Give them to an optimizer once they are made, or freeze them."
        )
    if found.stepping and not isinstance(cause, NewOptimizer):
        trace.tell(found.stepping, "is not given them")
    trace.tell(backward, "computes their gradients")
    if step := training.next_step(backward):
        trace.tell(step, "updates other weights only")
    # Weights that no optimizer has may have been frozen at any time.
    escape = training.unseen.on(backward.guard).changing(
        leaves, training.start if isinstance(cause, NewOptimizer) else -inf
    )
    unless = proviso(escape, backward, f"{names} is trained or frozen")
    return Diagnosis(site, message, trace, found, Claim(leaves=leaves), unless=unless)


def _explain_misdirection(training: Training, found: Misdirection) -> Diagnosis[UntrainedParameters]:
    backward, step, mixup, meant = found
    held, leaves = LeafSet.of(step.leaves), [leaf for leaf in backward.reached if leaf in meant]
    right, wrong = training.names(meant), training.names(held)
    made, optimizer = _making(training, step.optimizer), code(name_of(step.optimizer, "the optimizer"))
    is_given_wrong = made is not None and mixup not in (Mixup.STEPS_TWICE, Mixup.SWAPPED)
    own = None if is_given_wrong else _making(training, next(iter(training.networks.optimizers[leaves[0]]), None))
    trace = Trace()
    for network in training.networks.among(meant)[:1]:
        trace.add(network.leaves[0].node.time, network.site, f"{quote(network.site)} makes the weights", 1)
    for event in filter(None, (made, own)):
        trace.tell(event, f"is given {training.names(LeafSet.of(event.leaves))}")
        trace.add_callers(event.time, event.site, backward.site, 1)
    if mixup is Mixup.SWAPPED:
        # The program may know the optimizer only by a library's wrapper.
        wrappers = (each.frame.receiver for each in step.site.stack() if not each.frame.module.is_user_code)
        names = (name for each in (step.optimizer, *wrappers) if isinstance(each, Instance) for name in each.names)
        for name in (name for name in names if name.frame is step.site.user().frame):
            trace.add(backward.time - 0.5, name, f"{quote(name)} is the optimizer of {wrong}", 1)
    for node in backward.nodes if mixup is Mixup.BYSTANDER else ():
        for edge in node.inputs:
            if edge.node.influence & held and not edge.node.attached:
                trace.add_origin(edge.node, f"comes from {wrong}, with no graph", backward.site, 1)
    trace.tell(backward, f"computes gradients for {right}")
    trace.tell(step, f"updates {wrong}")
    because = {
        Mixup.DUPLICATE: f"Another optimizer has those weights already, and none has {right}",
        Mixup.LAGGED_COPY: f"That is only a copy of {right}, which no optimizer has",
        Mixup.BYSTANDER: f"No loss reaches those weights, and no optimizer has {right}",
        Mixup.ORIGINAL: f"{right} is a copy with weights of its own, which no optimizer has",
        Mixup.STEPS_TWICE: f"That has a step of its own, and the optimizer of {right} never steps",
        Mixup.SWAPPED: f"The loss of {wrong} is followed by the optimizer of {right} in turn",
    }[mixup]
    if made and is_given_wrong:
        site, lead, advice = made.site, f"{optimizer} is given {wrong} in place of {right}", f"Give it {right}"
    else:
        site, lead = step.site, f"{quote(step.site)} steps {wrong} in place of {right}"
        advice = f"Step the optimizer of {right} here"
    message = f"{lead}. {because}, so {quote(backward.site)} does not train {right}. {advice}."
    escape = training.unseen.on(backward.guard).changing(meant, training.start)
    claim = Claim(backwards=frozenset({backward.site.node}), leaves=meant | held)
    evidence = UntrainedParameters(backward, leaves, None, made if is_given_wrong else None)
    return Diagnosis(site, message, trace, evidence, claim, unless=proviso(escape, backward, f"{right} is trained"))


def _moved_to_gpu(training: Training) -> Iterator[Diagnosis[UntrainedParameters]]:
    """Parameters that a module gets only as the result of `to`, which on a GPU is a plain tensor."""
    for backward, *_ in training.passes():
        for move in (node for node in backward.nodes if operation(node) == "to" and node.type.device.on_gpu):
            leaf = move.inputs[0].node.leaf
            kept = {store.site.node for store in move.stores if is_module(store.holder)}
            if leaf is None or not leaf.is_parameter or leaf.node.type.device.on_gpu != NEVER or not kept:
                continue
            is_registered = any(is_module(each.holder) and each.site.node not in kept for each in leaf.node.stores)
            if not is_registered and leaf in training.trained_by(backward):
                trace = Trace()
                trace.tell(move, "gives a plain tensor on a GPU, which `parameters()` leaves out")
                trace.tell(backward, "computes a gradient that no step uses")
                message = (
                    f"{quote(move.site)} is no parameter on a GPU. It is a copy there, which the module does not "
                    "register, so it keeps its starting values. Move the tensor before wrapping it in `nn.Parameter`."
                )
                yield Diagnosis(move.site, message, trace, UntrainedParameters(backward, [leaf], None, None))


def _fixes() -> Builders[UntrainedParameters]:
    from gradpath.fixes.builders import parameters

    return (parameters.plain_container, parameters.missing_step, parameters.rebound_leaf, parameters.missing_parameters)


RULE = Rule(
    "untrained-parameters",
    _check,
    _fixes,
    supersedes=(
        "ineffective-clip",
        "needless-graph",
        "attached-target",
        "attached-advantage",
        "stale-gradients",
        "crossed-gradients",
        "discarded-gradients",
    ),
)
