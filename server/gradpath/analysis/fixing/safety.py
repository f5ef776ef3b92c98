"""Whether an evident repair may be applied without asking."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gradpath.analysis import Entry
from gradpath.analysis.fixing.trial import Trial
from gradpath.analysis.planning import MAX_IMPORTING_SCRIPTS
from gradpath.fixes.case import Candidate, Case
from gradpath.fixes.code import FUNCTIONS, code_of, dotted
from gradpath.record.recording import Recording
from gradpath.results import Severity, Span
from gradpath.rules import RULES


def is_safe(trial: Trial, steps: Sequence[tuple[Case[object], Candidate]], entries: Sequence[Entry]) -> bool:
    if not all(candidate.evident and case.finding.severity is Severity.ERROR for case, candidate in steps):
        return False
    # At the limit, more scripts may import the file than were followed.
    if sum(not entry.definition for entry in entries) >= MAX_IMPORTING_SCRIPTS:
        return False
    recordings = []
    for entry in entries:
        before = trial.runs(entry)[0]
        learning = trial.learning(entry)
        if before.recording is None or learning is None or not before.recording.is_complete:
            return False
        if before.recording.defaults_only or not learning[0].is_unchanged_in(learning[1]):
            return False
        # If a loss lacks its gradient because of the edited line, that line needs more than this repair.
        lost = [finding for finding, _ in before.diagnoses if RULES[finding.rule].loses_gradient]
        if any(_is_edited(trial, finding.location) for finding in lost):
            return False
        recordings.append(before.recording)
    return not any(each.needs_callers for _, each in steps) or _callers_are_known(trial, steps[0][0], recordings)


def _is_edited(trial: Trial, span: Span) -> bool:
    return span.path in trial.differences and span.line in trial.differences[span.path].changed_lines()


def _callers_are_known(trial: Trial, case: Case[object], recordings: Sequence[Recording]) -> bool:
    """A script drives the code, and each function that mentions an edited function was followed."""
    workspace = trial.original.workspace
    entered = {node for recording in recordings for node in recording.history.activations}
    followed = {(node.name, node.lineno) for node in entered if isinstance(node, FUNCTIONS)}
    for path, difference in trial.differences.items():
        names = set(_functions_at(workspace.source(path).tree, difference.changed_lines()))
        for user in (path, *workspace.importers(path)) if names else ():
            is_mentioned = any(re.search(rf"\b{name}\b", workspace.text(user)) for name in names)
            if is_mentioned and not _mentions_followed(trial, user, names, followed, recordings):
                return False
    return case.recording.is_script


def _functions_at(tree: ast.Module, lines: Collection[int]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS) and not node.name.startswith("__"):
            yield from {node.name for line in lines if node.lineno <= line <= (node.end_lineno or 0)}


def _mentions_followed(
    trial: Trial, path: Path, names: set[str], followed: set[tuple[str, int]], recordings: Sequence[Recording]
) -> bool:
    code = code_of(trial.original.workspace.source(path))
    for node in ast.walk(code.source.tree):
        if (node.attr if isinstance(node, ast.Attribute) else dotted(node)) in names:
            scope = code.scope(node)
            if not any(path in recording.modules for recording in recordings):
                return False
            if isinstance(scope, FUNCTIONS) and (scope.name, scope.lineno) not in followed:
                return False
    return True
