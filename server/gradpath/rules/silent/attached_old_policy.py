"""`attached-old-policy`: both halves of a ratio of one action's probability are attached to the same weights."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.record.evidence import AttachedOldPolicy
from gradpath.record.objectives import Ratio
from gradpath.record.operations import ancestors, route
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import code, outside_networks, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[AttachedOldPolicy]]:
    training, told = recording.view(Training), set()
    for backward in training.losses():
        for ratio in training.objective(backward).ratios:
            if ratio.node.site.node not in told and (found := _judge(training, backward, ratio)):
                told.add(ratio.node.site.node)
                yield found


def _judge(training: Training, backward: Backward, ratio: Ratio) -> Diagnosis[AttachedOldPolicy] | None:
    node, old, new_pick = ratio.node, ratio.old, ratio.new_score.picks[0]
    pick = next((each for each in ratio.old_score.picks if each.reach == new_pick.reach), None)
    if pick is None or ratio.new_score.actions.isdisjoint(ratio.old_score.actions):
        return None
    use = training.use_of(backward, pick.reach, next(edge.flows for edge in node.inputs if edge.node is old))
    if use is None:
        return None
    network = training.names(pick.reach)
    trace = Trace()
    trace.tell(pick, f"gives the old probability, with the graph of {network}")
    trace.add_callers(pick.time, pick.site, node.site, 1)
    for each in route(ancestors([old]), pick):
        trace.add_stores(each, node.site)
    trace.tell(new_pick, "gives the new one")
    trace.tell(node, "compares them")
    trace.tell(backward, "sends equal and opposite gradients through the two")
    message = (
        f"{code(value_name(old))} is an old probability that is still attached to {network}. In the ratio its gradient "
        f"cancels the new one's, so {quote(use.update.site)} does not improve the policy. Detach the old one "
        "only, and leave the new one attached."
    )
    # One line may give both halves, and then only the ratio tells them apart.
    site = node.site if pick.site.node is new_pick.site.node else outside_networks(pick.site, node.site)
    return Diagnosis(site, message, trace, AttachedOldPolicy(node, old, pick))


def _fixes() -> Builders[AttachedOldPolicy]:
    from gradpath.fixes.builders import attached

    return (attached.old_policy,)


RULE = Rule("attached-old-policy", _check, _fixes)
