"""The open documents.

pygls's own store changes its documents in place, splits lines where editors do not and misplaces a column past the
end of the text. These documents are immutable, so the worker can read one while the next is being typed.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from lsprotocol import types
from pygls import uris

from gradpath.lsp.text import Text
from gradpath.workspace import disk


@dataclass(frozen=True, eq=False)
class Buffer:
    """What the protocol calls a text document: a file, or one cell of a notebook."""

    uri: str
    version: int | None
    """None for a file that is not open."""
    text: Text
    is_python: bool = True


@dataclass(frozen=True, eq=False)
class Document:
    """A file or a notebook at one moment."""

    uri: str
    path: Path
    buffers: tuple[Buffer, ...]
    """The file's text, or the notebook's Python cells in order."""
    is_notebook: bool = False

    def buffer(self, uri: str) -> Buffer | None:
        return next((buffer for buffer in self.buffers if buffer.uri == uri), None)


@dataclass
class _Notebook:
    cells: list[types.NotebookCell]
    buffers: dict[str, Buffer] = field(default_factory=dict)


def file_path(uri: str) -> Path | None:
    path = uris.to_fs_path(uri) if uri.startswith("file:") else None
    return Path(os.path.abspath(path)) if path else None


class Documents:
    def __init__(self, encoding: str, home: Path) -> None:
        self._encoding = encoding
        self._home = home
        self._open: dict[str, Document] = {}
        self._notebooks: dict[str, _Notebook] = {}
        self._aside: dict[str, Document] = {}
        self._without_tab: set[str] = set()

    def snapshot(self) -> Mapping[str, Document]:
        return dict(self._open)

    def find(self, uri: str) -> Document | None:
        """The document with this URI, or the notebook with this cell."""
        return self._open.get(uri) or next((found for found in self._open.values() if found.buffer(uri)), None)

    def follow_disk(self, changed: Collection[Path]) -> None:
        """Set aside the documents whose files have gone, and take back those whose files have returned.

        VS Code may never close a document that was renamed or deleted, and its text would go on standing for the file.
        """
        paths = set(changed)
        for document in (*self._open.values(), *self._aside.values()):
            if file_path(document.uri) and not paths.isdisjoint((document.path, *document.path.parents)):
                if document.uri in self._open and not os.path.exists(document.path):
                    self._aside[document.uri] = self._open.pop(document.uri)
                elif document.uri in self._aside.keys() - self._without_tab and _is_on_disk(document):
                    self.recall(document.uri)

    def lose_tab(self, uri: str) -> bool:
        """Set aside a document that the editor no longer shows. False if it did not count anyway."""
        document = self._open.pop(uri, None)
        if document:
            self._aside[uri] = document
        if uri in self._aside:
            self._without_tab.add(uri)
        return document is not None

    def recall(self, uri: str) -> bool:
        """Take back the document with this URI or this cell, if it was set aside."""
        document = next((each for each in self._aside.values() if each.uri == uri or each.buffer(uri)), None)
        if document:
            self._open[document.uri] = self._aside.pop(document.uri)
            self._without_tab.discard(document.uri)
        return document is not None

    def open(self, item: types.TextDocumentItem) -> None:
        buffer = self._buffer(item)
        if buffer.is_python:
            self._open[item.uri] = Document(item.uri, self._path(item.uri, ".py"), (buffer,))

    def change(self, params: types.DidChangeTextDocumentParams) -> None:
        if document := self._open.get(params.text_document.uri):
            buffer = _changed(document.buffers[0], params.text_document.version, params.content_changes)
            self._open[document.uri] = replace(document, buffers=(buffer,))

    def close(self, uri: str) -> None:
        self._open.pop(uri, None)
        self._notebooks.pop(uri, None)

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        uri = params.notebook_document.uri
        buffers = {item.uri: self._buffer(item) for item in params.cell_text_documents}
        self._notebooks[uri] = _Notebook(list(params.notebook_document.cells), buffers)
        self._assemble(uri)

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        notebook, change = self._notebooks.get(params.notebook_document.uri), params.change.cells
        if notebook is None or change is None:
            return
        if change.structure:
            splice = change.structure.array
            notebook.cells[splice.start : splice.start + splice.delete_count] = splice.cells or ()
            for closed in change.structure.did_close or ():
                notebook.buffers.pop(closed.uri, None)
            notebook.buffers.update({item.uri: self._buffer(item) for item in change.structure.did_open or ()})
        updated = {cell.document: cell for cell in change.data or ()}
        notebook.cells = [updated.get(cell.document, cell) for cell in notebook.cells]
        for edit in change.text_content or ():
            if buffer := notebook.buffers.get(edit.document.uri):
                notebook.buffers[buffer.uri] = _changed(buffer, edit.document.version, edit.changes)
        self._assemble(params.notebook_document.uri)

    def _assemble(self, uri: str) -> None:
        notebook = self._notebooks[uri]
        code = (notebook.buffers.get(c.document) for c in notebook.cells if c.kind == types.NotebookCellKind.Code)
        buffers = tuple(buffer for buffer in code if buffer and buffer.is_python)
        # Running a cell changes its metadata only, which is no reason to analyse again.
        if uri not in self._open or self._open[uri].buffers != buffers:
            self._open[uri] = Document(uri, self._path(uri, ".ipynb"), buffers, is_notebook=True)

    def _buffer(self, item: types.TextDocumentItem) -> Buffer:
        is_python = item.language_id == "python" or item.uri.endswith(".py")
        return Buffer(item.uri, item.version, Text(item.text, self._encoding), is_python)

    def _path(self, uri: str, suffix: str) -> Path:
        """A document that is no file gets a path beside the project's modules, under a name that none can import."""
        name = re.sub(r"\W+", "-", unquote(uri))[-40:]
        return file_path(uri) or self._home / f"{name}-{zlib.crc32(ascii(uri).encode()):08x}{suffix}"


def _is_on_disk(document: Document) -> bool:
    """Another file may have taken its name."""
    saved = disk.read(document.path)
    texts = [cell.text for cell in saved.cells or ()] if document.is_notebook else [saved.text]
    return saved.unreadable is None and texts == [buffer.text.content for buffer in document.buffers]


def _changed(buffer: Buffer, version: int, changes: Iterable[types.TextDocumentContentChangeEvent]) -> Buffer:
    return replace(buffer, version=version, text=buffer.text.changed(tuple(changes)))
