"""`needless-retain-graph`: a backward keeps its graph, and no later backward uses it.

Evidence: `backward`; `keyword`, the `ast.keyword` to remove.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from gradpath.autograd.events import Backward
from gradpath.domain.sites import Site
from gradpath.record.crashes import crashes_of
from gradpath.results import Severity
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import Trace, quote


def check(training: Training) -> Iterator[Diagnosis]:
    if training.recording.view(crashes_of) or not training.sees_every_backward:
        return
    calls: dict[ast.AST, list[Backward]] = defaultdict(list)
    for event in training.events(Backward):
        calls[event.site.node].append(event)
    for call, events in calls.items():
        keyword = next((each for each in getattr(call, "keywords", ()) if each.arg == "retain_graph"), None)
        if keyword is None or getattr(keyword.value, "value", None) is not True:
            continue
        if not any(_may_be_needed(training, event) for event in events):
            backward = events[0]
            story = Trace()
            tell(story, backward, "is the last backward through this graph")
            message = (
                f"No later backward goes through the graph that {quote(backward.site)} keeps, so "
                "`retain_graph=True` only holds on to memory. Remove it."
            )
            site = Site(keyword, backward.site.frame)
            yield from diagnosis(
                "needless-retain-graph", site, message, story, Severity.INFO, backward=backward, keyword=keyword
            )


def _may_be_needed(training: Training, backward: Backward) -> bool:
    if backward.creates_graph or (not training.recording.is_script and not training.trained_by(backward)):
        return True
    return any(
        node.opaque or node.soft or node.escaped or (node.frees and training.last_walked[node] > backward.time)
        for node in backward.nodes
        if node.leaf is None
    )
