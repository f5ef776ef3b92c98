"""Where a Python environment keeps its libraries, found without running it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gradpath.workspace import disk
from gradpath.workspace.discovery import LIBRARY_FOLDERS, is_environment
from gradpath.workspace.files import Folders

_FINDER_TABLE = re.compile(r"^MAPPING\b[^=\n]*= *(\{.*\})", re.MULTILINE)
_SHARES_BASE = re.compile(r"^include-system-site-packages *= *true", re.MULTILINE | re.IGNORECASE)
_BASE_HOME = re.compile(r"^home *= *(.*\S)", re.MULTILINE)


@dataclass(frozen=True)
class Environment:
    folders: tuple[Path, ...] = ()
    """site-packages, then the folders that its `.pth` files add."""
    editable: Mapping[str, Path] = field(default_factory=dict)
    """Packages that setuptools installed in editable mode, and their paths without a suffix."""


def candidates(projects: Iterable[Path], folders: Folders) -> Iterator[Path]:
    """The environments to try when no setting names one, best first."""
    virtual, conda = os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX")
    # Many shells activate conda's base environment without being asked, so it says little about this project.
    conda_is_chosen = os.environ.get("CONDA_DEFAULT_ENV") != "base"
    if virtual:
        yield Path(virtual)
    if conda and conda_is_chosen:
        yield Path(conda)
    for project in projects:
        for name in (".venv", "venv", ".conda", "env"):
            if name in folders[project].folders and is_environment(folders[project / name]):
                yield project / name
        if ".pixi" in folders[project].folders:
            # pixi always has a `default`, but installs only those that were asked for.
            installed = project / ".pixi" / "envs"
            names = sorted(folders[installed].folders, key=lambda name: (name != "default", name))
            yield from (installed / name for name in names)
    if conda:
        yield Path(conda)


def load(location: Path, folders: Folders) -> Environment:
    """`location` is an environment's folder, its Python executable, or a folder of packages."""
    location = disk.absolute(location)
    is_executable = folders.has_file(location)
    prefix = _prefix(location.parent) if is_executable else location
    sites = _sites(prefix, folders)
    configuration = disk.read_small_text(prefix / "pyvenv.cfg")
    if _SHARES_BASE.search(configuration) and (home := _BASE_HOME.search(configuration)):
        sites += _sites(_prefix(Path(home[1])), folders)
    if not sites and not is_executable and not folders[location].error:
        sites = [location]
    search = list(sites)
    editable: dict[str, Path] = {}
    for site in sites:
        for name in sorted(folders[site].files):
            if name.endswith((".pth", ".egg-link")):
                search += _path_entries(site / name)
            elif name.startswith("__editable__") and name.endswith("_finder.py"):
                editable.update(_finder_entries(site / name))
    return Environment(tuple(dict.fromkeys(search)), editable)


def release(package: str, beside: Iterable[str]) -> str:
    """A package's version, from the name of its metadata folder among those beside it. Empty if there is none."""
    prefix = f"{package}-"
    found = sorted(name for name in beside if name.startswith(prefix) and name.endswith((".dist-info", ".egg-info")))
    return found[-1].removeprefix(prefix).rpartition(".")[0].partition("-")[0] if found else ""


def _prefix(executable_folder: Path) -> Path:
    return executable_folder.parent if executable_folder.name in ("bin", "Scripts") else executable_folder


def _sites(prefix: Path, folders: Folders) -> list[Path]:
    parents = [prefix / name for name in ("Lib", "lib", "lib64") if name in folders[prefix].folders]
    for library in list(parents):
        versions = [
            name for name in folders[library].folders - folders[library].links if name.startswith(("python", "pypy"))
        ]
        parents += [library / name for name in sorted(versions, key=lambda name: (len(name), name), reverse=True)]
    return [parent / name for parent in parents for name in sorted(LIBRARY_FOLDERS & folders[parent].folders)]


def _path_entries(file: Path) -> list[Path]:
    lines = [line.strip() for line in disk.read_small_text(file).splitlines()]
    return [
        disk.absolute(file.parent / line)
        for line in lines
        if line and not line.startswith(("#", "import ", "import\t"))
    ]


def _finder_entries(file: Path) -> dict[str, Path]:
    table = _FINDER_TABLE.search(disk.read_small_text(file))
    try:
        return {name: Path(path) for name, path in ast.literal_eval(table[1]).items()} if table else {}
    except (SyntaxError, ValueError, TypeError, AttributeError):
        return {}
