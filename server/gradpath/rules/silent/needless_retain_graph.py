"""`needless-retain-graph`: a backward keeps its graph, and no later backward uses it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.domain.sites import Site
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.record.wording import quote
from gradpath.results import Severity
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[Backward]]:
    training = recording.view(Training)
    if training.crashes or not training.sees_every_backward:
        return
    calls: dict[ast.keyword, list[Backward]] = defaultdict(list)
    for event in training.events(Backward):
        if keyword := _retaining(event.site.node):
            calls[keyword].append(event)
    for keyword, events in calls.items():
        if not any(_may_be_needed(training, event) for event in events):
            backward, trace = events[0], Trace()
            trace.tell(backward, "is the last backward through this graph")
            message = (
                f"No later backward goes through the graph that {quote(backward.site)} keeps, so "
                "`retain_graph=True` only holds on to memory. Remove it."
            )
            yield Diagnosis(Site(keyword, backward.site.frame), message, trace, backward, severity=Severity.INFO)


def _retaining(call: ast.AST) -> ast.keyword | None:
    """A literal `retain_graph=True`."""
    if not isinstance(call, ast.Call):
        return None
    given = (each for each in call.keywords if each.arg == "retain_graph")
    return next((each for each in given if isinstance(each.value, ast.Constant) and each.value.value is True), None)


def _may_be_needed(training: Training, backward: Backward) -> bool:
    caller_may_go_on = not training.recording.is_script and not training.trained_by(backward)
    return (
        backward.creates_graph
        or caller_may_go_on
        or any(
            node.opaque or node.soft or node.escaped or (node.frees and training.last_walked[node] > backward.time)
            for node in backward.nodes
            if node.leaf is None
        )
    )


def _fixes() -> Builders[Backward]:
    from gradpath.fixes.builders import attached

    return (attached.needless_retain_graph,)


RULE = Rule("needless-retain-graph", _check, _fixes)
