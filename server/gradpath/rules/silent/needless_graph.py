"""`needless-graph`: a backward walks a network that nothing trains, and that leads to nothing that is trained."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.evidence import NeedlessGraph
from gradpath.record.operations import ancestors, is_layer
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import outside_networks, quote
from gradpath.results import Severity
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[NeedlessGraph]]:
    training = recording.view(Training)
    if not recording.is_complete or training.crashes or (training.has_unseen_step and not recording.is_script):
        return
    wanted = training.stepped | training.trained | training.hidden | training.read | claimed.leaves
    idle = LeafSet.of(leaf for leaf in recording.leaves if leaf.is_parameter) & training.reached - wanted
    if not recording.is_script:
        # A caller that we did not see may train any network but a lagged copy.
        idle &= training.rewritten
    told: set[ast.AST] = set()
    for backward, *_ in training.passes():
        if not LeafSet.of(backward.reached) & idle or not training.trained_by(backward):
            continue
        for node in backward.nodes:
            if node.reach <= idle and not node.opaque and node.leaf is None and node.site.node not in told:
                behind = ancestors([node])
                told.update(each.site.node for each in behind)
                if call := next(filter(is_layer, behind), None):
                    yield _explain(training, backward, node, call)


def _explain(training: Training, backward: Backward, node: Node, call: Node) -> Diagnosis[NeedlessGraph]:
    site, network = outside_networks(call.site, backward.site), training.names(node.reach)
    trace = Trace()
    trace.add_origin(call, "records a graph", backward.site)
    trace.tell(backward, f"walks it, and fills the gradients of {network}")
    trained = training.trained_by(backward)
    learning = (each for each in backward.nodes if each.leaf is None and each.reach & trained)
    also_trains = any(outside_networks(each.site, backward.site).node is site.node for each in learning)
    remedy = "`requires_grad_(False)` on them" if also_trains else "`torch.no_grad()` here"
    message = (
        f"{quote(backward.site)} computes gradients for {network} through {quote(site)}, and nothing uses them. "
        f"The weights come out the same, but {remedy} would save time and memory."
    )
    return Diagnosis(site, message, trace, NeedlessGraph(backward, node), severity=Severity.INFO)


def _fixes() -> Builders[NeedlessGraph]:
    from gradpath.fixes.builders import attached

    return (attached.needless_graph,)


RULE = Rule("needless-graph", _check, _fixes)
