"""The fixes to name beside a whole report's findings, for a share of the work that the check itself took.

Work is counted in the interpreter's steps, whether or not a run was at hand, so the result repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gradpath.analysis import Analyser, Entry
from gradpath.analysis.fixing.offers import Sources, is_searched, offered, without_search
from gradpath.analysis.runs import Outcome
from gradpath.analysis.runtime import with_deep_stack, without_collecting
from gradpath.results import Finding, Fix, Report, Severity

SMALL = 3_000
"""If the runs of all the findings add up to no more, each finding gets the whole search."""
_SHARE = 0.15
_AT_LEAST = {Severity.ERROR: 60_000, Severity.WARNING: 20_000, Severity.INFO: 6_000}
"""A finding is searched while the work so far is below this, or below the share."""
_URGENCY = list(_AT_LEAST)


def listed_fixes(analyser: Analyser, report: Report) -> list[list[Fix] | None]:
    """For each finding. None if the budget ran out before it."""
    found = {each: without_search(analyser, each) for each in report.findings if not is_searched(analyser, each)}
    if wanted := [each for each in report.findings if each not in found]:
        with without_collecting():
            found |= with_deep_stack(lambda: _searched(analyser, analyser.analyse(report.files).outcomes, wanted))
    return [found.get(each) for each in report.findings]


def _searched(analyser: Analyser, outcomes: Sequence[Outcome], wanted: list[Finding]) -> dict[Finding, list[Fix]]:
    sources = Sources(outcomes)
    given = {each: source for each in wanted if (source := sources.of(each))}
    found: dict[Finding, list[Fix]] = {each: [] for each in wanted if each not in given}
    if sum(source.work for source in given.values()) <= SMALL:
        for each, source in given.items():
            search = partial(offered, analyser, each, source, None)
            found[each] = analyser.remembered(("offered", each, source.entry), list[Fix], search)
        return found

    groups: dict[Entry, list[Finding]] = {}
    for each in sorted(given, key=lambda each: (_URGENCY.index(each.severity), given[each].work)):
        groups.setdefault(given[each].entry, []).append(each)
    share, spent = _SHARE * sum(each.work for each in outcomes), 0
    for entry, findings in groups.items():
        work = max(1, given[findings[0]].work)
        allowed = {each: max(0, int(max(share, _AT_LEAST[each.severity]) - spent) // work) for each in findings}
        group = (entry, allowed, not spent)
        best, runs = analyser.remembered(group, tuple[dict[Finding, list[Fix]], int], partial(_best, analyser, *group))
        found |= best
        spent += work * runs
    return found


def _best(
    analyser: Analyser, entry: Entry, allowed: dict[Finding, int], is_first: bool
) -> tuple[dict[Finding, list[Fix]], int]:
    """The fixes of one entry point, and the runs that they took. A finding is searched within its `allowed` runs."""
    from gradpath.analysis.fixing.together import Together

    together, found = Together(analyser, entry, list(allowed)), {}
    for each, most in allowed.items():
        # However long its run, the first bug gets its fix.
        is_first_bug = is_first and not together.runs and each.severity is not Severity.INFO
        if is_first_bug or max(2, together.runs + 1) <= most or together.is_settled(each):
            found[each] = together.best(each)
    return found, together.runs
