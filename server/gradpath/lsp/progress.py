"""The client's progress bar for the files that are checked in the background."""

from __future__ import annotations

import asyncio
import uuid

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer


class Progress:
    def __init__(self, server: LanguageServer, *, is_supported: bool) -> None:
        self._server = server
        self._is_supported = is_supported
        self._finished: asyncio.Event | None = None
        self._token: str | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        if self._is_supported and self._finished is None:
            self._finished = asyncio.Event()
            task = asyncio.create_task(self._show_until(self._finished))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def report(self, done: int, total: int) -> None:
        if self._token is not None and total:
            report = types.WorkDoneProgressReport(
                message=f"{done} of {total} entry points", percentage=100 * done // total
            )
            self._server.progress(types.ProgressParams(self._token, report))

    def finish(self) -> None:
        if self._finished is not None:
            self._finished.set()
        self._finished = self._token = None

    async def _show_until(self, finished: asyncio.Event) -> None:
        token = str(uuid.uuid4())
        try:
            await self._server.window_work_done_progress_create_async(types.WorkDoneProgressCreateParams(token))
        except JsonRpcException:
            return
        self._server.progress(types.ProgressParams(token, types.WorkDoneProgressBegin("gradpath", percentage=0)))
        if not finished.is_set():
            self._token = token
        await finished.wait()
        self._server.progress(types.ProgressParams(token, types.WorkDoneProgressEnd()))
