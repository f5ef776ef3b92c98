"""Runs entry points on several cores, once there are enough of them to pay for the processes."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from gradpath.analysis.runs import Entry, Outcome, run_entry
from gradpath.workspace import Workspace

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

_ENTRIES_PER_PROCESS = 6
_workspace: list[Workspace] = []


def _outcome(entry: Entry) -> Outcome:
    return run_entry(_workspace[0], entry).outcome


def _start(workspace: Workspace) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    _workspace.append(workspace)


class Pool:
    def __init__(self, workspace: Workspace, jobs: int) -> None:
        self._workspace, self._jobs = workspace, jobs
        self._executor: ProcessPoolExecutor | None = None

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    def outcomes(self, entries: Sequence[Entry], cancelled: Callable[[], bool] | None) -> Iterator[Outcome]:
        """In the order of `entries`."""
        processes = min(self._jobs, len(entries) // _ENTRIES_PER_PROCESS)
        if self._executor is None and processes > 1:
            import multiprocessing
            from concurrent.futures import ProcessPoolExecutor

            # Forking is unsafe here, as the analysis runs on a thread of its own.
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(processes, context, _start, (self._workspace,))
        if self._executor is not None:
            return self._executor.map(_outcome, entries)
        return (run_entry(self._workspace, entry, cancelled=cancelled).outcome for entry in entries)
