"""What the server sends without being asked: diagnostics, coverage, the project's status and messages."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import attrs
from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradpath.lsp.background import ClosedFiles
from gradpath.lsp.capabilities import Capabilities
from gradpath.lsp.documents import Document, file_path
from gradpath.lsp.status import FileStatus, Json, Mistake, project_status
from gradpath.lsp.view import View

COVERAGE = "gradpath/coverage"
PROJECT = "gradpath/project"


class Publisher:
    def __init__(self, server: LanguageServer, client: Capabilities) -> None:
        self._server = server
        self._client = client
        self._open: dict[str, types.PublishDiagnosticsParams | None] = {}
        """What each open file and cell was last sent. None makes the next go out even if it is the same."""
        self._closed: dict[Path, types.PublishDiagnosticsParams] = {}
        """The closed files that may show diagnostics. The client can spell a file's URI otherwise than we do."""
        self._statuses: dict[Path, FileStatus] = {}
        self._editor_mistakes: Sequence[str] = ()

    def publish(self, view: View) -> None:
        document = view.document
        if (while_closed := self._closed.pop(document.path, None)) and not document.buffer(while_closed.uri):
            self._clear(while_closed.uri)
        for buffer in document.buffers:
            diagnostics = [marker.diagnostic for marker in view.markers if marker.uri == buffer.uri]
            params = types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
            # Typing in one file seldom changes the findings of the others.
            if params != self._open.get(buffer.uri):
                self._open[buffer.uri] = params
                self._send(params)
        for coverage in view.coverage:
            self._server.protocol.notify(COVERAGE, coverage)
        self._note(document.path, view.status)

    def publish_closed(self, files: ClosedFiles) -> None:
        for path, status in files.statuses.items():
            params = types.PublishDiagnosticsParams(path.as_uri(), files.diagnostics.get(path, []))
            before = self._closed.pop(path, None)
            if before and (before.uri != params.uri or not params.diagnostics):
                self._clear(before.uri)
            if params.diagnostics:
                self._closed[path] = params
                if params != before:
                    self._send(params)
            self._note(path, status)

    def repeat(self, documents: Iterable[Document]) -> None:
        """Send the next diagnostics of these documents even if they are the same."""
        self._open.update({buffer.uri: None for document in documents for buffer in document.buffers})

    def keep_open(self, documents: Iterable[Document], may_stay: Callable[[Path], bool]) -> None:
        """Clear each file and cell that has been closed. One that `may_stay` waits for the check of closed files."""
        still_open = {buffer.uri for document in documents for buffer in document.buffers}
        for uri in self._open.keys() - still_open:
            del self._open[uri]
            if (path := file_path(uri)) and path not in self._closed and may_stay(path):
                self._closed[path] = types.PublishDiagnosticsParams(uri, [])
            else:
                self._clear(uri)

    def keep_only(self, paths: Collection[Path]) -> None:
        """Forget every other file."""
        for path in self._closed.keys() - set(paths):
            self._clear(self._closed.pop(path).uri)
        self._statuses = {path: status for path, status in self._statuses.items() if path in paths}

    def set_editor_mistakes(self, mistakes: Sequence[str]) -> None:
        for mistake in mistakes:
            if mistake not in self._editor_mistakes:
                self._complain(mistake)
        self._editor_mistakes = mistakes

    def status(self, *, is_busy: bool) -> Json:
        files = [self._statuses[path] for path in sorted(self._statuses)]
        return project_status(files, map(Mistake, self._editor_mistakes), is_busy=is_busy)

    def publish_status(self, *, is_busy: bool) -> None:
        self._server.protocol.notify(PROJECT, self.status(is_busy=is_busy))

    def _note(self, path: Path, status: FileStatus) -> None:
        if status.mistake and all(status.mistake != each.mistake for each in self._statuses.values()):
            self._complain(status.mistake.message)
        self._statuses[path] = status

    def _send(self, params: types.PublishDiagnosticsParams) -> None:
        if not self._client.shows_related_information:
            bare = [attrs.evolve(each, related_information=None) for each in params.diagnostics]
            params = attrs.evolve(params, diagnostics=bare)
        self._server.text_document_publish_diagnostics(params)

    def _clear(self, uri: str) -> None:
        self._send(types.PublishDiagnosticsParams(uri, []))

    def _complain(self, message: str) -> None:
        self._server.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"gradpath: {message}"))
