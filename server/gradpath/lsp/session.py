"""The server's state from `initialize` on, and what each event does to it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradpath.lsp import commands
from gradpath.lsp.actions import Actions, DiskChanged, Request
from gradpath.lsp.documents import Documents, file_path
from gradpath.lsp.options import Options, read_options
from gradpath.lsp.publisher import Publisher
from gradpath.lsp.scheduler import DEBOUNCE, Scheduler
from gradpath.lsp.worker import Snapshot, Worker
from gradpath.results import Cancelled, GradpathError
from gradpath.workspace import Workspace

_NOISY_FOLDERS = frozenset({".git", "__pycache__"})


class Session:
    def __init__(self, server: LanguageServer, settings: object) -> None:
        self._server = server
        self.is_watching = self.client_has("workspace.did_change_watched_files.dynamic_registration")
        roots = self._roots()
        self._home = roots[0] if roots else Path.cwd()
        encoding = server.workspace.position_encoding or types.PositionEncodingKind.Utf16
        workspace = Workspace(roots)
        self._documents = Documents(encoding, self._home)
        self._options = Options()
        self._publisher = Publisher(server)
        self._worker = Worker(workspace, encoding)
        self._scheduler = Scheduler(self._documents, self._worker, self._publisher.publish, self._refresh_hints)
        self._actions = Actions(self._worker, versioned=self.client_has("workspace.workspace_edit.document_changes"))
        self._shows_hints = False
        self.configure(settings)
        if self.is_watching:
            # The first file that is opened needs to know which scripts import it.
            threading.Thread(target=workspace.index_importers, name="gradpath-index", daemon=True).start()

    def client_has(self, capability: str) -> bool:
        with suppress(AttributeError):
            return bool(attrgetter(capability)(self._server.client_capabilities))
        return False

    def _roots(self) -> list[Path]:
        workspace = self._server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        return [path for path in map(file_path, uris) if path]

    # Events

    @contextmanager
    def editing(self, uri: str, *, delay: float = 0) -> Iterator[Documents]:
        """Let a document be opened, changed or closed, then analyse what follows from it."""
        before = self._documents.find(uri)
        yield self._documents
        after = self._documents.find(uri)
        if after is before:
            return
        if before is None and after is not None:
            self._reread(after.path)
        self._publisher.keep_only(self._documents.snapshot().values())
        self._scheduler.invalidate(uri, delay=delay)

    def saved(self, uri: str) -> None:
        document = self._documents.find(uri)
        self._reread(file_path(uri))
        self._publisher.repeat([document] if document else [])
        self._scheduler.invalidate(document.uri if document else None)

    def _reread(self, path: Path | None) -> None:
        # Without a watcher, opening and saving are the moments to notice what else has changed on disk.
        self._worker.change(partial(Workspace.refresh, path=path if self.is_watching else None))

    def disk_changed(self, uris: Iterable[str]) -> None:
        paths = [path for path in map(file_path, uris) if path and _NOISY_FOLDERS.isdisjoint(path.parts)]
        if paths:
            # A checkout reports thousands of files at once.
            self._worker.change(partial(Workspace.refresh, path=paths[0] if len(paths) == 1 else None))
            self._scheduler.invalidate(delay=DEBOUNCE)

    def folders_changed(self) -> None:
        self._worker.change(partial(Workspace.set_roots, roots=self._roots()))
        self._scheduler.invalidate()

    def configure(self, settings: object) -> None:
        self._options, mistakes = read_options(settings)
        overrides = {"select": self._options.select or None, "ignore": self._options.ignore or None}
        try:
            # Tried here, so that the worker is never handed a change that fails.
            Workspace([], overrides=overrides)
        except GradpathError as error:
            mistakes.append(f"The editor's {error}")
        else:
            self._worker.change(partial(Workspace.set_overrides, overrides=overrides))
        environment = self._home / os.path.expanduser(self._options.environment) if self._options.environment else None
        if environment and not os.path.exists(environment):
            mistakes.append(f"`gradpath.environment` names {environment}, which does not exist.")
            environment = None
        self._worker.change(partial(Workspace.set_environment, environment=environment))
        for mistake in mistakes:
            self._publisher.complain(mistake)
        self._publisher.repeat(self._documents.snapshot().values())
        self._scheduler.invalidate()

    def _refresh_hints(self) -> None:
        if self._shows_hints and self.client_has("workspace.inlay_hint.refresh_support"):
            self._server.workspace_inlay_hint_refresh(None)

    # Requests

    def hover(self, uri: str, position: types.Position) -> types.Hover | None:
        document = self._documents.find(uri)
        view = self._scheduler.last_view(document) if document else None
        buffer = document.buffer(uri) if document else None
        if view is None or buffer is None:
            return None
        client = self._server.client_capabilities.text_document
        formats = client and client.hover and client.hover.content_format
        return view.hover(buffer, position, markdown=not formats or types.MarkupKind.Markdown in formats)

    async def hints(self, uri: str, within: types.Range) -> Sequence[types.InlayHint]:
        self._shows_hints = True
        view = await self._scheduler.fresh_view(uri)
        return view.hints(uri, within, self._options.hints) if view else []

    async def code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        """Actions that hold for the text as it is when they are sent. There are none once the document is edited."""
        uri = params.text_document.uri
        asked_of = self._documents.find(uri)
        while (view := await self._scheduler.fresh_view(uri)) and view.document is asked_of:
            request = Request.of(params, view)
            if not request.markers and not request.fix_all:
                break
            snapshot = self._scheduler.snapshot()
            is_outdated = self._scheduler.outdates(snapshot)
            try:
                actions = await self._worker.run(self._actions.compute, snapshot, view.document, request, is_outdated)
            except Cancelled:
                continue
            except DiskChanged:
                self._scheduler.invalidate()
                continue
            if not is_outdated():
                return actions
        return []

    async def gradient_map(self, uri: str) -> dict[str, object]:
        document = self._documents.find(uri)
        path = document.path if document else file_path(uri)
        if path is None or not (document or path.is_file()):
            raise GradpathError(f"{uri} is neither an open document nor a file.")
        while True:
            with suppress(Cancelled):
                return await self._worker.run(self._map, self._scheduler.snapshot(), path)

    def _map(self, snapshot: Snapshot, path: Path) -> dict[str, object]:
        locator = self._worker.catch_up(snapshot, None)
        result = self._worker.project.check([path], explain=True, cancelled=self._scheduler.outdates(snapshot))
        return commands.gradient_map(result, path, locator)
