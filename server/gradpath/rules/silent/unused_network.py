"""`unused-network`: a target network or a critic is kept up, and nothing that learns or acts reads it."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.leaves import LeafSet
from gradpath.record.aims import Aim, Aims
from gradpath.record.followers import evaluated, followings
from gradpath.record.formulas import operands, sources
from gradpath.record.operations import weights
from gradpath.record.recording import Recording
from gradpath.record.wording import code, outside_networks, quote
from gradpath.rules.declaration import Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[None]]:
    if recording.is_script and recording.is_complete:
        aims = recording.view(Aims)
        yield from _targets(aims)
        yield from _critics(aims)


def _targets(aims: Aims) -> Iterator[Diagnosis[None]]:
    training, recording = aims.training, aims.training.recording
    for copy, online, _, _, ((write, _), *_) in recording.view(followings):
        if copy.leaf_set & (recording.view(evaluated) | training.hidden | training.optimized):
            continue
        backups = (fit for aim in aims.all for fit in aim.fits if fit.estimates)
        fit = next((fit for fit in backups if any(weights(each) & online.leaf_set for each in fit.predictions)), None)
        if fit and training.occurs(write):
            trace = Trace()
            trace.tell(write, f"keeps {code(copy.name)} up to date")
            trace.add_origin(fit.estimates[0].node, "gives the estimate in the target", fit.node.site)
            message = (
                f"{code(copy.name)} is refreshed and never read. It follows {code(online.name)}, whose bootstrapped "
                "targets are computed without it. Use it in the target, or remove it."
            )
            yield Diagnosis(copy.site, message, trace, None)


def _critics(aims: Aims) -> Iterator[Diagnosis[None]]:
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


RULE = Rule("unused-network", _check)
