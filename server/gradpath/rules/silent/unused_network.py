"""`unused-network`: a target network, a critic or a twin head is kept up, and nothing that learns or acts reads it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.aims import Aim, Aims
from gradpath.record.backups import parts_of
from gradpath.record.calls import layers_since
from gradpath.record.followers import evaluated, followings
from gradpath.record.formulas import operands, sources
from gradpath.record.operations import weights
from gradpath.record.recording import Recording
from gradpath.record.slips import Unread
from gradpath.record.wording import code, outside_networks, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_RECENT = 60
"""How many operations before an estimate its action may have been chosen."""


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Unread | None]]:
    if recording.is_script and recording.is_complete:
        aims = recording.view(Aims)
        yield from _targets(aims)
        yield from _twins(aims)
        yield from _critics(aims)


def _targets(aims: Aims) -> Iterator[Diagnosis[Unread | None]]:
    training, recording = aims.training, aims.training.recording
    for following in recording.view(followings):
        copy, online = following.taker, following.giver
        if copy.leaf_set & (recording.view(evaluated) | training.hidden | training.stepped):
            continue
        estimate = next((layer for layer, served in _bootstraps(aims) if served & online.leaf_set), None)
        if estimate and following.may_happen(recording):
            trace = Trace()
            trace.tell(following.refreshes[0].write, f"keeps {code(copy.name)} up to date")
            trace.add_origin(estimate, "gives the estimate in the target")
            reader = next((each for each in _recent(estimate) if weights(each) & online.leaf_set), estimate)
            trace.add_origin(reader, f"reads {code(online.name)}", priority=1)
            message = (
                f"{code(copy.name)} is refreshed and never read. It follows {code(online.name)}, and the bootstrapped "
                "targets are computed without it. Use it in the target, or remove it."
            )
            yield Diagnosis(copy.site, message, trace, Unread(outside_networks(reader.site), online, copy))


def _recent(estimate: Node) -> list[Node]:
    return layers_since([estimate], estimate.time - _RECENT)


def _bootstraps(aims: Aims) -> Iterator[tuple[Node, LeafSet]]:
    """Each estimate in a target, with the weights that are fitted to it and those that give it its action."""
    for aim in aims.all:
        for fit in (*aim.fits, *aim.projections):
            for estimate in fit.estimates:
                layers = [*fit.predictions, *_recent(estimate.node)]
                yield estimate.node, LeafSet.union(map(weights, layers))


def _twins(aims: Aims) -> Iterator[Diagnosis[Unread | None]]:
    """Two heads are fitted to one target, and that target reads the lagged copy of only one."""
    training = aims.training
    read = LeafSet.union(root.influence for each in training.backwards for root in each.roots) | training.hidden
    for first, second in permutations((fit for aim in aims.all for fit in aim.fits if fit.estimates), 2):
        if first.target != second.target or len(first.predictions) != 1 or len(second.predictions) != 1:
            continue
        used, unused = (aims.copies_of(weights(fit.predictions[0])) for fit in (first, second))
        estimated = LeafSet.union(weights(each.node) for each in first.estimates)
        # A copy of which nothing at all is computed is told of as a whole.
        if estimated <= used and unused and not unused & read and unused & training.recording.view(evaluated):
            estimate, head = first.estimates[0], second.predictions[0]
            trace = Trace()
            trace.add_origin(estimate.node, "gives the only estimate in the target")
            trace.tell(second.node, "fits the second head")
            for part in parts_of(first.target, aims.signals):
                if part.node.site.frame is first.target[0].site.frame:
                    trace.tell(part.node, "is part of the target", 2)
            place = estimate.choice or first.target[0]
            message = (
                f"One of two twin critics is left out of the target. {quote(head.site)} is fitted and its copy is kept "
                f"up, but {quote(place.site)} reads only the other, so nothing offsets overestimation. Take the "
                "minimum of both."
            )
            yield Diagnosis(place.site, message, trace, None)
            return


def _critics(aims: Aims) -> Iterator[Diagnosis[Unread | None]]:
    training = aims.training
    score = next((each for aim in aims.all for each in aim.scores), None)
    if score is None or score.weight is None or not aims.critics or not training.sees_every_backward:
        return
    acting = LeafSet.union(node.influence for node in training.recording.nodes if node.signal)
    followed = LeafSet.union(each.giver.leaf_set for each in training.recording.view(followings))
    read = LeafSet.union(_consulted(aims, aim) for aim in aims.all) | acting | followed | training.hidden
    critics = [(fit, LeafSet.union(map(weights, fit.predictions))) for aim in aims.all for fit in aim.fits]
    critics = [(fit, own) for fit, own in critics if fit.is_rewarded]
    if any(own & read for _, own in critics):
        return  # The policy has a critic, so another value head is an auxiliary task.
    for fit, own in critics:
        if own <= training.trained and not own & read:
            read |= own
            trace = Trace()
            trace.tell(fit.node, "fits the critic")
            call = outside_networks(fit.predictions[0].site, fit.node.site)
            message = (
                f"The critic is fitted and never consulted. {quote(score.weight.site)} weights the policy's gradient "
                f"without the value from {quote(call)}. Subtract that as a baseline, or remove the critic."
            )
            yield Diagnosis(score.weight.site, message, trace, None)


def _consulted(aims: Aims, aim: Aim) -> LeafSet:
    """The leaves that have a say in a loss, other than by being fitted."""
    roles, roots = aims.training.roles, aim.backward.roots
    errors, terms = {fit.node for fit in aim.fits}, set(roles.terms(roots))
    found = []
    for node in roles.partial_sums(roots):
        if node not in terms:
            found += [edge.node.influence for edge in node.inputs if not roles.is_prediction(node, edge)]
        elif errors & {node, *sources(operands(node)[0].nodes)}:
            found.append(node.influence - node.reach)
        else:
            found.append(node.influence)
    return LeafSet.union(found)


def _fixes() -> Builders[Unread | None]:
    from gradpath.fixes.builders import upkeep

    return (upkeep.lagged_copy,)


RULE = Rule("unused-network", _check, _fixes)
