"""What is offered for one finding, and from which run. The search loads libcst, so it is imported only when needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice

from gradpath.analysis import Analyser
from gradpath.analysis.runs import Outcome
from gradpath.fixes.ignoring import remove_unused
from gradpath.results import Applicability, Finding, Fix, Span
from gradpath.rules import RULES

_MAX_OFFERED = 2


class Sources:
    """The entry points that give each finding."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        self._giving: defaultdict[tuple[str, Span], list[tuple[Finding, Outcome]]] = defaultdict(list)
        for outcome in outcomes:
            for finding in outcome.findings:
                self._giving[finding.rule, finding.location].append((finding, outcome))

    def of(self, finding: Finding) -> Outcome | None:
        """The first that tells the same story. Scripts come first."""
        found = self._giving.get((finding.rule, finding.location))
        return min(found, key=lambda pair: pair[0].message != finding.message)[1] if found else None


def is_searched(analyser: Analyser, finding: Finding) -> bool:
    """Whether its rule has builders, and the settings allow fixes."""
    workspace, path = analyser.workspace, finding.location.path
    if finding.rule not in RULES or RULES[finding.rule].fixes is tuple or workspace.settings_mistake(path):
        return False
    return finding.rule not in workspace.settings(path).no_fixes


def without_search(analyser: Analyser, finding: Finding) -> list[Fix]:
    """The fixes that change no code, and so need no trial."""
    return list(remove_unused(analyser.workspace, finding)) if finding.rule == "unused-ignore" else []


def offered(analyser: Analyser, finding: Finding, source: Outcome, cancelled: Callable[[], bool] | None) -> list[Fix]:
    from gradpath.analysis.fixing.search import Search

    found = islice(Search(analyser, finding, source.entry, cancelled).fixes(), _MAX_OFFERED)
    return sorted((each.fix for each in found), key=lambda fix: fix.applicability is not Applicability.SAFE)
