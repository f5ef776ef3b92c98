"""Whether a fix is proved to change nothing but the crash, in every program that reads an edited file.

These are the conditions that all safe fixes share. Each kind of edit adds its own, in `fixes/proofs/changes.py`.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gradpath.analysis import Entry
from gradpath.analysis.fixing.trial import Step, Trial
from gradpath.analysis.fixing.unrun import UnrunCode
from gradpath.analysis.planning import MAX_IMPORTING_SCRIPTS
from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.domain.sites import Frame, Site, call_string
from gradpath.domain.values import Instance
from gradpath.fixes.case import Comparison, Name
from gradpath.fixes.learning import learning_of
from gradpath.fixes.proofs.handlers import may_be_caught
from gradpath.fixes.proofs.onward import descendants
from gradpath.fixes.proofs.uses import function_names
from gradpath.record.recording import Recording
from gradpath.results import Severity
from gradpath.rules import RULES

_DIFFERENTIATING = (Name("backward"), Name("grad"))


def may_be_safe(steps: Sequence[Step]) -> bool:
    return all(step.candidate.proof and step.case.finding.severity is Severity.ERROR for step in steps)


def is_safe(trial: Trial, steps: Sequence[Step], entries: Sequence[Entry]) -> bool:
    """For steps that `may_be_safe`."""
    # At the limit, more scripts may import the file than were followed.
    if sum(not entry.definition for entry in entries) >= MAX_IMPORTING_SCRIPTS:
        return False
    return all(_runs_alike(trial, entry) for entry in entries) and all(_is_proved(each, entries) for each in steps)


def frees_nothing_needed(tidied: Trial, entries: Sequence[Entry]) -> bool:
    """Whether dropping `retain_graph=True` is proved harmless: no backward that we missed can want the graph."""
    recordings = [pair[1] for entry in entries if (pair := tidied.recordings(entry))]
    backwards = (event for each in recordings for event in each.events if isinstance(event, Backward))
    is_given_away = any(node.escaped for each in backwards if _is_edited(tidied, each.site) for node in each.nodes)
    return not is_given_away and UnrunCode(tidied, recordings).mentions_none(_DIFFERENTIATING)


def _runs_alike(trial: Trial, entry: Entry) -> bool:
    """Both programs were followed to the end, run the same code, and send the same gradients."""
    before, after = trial.recordings(entry) or (None, None)
    if before is None or after is None or not (_is_whole(before) and _is_whole(after)):
        return False
    # If a loss lacks its gradient because of the edited line, that line needs more than this repair.
    lost = [each.location for each, _ in trial.runs(entry)[0].diagnoses if RULES[each.rule].loses_gradient]
    edited = {(path, line) for path, each in trial.differences.items() for line in each.changed_lines()}
    if any((span.path, span.line) in edited for span in lost):
        return False
    written = {(path, line) for path, each in trial.differences.items() for line in each.new_lines()}
    was_run = {
        (path, new, column)
        for path, line, column in _evaluated(before)
        for new in (trial.differences[path].lines_after(line) if path in trial.differences else (line,))
    }
    is_same_code = all(place[:2] in written for place in was_run ^ _evaluated(after))
    return is_same_code and learning_of(before).is_unchanged_in(learning_of(after))


def _is_whole(recording: Recording) -> bool:
    """No limit was met, and nothing ran in an order that we had to guess, as threads and uncalled methods do."""
    return recording.is_complete and not recording.defaults_only and not recording.history.soundness_gaps


def _evaluated(recording: Recording) -> set[tuple[Path, int, int]]:
    """Where each expression of the user's that ran begins."""
    sources = (each.source for each in recording.modules.values() if each.is_user_code and each.source)
    return {
        (source.path, node.lineno, node.col_offset)
        for source in sources
        for node in ast.walk(source.tree)
        if isinstance(node, ast.expr) and node in recording.history.kinds
    }


def _is_edited(edit: Trial, site: Site) -> bool:
    span = site.user().span
    difference = edit.differences.get(span.path)
    return difference is not None and not difference.new_lines().isdisjoint(range(span.line, span.end_line + 1))


def _is_proved(step: Step, entries: Sequence[Entry]) -> bool:
    edit, proof = step.edit, step.candidate.proof
    pairs = [pair for entry in entries if (pair := edit.recordings(entry))]
    if proof is None or len(pairs) < len(entries):
        return False
    unrun = UnrunCode(edit, [after for _, after in pairs])
    comparisons = [Comparison(*pair, partial(_is_edited, edit), unrun.mentions_none) for pair in pairs]
    return all(_is_all_in_sight(each) and proof(each) for each in comparisons)


def _is_all_in_sight(edit: Comparison) -> bool:
    """Every way into the edited code was followed, at its real time, and no way out catches its error."""
    after = edit.after
    observed = (seen for seen in (after.history.observed or {}).values() if edit.is_edited(seen[0].site))
    evaluations = [each for seen in observed for each in seen]
    sites = [each.site for each in evaluations]
    nodes = [node for node in after.nodes if edit.is_edited(node.site)]
    # The record keeps a sample of each expression's values. It must have one from every caller.
    sampled = {call_string(site)[1:] for site in sites}
    if any(call_string(node.site.user())[1:] not in sampled for node in nodes):
        return False
    # A caller that was not followed may pass the edited code anything, and expect anything back.
    frames = {each.frame for site in sites for each in site.stack()}
    if any(_has_unseen_callers(after, frame) for frame in frames):
        return False
    updates = [event for event in after.events if isinstance(event, (Backward, OptimizerStep))]
    affected = [*descendants(after, nodes), *updates] if sites else []
    if any(after.history.is_out_of_order(each.time) for each in (*evaluations, *affected)):
        return False
    callers = {name for frame in frames for name in function_names(frame)}
    return edit.ran_wherever(callers) and not may_be_caught(after, [*sites, *(each.site for each in affected)])


def _has_unseen_callers(recording: Recording, frame: Frame) -> bool:
    """We made the call up, or the object belongs to a framework that we cannot see."""
    receiver = frame.receiver
    is_made_up = frame.function is not None and not recording.is_script
    return is_made_up or (type(receiver) is Instance and (receiver.escaped or receiver.cls.opaque))
