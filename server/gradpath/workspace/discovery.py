"""Finds the Python files and notebooks under a folder."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gradpath.workspace import disk
from gradpath.workspace.disk import Listing
from gradpath.workspace.files import Folders
from gradpath.workspace.git import IgnoreFile, Repository, is_repository
from gradpath.workspace.settings import Settings

SUFFIXES = (".py", ".ipynb")
LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SKIPPED_FOLDERS = LIBRARY_FOLDERS | {"__pycache__", "__pypackages__", "__MACOSX", "node_modules"}


@dataclass(frozen=True)
class _Ignores:
    """What git leaves out in one folder."""

    repository: Repository | None = None
    files: tuple[IgnoreFile, ...] = ()
    everything: bool = False
    """The folder is itself ignored, and was entered for the tracked files in it."""

    def match(self, path: Path, *, is_folder: bool) -> bool:
        verdicts = (file.verdict(path, is_folder=is_folder) for file in reversed(self.files))
        return self.everything or next((verdict for verdict in verdicts if verdict is not None), False)

    def hide(self, path: Path, *, is_folder: bool = False) -> bool:
        return self.match(path, is_folder=is_folder) and not (self.repository and self.repository.tracks(path))

    def below(self, folder: Path) -> _Ignores:
        return replace(self, everything=True) if self.match(folder, is_folder=True) else self

    def with_own(self, folder: Path, listing: Listing) -> _Ignores:
        ignores, files = self, [folder / ".gitignore"] if ".gitignore" in listing.files else []
        if is_repository(listing):
            repository = Repository(folder)
            ignores, files = _Ignores(repository), [repository.excludes, *files]
        lines = [line for file in files for line in disk.read_small_text(file).splitlines()]
        return replace(ignores, files=(*ignores.files, IgnoreFile(folder, lines))) if lines else ignores


def is_code(path: Path) -> bool:
    return path.suffix in SUFFIXES


def is_environment(listing: Listing) -> bool:
    """By its contents: `env` and `envs` are usually code in an RL project."""
    return "pyvenv.cfg" in listing.files or "conda-meta" in listing.folders


def walk(
    top: Path, folders: Folders, settings: Callable[[Path], Settings], suffixes: tuple[str, ...] = SUFFIXES
) -> Iterator[Path]:
    """The files under `top`, shallowest first, and any folder that cannot be listed, so that it is reported.

    Links come last and each real file comes once, so a file goes by its own name if it has one under `top`.
    """
    overrules_excludes = settings(top).excludes(top, is_folder=True)
    seen: set[str] = set()
    pending = deque([(top, os.path.realpath(top), _inherited_ignores(top, folders))])
    linked_folders: deque[tuple[Path, str, _Ignores]] = deque()
    linked_files: list[Path] = []
    while pending or linked_folders:
        folder, real, ignores = (pending or linked_folders).popleft()
        if real in seen:
            continue
        seen.add(real)
        listing = folders[folder]
        if listing.error and folder != top:
            yield folder
        if folder != top and is_environment(listing):
            continue
        ignores = ignores.with_own(folder, listing)
        excludes = (Settings() if overrules_excludes else settings(folder)).excludes
        for name in sorted(name for name in listing.files if name.endswith(suffixes) and not name.startswith(".")):
            path = folder / name
            if ignores.hide(path) or excludes(path):
                continue
            if name in listing.links:
                linked_files.append(path)
            else:
                seen.add(os.path.join(real, name))
                yield path
        for name in sorted(listing.folders - _SKIPPED_FOLDERS):
            path = folder / name
            if name.startswith(".") or ignores.hide(path, is_folder=True) or excludes(path, is_folder=True):
                continue
            if name not in listing.links:
                pending.append((path, os.path.join(real, name), ignores.below(path)))
            elif not Path(real).is_relative_to(target := os.path.realpath(path)):
                linked_folders.append((path, target, ignores.below(path)))
    for path in linked_files:
        if (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            yield path


def _inherited_ignores(top: Path, folders: Folders) -> _Ignores:
    """The patterns above `top` in its repository. If they ignore `top` itself, asking for it overrules them."""
    chain = [top, *top.parents]
    depth = next((depth for depth, folder in enumerate(chain) if is_repository(folders[folder])), 0)
    ignores = _Ignores()
    for parent, child in zip(chain[depth:0:-1], reversed(chain[:depth]), strict=True):
        ignores = ignores.with_own(parent, folders[parent])
        if ignores.match(child, is_folder=True):
            ignores = _Ignores()
    return ignores
