"""`mismatched-ratio`: the halves of a ratio score different actions, or a reference is the policy itself."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Escape, Write
from gradpath.autograd.graph import Node
from gradpath.record.aims import Aim, Aims
from gradpath.record.comparisons import Comparison, Half, are_computed_alike
from gradpath.record.formulas import meaning, sources
from gradpath.record.networks import Network
from gradpath.record.operations import originals
from gradpath.record.recording import Recording
from gradpath.record.scores import action_of
from gradpath.record.training import Training
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Network | None]]:
    aims = recording.view(Aims)
    for passes in aims.by_call:
        # The first pass alone may compare a policy with itself, before any step has parted the two.
        found = [next(_faults(aims, aim), None) for aim in passes]
        if found[0] and all(found):
            yield found[0]


def _faults(aims: Aims, aim: Aim) -> Iterator[Diagnosis[Network | None]]:
    for comparison in aim.comparisons:
        node, new, old, _ = comparison
        trace = Trace()
        if comparison.is_ratio and (sample := _fresh_action(comparison)) and aims.use(aim, node):
            trace.tell(old.scaled.picks[-1], "scores the action that was taken")
            trace.end(node.site, f"{quote(node.site)} compares the two")
            message = (
                f"The two halves of this ratio score different actions. {quote(sample.site)} draws a new one, while "
                "the old probability is that of the action that was taken. Score the stored action."
            )
            yield Diagnosis(sample.site, message, trace, None)
        elif not comparison.is_ratio and _is_own_reference(aims.training, comparison) and aims.use(aim, node):
            trace.add_origin(new.node, "is the policy's score", node.site)
            trace.add_origin(old.node, "is the reference's, from the same weights", node.site)
            network = aims.training.networks.among(new.node.reach)[0]
            trace.add(0, network.site, f"{quote(network.site)} makes the one network that plays both parts")
            for name in network.module.names[1:] if network.module else ():
                trace.add(0.5, name, f"{quote(name)} is another name for it", 1)
            message = (
                f"The reference is the policy itself. {quote(node.site)} compares two "
                "scores from the same weights, so it sees no drift, however far the policy goes. Take the reference "
                "from a `copy.deepcopy` made before training."
            )
            yield Diagnosis(node.site, message, trace, network)
        elif not comparison.is_ratio and _lacks_reference(comparison) and aims.use(aim, node):
            trace.add_origin(new.node, "is the policy's score of one answer", node.site)
            trace.add_origin(old.node, "is the reference's score of the other", node.site)
            message = (
                f"A score and its reference are of different answers. In {quote(node.site)}, the policy's score of "
                "each answer needs the reference's score of the same answer, with the opposite sign."
            )
            yield Diagnosis(node.site, message, trace, None)


def _lacks_reference(comparison: Comparison) -> bool:
    """Whether a score is set only against the reference's score of what the policy scores with the other sign."""
    own = _actions(comparison.new)
    opposed = [half for half in comparison.halves if half.sign != comparison.new.sign]
    references = [_actions(half) for half in opposed if not half.node.attached]
    rivals = [_actions(half) for half in opposed if half.node.attached]
    return bool(own) and all(each and each.isdisjoint(own) and each in rivals for each in references)


def _actions(half: Half) -> set[Node]:
    return originals(action for pick in half.scaled.picks for action in action_of(pick))


def _fresh_action(ratio: Comparison) -> Node | None:
    """The draw that the new half scores, if it was made after all that the old half scores."""
    old = ratio.old.scaled.picks
    actions = sources(action for pick in ratio.new.scaled.picks for action in action_of(pick))
    owners = {pick.owner for pick in ratio.new.scaled.picks}
    are_fresh = all(
        meaning(action) in ("sample", "rsample") and action.owner in owners and action.time > pick.time
        for action in actions
        for pick in old
    )
    return actions[0] if actions and old and are_fresh else None


def _is_own_reference(training: Training, comparison: Comparison) -> bool:
    new, old = comparison.new.node, comparison.old.node
    if not are_computed_alike(new, old):
        return False
    since, until = sorted((new.time, old.time))
    # Unseen code may switch an adapter off, and a program may swap weights in and out.
    is_touched = any(each.leaves & new.reach for each in training.events(Escape, before=until))
    return not (is_touched or training.updates_between(since, until) or training.events(Write, since, until))


def _fixes() -> Builders[Network | None]:
    from gradpath.fixes.builders import upkeep

    return (upkeep.own_reference,)


RULE = Rule("mismatched-ratio", _check, _fixes)
