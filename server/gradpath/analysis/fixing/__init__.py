"""From a finding to small text edits, each checked by analysing the edited program."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

from gradpath.analysis import Analyser
from gradpath.analysis.runtime import with_deep_stack
from gradpath.fixes.ignoring import ignore_comment, remove_unused
from gradpath.results import Applicability, Finding, Fix, FixedTexts
from gradpath.rules import RULES
from gradpath.syntax import apply_edits

__all__ = ["checked_fixes", "fix_all", "ignore_comment"]

_MAX_OFFERED = 2
_MAX_APPLIED = 500
_Cancel = Callable[[], bool] | None


def _search(
    analyser: Analyser, finding: Finding, cancelled: _Cancel, safe_only: bool, editable: Collection[Path] | None
) -> Iterator[Fix]:
    if finding.rule == "unused-ignore":
        for fix in remove_unused(analyser.workspace, finding):
            is_allowed = not safe_only or fix.applicability is Applicability.SAFE
            if is_allowed and (editable is None or finding.location.path in editable):
                yield fix
    elif finding.rule in RULES and not analyser.workspace.settings_mistake(finding.location.path):
        # This loads libcst, which a run without findings should not wait for.
        from gradpath.analysis.fixing.search import Search

        yield from Search(analyser, finding, cancelled, safe_only=safe_only, editable=editable).fixes()


def checked_fixes(analyser: Analyser, finding: Finding, *, cancelled: _Cancel = None) -> list[Fix]:
    """The fixes for a finding in the current text, best first."""
    found = with_deep_stack(lambda: list(islice(_search(analyser, finding, cancelled, False, None), _MAX_OFFERED)))
    return sorted(found, key=lambda fix: fix.applicability is not Applicability.SAFE)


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
    refused: set[tuple[str, Path, str]] = set()
    while len(applied) < _MAX_APPLIED:
        findings = analyser.analyse(files, cancelled=cancelled).report.findings
        if findings and editable is None:
            editable = {path for path in allowed if not original.workspace.problems(path)}
        # One fix can clear the way for another, so those without a fix are tried again, after all the others.
        for finding in sorted(findings, key=lambda each: (_key(each) in refused, _urgency(each))):
            if editable and (fix := next(_search(analyser, finding, cancelled, not unsafe, editable), None)):
                break
            refused.add(_key(finding))
        else:
            break
        for path, text in fix.basis.items():
            texts[path] = apply_edits(text, [edit for edit in fix.edits if edit.span.path == path])
        applied.append(fix.title)
        analyser = analyser.with_texts({path: texts[path] for path in fix.basis})
    before = {path: original.workspace.text(path) for path in texts}
    return FixedTexts(before, {path: text for path, text in texts.items() if text != before[path]}, tuple(applied))


def _key(finding: Finding) -> tuple[str, Path, str]:
    return finding.rule, finding.location.path, finding.message


def _urgency(finding: Finding) -> tuple[bool, bool]:
    """Crashes first, and among them those that are not a later consequence of another."""
    return finding.raises_at is None, finding.rule in RULES and RULES[finding.rule].is_fixed_last
