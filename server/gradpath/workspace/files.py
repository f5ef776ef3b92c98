"""What is known of the disk, and of the sources parsed from it."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from gradpath.syntax import Problem, Source
from gradpath.workspace import disk
from gradpath.workspace.disk import Content, Listing

MAX_CACHED_CHARACTERS = 3_000_000
"""The text whose trees stay in memory. A tree takes 20 to 40 bytes for each character."""


class Folders:
    """Folder listings, each read once, in which a buffer that was never saved counts as a file."""

    def __init__(self, unsaved: Iterable[Path] = ()) -> None:
        self._listings: dict[Path, Listing] = {}
        self._unsaved_files: dict[Path, set[str]] = {}
        self._unsaved_folders: dict[Path, set[str]] = {}
        for path in unsaved:
            self._unsaved_files.setdefault(path.parent, set()).add(path.name)
            for folder in path.parents[:-1]:
                self._unsaved_folders.setdefault(folder.parent, set()).add(folder.name)

    def __getitem__(self, folder: Path) -> Listing:
        listing = self._listings.get(folder)
        if listing is None:
            listing = disk.list_folder(folder)
            if folder in self._unsaved_files or folder in self._unsaved_folders:
                listing = replace(
                    listing,
                    files=listing.files.union(self._unsaved_files.get(folder, ())),
                    folders=listing.folders.union(self._unsaved_folders.get(folder, ())),
                    error=None,
                )
            self._listings[folder] = listing
        return listing

    def has_listed(self, path: Path) -> bool:
        """Whether a file is in a listing that has been read. If not, even its folder may be new."""
        return path.parent in self._listings and self.has_file(path)

    def has_file(self, path: Path) -> bool:
        return path.name in self[path.parent].files


class SourceCache:
    """Parses each content once. A source stays the same object for as long as anybody holds it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alive: WeakValueDictionary[tuple[Path, Content], Source] = WeakValueDictionary()
        self._recent: OrderedDict[tuple[Path, bool], tuple[Content, Source]] = OrderedDict()
        self._problems: dict[Path, tuple[Content, tuple[Problem, ...]]] = {}
        self._size = 0

    def get(self, path: Path, content: Content, *, is_trial: bool) -> Source:
        """A path keeps two trees at most: its own, and that of the latest edit that was tried on a copy."""
        slot = (path, is_trial)
        with self._lock:
            held = self._recent.get(slot)
            if held is not None and held[0] is content:
                self._recent.move_to_end(slot)
                return held[1]
            source = self._alive.get((path, content))
        source = source or content.parse(path)
        with self._lock:
            source = self._alive.setdefault((path, content), source)
            self._drop(slot)
            self._recent[slot] = (content, source)
            self._problems[path] = (content, source.problems)
            self._size += len(source.text)
            while self._size > MAX_CACHED_CHARACTERS and len(self._recent) > 1:
                self._drop(next(iter(self._recent)))
        return source

    def problems(self, path: Path, content: Content) -> tuple[Problem, ...] | None:
        known = self._problems.get(path)
        return known[1] if known and known[0] == content else None

    def forget(self, path: Path) -> None:
        with self._lock:
            self._problems.pop(path, None)
            self._drop((path, False))
            self._drop((path, True))

    def _drop(self, slot: tuple[Path, bool]) -> None:
        if held := self._recent.pop(slot, None):
            self._size -= len(held[1].text)
