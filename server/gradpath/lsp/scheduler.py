"""Decides what is analysed next. Everything here runs on the main thread."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gradpath.lsp.documents import Document, Documents
from gradpath.lsp.overview import Overview
from gradpath.lsp.view import View
from gradpath.lsp.worker import Snapshot, Worker, log

_PREVIEW_AFTER = 0.7
# The check of closed files cannot be cancelled at every point, so it must not begin between two keystrokes.
_PAUSE_IN_TYPING = 0.25


class Scheduler:
    """Keeps a view of each open document and, once those are fresh, the overview of the other files.

    Any change makes every view stale, because the project knows best what an edit left untouched and reuses it.
    """

    def __init__(self, documents: Documents, worker: Worker, overview: Overview, on_fresh: Callable[[], None]) -> None:
        self._generation = 0
        self._documents = documents
        self._worker = worker
        self._overview = overview
        self._on_fresh = on_fresh
        self._settled = -1
        self._views: dict[str, View] = {}
        self._last_wanted: dict[str, None] = {}
        self._start_at = self._rest_at = 0.0
        self._progress = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self.pause = threading.Lock()
        """Whoever holds it has the processor: an analysis waits for it at its next test for changes."""

    def snapshot(self) -> Snapshot:
        return Snapshot(self._generation, self._documents.snapshot())

    def outdates(self, snapshot: Snapshot) -> Callable[[], bool]:
        """A test, for any thread, of whether something has changed since the snapshot."""

        def is_outdated() -> bool:
            with self.pause:
                return self._generation != snapshot.generation

        return is_outdated

    def last_view(self, document: Document) -> View | None:
        return self._views.get(document.uri)

    def invalidate(self, uri: str | None = None, *, delay: float = 0, is_typing: bool = False) -> None:
        """Drop the analysis that is running and start again, with the document at `uri` first."""
        self._generation += 1
        if uri is not None:
            self._want(uri)
        still_open = self._documents.snapshot()
        self._views = {uri: view for uri, view in self._views.items() if uri in still_open}
        self._last_wanted = dict.fromkeys(
            [*(still_open.keys() - self._last_wanted.keys()), *(uri for uri in self._last_wanted if uri in still_open)]
        )
        self._start_at = asyncio.get_running_loop().time() + delay
        self._rest_at = self._start_at + (_PAUSE_IN_TYPING if delay or is_typing else 0)
        self._overview.work_begins()
        self._wake_waiters()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    async def fresh_view(self, uri: str) -> View | None:
        """Wait until the view of a document or cell is up to date. None if it is not open."""
        while document := self._documents.find(uri):
            if self._is_fresh(document.uri):
                return self._views[document.uri]
            self._want(document.uri)
            await self._progress.wait()
        return None

    async def explained_view(self, uri: str) -> View | None:
        """A fresh view that can give hovers and hints. That takes a run if its findings did not."""
        while (view := await self.fresh_view(uri)) and not view.is_explained:
            snapshot = self.snapshot()
            is_outdated = self.outdates(snapshot)
            whole = await self._worker.run(self._worker.analyse, snapshot, view.document, is_outdated, lazily=False)
            if whole is not None and not is_outdated():
                self._views[view.document.uri] = whole
        return view

    async def settled(self) -> None:
        """Wait until everything in scope is up to date."""
        while self._settled != self._generation:
            await self._progress.wait()

    def _want(self, uri: str) -> None:
        self._last_wanted.pop(uri, None)
        self._last_wanted[uri] = None

    def _is_fresh(self, uri: str) -> bool:
        return uri in self._views and self._views[uri].generation == self._generation

    def _wake_waiters(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()

    async def _catch_up(self) -> None:
        clock, announced = asyncio.get_running_loop().time, -1
        while self._settled != self._generation:
            uri = next((uri for uri in reversed(self._last_wanted) if not self._is_fresh(uri)), None)
            if uri is None and announced != self._generation:
                announced = self._generation
                self._on_fresh()
            is_rest = uri is None and self._overview.has_closed_files(self._views.values())
            if (wait := (self._rest_at if is_rest else self._start_at) - clock()) > 0:
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._progress.wait(), wait)
            elif uri is not None:
                await self._analyse(uri)
            else:
                await self._complete()

    async def _complete(self) -> None:
        snapshot = self.snapshot()
        try:
            is_complete = await self._overview.complete(snapshot, list(self._views.values()), self.outdates(snapshot))
        except Exception:
            log.exception("Could not show the files that are not open")
            is_complete = True
        if is_complete:
            self._settled = snapshot.generation
            self._wake_waiters()
            await self._worker.run_when_free(self._worker.project.save)

    async def _analyse(self, uri: str) -> None:
        snapshot = self.snapshot()
        is_outdated = self.outdates(snapshot)
        analyse = partial(self._worker.analyse, snapshot, snapshot.documents[uri], is_outdated)
        # In a large project, the scripts that import a newly opened file can take seconds to find and follow.
        clock = asyncio.get_running_loop().time
        deadline = clock() + _PREVIEW_AFTER
        preview = None if uri in self._views else await self._worker.run(analyse, alone=True)
        whole = asyncio.ensure_future(self._worker.run(analyse))
        await asyncio.wait([whole], timeout=max(0, deadline - clock()))
        if preview is not None and not whole.done() and not is_outdated():
            self._publish(preview)
        view = await whole
        if view is not None and not is_outdated():
            self._views[uri] = view
            self._wake_waiters()
            self._publish(view)

    def _publish(self, view: View) -> None:
        try:
            self._overview.show(view)
        except Exception:
            log.exception("Could not publish the diagnostics of %s", view.document.uri)
