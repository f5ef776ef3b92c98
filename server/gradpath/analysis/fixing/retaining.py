"""Finds the `retain_graph=True` that an edit has made needless."""

from __future__ import annotations

import ast

from gradpath.analysis import Entry
from gradpath.analysis.fixing.trial import Trial
from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.fixes import expressions
from gradpath.fixes.case import code_at, is_true
from gradpath.fixes.code import keyword
from gradpath.record.recording import Recording
from gradpath.results import Edit


def _retaining(recording: Recording) -> dict[ast.AST, tuple[Site, bool]]:
    """Each call that says `retain_graph=True`, and whether anything may need the graph afterwards."""
    calls: dict[ast.AST, tuple[Site, bool]] = {}
    walked_later: set[Node] = set()
    for event in reversed(recording.events):
        if isinstance(event, Backward):
            flag = keyword(event.site.node, "retain_graph")
            if flag and is_true(flag.value) and event.site.frame.module.is_user_code:
                needed = event.creates_graph or any(
                    node.opaque or (node.frees and node in walked_later) for node in event.nodes
                )
                calls[event.site.node] = event.site, bool(needed) or calls.get(event.site.node, (0, False))[1]
            walked_later.update(event.nodes)
    return calls


def drop_needless(trial: Trial, entry: Entry) -> list[Edit]:
    """A flag that was needless all along is left alone: the backward that needs it may not be typed yet."""
    before, after = trial.recordings(entry) or (None, None)
    if before is None or after is None or not after.is_complete:
        return []
    was_needed = [site.span for site, needed in _retaining(before).values() if needed]
    return [
        expressions.with_keywords(code_at(site), site.node, retain_graph=None)
        for site, needed in _retaining(after).values()
        if not needed and isinstance(site.node, ast.Call) and any(trial.is_at(span, site.span) for span in was_needed)
    ]
