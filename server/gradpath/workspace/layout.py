"""Which files there are, and which of them can import one another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gradpath.workspace import discovery
from gradpath.workspace.files import Folders
from gradpath.workspace.importers import ImportGraph, Imports
from gradpath.workspace.resolution import Resolver
from gradpath.workspace.settings import Choices, SettingsFinder
from gradpath.workspace.texts import Texts

MAX_INDEXED_FILES = 20_000
"""Per workspace folder, shallowest first. People open their home folder."""


class Layout:
    """Everything that follows from which files exist and from the settings. It is replaced whole, never repaired."""

    def __init__(self, roots: Sequence[Path], unsaved: Iterable[Path], general: Choices, own: Mapping[Path, Choices]):
        self._roots = roots
        self.folders = Folders(unsaved)
        self.settings = SettingsFinder(self.folders, general, own)
        self.resolver = Resolver(roots, self.folders, self.settings)
        self.graph = ImportGraph(self.resolver)
        self.answers: dict[tuple[object, ...], Any] = {}
        self._indexed: dict[Path, list[Path]] = {}
        self._scanned: tuple[object, list[tuple[Path, Imports]]] = (None, [])
        """The imports of the project's files, after the state of the texts that they are for."""

    def _files_under(self, folder: Path) -> list[Path]:
        if folder not in self._indexed:
            files = discovery.walk(folder, self.folders, self.settings.lenient)
            self._indexed[folder] = list(islice(files, MAX_INDEXED_FILES))
        return self._indexed[folder]

    def root_files(self) -> list[Path]:
        return list(chain.from_iterable(map(self._files_under, self._roots)))

    def project_files(self) -> list[Path]:
        """A root may be a subfolder of its project. A home folder under version control is no project."""
        around = (self.resolver.project_folder(root) for root in self._roots)
        projects = [each for each in around if each and each not in self._roots and each != Path.home()]
        return [*self.root_files(), *chain.from_iterable(map(self._files_under, projects))]

    def files_around(self, path: Path) -> list[Path]:
        """For a file outside the roots: those of its project, or else of its folder."""
        if any(path.is_relative_to(root) for root in self._roots):
            return []
        if project := self.resolver.project_folder(path.parent):
            return self._files_under(project)
        return [path.parent / name for name in self.folders[path.parent].files if name.endswith(discovery.SUFFIXES)]

    def scanned(self, texts: Texts, others: list[Path], unsaved: list[Path]) -> list[tuple[Path, Imports]]:
        """The project's files and these, each with its import statements."""
        # Most edits leave the imports alone, and a large project must not be listed at each keystroke.
        state = texts.saved_imports, others, [(file, texts.scanned(file)) for file in unsaved]
        known, files = self._scanned
        if known != state:
            files = [(file, texts.scanned(file)) for file in dict.fromkeys((*self.project_files(), *others, *unsaved))]
            self._scanned = state, files
        return files
