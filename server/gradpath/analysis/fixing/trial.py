"""An edited copy of the program, and how its analysis differs from the original's."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradpath import catalogue
from gradpath.analysis import Analyser, Entry, Run
from gradpath.analysis.carrying import carried
from gradpath.analysis.outline import outline
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.integers import SymInt
from gradpath.domain.values import List, Unknown
from gradpath.fixes.case import Candidate, Case
from gradpath.fixes.code import FUNCTIONS
from gradpath.fixes.differences import Difference
from gradpath.record import holdings
from gradpath.record.recording import Recording
from gradpath.results import Applicability, Edit, Finding, Fix, Span
from gradpath.rules import RULES
from gradpath.syntax import apply_edits
from gradpath.syntax.nodes import last_line

_MAX_OTHER_CALLERS = 8
_OF_TENSORS = frozenset({"clone", "cpu", "detach", "double", "float", "long", "to", "unsqueeze"})


class Trial:
    def __init__(self, original: Analyser, texts: Mapping[Path, str], cancelled: Callable[[], bool] | None) -> None:
        self.original, self._cancelled = original, cancelled
        self.texts = {path: text for path, text in texts.items() if text != original.workspace.text(path)}
        self.analyser = original.with_texts(self.texts) if self.texts else original

    def edited(self, edits: Iterable[Edit]) -> Trial:
        """This copy with more edits, whose spans refer to its own texts."""
        by_path: dict[Path, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            by_path.setdefault(edit.span.path, []).append(edit)
        texts = {path: apply_edits(self.analyser.workspace.text(path), each) for path, each in by_path.items()}
        return Trial(self.original, {**self.texts, **texts}, self._cancelled)

    def since(self, start: Trial) -> Trial:
        """The same copy, as an edit of an earlier one."""
        edit = Trial(start.analyser, {}, self._cancelled)
        edit.texts = {path: text for path, text in self.texts.items() if text != start.texts.get(path)}
        edit.analyser = self.analyser
        return edit

    @cached_property
    def differences(self) -> dict[Path, Difference]:
        return {path: Difference(path, self.original.workspace.text(path), text) for path, text in self.texts.items()}

    def edits(self) -> list[Edit]:
        return [edit for difference in self.differences.values() for edit in difference.edits()]

    def as_fix(self, title: str, *, is_safe: bool) -> Fix:
        basis = {path: self.original.workspace.text(path) for path in self.texts}
        return Fix(title, Applicability.SAFE if is_safe else Applicability.UNSAFE, tuple(self.edits()), basis)

    def is_readable(self) -> bool:
        """Only the user's own files changed, they parse as well as they did, and notebooks keep their cells."""
        before, after = self.original.workspace, self.analyser.workspace
        return bool(self.texts) and all(
            before.is_user_code(path)
            and len(after.problems(path)) <= len(before.problems(path))
            and len(after.source(path).cells) == len(before.source(path).cells)
            for path in self.texts
        )

    def runs(self, entry: Entry) -> tuple[Run, Run]:
        """The entry point before and after."""
        return self.original.run(entry, self._cancelled), self.analyser.run(entry, self._cancelled)

    def recordings(self, entry: Entry) -> tuple[Recording, Recording] | None:
        before, after = (run.recording for run in self.runs(entry))
        return (before, after) if before and after else None

    def affected(self) -> list[Entry]:
        """Every known entry point that reads an edited file."""
        outcomes = self.original.analyse(self.texts, cancelled=self._cancelled).outcomes
        entries = [outcome.entry for outcome in outcomes if not self.texts.keys().isdisjoint(outcome.texts)]
        known = {each.path for each in entries}
        return entries + [Entry(path) for path in self._other_callers() if path not in known][:_MAX_OTHER_CALLERS]

    def _other_callers(self) -> Iterator[Path]:
        """The scripts that name an edited function. One that builds no graph is no entry point of a check."""
        workspace = self.original.workspace
        for path, difference in self.differences.items():
            lines = difference.changed_lines()
            functions = (each for each in ast.walk(workspace.source(path).tree) if isinstance(each, FUNCTIONS))
            names = [each.name for each in functions if any(each.lineno <= line <= last_line(each) for line in lines)]
            for other in workspace.importers(path):
                if any(name in workspace.text(other) for name in names) and outline(workspace.source(other)).is_script:
                    yield other

    def leaves_alone(self, entry: Entry) -> bool:
        """Whether the entry point reads an edited file, but runs none of the edited code."""
        before = self.original.known_outcome(entry)
        return before is not None and carried(self.analyser.workspace, before) is not None

    def misuses_a_value(self, entry: Entry) -> bool:
        """Whether an edited line calls a tensor's method on what may be a number, a list or an array."""
        recording = self.runs(entry)[1].recording
        if recording is None:
            return False
        written = {path: difference.new_lines() for path, difference in self.differences.items()}
        sources = (each.source for each in recording.modules.values() if each.source and each.source.path in written)
        return any(
            _may_be_plain(recording, node.value)
            for source in sources
            for node in ast.walk(source.tree)
            if isinstance(node, ast.Attribute) and node.attr in _OF_TENSORS and node.end_lineno in written[source.path]
        )

    def unresolved(self, entry: Entry, target: Finding) -> list[Finding]:
        """The findings after the edit that are new, or that still are the one to be fixed."""
        before, after = (_that_count(run, target) for run in self.runs(entry))
        others = [finding for finding in before if not is_same(finding, target)]
        left = []
        for finding in after:
            alike = (old for old in others if old.rule == finding.rule)
            known = next((old for old in alike if self.is_at(old.location, finding.location)), None)
            if known is None:
                left.append(finding)
            else:
                others.remove(known)
        return left

    def is_at(self, old: Span, new: Span) -> bool:
        """Whether a place after the edit is the same code, where it was or where it was moved to."""
        difference = self.differences.get(old.path)
        if old.path != new.path or difference is None:
            return old == new
        if new.line in difference.lines_after(old.line):
            return True
        was, now = self.original.workspace.source(old.path), self.analyser.workspace.source(old.path)
        return old.line in difference.changed_lines() and was.text_at(old).split() == now.text_at(new).split()


class Step(NamedTuple):
    """One candidate of a fix. `edit` leads from the program that it was built for to the program after it."""

    case: Case[object]
    candidate: Candidate
    edit: Trial


def _may_be_plain(recording: Recording, expression: ast.expr) -> bool:
    kinds, seen = recording.history.kinds.get(expression, ()), (recording.history.observed or {}).get(expression, ())
    values = (value for each in seen for value in holdings.alternatives(each.value))
    is_number = any(type(value) is Unknown and value.scalar is not None for value in values)
    return is_number or any(issubclass(kind, (int, float, SymInt, List, NumpyArray)) for kind in kinds)


def is_same(a: Finding, b: Finding) -> bool:
    """Settings can change a finding's severity, and entry points can tell its story differently."""
    return (a.rule, a.location) == (b.rule, b.location)


def _that_count(run: Run, target: Finding) -> list[Finding]:
    """A remark on waste is no reason to refuse the repair of a bug. Nor is a finding that the bug hid."""
    excused = RULES[target.rule].hides + (() if target.rule in catalogue.INFO_RULES else catalogue.INFO_RULES)
    return [finding for finding in run.outcome.findings if finding.rule not in excused]
