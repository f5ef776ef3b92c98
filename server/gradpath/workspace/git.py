"""What git ignores and what it tracks, read from its files.

Git itself is never started: a repository's own configuration can make it run any program.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradpath.workspace import disk
from gradpath.workspace.disk import Listing

_TRAILING_SPACES = re.compile(r"(?<!\\) +$")
_USES_SHA256 = re.compile(r"^\s*objectformat\s*=\s*sha256", re.MULTILINE | re.IGNORECASE)
_INDEX_HEADER = struct.Struct(">4sII")
_STAT_BYTES = 40
_HAS_EXTENDED_FLAGS = 0x40


def is_repository(listing: Listing) -> bool:
    return ".git" in listing.folders or ".git" in listing.files


def repository_of(folder: Path) -> Path | None:
    """The top of the work tree that holds a folder."""
    return next((top for top in (folder, *folder.parents) if os.path.exists(top / ".git")), None)


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    is_anchored: bool
    folders_only: bool


class IgnoreFile:
    """The patterns that hold below one folder.

    Git asks about each entry on its way down, and a pattern speaks of that entry alone. So `!*/` lets the search into
    every folder without taking back any file there. pathspec's own verdict also counts a match with a folder above.
    """

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        self._depth = len(folder.parts)
        self._rules = [rule for line in lines if (rule := _rule(line))]

    def verdict(self, path: Path, *, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches ignores the path. None if there is none."""
        relative = "/".join(path.parts[self._depth :])
        for rule in reversed(self._rules):
            match = rule.pattern.search(relative if rule.is_anchored else path.name)
            # A group in pathspec's expressions marks the slash after a folder above.
            if match and match.lastgroup is None and (is_folder or not rule.folders_only):
                return rule.ignores
        return None


def _rule(line: str) -> _Rule | None:
    line = _TRAILING_SPACES.sub("", line)
    body = line.removeprefix("!").removesuffix("/")
    if not body or line.startswith("#"):
        return None
    # Imported here because checking named files needs no patterns.
    from pathspec import GitIgnoreSpec, RegexPattern

    try:
        # Negated, so that a `!` or `#` at the start of the body is taken as it is.
        patterns = GitIgnoreSpec.from_lines([f"!{body}"]).patterns
    except (ValueError, re.error):
        return None
    expression = next((each.regex for each in patterns if isinstance(each, RegexPattern)), None)
    return expression and _Rule(expression, not line.startswith("!"), "/" in body, line.endswith("/"))


class Repository:
    def __init__(self, top: Path) -> None:
        self._top = top

    @cached_property
    def _store(self) -> Path:
        """`.git` or, for a submodule or a linked work tree, the folder that it names."""
        link = self._top / ".git"
        return self._top / disk.read_small_text(link).removeprefix("gitdir:").strip() if link.is_file() else link

    @cached_property
    def _shared_store(self) -> Path:
        return self._store / disk.read_small_text(self._store / "commondir").strip()

    @property
    def excludes(self) -> Path:
        return self._shared_store / "info" / "exclude"

    def tracks(self, path: Path) -> bool:
        """Whether a file is in the index, or a folder holds one that is. No pattern ignores those."""
        return path.relative_to(self._top).as_posix() in self._tracked

    @cached_property
    def _tracked(self) -> set[str]:
        hash_bytes = 32 if _USES_SHA256.search(disk.read_small_text(self._shared_store / "config")) else 20
        parts = [name for name in disk.list_folder(self._store).files if name.startswith("sharedindex.")]
        tracked: set[str] = set()
        for index in ("index", *parts):
            for name in _index_entries(disk.read_data(self._store / index), hash_bytes):
                while name and name not in tracked:
                    tracked.add(name)
                    name = name.rpartition("/")[0]
        return tracked


def _index_entries(data: bytes, hash_bytes: int) -> Iterator[str]:
    """The paths in an index of version 2, 3 or 4 (see `git help gitformat-index`), as far as it is whole."""
    try:
        signature, version, count = _INDEX_HEADER.unpack_from(data)
        if signature != b"DIRC":
            return
        start, name = _INDEX_HEADER.size, b""
        for _ in range(count):
            flags = start + _STAT_BYTES + hash_bytes
            position = flags + (4 if data[flags] & _HAS_EXTENDED_FLAGS else 2)
            dropped = len(name)
            if version >= 4:
                dropped, position = _number(data, position)
            end = data.index(b"\0", position)
            name = name[: len(name) - dropped] + data[position:end]
            yield os.fsdecode(name)
            # Before version 4, an entry is padded to a multiple of eight bytes.
            start = end + 1 if version >= 4 else start + (end - start + 8) // 8 * 8
    except (struct.error, IndexError, ValueError):
        return


def _number(data: bytes, position: int) -> tuple[int, int]:
    """A number of variable width, and the position after it."""
    value = data[position] & 0x7F
    while data[position] & 0x80:
        position += 1
        value = (value + 1) << 7 | data[position] & 0x7F
    return value, position + 1
