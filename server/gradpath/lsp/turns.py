"""How the main thread and the worker take turns at the interpreter lock."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Reading and answering one message passes the lock between threads about ten times. While an analysis runs, each
# pass waits for this interval, which is 5 ms by default.
_SHORT = 0.0005
_LONG = 0.05


def keep_short() -> None:
    sys.setswitchinterval(_SHORT)


@contextmanager
def ahead_of_analysis() -> Iterator[None]:
    """Let work that the user waits for have the lock to itself."""
    sys.setswitchinterval(_LONG)
    try:
        yield
    finally:
        keep_short()
