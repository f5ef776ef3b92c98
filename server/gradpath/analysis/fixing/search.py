"""Tries the candidates for one finding, and keeps those that pass every check."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from gradpath.analysis import Analyser, Entry
from gradpath.analysis.fixing import retaining, safety
from gradpath.analysis.fixing.readers import keeps_readers
from gradpath.analysis.fixing.trial import Step, Trial, is_same
from gradpath.fixes.case import Candidate, Case
from gradpath.fixes.learning import learning_of
from gradpath.fixes.statements import Unsuitable
from gradpath.record.recording import Recording
from gradpath.results import Applicability, Cancelled, Finding, Fix, Severity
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


class Checked(NamedTuple):
    """A fix, and the copy of the program that it was checked on."""

    fix: Fix
    trial: Trial


class Search:
    def __init__(
        self,
        analyser: Analyser,
        finding: Finding,
        entry: Entry,
        cancelled: Callable[[], bool] | None,
        *,
        safe_only: bool = False,
        editable: Collection[Path] | None = None,
        is_brief: bool = False,
    ) -> None:
        """`entry` gives the finding. A brief search has few trials, and checks an unsafe fix on that entry alone."""
        self._analyser, self._finding, self._entry, self._cancelled = analyser, finding, entry, cancelled
        self._trusted = finding.rule in analyser.workspace.settings(finding.location.path).safe_fixes
        self._safe_only, self._editable, self._is_brief = safe_only and not self._trusted, editable, is_brief
        self._start = Trial(analyser, {}, cancelled)
        self._tried: dict[tuple[tuple[Path, str], ...], Trial | None] = {}
        self._finished: set[Trial] = set()
        self._causes: dict[Case[object], tuple[str, ...]] = {}
        """Equal for two cases if an edit has left the trouble as it was."""

    @property
    def trials(self) -> int:
        return len(self._tried)

    def fixes(self) -> Iterator[Checked]:
        """The fixes that pass, best first. Each is worked out when it is asked for."""
        done: set[str] = set()
        for case, group in self._groups():
            # Among one builder's candidates, one edit that is enough is better than several together.
            for most, candidate in product((1, _MAX_STEPS), group):
                is_wanted = candidate.approach not in done and (candidate.proof or not self._safe_only)
                found = self._guarded((case, candidate), most) if is_wanted else None
                if found is not None and (found.fix.applicability is Applicability.SAFE or not self._safe_only):
                    done.add(candidate.approach)
                    yield found

    def best(self) -> Checked | None:
        """The first safe fix, or else the first."""
        fixes = self.fixes()
        first = next(fixes, None)
        if first is None or first.fix.applicability is Applicability.SAFE or not self._can_be_proved():
            return first
        self._safe_only = True
        return next(fixes, first)

    def likeliest(self) -> Step | None:
        """The first candidate, unchecked, if it can share a trial: it moves nothing, and has no proof to give."""
        for case, group in self._groups():
            for candidate in group:
                is_plain = not (candidate.reorders or candidate.keeps_readers_of or self._trusted)
                if not is_plain or (candidate.proof and self._can_be_proved()):
                    return None
                try:
                    return Step(case, candidate, self._start.edited(candidate.edits()))
                except Unsuitable:
                    continue
                except Exception:  # Its own search logs it.
                    return None
        return None

    def _can_be_proved(self) -> bool:
        """Only an error has a safe fix, whatever severity the settings give its rule."""
        outcome = self._analyser.known_outcome(self._entry)
        found = outcome.findings if outcome else ()
        return any(is_same(each, self._finding) and each.severity is Severity.ERROR for each in found) or not outcome

    def _groups(self) -> Iterator[tuple[Case[object], list[Candidate]]]:
        if self._safe_only and not self._can_be_proved():
            return
        if (case := self._case(self._start, self._finding)) is not None:
            yield from ((case, group) for group in self._candidates(case))

    def _case(self, trial: Trial, finding: Finding) -> Case[object] | None:
        run = trial.analyser.run(self._entry, self._cancelled)
        for found, diagnosis in run.diagnoses:
            if run.recording and is_same(found, finding):
                case = Case(found, diagnosis.evidence, run.recording)
                route = diagnosis.fault.route if diagnosis.fault else ()
                # Without a route, the same words on another line are another cause.
                place = () if route or not diagnosis.fault else (str(found.location.line),)
                self._causes[case] = found.rule, found.message, *(node.op for node in route), *place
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

    def _guarded(self, step: _Proposal, most: int) -> Checked | None:
        try:
            found = self._pursue(self._start, [], step, most)
            if found is None or found[0] in self._finished:
                return None
            self._finished.add(found[0])
            return self._finish(*found)
        except Cancelled:
            raise
        except Exception:  # Likewise, this fix only.
            logger.debug("the fix %r failed", step[1].title, exc_info=True)
            return None

    def _trial(self, start: Trial, earlier: _Steps, proposal: _Proposal) -> Trial | None:
        """The program after one more step, if it is allowed, parses and still learns."""
        if self._cancelled is not None and self._cancelled():
            raise Cancelled
        case, candidate = proposal
        try:
            trial = start.edited(candidate.edits())
        except Unsuitable:
            return None
        key = tuple(sorted(trial.texts.items()))
        affordable = 0 if self._is_brief else _TRIAL_STEPS // (case.recording.steps + 1)
        allowed = min(MAX_TRIALS, max(_MIN_TRIALS, affordable))
        if key not in self._tried and len(self._tried) < allowed and self._may_edit(trial):
            step = Step(case, candidate, trial.since(start))
            passes = trial.is_readable() and keeps_learning(trial, self._entry, [*earlier, step])
            if passes and (writes := candidate.keeps_readers_of) and (after := trial.runs(self._entry)[1].recording):
                passes = keeps_readers(step.edit, writes, case.recording, after)
            self._tried[key] = trial if passes else None
        return self._tried.get(key)

    def _pursue(self, start: Trial, earlier: _Steps, proposal: _Proposal, most: int) -> tuple[Trial, _Steps] | None:
        """Take one more step and, if that uncovers another cause of the same trouble, mend that too."""
        trial = self._trial(start, earlier, proposal)
        if trial is None:
            return None
        steps = [*earlier, Step(*proposal, trial.since(start))]
        left = trial.unresolved(self._entry, self._finding)
        if not left:
            return trial, steps
        if len(steps) >= most or steps[-1].candidate.is_whole or not all(self._was_hidden(trial, e) for e in left):
            return None
        case = self._case(trial, left[0])
        if case is None or self._causes[case] in [self._causes[each.case] for each in steps]:
            return None
        candidates = (candidate for group in self._candidates(case) for candidate in group[:2])
        attempts = (self._pursue(trial, steps, (case, each), most) for each in islice(candidates, 3))
        return next(filter(None, attempts), None)

    def _was_hidden(self, trial: Trial, finding: Finding) -> bool:
        rule, raised = RULES[self._finding.rule], self._finding.raises_at
        is_same_line = raised is not None and finding.raises_at is not None and trial.is_at(raised, finding.raises_at)
        return is_same_line or finding.rule in (rule.name, *rule.uncovers)

    def _may_edit(self, trial: Trial) -> bool:
        return self._editable is None or all(path in self._editable for path in trial.texts)

    def _finish(self, trial: Trial, steps: _Steps) -> Checked | None:
        title, more = steps[0].candidate.title, len(steps) - 1
        title += f", with {more} more change{'s' * (more > 1)} for the same error" if more else ""
        tidy = trial.edited(retaining.drop_needless(trial, self._entry))
        options = [(trial, title)]
        if tidy.texts != trial.texts and self._may_edit(tidy) and tidy.is_readable():
            options.insert(0, (tidy, f"{title}, and drop `retain_graph=True`"))
        may_be_safe, passed = safety.may_be_safe(steps), None
        for option, name in options:
            is_alone = self._is_brief and not (may_be_safe or self._trusted)
            entries = list(dict.fromkeys((self._entry, *(() if is_alone else option.affected()))))
            if all(self._passes(option, each, steps) for each in entries):
                is_proved = may_be_safe and safety.is_safe(option, steps, entries)
                is_safe = is_proved and (option is trial or safety.frees_nothing_needed(option, entries))
                passed = Checked(option.as_fix(name, is_safe=is_safe or self._trusted), option)
                # If only the dropped flag is unproved, the fix without that is safe.
                if is_safe or self._trusted or not is_proved:
                    break
        return passed

    def _passes(self, trial: Trial, entry: Entry, steps: _Steps) -> bool:
        if entry != self._entry and (
            trial.leaves_alone(entry) or not self._analyser.run(entry, self._cancelled).recording
        ):
            return True
        return not trial.unresolved(entry, self._finding) and keeps_learning(trial, entry, steps)


def keeps_learning(trial: Trial, entry: Entry, steps: _Steps) -> bool:
    recordings = trial.recordings(entry)
    if recordings is None or trial.misuses_a_value(entry) or _reads_an_unbound_name(*recordings):
        return False
    before, after = map(learning_of, recordings)
    released = frozenset().union(*(case.learning.names(candidate.releases) for case, candidate, _ in steps))
    reorders = any(step.candidate.reorders for step in steps)
    return before.survives_in(after, released) and (not reorders or before.gains_nothing_in(after))


def _reads_an_unbound_name(before: Recording, after: Recording) -> bool:
    return not after.history.undefined <= before.history.undefined
