"""Fits CPython's stack and garbage collector to the interpreter."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

_Result = TypeVar("_Result")
_RECURSION_LIMIT = 30_000
_STACK_BYTES = 512 * 1024 * 1024 if sys.platform != "win32" else 255 * 1024 * 1024
_deep = threading.local()


def _in_large_frame(action: Callable[[], _Result]) -> _Result:
    return action()


# CPython keeps frames in 16 KiB chunks, which it maps and unmaps each time a recursion crosses from one to the next.
# A frame of just over 1 MiB gets a chunk of 2 MiB, and the calls below it fit in the rest.
_in_large_frame.__code__ = _in_large_frame.__code__.replace(co_stacksize=(1 << 17) + 1)


def with_deep_stack(action: Callable[[], _Result]) -> _Result:
    """Run on a thread whose stack is large enough for the interpreter's recursion."""
    if getattr(_deep, "active", False):
        return action()
    results: list[_Result] = []
    errors: list[BaseException] = []

    def target() -> None:
        _deep.active = True
        try:
            results.append(_in_large_frame(action))
        except BaseException as error:  # Handed to the caller below.
            errors.append(error)

    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    previous = threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=copy_context().run, args=(target,), daemon=True)
    thread.start()
    threading.stack_size(previous)
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]


@contextmanager
def without_collecting() -> Iterator[None]:
    """Nearly everything that a parse or a run allocates lives until its end, so collecting meanwhile is wasted."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
