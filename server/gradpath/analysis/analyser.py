"""Runs the entry points that a set of files needs, and reuses those that no edit has touched."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from gradpath.analysis import configurations, unchecked, workers
from gradpath.analysis.call_sites import CallSites
from gradpath.analysis.callers import Identity
from gradpath.analysis.carrying import Carried, Moves, carried, moved_hints
from gradpath.analysis.outline import Outline
from gradpath.analysis.planning import Planner
from gradpath.analysis.runs import Entry, Outcome, Run, run_entry
from gradpath.analysis.runtime import with_deep_stack, without_collecting
from gradpath.record.recording import Recording
from gradpath.results import BackwardCall, BlockerKind, Finding, Hint, Report, Severity, Span
from gradpath.rules import without_echoes
from gradpath.workspace import Workspace, apply_settings, questions
from gradpath.workspace.cache import Cache
from gradpath.workspace.workspace import code_of

_Kept = TypeVar("_Kept")
_MAX_OUTCOMES = 2_000
_MAX_KEPT_RUNS = 12
_MAX_OTHERS_EXPLAINED = 8
_RANK = {Severity.ERROR: 0, Severity.WARNING: 1, Severity.INFO: 2}
_UNREACHED = "no entry point reaches it"


@dataclass(eq=False)
class Analysis:
    workspace: Workspace
    report: Report
    outcomes: list[Outcome] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    """With `explain`, the whole of each run. Scripts come first."""
    everywhere: tuple[Finding, ...] = ()
    """With `explain`, the findings of those runs in any file."""
    moves: list[Moves] | None = None
    """For each run, the harmless edits since. None if a run was left out because its outcome was known."""

    @property
    def is_explained(self) -> bool:
        return self.moves is not None and not any(self.moves)

    def can_hint(self, path: Path) -> bool:
        """Hints survive harmless edits, provided that all the runs are of one text."""
        texts = {run.outcome.answers.get(code_of(path)) for run in self.runs}
        return self.moves is not None and len(texts - {None}) <= 1

    def moved(self, hints: Sequence[Hint], path: Path) -> Sequence[Hint]:
        lines = {old: new for each in self.moves or () for old, new in each.get(path, {}).items()}
        return list(moved_hints(hints, {path: lines})) if lines else hints

    @property
    def recordings(self) -> list[Recording]:
        return [run.recording for run in self.runs if run.recording is not None]

    def callers(self, finding: Finding) -> list[Span]:
        return [span for each in self.outcomes for span in each.callers.get(Identity.of(finding), ())]


class Analyser:
    def __init__(self, workspace: Workspace, cache: Cache | None = None) -> None:
        self.workspace, self._cache = workspace, cache
        self._stored: dict[Entry, Outcome | None] = {}
        """What the cache is known to hold."""
        self._outcomes: OrderedDict[Entry, Outcome] = OrderedDict()
        self._runs: OrderedDict[Entry, Run] = OrderedDict()
        self._outlines: dict[Path, tuple[str, Outline]] = {}

    def with_texts(self, texts: dict[Path, str]) -> Analyser:
        """An analyser for a trial edit. It starts from this one's results, and leaves them as they are."""
        other = Analyser(self.workspace.with_texts(texts))
        other._outcomes, other._runs, other._outlines = self._outcomes.copy(), self._runs.copy(), self._outlines.copy()
        return other

    def analyse(
        self,
        files: Iterable[Path],
        *,
        explain: bool = False,
        lazily: bool = False,
        alone: bool = False,
        jobs: int = 1,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Analysis:
        paths = dict.fromkeys(Path(os.path.abspath(path)) for path in files)
        scope = self.workspace.confined_to(paths) if alone else self.workspace
        with workers.Pool(self.workspace, 1 if explain else jobs) as pool, without_collecting():
            batch = _Batch(self, CallSites(scope), pool, paths if explain else None, lazily, cancelled, progress)
            planner = Planner(scope, self._outlines, cancelled)
            return with_deep_stack(partial(self._analyse, paths, planner, batch, alone))

    def _analyse(self, files: dict[Path, None], planner: Planner, batch: _Batch, alone: bool) -> Analysis:
        batch.run(configurations.as_configured(self.workspace, planner.scripts(files)))
        calls = planner.backward_calls(planner.neighbours(files))

        def untraced() -> list[Entry]:
            return [Entry(span.path, name) for span, name in calls if name and not batch.is_settled(span)]

        if not alone:
            self._try_configurations(planner, batch, calls, files)
        entered = {span for outcome in batch.outcomes.values() for span in outcome.entered}
        hooks = (hook for path in files for hook in planner.hooks(path) if hook.span not in entered)
        batch.drive(Entry(hook.span.path, hook.name.partition(".")[0]) for hook in hooks if hook.is_driven)
        batch.drive(untraced())
        batch.drive(user for entry in dict.fromkeys(untraced()) for user in planner.users(entry))
        outcomes = list(batch.outcomes.values())
        coverage = [
            batch.calls.get(span, BackwardCall(span, False, _UNREACHED)) for span, _ in calls if span.path in files
        ]
        steps, notes = unchecked.verdicts(planner, outcomes, files)
        raw = [*merged(outcomes), *notes]
        findings = without_echoes(apply_settings(self.workspace, raw, list(files)))
        failures = tuple(outcome.failure for outcome in outcomes if outcome.failure)
        report = Report(tuple(files), tuple(findings), tuple(coverage), failures, tuple(steps))
        analysis = Analysis(self.workspace, report, outcomes, batch.runs, moves=batch.moves)
        if batch.explains:
            paths = list({finding.location.path for finding in raw})
            analysis.everywhere = tuple(apply_settings(self.workspace, raw, paths))
        return analysis

    def _try_configurations(
        self, planner: Planner, batch: _Batch, calls: list[tuple[Span, str]], files: Iterable[Path]
    ) -> None:
        """Look for the training steps that no script has reached under the configurations that may name them."""
        hooks = [hook for path in files for hook in planner.hooks(path) if hook.is_step]

        def waiting() -> list[tuple[Span, str]]:
            entered = {span for outcome in batch.outcomes.values() for span in outcome.entered}
            return [
                *((span, name) for span, name in calls if not batch.is_settled(span)),
                *((hook.span, hook.name.partition(".")[0]) for hook in hooks if hook.span not in entered),
            ]

        launchers = configurations.launchers(self.workspace, [Entry(at.path, name) for at, name in waiting() if name])
        batch.run(configurations.as_configured(self.workspace, launchers))
        search = configurations.Search(self.workspace, batch.outcomes.values(), planner.users)
        for _ in range(configurations.TRIES):
            batch.run(search.next_round(waiting(), batch.calls))

    def known_outcome(self, entry: Entry) -> Outcome | None:
        outcome = self._outcomes.get(entry)
        if outcome is None and self._cache is not None and entry not in self._stored:
            stored = self._cache.get(entry, Outcome)
            outcome = self._stored[entry] = replace(stored[0], answers=stored[1]) if stored else None
        found = outcome and carried(self.workspace, outcome)
        return found.outcome if found else None

    def earlier_run(self, entry: Entry) -> tuple[Run, Carried] | None:
        """The last whole run, if no edit since has mattered to it."""
        run = self._runs.get(entry)
        if run is None or (found := carried(self.workspace, run.outcome)) is None:
            return None
        self._runs.move_to_end(entry)
        return run, found

    def known_run(self, entry: Entry) -> Run | None:
        run = self._runs.get(entry)
        return None if run is None or any(questions.changed(self.workspace, run.outcome.answers)) else run

    def remembered(self, key: object, kind: type[_Kept], compute: Callable[[], _Kept]) -> _Kept:
        return compute() if self._cache is None else self._cache.remembered(key, kind, compute)

    def save(self, cancelled: Callable[[], bool] | None = None) -> None:
        """Put the new outcomes in the cache, but for those that the next process would have no use for."""
        if self._cache is None:
            return
        unsaved = self.workspace.unsaved()
        for entry, outcome in self._outcomes.items():
            if cancelled is not None and cancelled():
                return
            if self._stored.get(entry) != outcome and not outcome.failure and unsaved.isdisjoint(outcome.texts):
                self._cache.put(entry, replace(outcome, answers={}), outcome.answers, editable=outcome.ran)
                self._stored[entry] = outcome

    def remember(self, outcome: Outcome) -> None:
        _keep(self._outcomes, outcome.entry, outcome, _MAX_OUTCOMES)

    def run(self, entry: Entry, cancelled: Callable[[], bool] | None = None) -> Run:
        """The whole run of an entry point on the current text, with the value of every expression."""
        run = self.known_run(entry)
        if run is None:
            self._runs.pop(entry, None)
            run = run_entry(self.workspace, entry, observe=True, cancelled=cancelled)
            self.remember(run.outcome)
        _keep(self._runs, entry, run, _MAX_KEPT_RUNS)
        return run


def _keep(cache: OrderedDict[Entry, _Kept], entry: Entry, value: _Kept, most: int) -> None:
    cache[entry] = value
    cache.move_to_end(entry)
    while len(cache) > most:
        cache.popitem(last=False)


class _Batch:
    """The entry points of one analysis."""

    def __init__(
        self,
        analyser: Analyser,
        call_sites: CallSites,
        pool: workers.Pool,
        explained: Collection[Path] | None,
        lazily: bool,
        cancelled: Callable[[], bool] | None,
        progress: Callable[[int, int], None] | None,
    ) -> None:
        self._analyser, self._pool, self._explained = analyser, pool, explained
        self._call_sites, self._lazily = call_sites, lazily
        self.explains = explained is not None
        self._cancelled, self._progress = cancelled, progress
        self.outcomes: dict[Entry, Outcome] = {}
        self.runs: list[Run] = []
        self.moves: list[Moves] | None = []
        self.calls: dict[Span, BackwardCall] = {}
        self._within_limits: set[Span] = set()

    def traced(self, span: Span) -> bool:
        return span in self.calls and self.calls[span].traced

    def is_settled(self, span: Span) -> bool:
        """Whether a call is traced within the limits, or its own script left out a package, as driving it would."""
        own = self.outcomes.get(Entry(span.path))
        return (self.traced(span) and span in self._within_limits) or (
            span in self.calls and own is not None and own.is_coarsened
        )

    def drive(self, definitions: Iterable[Entry]) -> None:
        self.run(
            [
                replace(each, assumption=self._doubt(each), usage=self._call_sites.usage(each.path, each.definition))
                for each in dict.fromkeys(definitions)
            ]
        )

    def _doubt(self, entry: Entry) -> str:
        """That a definition is called at all is an assumption if a script has the call on a dead branch."""
        workspace = self._analyser.workspace
        for script in (each for each in self.outcomes.values() if each.skipped.names):
            is_in_sight = entry.path in script.texts or entry.path in workspace.imports(script.entry.path)
            if is_in_sight and (
                doubt := script.skipped.doubt(workspace.source(entry.path), entry.definition, script.entry.path.name)
            ):
                return doubt
        return ""

    def _to_explain(self, entries: list[Entry]) -> set[Entry]:
        """A whole run is large, so of the entry points in other files only the first few are kept."""
        if self._explained is None:
            return set()
        others = [entry for entry in entries if entry.path not in self._explained]
        return set(entries).difference(others[_MAX_OTHERS_EXPLAINED:])

    def _explain(self, entry: Entry) -> Outcome:
        earlier = self._analyser.earlier_run(entry) if self._lazily else None
        if earlier is None and self._lazily and (known := self._analyser.known_outcome(entry)):
            self.moves = None
            return known
        run = earlier[0] if earlier else self._analyser.run(entry, self._cancelled)
        outcome, moves = earlier[1] if earlier else (run.outcome, {})
        self.runs.append(run)
        if self.moves is not None:
            self.moves.append(moves)
        return outcome

    def run(self, wanted: Iterable[Entry]) -> None:
        analyser = self._analyser
        entries = [entry for entry in dict.fromkeys(wanted) if entry not in self.outcomes]
        total = len(self.outcomes) + len(entries)
        whole = self._to_explain(entries)
        known = {entry: analyser.known_outcome(entry) for entry in entries if entry not in whole}
        computed = self._pool.outcomes([entry for entry in known if known[entry] is None], self._cancelled)
        for entry in entries:
            outcome = self.outcomes[entry] = self._explain(entry) if entry in whole else known[entry] or next(computed)
            analyser.remember(outcome)
            for call in outcome.backward_calls:
                if not self.traced(call.span):
                    self.calls[call.span] = call
            self._within_limits.update(
                step.span
                for step in outcome.steps
                if step.blocker is None or step.blocker.kind is not BlockerKind.LIMIT
            )
            if self._progress is not None:
                self._progress(len(self.outcomes), total)


def merged(outcomes: Iterable[Outcome]) -> list[Finding]:
    """Entry points overlap. Keep the most certain finding of each rule at each place."""
    best: dict[Identity, Finding] = {}
    for outcome in outcomes:
        for finding in outcome.findings:
            key = Identity.of(finding)
            if key not in best or _RANK[finding.severity] < _RANK[best[key].severity]:
                best[key] = finding
    return list(best.values())
