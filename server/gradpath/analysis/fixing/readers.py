"""Checks that making a write out of place leaves no alias reading the old values."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from gradpath.analysis.fixing.trial import Trial
from gradpath.autograd.graph import Node
from gradpath.record.recording import Recording


def _readers(recording: Recording, results: set[Node]) -> set[tuple[Path, int]]:
    """The lines that use any of some values."""
    sites = [node.site for node in recording.nodes if any(edge.node in results for edge in node.inputs)]
    for seen in (recording.history.observed or {}).values():
        sites += [each.site for each in seen if not results.isdisjoint(each.provenance)]
    return {(span.path, span.line) for span in (site.user().span for site in sites)}


def keeps_readers(edit: Trial, writes: Collection[Node], before: Recording, after: Recording) -> bool:
    """Whether each line that read the result of `writes` still does. `edit` leads from `before` to `after`."""
    spans = {node.site.user().span for node in writes}
    sites = {node.site.node: node.site.user().span for node in after.nodes}
    edited = {node for node, place in sites.items() if any(edit.is_at(span, place) for span in spans)}
    still = _readers(after, {node for node in after.nodes if node.site.node in edited})
    for path, line in _readers(before, set(writes)):
        lines = edit.differences[path].lines_after(line) if path in edit.differences else (line,)
        if not any((path, new) in still for new in lines):
            return False
    return True
