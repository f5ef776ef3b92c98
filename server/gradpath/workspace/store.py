"""Plain data in the user's cache folder. Whatever goes wrong there, the caller only finds nothing."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gradpath.workspace import disk

MAX_SHARD_BYTES = 1 << 20
"""For each of 256 subfolders, so that a write has only its own to look through."""
_LEAST_COUNTED_BYTES = 1 << 14
_MAX_UNPACKED_BYTES = 1 << 27
_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("libcst", "pathspec", "yaml")
"""Those that have a say in a result."""


def user_store() -> Store | None:
    """None if the user has no cache folder."""
    from platformdirs import user_cache_dir

    folder = Path(user_cache_dir("gradpath", appauthor=False))
    return Store(folder) if folder.is_absolute() else None


@cache
def _version() -> str:
    """Differs for any two builds that could differ in a result: an editable install keeps its version number."""
    parts = [sys.version.encode()]
    for folder, folders, files in os.walk(_PACKAGE):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(files):
            with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
                parts += (os.fsencode(file.name), file.read())
    for spec in map(find_spec, _LIBRARIES):
        with suppress(OSError):
            parts.append(f"{os.stat(spec.origin).st_mtime_ns if spec and spec.origin else ''}".encode())
    return disk.digest(b"\0".join(parts))


class Store:
    """JSON values by JSON keys, one file each. Any number of processes may share a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, key: object) -> Path:
        name = disk.digest(json.dumps([_version(), key]).encode())
        return self._folder / name[:2] / name

    def get(self, key: object) -> Any:
        """None if there is nothing, or nothing whole: zlib has a checksum."""
        file, unpacker = self._file(key), zlib.decompressobj()
        with suppress(zlib.error, ValueError, TypeError, RecursionError):
            name, value = json.loads(unpacker.decompress(disk.read_data(file), _MAX_UNPACKED_BYTES))
            if unpacker.eof and name == file.name:
                with suppress(OSError):
                    os.utime(file)
                return value
        return None

    def put(self, key: object, value: object) -> None:
        file = self._file(key)
        data = zlib.compress(json.dumps([file.name, value], separators=(",", ":")).encode(), 1)
        if len(data) <= MAX_SHARD_BYTES:
            with suppress(OSError):
                # It holds parts of the user's code.
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                file.parent.mkdir(exist_ok=True)
                _make_room(file.parent, len(data))
                handle, temporary = tempfile.mkstemp(dir=file.parent)
                with open(handle, "wb") as stream:
                    stream.write(data)
                os.replace(temporary, file)


def _make_room(shard: Path, size: int) -> None:
    """Remove the files that were used longest ago, among them any that a killed process left."""
    with os.scandir(shard) as entries:
        newest_first = sorted(entries, key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns, reverse=True)
    for entry in newest_first:
        size += max(entry.stat(follow_symlinks=False).st_size, _LEAST_COUNTED_BYTES)
        if size > MAX_SHARD_BYTES:
            with suppress(OSError):
                os.unlink(entry)
