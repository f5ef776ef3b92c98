"""The contents of files: what was read from the disk, under what the editor has not saved."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from gradpath.syntax import Source
from gradpath.workspace import disk, importers
from gradpath.workspace.disk import Content
from gradpath.workspace.files import SourceCache
from gradpath.workspace.importers import Imports


class Texts:
    """Paths are absolute. A file is read once, and believed until it is forgotten."""

    def __init__(self, buffers: dict[Path, Content], trials: frozenset[Path] = frozenset()) -> None:
        self.buffers = buffers
        self.trials = trials
        """The buffers that hold an edit which is only being tried."""
        self.sources = SourceCache()
        self.asked_for: set[Path] = set()
        self.saved_imports: dict[Path, Imports] = {}
        self._saved: dict[Path, Content] = {}
        self._buffer_imports: dict[Path, tuple[Content, Imports]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        """Without the caches."""
        return Texts, (self.buffers, self.trials)

    def for_trial(self, paths: Iterable[Path]) -> Texts:
        """A copy with buffers of its own, which shares the caches."""
        copy = object.__new__(Texts)
        vars(copy).update(vars(self))
        copy.buffers, copy._buffer_imports = dict(self.buffers), dict(self._buffer_imports)
        copy.trials = self.trials.union(paths)
        return copy

    def content(self, path: Path) -> Content:
        saved = self._saved
        content = self.buffers.get(path) or saved.get(path)
        if content is None:
            self.asked_for.add(path)
            content = saved[path] = disk.read(path)
        return content

    def parsed(self, path: Path, content: Content, is_current: bool = True) -> Source:
        return self.sources.get(path, content, is_trial=path in self.trials or not is_current)

    def scanned(self, path: Path) -> Imports:
        if content := self.buffers.get(path):
            known = self._buffer_imports.get(path)
            if known is None or known[0] is not content:
                known = self._buffer_imports[path] = (content, importers.scan(content.text))
            return known[1]
        table = self.saved_imports
        if path not in table:
            # The text is not kept: most indexed files are never analysed.
            table[path] = importers.scan((self._saved.get(path) or disk.read(path)).text)
        return table[path]

    def close(self, path: Path) -> None:
        self.buffers.pop(path, None)
        self._buffer_imports.pop(path, None)

    def forget(self, paths: Iterable[Path]) -> None:
        # New tables, so that a read in progress on another thread puts its outdated result in the old ones.
        saved, imports = self._saved.copy(), self.saved_imports.copy()
        for path in paths:
            saved.pop(path, None)
            imports.pop(path, None)
        self._saved, self.saved_imports = saved, imports

    def forget_under(self, path: Path | None) -> None:
        """With None, everything. The trees of files that are gone are dropped too."""
        changed = [file for file in {*self._saved, *self.saved_imports} if path is None or file.is_relative_to(path)]
        self.forget(changed)
        for file in changed if path is None else {path, *changed}:
            if file not in self.buffers and not os.path.exists(file):
                self.sources.forget(file)
