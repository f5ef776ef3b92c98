"""The settings that the editor sends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from gradpath.results import DEFAULT_HINTS, HintKind

SECTION = "gradpath"
_KEYS = frozenset({"select", "ignore", "environment", "scope", "inlayHints"})


class Scope(str, Enum):
    """The files whose findings are shown."""

    OPEN_FILES = "openFiles"
    PROJECT = "project"
    WORKSPACE = "workspace"


@dataclass(frozen=True)
class Options:
    select: tuple[str, ...] = ()
    """Empty, like `ignore`, leaves the choice to the project's settings file."""
    ignore: tuple[str, ...] = ()
    environment: str = ""
    hints: tuple[HintKind, ...] = DEFAULT_HINTS
    scope: Scope = Scope.PROJECT


def own_section(settings: object) -> object | None:
    """Our part of what a client sent, or None if that is empty. Lua cannot tell an empty table from an empty list."""
    if not isinstance(settings, Mapping):
        return settings or None
    return settings.get(SECTION) or (None if _KEYS.isdisjoint(settings) else settings)


def read_options(settings: object) -> tuple[Options, list[str]]:
    """The options, and a message for each value that was left out as wrong.

    Unknown keys are not mistakes, since a client keeps its own settings in the same section.
    """
    settings = own_section(settings)
    if settings is None:
        return Options(), []
    if not isinstance(settings, Mapping):
        return Options(), [f"The editor's `{SECTION}` settings must be an object."]
    mistakes: list[str] = []
    environment = settings.get("environment") or ""
    if not isinstance(environment, str):
        mistakes.append(f"`{SECTION}.environment` must be a path.")
        environment = ""
    select, ignore = (_rules(key, settings.get(key) or [], mistakes) for key in ("select", "ignore"))
    hints, scope = _hints(settings.get("inlayHints", {}), mistakes), _scope(settings.get("scope"), mistakes)
    return Options(select, ignore, environment, hints, scope), mistakes


def _scope(name: object, mistakes: list[str]) -> Scope:
    try:
        return Scope(name or Scope.PROJECT)
    except ValueError:
        mistakes.append(f"`{SECTION}.scope` must be `openFiles`, `project` or `workspace`.")
        return Scope.PROJECT


def _rules(key: str, names: object, mistakes: list[str]) -> tuple[str, ...]:
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(names)
    mistakes.append(f"`{SECTION}.{key}` must be a list of rule names.")
    return ()


def _hints(switches: object, mistakes: list[str]) -> tuple[HintKind, ...]:
    if switches is None or switches == []:
        return DEFAULT_HINTS
    if not isinstance(switches, Mapping) or not all(isinstance(value, bool) for value in switches.values()):
        mistakes.append(f"`{SECTION}.inlayHints` must set `backward`, `step`, `buffer` and `shape` to true or false.")
        return DEFAULT_HINTS
    return tuple(kind for kind in HintKind if switches.get(kind.value, kind in DEFAULT_HINTS))
