"""One analysis of one open document, in the protocol's terms. The main thread answers from it without waiting."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types

from gradpath import catalogue
from gradpath.api import Result
from gradpath.lsp.documents import Buffer, Document
from gradpath.lsp.locator import TOP, BufferMap, Locator
from gradpath.lsp.markers import SOURCE, Marker, call_markers, markers
from gradpath.lsp.status import FileStatus, Mistake, file_status
from gradpath.lsp.text import differences, moved
from gradpath.results import HintKind, Report

_MAX_MATCHED_LINES = 200


def not_analysed(cause: str) -> types.Diagnostic:
    """A file that could not be analysed must not look clean."""
    message = f"This file was not analysed: {cause}"
    return types.Diagnostic(TOP, message, types.DiagnosticSeverity.Warning, "not-analysed", source=SOURCE)


@dataclass(frozen=True)
class View:
    document: Document
    generation: int
    markers: tuple[Marker, ...] = ()
    coverage: Sequence[dict[str, object]] = ()
    status: FileStatus = field(default_factory=FileStatus)
    inputs: frozenset[Path] = frozenset()
    """The files that run with the document, and those that configure it."""
    result: Result | None = None
    buffer_map: BufferMap | None = None
    links: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, document: Document, generation: int, result: Result, inputs: frozenset[Path], locator: Locator) -> View:
        path, report = document.path, result.report
        found = (
            *markers(path, report.findings, locator),
            *call_markers(path, result.findings_everywhere, result.callers, locator),
        )
        coverage, status = _coverage(document, report, locator), file_status(path, result, locator)
        return cls(
            document, generation, found, coverage, status, inputs, result, locator.buffer_map(path), locator.links()
        )

    @classmethod
    def failed(cls, document: Document, generation: int, cause: str, mistake: Mistake | None = None) -> View:
        found = tuple(Marker(buffer.uri, not_analysed(cause)) for buffer in document.buffers[:1])
        inputs = frozenset([mistake.settings_file] if mistake and mistake.settings_file else [])
        return cls(document, generation, found, status=FileStatus(mistake=mistake), inputs=inputs)

    @property
    def is_explained(self) -> bool:
        """False if its findings needed no run, and so there is none of this text for hovers to read."""
        return self.result is None or self.result.is_explained

    @property
    def can_hint(self) -> bool:
        return self.result is None or self.result.can_hint(self.document.path)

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
        marked = [(marker.bug[0].rule, marker.span) for marker in self.markers if marker.span]
        rules = {rule: span for rule, span in marked if span.contains(line, column)}
        # Editors show the diagnostic's own message beside this.
        parts = [f"{f'**{rule}**' if markdown else rule}: {catalogue.summary(rule)}" for rule in rules]
        spans = list(rules.values())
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
        for by_path, by_uri in self.links.items():
            markdown = markdown.replace(f"({by_path}", f"({by_uri}")
        return markdown

    def hints(self, uri: str, within: types.Range, kinds: Collection[HintKind]) -> list[types.InlayHint]:
        if self.result is None or self.buffer_map is None or not kinds:
            return []
        found = []
        for hint in self.result.hints(self.document.path, kinds):
            location = self.buffer_map.location(hint.span)
            if location.uri == uri and within.start.line <= location.range.end.line <= within.end.line:
                found.append(types.InlayHint(location.range.end, hint.label, padding_left=True))
        return found


def _coverage(document: Document, report: Report, locator: Locator) -> list[dict[str, object]]:
    """The parameters of `gradpath/coverage` for each buffer."""
    calls = [(locator.location(call.span), call) for call in report.backward_calls if call.span.path == document.path]
    notices = []
    for buffer in document.buffers:
        own = [(location, call) for location, call in calls if location.uri == buffer.uri]
        blocked = [{"range": location.range, "detail": call.detail} for location, call in own if not call.traced]
        notices.append({"uri": buffer.uri, "traced": len(own) - len(blocked), "total": len(own), "blocked": blocked})
    return notices
