"""The one thread that uses the project."""

from __future__ import annotations

import asyncio
import logging
import platform
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import ParamSpec, TypeVar

from gradpath import __version__, analysis  # noqa: F401  (loaded now, for the collector to set aside)
from gradpath.api import Project
from gradpath.lsp.documents import Document
from gradpath.lsp.garbage import Collector
from gradpath.lsp.locator import Locator
from gradpath.lsp.status import Mistake
from gradpath.lsp.view import View
from gradpath.results import Cancelled, GradpathError, Report
from gradpath.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")

# The interpreter recurses as deeply as the user's program, and some platforms give a thread only 512 KiB.
_STACK_SIZE = 200 * 1024 * 1024
BUG = f"This is a bug in gradpath {__version__} (Python {platform.python_version()}, {sys.platform})."
FAILED = "gradpath failed. Its log has what a bug report needs."

log = logging.getLogger("gradpath")


def log_failures(report: Report) -> None:
    for failure in report.failures:
        log.error("Failed on %s (%s). %s\n%s", failure.path, failure.entry, BUG, failure.traceback)


@dataclass(frozen=True)
class Snapshot:
    """The editor at one moment. The generation grows with every change that could alter a finding."""

    generation: int
    documents: Mapping[str, Document]


class Worker:
    def __init__(self, workspace: Workspace, encoding: str) -> None:
        self.project = Project(workspace, cache=True)
        self._encoding = encoding
        self._applied: dict[Path, Document] = {}
        self._changes: SimpleQueue[Callable[[Workspace], None]] = SimpleQueue()
        self._collector = Collector()
        self._submitted = 0
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="gradpath-worker")
        usual = threading.stack_size(_STACK_SIZE)
        self._executor.submit(lambda: None)
        threading.stack_size(usual)

    def change(self, change: Callable[[Workspace], None]) -> None:
        """Have a change made to the workspace before the next job."""
        self._changes.put(change)

    async def run(self, job: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Run a job after those before it. One that is cancelled before its turn never starts."""
        self._submitted += 1
        with self._collector.postponed():
            return await asyncio.wrap_future(self._executor.submit(job, *arguments, **keywords))

    async def run_when_free(self, job: Callable[[Callable[[], bool]], T]) -> T:
        """Run a job that no one waits for. It is given a test of whether another job wants the thread."""
        own_number = self._submitted + 1
        return await self.run(job, lambda: self._submitted != own_number)

    def catch_up(self, snapshot: Snapshot, document: Document | None) -> Locator:
        """Make the workspace match the editor. Every job starts with this."""
        workspace = self.project.workspace
        while not self._changes.empty():
            self._changes.get()(workspace)
        # Where two URIs name one file, the document being asked about supplies the text.
        wanted = {other.path: other for other in (*snapshot.documents.values(), document) if other}
        for path in self._applied.keys() - wanted.keys():
            workspace.close(path)
        for path, other in wanted.items():
            if self._applied.get(path) is other:
                continue
            if other.is_notebook:
                workspace.set_cells(path, [buffer.text.content for buffer in other.buffers])
            else:
                workspace.set_text(path, other.buffers[0].text.content)
        self._applied = wanted
        return Locator(workspace, wanted, self._encoding)

    def analyse(
        self,
        snapshot: Snapshot,
        document: Document,
        cancelled: Callable[[], bool],
        *,
        alone: bool = False,
        lazily: bool = True,
    ) -> View | None:
        """The view of a document, or None if the analysis was cancelled."""
        try:
            locator = self.catch_up(snapshot, document)
            workspace = self.project.workspace
            # People step into libraries to read them, and findings there are not theirs to mend.
            if not document.buffers or not workspace.is_user_code(document.path):
                return View(document, snapshot.generation)
            workspace.settings(document.path)
            result = self.project.check([document.path], explain=True, lazily=lazily, alone=alone, cancelled=cancelled)
            # Every view has one analysis of this kind, and the others would log the same failures.
            if lazily and not alone:
                log_failures(result.report)
            # This loads the code that explains, so that the first hover does not have to.
            result.hints(document.path, ())
            inputs = result.files_read | _read_without_a_run(workspace, document.path)
            return View.of(document, snapshot.generation, result, inputs, locator)
        except Cancelled:
            return None
        except GradpathError as error:
            mistake = Mistake(str(error), self.project.workspace.settings_file(document.path))
            return View.failed(document, snapshot.generation, str(error), mistake)
        except Exception:
            if alone:
                return None
            log.exception("Failed on %s. %s", document.path, BUG)
            return View.failed(document, snapshot.generation, FAILED)


def _read_without_a_run(workspace: Workspace, path: Path) -> set[Path]:
    """A file, its settings and all that it imports. A module that no script uses may have no run of its own."""
    found, pending = {path}, [path]
    while pending:
        new = set(workspace.imports(pending.pop())) - found
        found |= new
        pending += new
    settings_file = workspace.settings_file(path)
    return found | {settings_file} if settings_file else found
