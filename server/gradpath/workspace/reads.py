"""What one run has asked of the workspace, beside its modules. The run is out of date once an answer changes."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TypeAlias, TypeVar

from gradpath.workspace.settings import STUBS_FOLDER
from gradpath.workspace.workspace import Workspace

CONFIGURATION_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_MAX_LISTED = 2_000
_Answer = TypeVar("_Answer", bound=Hashable)
Question: TypeAlias = Callable[[Workspace, Path], _Answer]
"""A function of a module's top level, so that it can be pickled."""


@dataclass
class Reads:
    answers: dict[tuple[Question[Hashable], Path], Hashable] = field(default_factory=dict)

    def ask(self, workspace: Workspace, question: Question[_Answer], path: Path) -> _Answer:
        answer = self.answers[question, path] = question(workspace, path)
        return answer

    def text(self, workspace: Workspace, path: Path) -> str:
        self.ask(workspace, _checksum, path)
        return workspace.text(path)

    @property
    def files(self) -> list[Path]:
        """Those that were read, or looked for."""
        return [path for question, path in self.answers if question in (_checksum, is_file)]

    def are_current(self, workspace: Workspace) -> bool:
        return all(question(workspace, path) == answer for (question, path), answer in self.answers.items())


def _checksum(workspace: Workspace, path: Path) -> tuple[int, int]:
    text = workspace.text(path)
    return len(text), zlib.crc32(text.encode("utf-8", "surrogatepass"))


def is_file(workspace: Workspace, path: Path) -> bool:
    return path.name in workspace.listing(path.parent).files


def is_folder(workspace: Workspace, path: Path) -> bool:
    return path.name in workspace.listing(path.parent).folders


def names_in(workspace: Workspace, folder: Path) -> tuple[str, ...]:
    """Its files and folders, without those that Python or a tool has put there."""
    listing = workspace.listing(folder)
    return tuple(sorted(name for name in listing.files | listing.folders if name[0] != "." and name != "__pycache__"))


def configurations_under(workspace: Workspace, folder: Path) -> tuple[Path, ...]:
    return tuple(islice(workspace.walk(folder, CONFIGURATION_SUFFIXES), _MAX_LISTED))


def modules_under(workspace: Workspace, folder: Path) -> tuple[Path, ...]:
    return tuple(islice(workspace.walk(folder, (".py",)), _MAX_LISTED))


def stub_folders(workspace: Workspace, script: Path) -> tuple[Path, ...]:
    """The folders of the user's stubs for a program. The first that defines a name wins."""
    chosen = workspace.usable_settings(script).stubs
    project = workspace.project_of(script)
    nearby = (folder / STUBS_FOLDER for folder in script.parents if folder.is_relative_to(project))
    return (*chosen, *(folder for folder in nearby if is_folder(workspace, folder)))
