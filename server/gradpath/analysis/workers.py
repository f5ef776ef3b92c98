"""Runs entry points on several cores, once there is enough work to pay for the processes."""

from __future__ import annotations

import gc
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gradpath.analysis.runs import Entry, Outcome, outcome_of
from gradpath.workspace import Workspace

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

_SECONDS_ALONE = 2.0
"""Until then the entry points run here. That also parses the files that most of them share, for a fork to inherit."""
_ENTRIES_PER_PROCESS = 2
_workspace: list[Workspace] = []


def _outcome(entry: Entry) -> Outcome:
    return outcome_of(_workspace[0], entry)


def _start(workspace: Workspace, most_new_objects: int) -> None:
    gc.freeze()  # A collection would copy the pages that a fork shares with its parent.
    gc.set_threshold(most_new_objects)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    _workspace.append(workspace)


def _can_fork() -> bool:
    """Besides the analysis there is only the thread that waits for it, and that one holds no lock."""
    return sys.platform == "linux" and threading.active_count() <= 2


class Pool:
    def __init__(self, workspace: Workspace, jobs: int) -> None:
        self._workspace, self._jobs = workspace, jobs
        self._executor: ProcessPoolExecutor | None = None
        self._spent = 0.0

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)

    def outcomes(self, entries: Sequence[Entry], cancelled: Callable[[], bool] | None) -> Iterator[Outcome]:
        """In the order of `entries`."""
        for done, entry in enumerate(entries):
            processes = min(self._jobs, (len(entries) - done) // _ENTRIES_PER_PROCESS)
            if self._executor is not None or (processes > 1 and self._spent > _SECONDS_ALONE):
                yield from map(self._adopted, self._in_parallel(entries[done:], processes))
                return
            started = time.process_time()
            outcome = outcome_of(self._workspace, entry, cancelled)
            self._spent += time.process_time() - started
            yield outcome

    def _adopted(self, outcome: Outcome) -> Outcome:
        """Ask here what another process asked, and drop its copies of the texts."""
        own = {asked: asked.put_to(self._workspace) for asked in outcome.answers}
        if own == outcome.answers:
            return replace(outcome, answers=own)
        return outcome_of(self._workspace, outcome.entry)  # A file has changed meanwhile.

    def _in_parallel(self, entries: Sequence[Entry], processes: int) -> Iterator[Outcome]:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        if self._executor is None:
            context = multiprocessing.get_context("fork" if _can_fork() else "spawn")
            share_of_garbage = gc.get_threshold()[0] // processes
            self._executor = ProcessPoolExecutor(processes, context, _start, (self._workspace, share_of_garbage))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
            return self._executor.map(_outcome, entries)
