"""Keeps the processes that a test or a benchmark starts away from the user's own cache."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HOME = "XDG_CACHE_HOME"


@contextmanager
def empty_cache() -> Iterator[Path]:
    before = os.environ.get(_HOME, "")
    with tempfile.TemporaryDirectory(prefix="gradpath-cache-", ignore_cleanup_errors=True) as home:
        os.environ[_HOME] = home
        try:
            yield Path(home, "gradpath")
        finally:
            os.environ[_HOME] = before
