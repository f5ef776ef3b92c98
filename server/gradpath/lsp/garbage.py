"""Moves garbage collection to the moments when no one is waiting.

A collection stops every thread. An analysis leaves tens of thousands of objects in cycles, so on Python's own schedule
each one would end in a pause longer than a hover may take.
"""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
# Python still collects by itself after this many new objects, which bounds memory when the work never pauses.
# That is about 30 analyses of a typical script, and few people type that long without a break.
_MOST_NEW_OBJECTS = 1_000_000
_GROWTH_BEFORE_FULL = 1.5


class Collector:
    def __init__(self) -> None:
        # The modules that are loaded by now live for ever.
        gc.freeze()
        gc.set_threshold(_MOST_NEW_OBJECTS, 2, 2)
        self._live_blocks = sys.getallocatedblocks()
        self._jobs = 0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """Collect only once this and all other work has been over for a while."""
        self._jobs += 1
        if self._timer:
            self._timer.cancel()
        try:
            yield
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._collect)

    def _collect(self) -> None:
        gc.collect(0)
        if sys.getallocatedblocks() > _GROWTH_BEFORE_FULL * self._live_blocks:
            gc.collect()
            self._live_blocks = sys.getallocatedblocks()
