"""The best fix of each finding of one entry point. Edits of different lines share a trial."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.analysis import Analyser, Entry
from gradpath.analysis.fixing import retaining
from gradpath.analysis.fixing.search import Search, keeps_learning
from gradpath.analysis.fixing.trial import Step, Trial
from gradpath.results import Finding, Fix


class Together:
    def __init__(self, analyser: Analyser, entry: Entry, findings: Sequence[Finding]) -> None:
        self._analyser, self._entry, self._findings = analyser, entry, findings
        self._settled: dict[Finding, list[Fix]] = {}
        self.runs = 0
        """How often the entry point has been run for this."""

    def is_settled(self, finding: Finding) -> bool:
        return finding in self._settled

    def best(self, finding: Finding) -> list[Fix]:
        if not self.runs:
            self.runs += 1
            self._try_at_once()
        if finding not in self._settled:
            search = self._search(finding)
            found = search.best()
            self._settled[finding] = [found.fix] if found else []
            self.runs += search.trials
        return self._settled[finding]

    def _search(self, finding: Finding) -> Search:
        return Search(self._analyser, finding, self._entry, None, is_brief=True)

    def _try_at_once(self) -> None:
        """Each finding's likeliest candidate passes if, with all of them made, it is gone and nothing is worse."""
        steps: dict[Finding, Step] = {}
        for finding in self._findings if len(self._findings) > 1 else ():
            step = self._search(finding).likeliest()
            if step and all(_can_join(step.edit, other.edit) for other in steps.values()):
                steps[finding] = step
        if len(steps) < 2:
            return
        trial = Trial(self._analyser, {}, None).edited(edit for step in steps.values() for edit in step.edit.edits())
        self.runs += 1
        is_sound = trial.is_readable() and keeps_learning(trial, self._entry, list(steps.values()))
        # Which of the edits made a flag needless, only their own searches can tell.
        if is_sound and not retaining.drop_needless(trial, self._entry):
            for finding, step in steps.items():
                if step.edit.texts and not trial.unresolved(self._entry, finding):
                    self._settled[finding] = [step.edit.as_fix(step.candidate.title, is_safe=False)]


def _can_join(first: Trial, second: Trial) -> bool:
    """Whether two edits are the same, or change different lines."""
    return first.texts == second.texts or all(
        first.differences[path].changed_lines().isdisjoint(second.differences[path].changed_lines())
        for path in first.texts.keys() & second.texts.keys()
    )
