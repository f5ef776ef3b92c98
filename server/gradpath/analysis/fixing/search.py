"""Tries the candidates for one finding, and keeps those that pass every check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from gradpath.analysis import Analyser, Entry
from gradpath.analysis.fixing import retaining, safety
from gradpath.analysis.fixing.readers import keeps_readers
from gradpath.analysis.fixing.trial import Step, Trial, is_same
from gradpath.fixes.case import Candidate, Case
from gradpath.fixes.learning import learning_of
from gradpath.fixes.statements import Unsuitable
from gradpath.results import Applicability, Cancelled, Finding, Fix
from gradpath.rules import RULES

MAX_TRIALS = 24
"""Edited copies that are analysed for one finding."""
_MIN_TRIALS = 4
_TRIAL_STEPS = 100_000
"""Each trial repeats the run, so a long run gets fewer: this many steps of the interpreter in all."""
_MAX_PER_APPROACH = 5
_MAX_STEPS = 5
"""One line can raise for several causes, each hiding the next. A fix mends up to this many together."""
_Steps = Sequence[Step]
_Proposal = tuple[Case[object], Candidate]
logger = logging.getLogger(__name__)


class Search:
    def __init__(
        self,
        analyser: Analyser,
        finding: Finding,
        cancelled: Callable[[], bool] | None,
        *,
        safe_only: bool = False,
        editable: Collection[Path] | None = None,
    ) -> None:
        self._analyser, self._finding, self._cancelled = analyser, finding, cancelled
        self._trusted = finding.rule in analyser.workspace.settings(finding.location.path).safe_fixes
        self._safe_only, self._editable = safe_only and not self._trusted, editable
        self._tried: dict[tuple[tuple[Path, str], ...], Trial | None] = {}
        self._finished: set[Trial] = set()
        self._causes: dict[Case[object], tuple[str, ...]] = {}
        """Equal for two cases if an edit has left the trouble as it was."""

    def fixes(self) -> Iterator[Fix]:
        """The fixes that pass, best first. Each is worked out when it is asked for."""
        finding = self._finding
        is_wanted = finding.rule not in self._analyser.workspace.settings(finding.location.path).no_fixes
        if not is_wanted or (self._safe_only and finding.raises_at is None) or not RULES[finding.rule].fixes():
            return
        start = Trial(self._analyser, {}, self._cancelled)
        entry = self._entry()
        case = self._case(start, entry, finding) if entry else None
        if entry is None or case is None:
            return
        done: set[str] = set()
        for group in self._candidates(case):
            # Among one builder's candidates, one edit that is enough is better than several together.
            for most, candidate in product((1, _MAX_STEPS), group):
                fix = None if candidate.approach in done else self._guarded(start, entry, (case, candidate), most)
                if fix is not None and (fix.applicability is Applicability.SAFE or not self._safe_only):
                    done.add(candidate.approach)
                    yield fix

    def _entry(self) -> Entry | None:
        """The entry point that gives the finding, a script if there is one."""
        finding = self._finding
        places = [finding.location, *(step.span for step in finding.related)]
        for paths in ({finding.location.path}, {span.path for span in places}):
            outcomes = self._analyser.analyse(sorted(paths), cancelled=self._cancelled).outcomes
            found = [(each, o.entry) for o in outcomes for each in o.findings if is_same(each, finding)]
            if found:
                return min(found, key=lambda pair: pair[0].message != finding.message)[1]
        return None

    def _case(self, trial: Trial, entry: Entry, finding: Finding) -> Case[object] | None:
        run = trial.analyser.run(entry, self._cancelled)
        for found, diagnosis in run.diagnoses:
            if run.recording and is_same(found, finding):
                case = Case(found, diagnosis.evidence, run.recording)
                route = diagnosis.fault.route if diagnosis.fault else ()
                self._causes[case] = found.rule, found.message, *(node.op for node in route)
                return case
        return None

    def _candidates(self, case: Case[object]) -> Iterator[list[Candidate]]:
        """The candidates of each builder in turn, those with a proof first."""
        for builder in RULES[case.finding.rule].fixes():
            found: list[Candidate] = []
            try:
                for candidate in builder(case):
                    alike = sum(each.approach == candidate.approach for each in found)
                    if alike < _MAX_PER_APPROACH and (candidate.proof or not self._safe_only):
                        found.append(candidate)
            except Unsuitable:
                pass
            except Exception:  # A fault of ours must cost this builder's fixes only.
                logger.debug("the fix builder %s failed", builder.__name__, exc_info=True)
            yield sorted(found, key=lambda candidate: candidate.proof is None)

    def _guarded(self, start: Trial, entry: Entry, step: _Proposal, most: int) -> Fix | None:
        try:
            found = self._pursue(start, entry, [], step, most)
            if found is None or found[0] in self._finished:
                return None
            self._finished.add(found[0])
            return self._finish(entry, *found)
        except Cancelled:
            raise
        except Exception:  # Likewise, this fix only.
            logger.debug("the fix %r failed", step[1].title, exc_info=True)
            return None

    def _trial(self, start: Trial, entry: Entry, earlier: _Steps, proposal: _Proposal) -> Trial | None:
        """The program after one more step, if it is allowed, parses and still learns."""
        if self._cancelled is not None and self._cancelled():
            raise Cancelled
        case, candidate = proposal
        try:
            trial = start.edited(candidate.edits())
        except Unsuitable:
            return None
        key = tuple(sorted(trial.texts.items()))
        allowed = min(MAX_TRIALS, max(_MIN_TRIALS, _TRIAL_STEPS // (case.recording.steps + 1)))
        if key not in self._tried and len(self._tried) < allowed and self._may_edit(trial):
            step = Step(case, candidate, trial.since(start))
            passes = trial.is_readable() and _keeps_learning(trial, entry, [*earlier, step])
            if passes and (writes := candidate.keeps_readers_of) and (after := trial.runs(entry)[1].recording):
                passes = keeps_readers(step.edit, writes, case.recording, after)
            self._tried[key] = trial if passes else None
        return self._tried.get(key)

    def _pursue(
        self, start: Trial, entry: Entry, earlier: _Steps, proposal: _Proposal, most: int
    ) -> tuple[Trial, _Steps] | None:
        """Take one more step and, if that uncovers another cause of the same trouble, mend that too."""
        trial = self._trial(start, entry, earlier, proposal)
        if trial is None:
            return None
        steps = [*earlier, Step(*proposal, trial.since(start))]
        left = trial.unresolved(entry, self._finding)
        if not left:
            return trial, steps
        if len(steps) >= most or steps[-1].candidate.is_whole or not all(self._was_hidden(trial, e) for e in left):
            return None
        case = self._case(trial, entry, left[0])
        if case is None or self._causes[case] in [self._causes[each.case] for each in steps]:
            return None
        candidates = (candidate for group in self._candidates(case) for candidate in group[:2])
        attempts = (self._pursue(trial, entry, steps, (case, each), most) for each in islice(candidates, 3))
        return next(filter(None, attempts), None)

    def _was_hidden(self, trial: Trial, finding: Finding) -> bool:
        rule, raised = RULES[self._finding.rule], self._finding.raises_at
        is_same_line = raised is not None and finding.raises_at is not None and trial.is_at(raised, finding.raises_at)
        return is_same_line or finding.rule in (rule.name, *rule.uncovers)

    def _may_edit(self, trial: Trial) -> bool:
        return self._editable is None or all(path in self._editable for path in trial.texts)

    def _finish(self, entry: Entry, trial: Trial, steps: _Steps) -> Fix | None:
        title, more = steps[0].candidate.title, len(steps) - 1
        title += f", with {more} more change{'s' * (more > 1)} for the same error" if more else ""
        tidy = trial.edited(retaining.drop_needless(trial, entry))
        options = [(trial, title)]
        if tidy.texts != trial.texts and self._may_edit(tidy) and tidy.is_readable():
            options.insert(0, (tidy, f"{title}, and drop `retain_graph=True`"))
        passed = None
        for option, name in options:
            entries = list(dict.fromkeys((entry, *option.affected())))
            judged = (each for each in entries if self._analyser.run(each, self._cancelled).recording)
            if all(not option.unresolved(e, self._finding) and _keeps_learning(option, e, steps) for e in judged):
                is_proved = safety.is_safe(option, steps, entries)
                safe = self._trusted or (
                    is_proved and (option is trial or safety.frees_nothing_needed(option, entries))
                )
                edits = tuple(edit for difference in option.differences.values() for edit in difference.edits())
                basis = {path: self._analyser.workspace.text(path) for path in option.texts}
                fix = Fix(name, Applicability.SAFE if safe else Applicability.UNSAFE, edits, basis)
                if safe or not is_proved:
                    return fix
                passed = fix
        return passed


def _keeps_learning(trial: Trial, entry: Entry, steps: _Steps) -> bool:
    if (recordings := trial.recordings(entry)) is None:
        return False
    before, after = map(learning_of, recordings)
    released = frozenset().union(*(case.learning.names(candidate.releases) for case, candidate, _ in steps))
    reorders = any(step.candidate.reorders for step in steps)
    return before.survives_in(after, released) and (not reorders or before.gains_nothing_in(after))
