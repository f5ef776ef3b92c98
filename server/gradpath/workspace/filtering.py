"""From the findings of a run to those that the user asked to see."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gradpath.results import Finding, Severity, Span
from gradpath.workspace.disk import absolute
from gradpath.workspace.ignores import IgnoreComment, ignore_comments
from gradpath.workspace.settings import RULE_NAMES, expand, suggestion
from gradpath.workspace.workspace import Workspace


def apply_settings(workspace: Workspace, findings: Iterable[Finding], files: Iterable[Path]) -> list[Finding]:
    """The findings that are located or raise in `files`, after settings and ignore comments, sorted.

    `findings` are all those of the run, in whichever file. This adds `not-analysed` and `unused-ignore`.
    """
    checked = dict.fromkeys(map(absolute, files))
    ignores = _Ignores(workspace)
    candidates = [*findings, *(finding for path in checked for finding in _unread(workspace, path))]
    relevant = [finding for finding in candidates if any(span.path in checked for span in _places(finding))]
    kept = [finding for finding in relevant if not ignores.suppress(finding)]
    # Where analysis stopped short, a comment may be there for a finding that was not reached.
    incomplete = {finding.location.path for finding in candidates if finding.rule == "not-analysed"}
    for path in checked:
        kept += ignores.unused(path, is_complete=path not in incomplete)
    shown = []
    for finding in dict.fromkeys(kept):
        settings = workspace.usable_settings(finding.location.path)
        if finding.rule in settings.rules_for(finding.location.path):
            shown.append(replace(finding, severity=settings.severity.get(finding.rule, finding.severity)))
    return sorted(shown, key=lambda finding: (finding.location, finding.rule, finding.message))


def _places(finding: Finding) -> tuple[Span, ...]:
    if finding.blocker is not None:
        return (finding.location, *(step.span for step in finding.related))
    return (finding.location, finding.raises_at) if finding.raises_at else (finding.location,)


def _unread(workspace: Workspace, path: Path) -> Iterator[Finding]:
    for problem in workspace.unread(path):
        severity = Severity.WARNING if problem.whole_file else Severity.INFO
        yield Finding("not-analysed", severity, problem.message, problem.span)


class _Ignores:
    """The ignore comments of each file, and which of their names have hidden a finding."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._comments: dict[Path, list[IgnoreComment]] = {}
        self._used: set[Span] = set()

    def _in(self, path: Path) -> list[IgnoreComment]:
        if path not in self._comments:
            may_have_any = "gradpath" in self._workspace.text(path)
            self._comments[path] = ignore_comments(self._workspace.source(path)) if may_have_any else []
        return self._comments[path]

    def suppress(self, finding: Finding) -> bool:
        matches = [
            span
            for place in (_places(finding) if finding.blocker is None else (finding.location,))
            for comment in self._in(place.path)
            if place.line <= comment.span.line <= place.end_line
            for name, span in comment.names
            if finding.rule in expand([name])
        ]
        self._used.update(matches)
        return bool(matches)

    def unused(self, path: Path, *, is_complete: bool) -> Iterator[Finding]:
        for comment in self._in(path):
            if not comment.names:
                yield _unused(
                    comment.span,
                    "This comment ignores nothing. Name the rule inside both brackets: `# gradpath: ignore[rule]`.",
                )
            if any(name == "unused-ignore" for name, _ in comment.names):
                continue
            active = self._workspace.usable_settings(path).rules_for(path)
            for name, span in comment.names:
                if name not in RULE_NAMES:
                    yield _unused(span, f"There is no rule `{name}`. {suggestion(name, RULE_NAMES)}")
                elif is_complete and span not in self._used and expand([name]) <= active:
                    place = comment.span if len(comment.names) == 1 else span
                    yield _unused(place, f"There is no `{name}` finding on this line to ignore.")


def _unused(span: Span, message: str) -> Finding:
    return Finding("unused-ignore", Severity.WARNING, message, span)
