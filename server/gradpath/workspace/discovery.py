"""Finds the Python files and notebooks under a folder."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from gradpath.workspace import disk
from gradpath.workspace.disk import Listing
from gradpath.workspace.files import Folders
from gradpath.workspace.patterns import Patterns
from gradpath.workspace.settings import Settings

SUFFIXES = (".py", ".ipynb")
LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SKIPPED_FOLDERS = LIBRARY_FOLDERS | {"__pycache__", "__pypackages__", "__MACOSX", "node_modules"}

_Ignores = tuple[Patterns, ...]


def is_environment(listing: Listing) -> bool:
    """By its contents: `env` and `envs` are usually code in an RL project."""
    return "pyvenv.cfg" in listing.files or "conda-meta" in listing.folders


def walk(top: Path, folders: Folders, settings: Callable[[Path], Settings]) -> Iterator[Path]:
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
        ignores = _own_ignores(folder, listing, ignores)
        excludes = (Settings() if overrules_excludes else settings(folder)).excludes
        for name in sorted(name for name in listing.files if name.endswith(SUFFIXES) and not name.startswith(".")):
            path = folder / name
            if _is_ignored(path, ignores) or excludes(path):
                continue
            if name in listing.links:
                linked_files.append(path)
            else:
                seen.add(os.path.join(real, name))
                yield path
        for name in sorted(listing.folders - _SKIPPED_FOLDERS):
            path = folder / name
            if name.startswith(".") or _is_ignored(path, ignores, is_folder=True) or excludes(path, is_folder=True):
                continue
            if name not in listing.links:
                pending.append((path, os.path.join(real, name), ignores))
            elif not Path(real).is_relative_to(target := os.path.realpath(path)):
                linked_folders.append((path, target, ignores))
    for path in linked_files:
        if (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            yield path


def _is_ignored(path: Path, ignores: _Ignores, *, is_folder: bool = False) -> bool:
    for patterns in reversed(ignores):
        if (verdict := patterns.verdict(path, is_folder=is_folder)) is not None:
            return verdict
    return False


def _is_repository(listing: Listing) -> bool:
    return ".git" in listing.folders or ".git" in listing.files


def _own_ignores(folder: Path, listing: Listing, inherited: _Ignores) -> _Ignores:
    files = [folder / ".gitignore"] if ".gitignore" in listing.files else []
    if _is_repository(listing):
        inherited = ()
        files.insert(0, folder / ".git" / "info" / "exclude")
    lines = [line for file in files for line in disk.read_small_text(file).splitlines()]
    rules = tuple(line for line in lines if line.strip() and not line.startswith("#"))
    return (*inherited, Patterns(folder, rules)) if rules else inherited


def _inherited_ignores(top: Path, folders: Folders) -> _Ignores:
    """The patterns above `top` in its repository. If they ignore `top` itself, asking for it overrules them."""
    chain = [top, *top.parents]
    depth = next((depth for depth, folder in enumerate(chain) if _is_repository(folders[folder])), 0)
    ignores: _Ignores = ()
    for parent, child in zip(chain[depth:0:-1], reversed(chain[:depth]), strict=True):
        ignores = _own_ignores(parent, folders[parent], ignores)
        if _is_ignored(child, ignores, is_folder=True):
            ignores = ()
    return ignores
