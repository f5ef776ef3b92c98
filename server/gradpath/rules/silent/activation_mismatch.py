"""`activation-mismatch`: logits, probabilities or log-probabilities are given where another is expected."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.graph import Node
from gradpath.autograd.objects import is_module
from gradpath.record.aims import Aims
from gradpath.record.formulas import meaning, option
from gradpath.record.operations import operand
from gradpath.record.recording import Recording
from gradpath.record.scales import Scale, Scaled
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


class _Expectation(NamedTuple):
    words: str
    refuses: tuple[Scale, ...]
    position: int = 0


_LOGARITHMS = (Scale.LOG_PROBABILITIES, Scale.LOG_PROBABILITY)
_LOGITS = _Expectation("logits", (Scale.PROBABILITIES,))
_BINARY_LOGITS = _Expectation("logits", (Scale.SQUASHED, Scale.PROBABILITIES))
_PROBABILITIES = _Expectation("probabilities", (Scale.RAW, *_LOGARITHMS))
_LOG_PROBABILITIES = _Expectation("log-probabilities", (Scale.RAW, Scale.PROBABILITIES))
_EXPECTED = {
    name: expectation
    for names, expectation in (
        ("softmax log_softmax logsoftmax gumbel_softmax cross_entropy crossentropyloss", _LOGITS),
        ("sigmoid logsigmoid binary_cross_entropy_with_logits bcewithlogitsloss", _BINARY_LOGITS),
        ("log multinomial binary_cross_entropy bceloss", _PROBABILITIES),
        ("nll_loss nllloss kl_div kldivloss", _LOG_PROBABILITIES),
    )
    for name in names.split()
}
_LOGITS_OF = {"categorical": _LOGITS, "onehotcategorical": _LOGITS, "bernoulli": _BINARY_LOGITS}
_SAMPLERS = {*_LOGITS_OF, "multinomial"}


def _expectations(node: Node) -> Iterator[_Expectation]:
    kind = meaning(node)
    if kind in _LOGITS_OF and node.owner is not None and node.arguments is not None:
        yield _LOGITS_OF[kind] if "logits" in node.arguments.keywords else _PROBABILITIES
    # Without a reduction, `nll_loss` is a way to gather.
    elif kind in _EXPECTED and not (kind.startswith("nll") and option(node, "reduction") == "none"):
        yield _EXPECTED[kind]
    if kind.startswith("kl") and kind in _EXPECTED and option(node, "log_target") in (None, False):
        yield _Expectation("probabilities as its target", _LOGARITHMS, 1)


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Node]]:
    aims = recording.view(Aims)
    told: set[ast.AST] = set()
    for node, given, wanted in (*_operands(aims), *_scores(aims)):
        places = {node.site.user().node, given.made.site.user().node}
        if told.isdisjoint(places) and recording.manifest_conditions(node.guard, node.time, node.time) is not None:
            told |= places
            yield _explain(node, given, wanted)


def _operands(aims: Aims) -> Iterator[tuple[Node, Scaled, str]]:
    """Only what is trained on, or sampled from, changes the weights."""
    training = aims.training
    if not training.backwards:
        return
    samplers = [node for node in training.recording.nodes if meaning(node) in _SAMPLERS]
    sampled = [scaled.made for node in samplers if (scaled := aims.scales.of(operand(node, 0)))]
    trained = [node for node in training.last_walked if meaning(node) in _EXPECTED]
    for node in sorted({*samplers, *sampled, *trained}, key=lambda node: node.time):
        for words, refuses, position in _expectations(node):
            given = aims.scales.of(operand(node, position))
            if given and given.scale in refuses and not given.is_stored:
                yield node, given, words


def _scores(aims: Aims) -> Iterator[tuple[Node, Scaled, str]]:
    """A policy gradient, and the exponent of a ratio, need a logarithm."""
    for aim in aims.all:
        for score in filter(aim.is_plain_probability, aim.scores):
            if score.weight and (given := aims.scales.of([score.node])):
                yield score.weight, given, "a log-probability"
        for node, new, old, _ in aim.comparisons:
            plain, other = sorted((new.scaled, old.scaled), key=lambda each: each.scale in _LOGARITHMS)
            if meaning(node) == "div":
                if other.scale in _LOGARITHMS:
                    yield node, other, "probabilities"
            elif plain.scale not in _LOGARITHMS and other.scale in _LOGARITHMS:
                yield node, plain, "a difference of log-probabilities"


def _explain(node: Node, given: Scaled, wanted: str) -> Diagnosis[Node]:
    trace = Trace()
    trace.tell(given.made, f"gives {given.scale.value}")
    network = given.made.site.user().frame.receiver
    if is_module(network) and network.site:
        trace.add(0, network.site, f"{quote(network.site)} makes the network", 1)
    trace.add_callers(node.time, node.site, explains=True)
    trace.end(node.site, f"{quote(node.site)} expects {wanted}")
    harm = "PyTorch may refuse them or give NaN" if given.scale is Scale.RAW else "The result is another function"
    message = (
        f"{quote(node.site)} expects {wanted}, and gets {given.scale.value}. {harm}, and the gradient is wrong. "
        f"Change either this operation or {quote(given.made.site)}, so that the two agree."
    )
    return Diagnosis(node.site, message, trace, node)


def _fixes() -> Builders[Node]:
    from gradpath.fixes.builders import objectives

    return (objectives.other_parameter,)


RULE = Rule("activation-mismatch", _check, _fixes)
