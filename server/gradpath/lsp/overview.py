"""The project beyond the open documents: which closed files are checked, and the status of the whole."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from gradpath.lsp import background
from gradpath.lsp.configuration import Configuration
from gradpath.lsp.options import Scope
from gradpath.lsp.progress import Progress
from gradpath.lsp.publisher import Publisher
from gradpath.lsp.view import View
from gradpath.lsp.worker import Snapshot, Worker
from gradpath.results import Cancelled

# Work that ends sooner is not announced, or the status would flicker at every keystroke.
_BUSY_AFTER = 0.7


class Overview:
    """Everything here runs on the main thread."""

    def __init__(
        self, worker: Worker, publisher: Publisher, progress: Progress, on_read: Callable[[Collection[Path]], None]
    ) -> None:
        self._worker = worker
        self._publisher = publisher
        self._progress = progress
        self._on_read = on_read
        self._configuration = Configuration(Path(), None, {})
        self._whole_folders: list[Path] = []
        self._timer: asyncio.TimerHandle | None = None
        self._is_busy = False

    def configure(self, configuration: Configuration, roots: Sequence[Path]) -> None:
        whole = list(filter(configuration.wants_all_of, roots))
        if set(whole) - set(self._whole_folders):
            self._progress.start()
        self._configuration, self._whole_folders = configuration, whole

    def work_begins(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(_BUSY_AFTER, self._become_busy)

    def show(self, view: View) -> None:
        self._publisher.publish(view)
        self._on_read(view.inputs)
        if self._is_busy:
            self._publisher.publish_status(is_busy=True)

    def has_closed_files(self, views: Collection[View]) -> bool:
        return bool(self._whole_folders or self._run_with(views))

    async def complete(self, snapshot: Snapshot, views: Collection[View], is_outdated: Callable[[], bool]) -> bool:
        """Check the closed files that are in scope, those near the open ones first. False if that was interrupted."""
        shown = {view.document.path for view in views}
        with suppress(Cancelled):
            shown |= await self._check(snapshot, self._run_with(views), is_outdated)
            if self._whole_folders:
                wanted = self._configuration.wants_all_of
                everything = await self._worker.run(background.workspace_files, self._worker, snapshot, wanted)
                shown |= await self._check(snapshot, everything - shown, is_outdated)
            self._finish(shown)
            return True
        return False

    def _run_with(self, views: Collection[View]) -> set[Path]:
        wide = (view for view in views if self._configuration.options(view.document.path).scope is not Scope.OPEN_FILES)
        return {path for view in wide for path in view.inputs} - {view.document.path for view in views}

    async def _check(self, snapshot: Snapshot, paths: set[Path], is_outdated: Callable[[], bool]) -> set[Path]:
        files = background.ClosedFiles()
        if paths:
            loop = asyncio.get_running_loop()

            def progress(done: int, total: int) -> None:
                loop.call_soon_threadsafe(self._report, done, total)

            files = await self._worker.run_when_free(
                lambda is_wanted: background.check(
                    self._worker, snapshot, paths, lambda: is_outdated() or is_wanted(), progress
                )
            )
        if is_outdated():
            raise Cancelled
        self._publisher.publish_closed(files)
        self._on_read(files.inputs)
        return set(files.statuses)

    def _become_busy(self) -> None:
        self._is_busy = True
        self._publisher.publish_status(is_busy=True)

    def _report(self, done: int, total: int) -> None:
        if self._is_busy:
            self._progress.start()
        self._progress.report(done, total)

    def _finish(self, shown: Collection[Path]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_busy = None, False
        self._progress.finish()
        self._publisher.keep_only(shown)
        self._publisher.publish_status(is_busy=False)
