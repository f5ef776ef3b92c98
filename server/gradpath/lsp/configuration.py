"""The editor's settings: those of the window, and each workspace folder's own."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradpath.lsp.options import Options, Scope, read_options
from gradpath.results import GradpathError
from gradpath.workspace import Choices, Layer, Workspace


@dataclass(frozen=True)
class _Section:
    options: Options
    overrides: Mapping[str, object]
    choices: Choices
    mistakes: Sequence[str]


def _read(settings: object, home: Path) -> _Section:
    """Whatever is wrong is left out here, so that the worker is never handed a change that fails."""
    options, mistakes = read_options(settings)
    overrides: dict[str, object] = {"select": options.select or None, "ignore": options.ignore or None}
    try:
        layer = Layer(overrides, "settings", home)
    except GradpathError as error:
        mistakes.append(f"The editor's {error}")
        overrides, layer = {}, Layer({}, "settings", home)
    environment = home / os.path.expanduser(options.environment) if options.environment else None
    if environment and not os.path.exists(environment):
        mistakes.append(f"`gradpath.environment` names {environment}, which does not exist.")
        environment = None
    return _Section(options, overrides, Choices(layer, environment), mistakes)


class Configuration:
    """It never changes, so any thread may read it."""

    def __init__(self, home: Path, general: object, by_folder: Mapping[Path, object]) -> None:
        self._general = _read(general, home)
        self._by_folder = {folder: _read(settings, folder) for folder, settings in by_folder.items()}

    @property
    def mistakes(self) -> list[str]:
        sections = (self._general, *self._by_folder.values())
        return list(dict.fromkeys(mistake for section in sections for mistake in section.mistakes))

    def options(self, path: Path) -> Options:
        nearest = next((folder for folder in (path, *path.parents) if folder in self._by_folder), None)
        return (self._by_folder[nearest] if nearest else self._general).options

    def wants_all_of(self, path: Path) -> bool:
        return self.options(path).scope is Scope.WORKSPACE

    def apply(self, workspace: Workspace) -> None:
        workspace.set_overrides(self._general.overrides)
        workspace.set_environment(self._general.choices.environment)
        workspace.set_folder_choices({folder: section.choices for folder, section in self._by_folder.items()})
