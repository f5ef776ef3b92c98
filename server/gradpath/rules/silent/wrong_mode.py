"""`wrong-mode`: dropout or batch norm is in the wrong mode for what is computed."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.domain.guards import ALWAYS, NEVER
from gradpath.domain.sites import Site
from gradpath.record.aims import Aims
from gradpath.record.operations import ancestors, operation
from gradpath.record.recording import Recording
from gradpath.record.slips import WrongMode
from gradpath.record.training import Training
from gradpath.record.wording import outside_networks, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[WrongMode]]:
    aims = recording.view(Aims)
    if not recording.is_script or not any(map(_has_modes, recording.nodes)):
        return
    told = set()
    for first, *later in aims.training.passes():
        if later and (found := _left_in_eval(aims.training, first, later[-1])) and found.site.node not in told:
            told.add(found.site.node)
            yield found
    for aim, *_later in aims.by_call:
        for ratio in aim.comparisons:
            layers = (
                ancestors([ratio.new.node], lambda _, edge: edge.flows or _is_dropout(edge.node))
                if ratio.is_ratio
                else ()
            )
            dropout = next((node for node in layers if _is_dropout(node) and node.in_training == ALWAYS), None)
            if dropout and ratio.node.site.node not in told and aims.use(aim, ratio.node):
                told.add(ratio.node.site.node)
                yield _explain_noisy_ratio(recording, ratio.node, dropout)


def _is_dropout(node: Node) -> bool:
    return node.in_training is not None and "dropout" in operation(node)


def _has_modes(node: Node) -> bool:
    return node.in_training is not None and (_is_dropout(node) or operation(node).startswith("batchnorm"))


def _left_in_eval(training: Training, first: Backward, last: Backward) -> Diagnosis[WrongMode] | None:
    """A loss that starts out in training mode, and is in evaluation mode ever since the network was evaluated."""
    started = {node.owner for node in first.nodes if _has_modes(node) and node.in_training == ALWAYS}
    layer = next((node for node in last.nodes if node.owner in started and node.in_training == NEVER), None)
    if layer is None or not training.use_of(last, layer.reach):
        return None
    calls = [node for node in training.recording.nodes if node.owner is layer.owner and node.time > first.time]
    evaluation = next(node for node in [*calls, layer] if node.in_training == NEVER)
    if evaluation in training.last_walked:
        return None  # The mode was changed for the training itself, as to freeze the statistics.
    call, trace = outside_networks(layer.site, last.site), Trace()
    _tell_switch(training.recording, trace, evaluation, "switches to evaluation mode")
    trace.add_origin(evaluation, "runs in evaluation mode, and nothing switches back", last.site)
    trace.add_callers(evaluation.time, outside_networks(evaluation.site), last.site, explains=True)
    message = (
        f"Training goes on in evaluation mode. After the first evaluation nothing calls `train()`, so in {quote(call)} "
        "dropout is off and batch norm keeps its old statistics. Call `train()` after each evaluation."
    )
    return Diagnosis(call, message, trace, WrongMode(call, "train"))


def _tell_switch(recording: Recording, trace: Trace, layer: Node, what: str) -> Site | None:
    for time, site, modules in reversed(recording.history.mode_switches):
        if time < layer.time and layer.owner in modules:
            trace.add(time, site, f"{quote(site)} {what}")
            return site
    return None


def _explain_noisy_ratio(recording: Recording, ratio: Node, dropout: Node) -> Diagnosis[WrongMode]:
    trace = Trace()
    switch = _tell_switch(recording, trace, dropout, "turns dropout on")
    trace.add_origin(dropout, "runs with dropout on", ratio.site)
    message = (
        f"Dropout is on in this probability ratio. {quote(ratio.site)} differs from 1 before any step, so it measures "
        "the masks and not the policy's change. Call `eval()` for both passes, or remove the dropout."
    )
    return Diagnosis(ratio.site, message, trace, WrongMode(switch or ratio.site, "eval"))


def _fixes() -> Builders[WrongMode]:
    from gradpath.fixes.builders import upkeep

    return (upkeep.other_mode,)


RULE = Rule("wrong-mode", _check, _fixes)
