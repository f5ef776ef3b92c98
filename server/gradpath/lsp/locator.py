"""Converts between gradpath's spans and the editor's URIs and ranges."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types

from gradpath.lsp.documents import Buffer, Document
from gradpath.lsp.text import Text
from gradpath.results import Span
from gradpath.workspace import Workspace, is_notebook

BOM = "\ufeff"
TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


class BufferMap:
    """Where each buffer of a document lies in the text that was analysed."""

    def __init__(self, buffers: Iterable[Buffer], first_lines: Iterable[int] = (1,)) -> None:
        self._buffers = tuple(buffers)
        self._first_lines = tuple(first_lines)

    def extent(self, span: Span) -> tuple[Buffer, int, int]:
        """The buffer that a span starts in, and its offsets there."""
        index = max(0, bisect_right(self._first_lines, span.line) - 1)
        buffer, first_line = self._buffers[index], self._first_lines[index]

        def offset(line: int, column: int) -> int:
            return buffer.text.offset(line - first_line, column - 1 + _hidden(buffer, line))

        return buffer, offset(span.line, span.column), offset(span.end_line, span.end_column)

    def location(self, span: Span) -> types.Location:
        buffer, start, end = self.extent(span)
        return types.Location(buffer.uri, buffer.text.range_of(start, end))

    def line_and_column(self, buffer: Buffer, offset: int) -> tuple[int, int]:
        line, column = buffer.text.line_and_column(offset)
        line += self._first_lines[self._buffers.index(buffer)]
        return line, column + 1 - _hidden(buffer, line)


def _hidden(buffer: Buffer, line: int) -> int:
    """Some editors keep the byte order mark in the text. The analysed text has none."""
    return int(line == 1 and buffer.text.content.startswith(BOM))


class Locator:
    """Finds a span in any file, open or not. It reads the workspace, so only the worker may use it."""

    def __init__(self, workspace: Workspace, documents: Mapping[Path, Document], encoding: str) -> None:
        self.workspace = workspace
        self._documents = documents
        self._encoding = encoding
        self._buffer_maps: dict[Path, BufferMap] = {}

    def document(self, path: Path) -> Document | None:
        return self._documents.get(path)

    def is_addressable(self, path: Path) -> bool:
        """The cells of a notebook have URIs only while it is open."""
        document = self.document(path)
        return bool(document.buffers) if document else not is_notebook(path)

    def buffers(self, path: Path) -> tuple[Buffer, ...]:
        if document := self.document(path):
            return document.buffers
        return (Buffer(path.as_uri(), None, Text(self.workspace.text(path), self._encoding)),)

    def buffer_map(self, path: Path) -> BufferMap:
        if path not in self._buffer_maps:
            document = self.document(path)
            cells = self.workspace.source(path).cells if document and document.is_notebook else ()
            self._buffer_maps[path] = BufferMap(self.buffers(path), [cell.first_line for cell in cells] or [1])
        return self._buffer_maps[path]

    def location(self, span: Span) -> types.Location:
        if not self.is_addressable(span.path):
            return types.Location(span.path.as_uri(), TOP)
        return self.buffer_map(span.path).location(span)

    def closed_cell(self, span: Span) -> int | None:
        """The number of a span's cell, if no location can say it."""
        source = None if self.is_addressable(span.path) else self.workspace.source(span.path)
        return source.locate(span.line)[0].index + 1 if source and source.cells else None

    def placed(self, span: Span, message: str) -> str:
        cell = self.closed_cell(span)
        return message if cell is None else f"Cell {cell}: {message}"

    def text_at(self, span: Span) -> str:
        return " ".join(self.workspace.source(span.path).text_at(span).split())

    def links(self) -> dict[str, str]:
        """What a link to an open document must say, where that is not the URI of its path."""
        links = {}
        for path, document in self._documents.items():
            if document.is_notebook:
                for number, cell in enumerate(document.buffers, 1):
                    links[f"{path.as_uri()}#cell_{number})"] = f"{quote(cell.uri, '%:/#=')})"
            elif not document.uri.startswith("file:"):
                links[f"{path.as_uri()}#"] = f"{quote(document.uri, '%:/')}#"
        return links
