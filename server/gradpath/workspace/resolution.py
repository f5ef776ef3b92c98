"""Finds the file that an import means.

Python would search `sys.path`, which depends on how the program is started. Folders that are known to be on it are
searched as Python does. The rest are guesses, and a guess never hides a library.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gradpath.workspace import environment
from gradpath.workspace.discovery import LIBRARY_FOLDERS, is_environment
from gradpath.workspace.environment import Environment
from gradpath.workspace.files import Folders
from gradpath.workspace.settings import SETTINGS_FILES, SettingsFinder

_PROJECT_MARKS = frozenset({*SETTINGS_FILES, "setup.py", "setup.cfg", ".git"})
# Built in, or imported before any script starts, so that no file can take their place.
_PRELOADED = frozenset(
    {"__main__", "abc", "builtins", "codecs", "encodings", "gc", "io", "itertools", "os", "site", "stat", "sys", "time"}
)
# Projects name their own adapters after these, as in `wrappers/gym.py`, and the environment may be unknown.
_COMMON_LIBRARIES = frozenset(
    """accelerate cv2 dm_control gym gymnasium h5py hydra jax lightning matplotlib mlflow mujoco numpy omegaconf pandas
    pettingzoo pytorch_lightning ray scipy sklearn tensorboard tensorboardX tensordict tensorflow torch torchvision tqdm
    transformers tyro wandb yaml""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class ModuleLocation:
    file: Path | None
    """None for a namespace package."""
    folders: tuple[Path, ...] = ()
    """Where its submodules are. Empty unless it is a package."""
    version: str = ""
    """The release that it belongs to, if it is installed under the name of its top-level package."""


@dataclass(frozen=True)
class _SearchPath:
    """Where the modules of one folder look for what they import."""

    own: tuple[Path, ...]
    """The folder itself, unless it is part of a package."""
    source_roots: tuple[Path, ...]
    likely: tuple[Path, ...]
    environment: Environment
    unlikely: tuple[Path, ...]
    """Folders inside a package. They are on the path only if one of their files is run as a script."""


class Resolver:
    """Answers for one state of the folders and settings."""

    def __init__(self, roots: Sequence[Path], folders: Folders, settings: SettingsFinder) -> None:
        self._roots = roots
        self._folders = folders
        self._settings = settings
        self._environments: dict[Path, Environment] = {}
        self._search_paths: dict[Path, _SearchPath] = {}
        self._resolved: dict[tuple[str, Path, int, tuple[Path, ...]], tuple[ModuleLocation, ...]] = {}
        self._found: dict[tuple[tuple[Path, ...], str], ModuleLocation | None] = {}
        self._is_user_folder: dict[Path, bool] = {}

    def resolve(self, name: str, importer: Path, level: int, search: tuple[Path, ...]) -> ModuleLocation | None:
        key = (name, importer.parent, level, search)
        options = self._resolved.get(key)
        if options is None:
            found = self._relative(name, importer, level) if level else self._absolute(name, importer.parent, search)
            options = self._resolved[key] = tuple(dict.fromkeys(found))
        # `import gym` in `wrappers/gym.py` means another module.
        return next((o for o in options if level or o.folders or o.file != importer or "." in name), None)

    def submodule(self, package: ModuleLocation, name: str) -> ModuleLocation | None:
        location: ModuleLocation | None = package
        for part in name.split(".") if name else ():
            location = self._find(location.folders, part) if location else None
        return location

    def _relative(self, name: str, importer: Path, level: int) -> Iterator[ModuleLocation]:
        if level <= len(importer.parents):
            folder = importer.parents[level - 1]
            package = ModuleLocation(folder / "__init__.py" if self._is_package(folder) else None, (folder,))
            if location := self.submodule(package, name):
                yield location

    def _absolute(self, name: str, folder: Path, search: tuple[Path, ...]) -> Iterator[ModuleLocation]:
        first, _, rest = name.partition(".")
        for package in self._top_level(first, self._search_path(folder), search):
            if location := self.submodule(package, rest):
                yield replace(location, version=package.version)

    def _top_level(self, name: str, path: _SearchPath, search: tuple[Path, ...]) -> Iterator[ModuleLocation]:
        """Every module that the name may mean, likeliest first."""
        if name in _PRELOADED:
            return
        is_standard = name in sys.stdlib_module_names
        installed = None if is_standard else self._installed(name, path.environment)
        is_library = is_standard or name in _COMMON_LIBRARIES
        if is_library:
            # The importer's own folder is on the path only if the script is there. A package's folder hardly ever is.
            folders = (*(f for f in search or path.own if not self._is_package(f)), *path.source_roots)
        else:
            folders = (*search, *path.own, *path.source_roots, *path.likely, *(() if installed else path.unlikely))
        found = [location for folder in dict.fromkeys(folders) if (location := self._find((folder,), name))]
        yield from (location for location in found if location.file)
        if installed and installed.file:
            yield installed
        # As in Python, a folder without `__init__.py` counts last, together with the others of its name.
        portions = [] if is_library else [location for location in found if not location.file]
        portions += [installed] if installed and not installed.file else []
        if portions:
            yield ModuleLocation(None, tuple(folder for portion in portions for folder in portion.folders))

    def _installed(self, name: str, libraries: Environment) -> ModuleLocation | None:
        if target := libraries.editable.get(name):
            return self._find((target.parent,), target.name)
        location = self._find(libraries.folders, name)
        if location is None or not location.folders:
            return location
        return replace(location, version=environment.release(name, self._folders[location.folders[0].parent].folders))

    def _find(self, folders: tuple[Path, ...], name: str) -> ModuleLocation | None:
        key = (folders, name)
        if key not in self._found:
            self._found[key] = self._look_up(folders, name)
        return self._found[key]

    def _look_up(self, folders: Iterable[Path], name: str) -> ModuleLocation | None:
        portions = []
        for folder in folders:
            listing = self._folders[folder]
            if name in listing.folders and self._is_package(folder / name):
                return ModuleLocation(folder / name / "__init__.py", (folder / name,))
            if f"{name}.py" in listing.files:
                return ModuleLocation(folder / f"{name}.py")
            if name in listing.folders and not is_environment(self._folders[folder / name]):
                portions.append(folder / name)
        return ModuleLocation(None, tuple(portions)) if portions else None

    def _is_package(self, folder: Path) -> bool:
        return "__init__.py" in self._folders[folder].files

    def _search_path(self, folder: Path) -> _SearchPath:
        if folder not in self._search_paths:
            self._search_paths[folder] = self._plan_search(folder)
        return self._search_paths[folder]

    def _plan_search(self, folder: Path) -> _SearchPath:
        if site := self._library_folder(folder):
            # A library sees the environment that it was found in, and none of the user's folders.
            home = next((e for e in tuple(self._environments.values()) if site in e.folders), Environment((site,)))
            return _SearchPath((), (), (), home, ())
        settings = self._settings.lenient(folder)
        ancestors = self._ancestors(folder)
        # A folder without `__init__.py` is still part of a package if the folder above it is one.
        inside = {a for a in ancestors if self._is_package(a)}
        own = () if folder in inside or folder.parent in inside else (folder,)
        likely: list[Path] = []
        for candidate in (*ancestors, *self._roots):
            likely += [] if candidate in inside else [candidate]
            likely += [candidate / "src"] if "src" in self._folders[candidate].folders else []
        libraries = self._environment(folder, [*ancestors, *self._roots])
        return _SearchPath(
            own, settings.source_roots, tuple(likely), libraries, tuple(a for a in ancestors if a in inside)
        )

    def project_folder(self, folder: Path) -> Path | None:
        """The workspace folder that holds `folder` or, if it is further up, the nearest project's."""
        chain = (folder, *folder.parents)
        marked = next((f for f in chain if _PROJECT_MARKS & (self._folders[f].files | self._folders[f].folders)), None)
        return next((f for f in reversed(chain) if f == marked or f in self._roots), None)

    def _ancestors(self, folder: Path) -> list[Path]:
        """`folder` and those above it, to the top of its project and out of any package."""
        top = self.project_folder(folder) or folder.parent
        while self._is_package(top) and top.parent != top:
            top = top.parent
        chain = [folder, *folder.parents]
        return chain[: chain.index(top) + 1]

    def _environment(self, folder: Path, projects: Sequence[Path]) -> Environment:
        chosen = (self._settings.lenient(folder).environment, self._settings.default_environment(folder))
        for location in (*filter(None, chosen), *environment.candidates(projects, self._folders)):
            if location not in self._environments:
                self._environments[location] = environment.load(location, self._folders)
            if self._environments[location].folders:
                return self._environments[location]
        return Environment()

    def _library_folder(self, folder: Path) -> Path | None:
        """The site-packages that holds `folder`, unless a workspace folder inside it makes this the user's code."""
        nearest = next((f for f in (folder, *folder.parents) if f.name in LIBRARY_FOLDERS or f in self._roots), None)
        return None if nearest in self._roots else nearest

    def is_user_folder(self, folder: Path) -> bool:
        """Whichever is nearer decides: a workspace folder, or a folder of the environment."""
        if folder not in self._is_user_folder:
            self._is_user_folder[folder] = self._decide_ownership(folder)
        return self._is_user_folder[folder]

    def _decide_ownership(self, folder: Path) -> bool:
        chain = (folder, *folder.parents)
        for ancestor in chain:
            if ancestor in self._roots:
                return True
            if ancestor.name in LIBRARY_FOLDERS or is_environment(self._folders[ancestor]):
                return False
            if self._settings.lenient(ancestor).holds_stubs(ancestor):
                return False
        for root in self._roots:
            if self.project_folder(root) in chain or any(s in chain for s in self._settings.lenient(root).source_roots):
                return True
        known = [self._search_path(root).environment for root in self._roots]
        return not any(place in chain for e in known for place in (*e.folders, *e.editable.values()))
