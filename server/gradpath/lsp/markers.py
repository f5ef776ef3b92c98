"""From findings to diagnostics. A bug counts once in each file that it touches."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lsprotocol import types

from gradpath.lsp.locator import Locator
from gradpath.results import Finding, Severity, Span, Step

SOURCE = "gradpath"

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}
_SHORT_STORY = 5
_FIRST_SENTENCE = re.compile(r"(?:`[^`]*`|[^`])*?\.(?= )")

Bug = tuple[Finding, ...]
"""The findings that one edit mends, the most severe first."""


@dataclass(frozen=True)
class Marker:
    """A squiggle: at a bug's cause, at the line that raises, or at the call that leads there."""

    uri: str
    diagnostic: types.Diagnostic
    bug: Bug = ()
    span: Span | None = None


def bugs(findings: Iterable[Finding]) -> list[Bug]:
    groups: list[list[Finding]] = []
    for finding in findings:
        if group := next((group for group in groups if any(_are_one(finding, each) for each in group)), None):
            group.append(finding)
        else:
            groups.append([finding])
    return [tuple(sorted(group, key=lambda each: _SEVERITIES[each.severity])) for group in groups]


def _are_one(one: Finding, other: Finding) -> bool:
    """One expression makes one line raise in two ways, or two lines raise in one way."""
    if one.location != other.location or one.raises_at is None or other.raises_at is None:
        return False
    return one.raises_at == other.raises_at or one.rule == other.rule


def markers(path: Path, findings: Iterable[Finding], locator: Locator) -> Iterator[Marker]:
    """The causes in a file, and the lines there that raise."""
    for bug in bugs(findings):
        lead, cause = bug[0], bug[0].location
        if cause.path == path:
            others = {each.rule: each for each in bug if each.rule != lead.rule}.values()
            also = [Step(cause, f"Also {each.rule}: {first_sentence(each.message)}") for each in others]
            yield _marker(bug, cause, "cause", lead.message, [*also, *story(lead)], locator)
        for raises_at, finding in {each.raises_at: each for each in reversed(bug)}.items():
            if raises_at is None or raises_at.path != path or (path, raises_at.line) == (cause.path, cause.line):
                continue
            verb = "raises" if finding.severity is Severity.ERROR else "can raise"
            message = f"This line {verb}. {first_sentence(finding.message)}"
            steps = [Step(cause, "The cause is here."), *(() if cause.path == path else story(finding))]
            yield _marker(bug, raises_at, "raises", message, steps, locator, is_echo=cause.path == path)


def call_markers(
    path: Path, findings: Iterable[Finding], callers: Callable[[Finding], Sequence[Span]], locator: Locator
) -> Iterator[Marker]:
    """The calls in a file that lead to a crash whose cause and failing line are both elsewhere."""
    for bug in bugs(findings):
        if any(span and span.path == path for each in bug for span in (each.location, each.raises_at)):
            continue
        calls = ((call, each.raises_at) for each in bug for call in callers(each) if call.path == path)
        call, raises_at = next(calls, (None, None))
        if call and raises_at:
            verb = "leads" if bug[0].severity is Severity.ERROR else "can lead"
            message = f"This call {verb} to a crash in {raises_at.path.name}. {first_sentence(bug[0].message)}"
            steps = [Step(bug[0].location, "The cause is here."), Step(raises_at, "This line raises.")]
            yield _marker(bug, call, "calls", message, steps, locator)


def story(finding: Finding) -> Sequence[Step]:
    """A hover has room for few lines."""
    is_long = len(finding.related) > _SHORT_STORY
    return [step for step in finding.related if not (is_long and step.is_context)]


def first_sentence(message: str) -> str:
    match = _FIRST_SENTENCE.match(message)
    return match[0] if match else message


def _marker(
    bug: Bug,
    span: Span,
    marks: Literal["cause", "raises", "calls"],
    message: str,
    steps: Sequence[Step],
    locator: Locator,
    *,
    is_echo: bool = False,
) -> Marker:
    """An echo repeats what its file shows at the cause. Editors leave a hint out of their count of problems."""
    location = locator.location(span)
    diagnostic = types.Diagnostic(
        range=location.range,
        message=locator.placed(span, message),
        severity=types.DiagnosticSeverity.Hint if is_echo else _SEVERITIES[bug[0].severity],
        code=bug[0].rule,
        source=SOURCE,
        related_information=[
            types.DiagnosticRelatedInformation(locator.location(step.span), locator.placed(step.span, step.message))
            for step in steps
        ],
        data={"marks": marks, "rules": list(dict.fromkeys(each.rule for each in bug))},
    )
    return Marker(location.uri, diagnostic, bug, span)
