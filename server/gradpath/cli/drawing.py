"""The `full` format: each finding with its source lines, its story and its fixes."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

from gradpath.cli.addresses import Addresses
from gradpath.cli.terminal import Style, Terminal, printable, width
from gradpath.results import Finding, Fix, Severity, Span

SEVERITY_STYLES = {Severity.ERROR: Style.RED, Severity.WARNING: Style.YELLOW, Severity.INFO: Style.CYAN}

_TAB = "    "
_MAX_SPAN_LINES = 4
_MIN_LABEL_ROOM = 40
_LONG_LINE = 160
_CONTEXT = 40


class Drawing:
    """The drawing of one finding."""

    def __init__(self, finding: Finding, addresses: Addresses, terminal: Terminal) -> None:
        self._finding = finding
        self._addresses = addresses
        self._terminal = terminal
        self._style = SEVERITY_STYLES[finding.severity]
        spans = (finding.location, *(step.span for step in finding.related))
        self._margin = " " * max(len(str(addresses.of(span).end_line)) for span in spans)

    def draw(self, fixes: Sequence[Fix]) -> str:
        lines = [*self._heading(), *self._location(), *self._story()]
        for fix in fixes:
            lines += self._wrapped(f"{self._margin} = ", f"{fix.applicability.value} fix", Style.GREEN, fix.title)
        return "".join(f"{line.rstrip()}\n" for line in lines) + "\n"

    def _heading(self) -> list[str]:
        finding = self._finding
        return self._wrapped("", f"{finding.severity.value}[{finding.rule}]", self._style, finding.message)

    def _wrapped(self, lead: str, label: str, style: Style, text: str) -> list[str]:
        indent = " " * (len(lead) + 2)
        first, *rest = _wrap(f"{label}: {text}", self._terminal.columns - len(indent))
        painted = self._terminal.paint(lead, Style.BLUE) + self._terminal.paint(label, style)
        return [painted + first[len(label) :], *(indent + line for line in rest)]

    def _location(self) -> Iterator[str]:
        span = self._finding.location
        yield self._pointer("-->", span)
        yield self._gutter()
        last = span.end_line - (span.end_column == 1 and span.end_line > span.line)
        for line in range(span.line, min(last, span.line + _MAX_SPAN_LINES - 1) + 1):
            yield from self._underlined(span, line, "^", self._style)
        if last >= span.line + _MAX_SPAN_LINES:
            yield self._terminal.paint("...", Style.BLUE)
        yield self._gutter()

    def _story(self) -> Iterator[str]:
        previous = None
        for number, step in enumerate(self._finding.related, 1):
            address = self._addresses.of(step.span)
            if (address.path, address.cell) != previous:
                previous = (address.path, address.cell)
                yield self._pointer(":::", step.span)
                yield self._gutter()
            raises = number == len(self._finding.related) and step.span == self._finding.raises_at
            mark, style = ("^", self._style) if raises else ("-", Style.BLUE)
            yield from self._underlined(step.span, step.span.line, mark, style, f"{number}. {step.message}")
        if previous:
            yield self._gutter()

    def _pointer(self, arrow: str, span: Span) -> str:
        return f"{self._margin}{self._terminal.paint(arrow, Style.BLUE)} {self._addresses.of(span)}"

    def _gutter(self, number: int | str = "") -> str:
        return self._terminal.paint(f"{number:>{len(self._margin)}} |", Style.BLUE) + " "

    def _underlined(self, span: Span, line: int, mark: str, style: Style, label: str = "") -> Iterator[str]:
        text = self._addresses.line_text(span.path, line)
        if not text.strip() and not label:
            return
        start = span.column - 1 if line == span.line else len(text) - len(text.lstrip())
        end = span.end_column - 1 if line == span.end_line else len(text.rstrip())
        before, marked, after = (
            self._terminal.shown(part.replace("\t", _TAB)) for part in _excerpt(text, start, max(start, end))
        )
        yield self._gutter(self._addresses.of(span).line + line - span.line) + before + marked + after

        paint = self._terminal.paint
        indent, underline = width(before), mark * max(1, width(marked))
        room = self._terminal.columns - len(self._margin) - 3
        start_of_row = self._gutter() + " " * indent
        if indent + len(underline) + 1 + width(label) <= room or not label:
            yield start_of_row + paint(f"{underline} {printable(label)}".rstrip(), style)
            return
        yield start_of_row + paint(underline, style)
        indent = max(0, min(indent, room - _MIN_LABEL_ROOM))
        for part in _wrap(label, room - indent):
            yield self._gutter() + " " * indent + paint(part, style)


def _excerpt(text: str, start: int, end: int) -> tuple[str, str, str]:
    """Split a line around a range. A very long line is cut down to the part near it."""
    before, marked, after = text[:start], text[start:end], text[end:]
    if len(text) > _LONG_LINE:
        if len(before) > _CONTEXT:
            before = "..." + before[-_CONTEXT:]
        if len(marked) > 2 * _CONTEXT:
            marked = f"{marked[:_CONTEXT]}...{marked[-_CONTEXT:]}"
        if len(after) > _CONTEXT:
            after = after[:_CONTEXT] + "..."
    return before, marked, after


def _wrap(text: str, columns: int) -> list[str]:
    return textwrap.wrap(printable(text), columns, break_long_words=False, break_on_hyphens=False)
