"""One analysis of one open document, in the protocol's terms. The main thread answers from it without waiting."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from lsprotocol import types

from gradpath.api import Result
from gradpath.lsp.documents import Buffer, Document
from gradpath.lsp.locator import TOP, BufferMap, Locator
from gradpath.lsp.text import differences, moved
from gradpath.results import Finding, HintKind, Report, Severity, Span

SOURCE = "gradpath"

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}
_MAX_MATCHED_LINES = 200
_CODE_OR_MARKUP = re.compile(r"(`[^`\n]+`)|([\\`*_\[\]<>&!#|~$])")


@dataclass(frozen=True)
class Marker:
    """A squiggle: at a finding's cause, or at the line that raises."""

    uri: str
    diagnostic: types.Diagnostic
    finding: Finding | None = None
    span: Span | None = None


@dataclass(frozen=True)
class View:
    document: Document
    generation: int
    markers: tuple[Marker, ...] = ()
    coverage: Sequence[dict[str, object]] = ()
    result: Result | None = None
    buffer_map: BufferMap | None = None
    complaint: str | None = None
    """A mistake in the settings that prevented the analysis."""

    @classmethod
    def of(cls, document: Document, generation: int, result: Result, locator: Locator) -> View:
        markers = tuple(_markers(document, result.report.findings, locator))
        coverage = _coverage(document, result.report, locator)
        return cls(document, generation, markers, coverage, result, locator.buffer_map(document.path))

    @classmethod
    def failed(cls, document: Document, generation: int, cause: str, *, complaint: str | None = None) -> View:
        """A document that could not be analysed must not look clean."""
        message = f"This file was not analysed: {cause}"
        diagnostic = types.Diagnostic(TOP, message, _SEVERITIES[Severity.WARNING], "not-analysed", source=SOURCE)
        markers = tuple(Marker(buffer.uri, diagnostic) for buffer in document.buffers[:1])
        return cls(document, generation, markers, complaint=complaint)

    def hover(self, current: Buffer, position: types.Position, *, markdown: bool) -> types.Hover | None:
        """Explain a position in `current`, which may have been edited since. Text that is new has no answer yet."""
        analysed = self.document.buffer(current.uri)
        if analysed is None or self.result is None or self.buffer_map is None:
            return None
        edits_undone = differences(current.text, analysed.text, max_lines=_MAX_MATCHED_LINES)
        offset = moved(current.text.offset_at(position), edits_undone)
        if offset is None:
            return None
        line, column = self.buffer_map.line_and_column(analysed, offset)
        marked = [(m.finding, m.span) for m in self.markers if m.finding and m.span and m.span.contains(line, column)]
        parts = [_described(finding, markdown) for finding, _ in marked]
        spans = [span for _, span in marked]
        if hover := self.result.hover(self.document.path, line, column):
            parts.append(self._relinked(hover.markdown) if markdown else hover.text)
            spans.append(hover.span)
        if not parts:
            return None

        _, start, end = self.buffer_map.extent(spans[-1])
        edits = differences(analysed.text, current.text, max_lines=_MAX_MATCHED_LINES)
        first, last = moved(start, edits), moved(max(start, end - 1), edits)
        kind, divider = (types.MarkupKind.Markdown, "\n\n---\n\n") if markdown else (types.MarkupKind.PlainText, "\n\n")
        return types.Hover(
            types.MarkupContent(kind, divider.join(parts)),
            None if first is None or last is None else current.text.range_of(first, last + 1),
        )

    def _relinked(self, markdown: str) -> str:
        """The path of an untitled document is made up, so links to it need its URI."""
        uri, path = self.document.uri, self.document.path
        return markdown if uri.startswith("file:") else markdown.replace(f"({path.as_uri()}", f"({quote(uri, '%:/')}")

    def hints(self, uri: str, within: types.Range, kinds: Collection[HintKind]) -> list[types.InlayHint]:
        if self.result is None or self.buffer_map is None or not kinds:
            return []
        found = []
        for hint in self.result.hints(self.document.path, kinds):
            location = self.buffer_map.location(hint.span)
            if location.uri == uri and within.start.line <= location.range.end.line <= within.end.line:
                found.append(types.InlayHint(location.range.end, hint.label, padding_left=True))
        return found


def _markers(document: Document, findings: Iterable[Finding], locator: Locator) -> Iterator[Marker]:
    for finding in findings:
        cause, raises_at = finding.location, finding.raises_at
        story = [(step.span, step.message) for step in finding.related]
        if cause.path == document.path:
            yield _marker(finding, cause, finding.message, story, "cause", locator)
        if (
            raises_at
            and raises_at.path == document.path
            and (raises_at.path, raises_at.line) != (cause.path, cause.line)
        ):
            story = [(cause, "The cause is here."), *story]
            yield _marker(finding, raises_at, f"This line raises. {finding.message}", story, "raises", locator)


def _marker(
    finding: Finding, span: Span, message: str, story: Sequence[tuple[Span, str]], marks: str, locator: Locator
) -> Marker:
    location = locator.location(span)
    diagnostic = types.Diagnostic(
        range=location.range,
        message=message,
        severity=_SEVERITIES[finding.severity],
        code=finding.rule,
        source=SOURCE,
        related_information=[types.DiagnosticRelatedInformation(locator.location(at), text) for at, text in story],
        data={"marks": marks},
    )
    return Marker(location.uri, diagnostic, finding, span)


def _coverage(document: Document, report: Report, locator: Locator) -> list[dict[str, object]]:
    """The parameters of `gradpath/coverage` for each buffer."""
    calls = [(locator.location(call.span), call) for call in report.backward_calls if call.span.path == document.path]
    notices = []
    for buffer in document.buffers:
        own = [(location, call) for location, call in calls if location.uri == buffer.uri]
        blocked = [{"range": location.range, "detail": call.detail} for location, call in own if not call.traced]
        notices.append({"uri": buffer.uri, "traced": len(own) - len(blocked), "total": len(own), "blocked": blocked})
    return notices


def _described(finding: Finding, markdown: bool) -> str:
    if not markdown:
        return f"{finding.rule}: {finding.message}"
    # A message quotes the user's code, which must stay text.
    message = _CODE_OR_MARKUP.sub(lambda match: match[1] or f"\\{match[2]}", " ".join(finding.message.split()))
    return f"**{finding.rule}**: {message}"
