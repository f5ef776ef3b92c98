"""Whether an evident repair may be applied without asking."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from gradpath.analysis import Entry
from gradpath.analysis.fixing.trial import Trial
from gradpath.analysis.planning import MAX_IMPORTING_SCRIPTS
from gradpath.fixes.case import Candidate, Case
from gradpath.fixes.code import FUNCTIONS, code_of, dotted
from gradpath.fixes.learning import learning_of
from gradpath.record.recording import Recording
from gradpath.results import Severity
from gradpath.rules import RULES
from gradpath.workspace import Workspace


def is_safe(trial: Trial, steps: Sequence[tuple[Case[object], Candidate]], entries: Sequence[Entry]) -> bool:
    if not all(candidate.evident and case.finding.severity is Severity.ERROR for case, candidate in steps):
        return False
    # At the limit, more scripts may import the file than were followed.
    if sum(not entry.definition for entry in entries) >= MAX_IMPORTING_SCRIPTS:
        return False
    recordings = []
    for entry in entries:
        before, after = trial.recordings(entry) or (None, None)
        if before is None or after is None or not before.is_complete or before.defaults_only:
            return False
        # If a loss lacks its gradient because of the edited line, that line needs more than this repair.
        lost = [each.location for each, _ in trial.runs(entry)[0].diagnoses if RULES[each.rule].loses_gradient]
        edited = {(path, line) for path, each in trial.differences.items() for line in each.changed_lines()}
        is_lost = any((span.path, span.line) in edited for span in lost)
        if is_lost or not learning_of(before).is_unchanged_in(learning_of(after)):
            return False
        recordings.append(before)
    needs_callers = any(each.needs_callers for _, each in steps)
    return not needs_callers or (steps[0][0].recording.is_script and _callers_are_known(trial, recordings))


def _callers_are_known(trial: Trial, recordings: Sequence[Recording]) -> bool:
    """Each function that mentions an edited function was followed."""
    workspace = trial.original.workspace
    entered = (node for recording in recordings for node in recording.history.activations)
    followed = {(node.name, node.lineno) for node in entered if isinstance(node, FUNCTIONS)}
    for path, difference in trial.differences.items():
        names = set(_functions_at(workspace.source(path).tree, difference.changed_lines()))
        if not names:
            continue
        for user in (path, *workspace.importers(path)):
            is_read = any(user in recording.modules for recording in recordings)
            for scope in _scopes_mentioning(workspace, user, names):
                if not is_read or (isinstance(scope, FUNCTIONS) and (scope.name, scope.lineno) not in followed):
                    return False
    return True


def _functions_at(tree: ast.Module, lines: Collection[int]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS) and not node.name.startswith("__"):
            yield from {node.name for line in lines if node.lineno <= line <= (node.end_lineno or 0)}


def _scopes_mentioning(workspace: Workspace, path: Path, names: set[str]) -> Iterator[ast.AST]:
    if any(name in workspace.text(path) for name in names):
        code = code_of(workspace.source(path))
        for node in ast.walk(code.source.tree):
            if (node.attr if isinstance(node, ast.Attribute) else dotted(node)) in names:
                yield code.scope(node)
