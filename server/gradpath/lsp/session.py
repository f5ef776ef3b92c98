"""The server's state from `initialize` on, and what each event does to it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradpath.lsp import commands
from gradpath.lsp.actions import Actions, DiskChanged, Request
from gradpath.lsp.capabilities import Capabilities
from gradpath.lsp.configuration import Configuration
from gradpath.lsp.documents import Documents, file_path
from gradpath.lsp.locator import Locator
from gradpath.lsp.options import SECTION, Scope, own_section
from gradpath.lsp.overview import Overview
from gradpath.lsp.progress import Progress
from gradpath.lsp.publisher import Publisher
from gradpath.lsp.scheduler import Scheduler
from gradpath.lsp.status import Json
from gradpath.lsp.watching import Watcher
from gradpath.lsp.worker import Snapshot, Worker
from gradpath.results import Cancelled, GradpathError
from gradpath.workspace import Workspace

T = TypeVar("T")

# A checkout reports thousands of files at once.
_MOST_SINGLE_REFRESHES = 20
_DEBOUNCE = 0.03


class Session:
    def __init__(self, server: LanguageServer, settings: object) -> None:
        self._server = server
        self.client = Capabilities.of(server.client_capabilities)
        roots = self._roots()
        self._home = roots[0] if roots else Path.cwd()
        encoding = server.workspace.position_encoding or types.PositionEncodingKind.Utf16
        workspace = Workspace(roots)
        self.watcher = Watcher(server, self.client, workspace)
        self._documents = Documents(encoding, self._home)
        self._publisher = Publisher(server, self.client)
        self._worker = Worker(workspace, encoding)
        progress = Progress(server, is_supported=self.client.shows_progress)
        self._overview = Overview(self._worker, self._publisher, progress, self._watch)
        self._scheduler = Scheduler(self._documents, self._worker, self._overview, self._refresh_hints)
        self._actions = Actions(self._worker, versioned=self.client.takes_versioned_edits)
        self._shows_hints = False
        self._settings = settings
        self._folder_settings: dict[Path, object] = {}
        self._reconfigure()
        if self.watcher.is_active:
            # The first file that is opened needs to know which scripts import it.
            threading.Thread(target=workspace.index_importers, name="gradpath-index", daemon=True).start()

    def _roots(self) -> list[Path]:
        return list(self._root_uris())

    def _root_uris(self) -> dict[Path, str]:
        workspace = self._server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        return {path: uri for uri in uris if (path := file_path(uri))}

    # Documents and the disk

    @contextmanager
    def editing(self, uri: str, *, is_typing: bool = False) -> Iterator[Documents]:
        """Let a document be opened, changed or closed, then analyse what follows from it."""
        before = self._documents.find(uri)
        self._documents.recall(uri)
        yield self._documents
        after = self._documents.find(uri)
        if after is before:
            return
        if before is None and after is not None:
            self._reread(after.path)
        self._clear_closed()
        self._scheduler.invalidate(uri, is_typing=is_typing)

    def _in_use(self, uri: str) -> None:
        """The editor shows this document, so it counts even if its file is gone."""
        if self._documents.recall(uri):
            self._scheduler.invalidate()

    def tab_changed(self, uri: str, *, has_tab: bool) -> None:
        if has_tab:
            self._in_use(uri)
        elif self._documents.lose_tab(uri):
            self._clear_closed()
            self._scheduler.invalidate()

    def _clear_closed(self) -> None:
        def may_stay(path: Path) -> bool:
            return self._configuration.options(path).scope is not Scope.OPEN_FILES and os.path.isfile(path)

        self._publisher.keep_open(self._documents.snapshot().values(), may_stay)

    def saved(self, uri: str) -> None:
        self._documents.recall(uri)
        document = self._documents.find(uri)
        self._reread(file_path(uri))
        self._publisher.repeat([document] if document else [])
        self._scheduler.invalidate(document.uri if document else None)

    def _reread(self, path: Path | None) -> None:
        """Opening and saving are the moments to notice the changes on disk that the client cannot report."""
        if not self.watcher.is_active or path is None:
            self._worker.change(Workspace.refresh)
        else:
            self._refresh([path, *(() if self.client.watches_any_folder else self.watcher.outside)])

    def _refresh(self, paths: Collection[Path]) -> None:
        for path in paths if len(paths) <= _MOST_SINGLE_REFRESHES else [None]:
            self._worker.change(partial(Workspace.refresh, path=path))

    def disk_changed(self, paths: Collection[Path]) -> None:
        if paths:
            self._documents.follow_disk(paths)
            self._clear_closed()
            self._refresh(set(paths))
            self._scheduler.invalidate(delay=_DEBOUNCE)

    def _watch(self, files: Collection[Path]) -> None:
        self.watcher.cover(files, self._roots(), self._became_watched)

    def _became_watched(self, paths: Collection[Path]) -> None:
        self._refresh(paths)
        self._scheduler.invalidate()

    # Settings

    def folders_changed(self) -> None:
        self._worker.change(partial(Workspace.set_roots, roots=self._roots()))
        self._folder_settings = {root: own for root, own in self._folder_settings.items() if root in self._roots()}
        self._reconfigure()
        self.ask_for_folder_settings()

    def configure(self, sent: object) -> None:
        """A notification that holds none of our settings only says that something changed."""
        if own_section(sent) is None:
            self._ask_for_settings([None], lambda answers: self._take_settings(answers[0]))
        self._take_settings(sent)
        self.ask_for_folder_settings()

    def _take_settings(self, sent: object) -> None:
        if own_section(sent) is not None:
            self._settings = sent
            self._reconfigure()

    def ask_for_folder_settings(self) -> None:
        roots = self._root_uris()

        def take(answers: Sequence[object]) -> None:
            own = {root: each for root, each in zip(roots, answers, strict=False) if own_section(each) is not None}
            if own != self._folder_settings:
                self._folder_settings = own
                self._reconfigure()

        if len(roots) > 1:
            self._ask_for_settings(list(roots.values()), take)
        else:
            # The settings of a lone folder are those of the window.
            take([])

    def _ask_for_settings(self, scopes: Sequence[str | None], take: Callable[[Sequence[object]], None]) -> None:
        def answered(reply: Future[Sequence[object]]) -> None:
            if not reply.cancelled() and reply.exception() is None and reply.result():
                take(reply.result())

        if self.client.answers_for_settings:
            question = types.ConfigurationParams([types.ConfigurationItem(scope, SECTION) for scope in scopes])
            self._server.workspace_configuration(question).add_done_callback(answered)

    def _reconfigure(self) -> None:
        self._configuration = Configuration(self._home, self._settings, self._folder_settings)
        self._worker.change(self._configuration.apply)
        self._overview.configure(self._configuration, self._roots())
        self._publisher.set_editor_mistakes(self._configuration.mistakes)
        self._publisher.repeat(self._documents.snapshot().values())
        self._scheduler.invalidate()

    def _refresh_hints(self) -> None:
        if self._shows_hints and self.client.refreshes_hints:
            self._server.workspace_inlay_hint_refresh(None)

    # Requests

    async def hover(self, uri: str, position: types.Position) -> types.Hover | None:
        self._in_use(uri)
        document = self._documents.find(uri)
        view = self._scheduler.last_view(document) if document else None
        if view is not None and not view.is_explained:
            view = await self._scheduler.explained_view(uri)
        buffer = document.buffer(uri) if document else None
        if view is None or buffer is None:
            return None
        with self._scheduler.pause:
            return view.hover(buffer, position, markdown=self.client.shows_markdown)

    async def hints(self, uri: str, within: types.Range) -> Sequence[types.InlayHint]:
        self._shows_hints = True
        self._in_use(uri)
        view = await self._scheduler.fresh_view(uri)
        kinds = self._configuration.options(view.document.path).hints if view else ()
        if kinds and view and not view.can_hint:
            view = await self._scheduler.explained_view(uri)
        return view.hints(uri, within, kinds) if view else []

    async def code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        """Actions that hold for the text as it is when they are sent. There are none once the document is edited."""
        uri = params.text_document.uri
        self._in_use(uri)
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

    async def project_status(self) -> Json:
        await self._scheduler.settled()
        return self._publisher.status(is_busy=False)

    async def gradient_map(self, uri: str) -> Json:
        document = self._documents.find(uri)
        path = document.path if document else file_path(uri)
        if path is None or not (document or os.path.isfile(path)):
            raise GradpathError(f"{uri} is neither an open document nor a file.")
        return await self._on_latest_text(partial(commands.gradient_map, self._worker.project, path))

    async def why(self, log: str) -> Sequence[Json]:
        return await self._on_latest_text(partial(commands.causes, self._worker.project, log))

    async def _on_latest_text(self, job: Callable[[Locator, Callable[[], bool]], T]) -> T:
        """Run a job on the worker, and again if an edit cancels it."""

        def attempt(snapshot: Snapshot) -> T:
            return job(self._worker.catch_up(snapshot, None), self._scheduler.outdates(snapshot))

        while True:
            with suppress(Cancelled):
                return await self._worker.run(attempt, self._scheduler.snapshot())
