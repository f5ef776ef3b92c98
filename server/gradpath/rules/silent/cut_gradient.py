"""`cut-gradient`: a loss, or a term of it, cannot reach the stepped parameters that it was computed from."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.leaves import NO_LEAVES
from gradpath.record.cuts import is_discrete_draw
from gradpath.record.evidence import CutGradient
from gradpath.record.misdirection import misdirections
from gradpath.record.operations import (
    BOOKKEEPING,
    operation,
)
from gradpath.record.purposes import Cut
from gradpath.record.recording import Recording
from gradpath.record.severed import cuts_in_loss, next_steps, starving_cuts, stepped_in_vain
from gradpath.record.training import Training
from gradpath.record.unseen import proviso
from gradpath.record.wording import code, outside_networks, quote, value_name
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_ADVICE = {
    "sample": "Use `rsample()` for this term. Keep `sample()` where a log-probability is weighted by a return.",
    "grad": "Pass `create_graph=True`.",
    "tensor": "Keep the values as tensors, and join them with `torch.stack`.",
    "argmax": "Use a differentiable choice, such as `gumbel_softmax`, or train through `log_prob`.",
}


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[CutGradient]]:
    training = recording.view(Training)
    # A loss whose step goes to the wrong network is rightly cut off from that network.
    misdirected = {each.backward.site.node for each in recording.view(misdirections)}
    losses, unreached = list(training.losses(but=misdirected)), recording.view(stepped_in_vain) - claimed.leaves
    cuts = [(backward, cut, False) for backward in losses for cut in cuts_in_loss(training, backward)]
    if unreached:
        # Of the losses that are cut off from starved parameters, their own is to blame before any other.
        losses.sort(key=lambda backward: not next_steps(training, backward) & unreached)
        cuts += [(backward, cut, True) for backward in losses for cut in starving_cuts(training, backward, unreached)]
    told, explained = set(), NO_LEAVES
    for backward, cut, only_starves in cuts:
        line = cut.way[0].site.node
        if line not in told and not (only_starves and cut.leaves <= explained):
            told.add(line)
            explained |= cut.leaves
            yield _explain(training, backward, cut)


def _explain(training: Training, backward: Backward, cut: Cut) -> Diagnosis[CutGradient]:
    way = [node for node in cut.way if node.op not in BOOKKEEPING] or cut.way
    node, term, network = cut.way[0], way[-1], training.names(cut.leaves)
    trace = Trace()
    if cut.before is not None and cut.before.leaf is None:
        trace.add_origin(cut.before, f"is computed with the graph of {network}", node.site)
    advice = _ADVICE.get(
        "argmax" if is_discrete_draw(node) else operation(node),
        "Keep it a tensor with its graph all the way to the loss.",
    )
    if node.cut is not None:
        site, how = outside_networks(node.site, node.cut), "runs with gradients off"
        advice = f"Compute it outside {quote(node.cut)}."
        trace.add(node.time - 0.5, node.cut, f"{quote(node.cut)} turns gradients off")
        trace.add_callers(node.time, site, node.cut, 1, explains=True)
    elif node.op == "unknown":
        site, how = (cut.before or node).site, "is turned into plain data, which has no graph"
    else:
        site, how = node.site, "keeps the value and drops the graph"
    trace.add(node.time, site, f"{quote(site)} {how}")
    for each in way[1:]:
        trace.add_origin(each, "is computed from that", backward.site, 1 if each is term else 2)
    trace.tell(backward, f"cannot reach {network} through it")
    part = "the loss" if term is node else f"{code(value_name(term))}, a part of the loss,"
    message = f"{quote(site)} {how}. So {part} is computed from {network} but sends no gradient back that way. {advice}"
    claim = Claim(backwards=frozenset({backward.site.node}), leaves=cut.leaves)
    is_starved = not cut.leaves & (training.reached - training.recording.view(stepped_in_vain))
    escape = training.unseen.reaching(cut.leaves, training.start) if is_starved else None
    unless = proviso(escape, backward, f"{network} gets any gradient")
    return Diagnosis(site, message, trace, CutGradient(backward, node), claim, unless=unless)


def _fixes() -> Builders[CutGradient]:
    from gradpath.fixes.builders import attached

    return (attached.cut_term,)


RULE = Rule(
    "cut-gradient",
    _check,
    _fixes,
    supersedes=("untrained-parameters", "discarded-gradients", "reparameterized-score", "ineffective-clip"),
    uncovers=("numpy-on-graph",),
    loses_gradient=True,
)
