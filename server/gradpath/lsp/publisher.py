"""What the server sends without being asked: diagnostics, coverage and messages."""

from __future__ import annotations

from collections.abc import Iterable

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradpath.lsp.documents import Document
from gradpath.lsp.view import View

COVERAGE = "gradpath/coverage"


class Publisher:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._sent: dict[str, types.PublishDiagnosticsParams | None] = {}
        self._complaints: dict[str, str | None] = {}

    def publish(self, view: View) -> None:
        for buffer in view.document.buffers:
            diagnostics = [marker.diagnostic for marker in view.markers if marker.uri == buffer.uri]
            params = types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
            # Typing in one file seldom changes the findings of the others.
            if params != self._sent.get(buffer.uri):
                self._sent[buffer.uri] = params
                self._server.text_document_publish_diagnostics(params)
        for coverage in view.coverage:
            self._server.protocol.notify(COVERAGE, coverage)
        if view.complaint and view.complaint not in self._complaints.values():
            self.complain(view.complaint)
        self._complaints[view.document.uri] = view.complaint

    def repeat(self, documents: Iterable[Document]) -> None:
        """Send the next diagnostics of these documents even if they are the same."""
        self._sent.update({buffer.uri: None for document in documents for buffer in document.buffers})

    def keep_only(self, documents: Iterable[Document]) -> None:
        """Clear the diagnostics of every file and cell that has been closed."""
        still_open = {uri for document in documents for uri in (document.uri, *(b.uri for b in document.buffers))}
        for uri in self._sent.keys() - still_open:
            del self._sent[uri]
            self._server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._complaints = {uri: text for uri, text in self._complaints.items() if uri in still_open}

    def complain(self, message: str) -> None:
        self._server.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"gradpath: {message}"))
