"""From a finding to small text edits, each checked by analysing the edited program."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from pathlib import Path

from gradpath.analysis import Analyser
from gradpath.analysis.fixing.listing import listed_fixes
from gradpath.analysis.fixing.offers import Sources, is_searched, offered, without_search
from gradpath.analysis.runs import Outcome
from gradpath.analysis.runtime import with_deep_stack
from gradpath.fixes.ignoring import ignore_comment
from gradpath.results import Applicability, Finding, Fix, FixedTexts
from gradpath.rules import RULES
from gradpath.syntax import apply_edits

__all__ = ["checked_fixes", "fix_all", "ignore_comment", "listed_fixes"]

_MAX_APPLIED = 500
_Cancel = Callable[[], bool] | None


def checked_fixes(analyser: Analyser, finding: Finding, *, cancelled: _Cancel = None) -> list[Fix]:
    """The fixes for a finding in the current text, best first."""

    def search() -> list[Fix]:
        places = [finding.location, *(step.span for step in finding.related)]
        for paths in (
            ({finding.location.path}, {span.path for span in places}) if is_searched(analyser, finding) else ()
        ):
            if source := Sources(analyser.analyse(sorted(paths), cancelled=cancelled).outcomes).of(finding):
                return offered(analyser, finding, source, cancelled)
        return without_search(analyser, finding)

    return with_deep_stack(search)


def fix_all(
    analyser: Analyser,
    files: Collection[Path],
    *,
    unsafe: bool = False,
    cancelled: _Cancel = None,
    editable: Collection[Path] | None = None,
) -> FixedTexts:
    """Apply fixes to copies of `files` until none is left. A file with a syntax error is never edited."""
    paths = [Path(os.path.abspath(path)) for path in files]
    allowed = paths if editable is None else [Path(os.path.abspath(path)) for path in editable]
    return with_deep_stack(lambda: _fix_all(analyser, paths, allowed, unsafe, cancelled))


def _fix_all(
    original: Analyser, files: list[Path], allowed: list[Path], unsafe: bool, cancelled: _Cancel
) -> FixedTexts:
    analyser = original
    texts: dict[Path, str] = {}
    applied: list[str] = []
    editable: set[Path] | None = None
    refused: dict[tuple[str, Path, str], Outcome | None] = {}
    while len(applied) < _MAX_APPLIED:
        analysis = analyser.analyse(files, cancelled=cancelled)
        findings, sources = analysis.report.findings, Sources(analysis.outcomes)
        if findings and editable is None:
            editable = {path for path in allowed if not original.workspace.problems(path)}
        # One fix can clear the way for another, so a finding without one is tried again once its run has changed.
        for finding in sorted(findings, key=lambda each: (_key(each) in refused, _urgency(each))):
            source = sources.of(finding)
            is_as_refused = source is not None and refused.get(_key(finding)) is source
            if (
                editable
                and not is_as_refused
                and (found := _next_fix(analyser, finding, source, editable, unsafe, cancelled))
            ):
                break
            refused[_key(finding)] = source
        else:
            break
        fix, analyser = found
        texts |= {path: analyser.workspace.text(path) for path in fix.basis}
        applied.append(fix.title)
    before = {path: original.workspace.text(path) for path in texts}
    return FixedTexts(before, {path: text for path, text in texts.items() if text != before[path]}, tuple(applied))


def _next_fix(
    analyser: Analyser, finding: Finding, source: Outcome | None, editable: set[Path], unsafe: bool, cancelled: _Cancel
) -> tuple[Fix, Analyser] | None:
    """The best fix that is allowed, and the program after it, with the runs that checked it."""
    if source is not None and is_searched(analyser, finding):
        from gradpath.analysis.fixing.search import Search

        search = Search(analyser, finding, source.entry, cancelled, safe_only=not unsafe, editable=editable)
        found = search.best()
        return (found.fix, found.trial.analyser) if found else None
    for fix in without_search(analyser, finding):
        if (unsafe or fix.applicability is Applicability.SAFE) and finding.location.path in editable:
            return fix, analyser.with_texts({path: apply_edits(text, fix.edits) for path, text in fix.basis.items()})
    return None


def _key(finding: Finding) -> tuple[str, Path, str]:
    return finding.rule, finding.location.path, finding.message


def _urgency(finding: Finding) -> tuple[bool, bool]:
    """Crashes first, and among them those that are not a later consequence of another."""
    return finding.raises_at is None, finding.rule in RULES and RULES[finding.rule].is_fixed_last
