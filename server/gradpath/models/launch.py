"""How the program of one run was started, which files it has read, and how else it could be started."""

from __future__ import annotations

import os
import shlex
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from gradpath.domain.sites import Site
from gradpath.domain.values import Unknown
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.results import Finding, Severity
from gradpath.syntax import Source
from gradpath.workspace import reads

_MAX_NOTES = 10
_Answer = TypeVar("_Answer", bound=Hashable)


class Alternative(NamedTuple):
    """Command-line arguments that select another configuration."""

    arguments: tuple[str, ...]
    file: Path | None = None
    """The configuration file that they select."""
    is_needed: bool = False
    """The program has no default configuration."""
    flag: str = ""
    """The name of the flag that they flip."""


@dataclass(eq=False)
class Launch:
    vm: Machine
    script: Path = Path()
    arguments: tuple[str, ...] = ()
    """`sys.argv[1:]`."""
    open_options: dict[Unknown, tuple[str, ...]] = field(default_factory=dict)
    """The value of each option that has no default, and the flag that gives it, if it has one."""
    open_flags: dict[tuple[str, ...], None] = field(default_factory=dict)
    """The flags of those options."""
    text_options: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By its flag, the default of each option that is a string."""
    alternatives: dict[Alternative, None] = field(default_factory=dict)
    notes: dict[str, Site] = field(default_factory=dict)
    """Why a file could not be used, and where the program first asked for it."""

    @cached_property
    def project(self) -> Path:
        return self.vm.imports.workspace.project_of(self.script)

    def ask(self, question: reads.Question[_Answer], path: Path) -> _Answer:
        return question(self.vm.imports.workspace, path)

    def text(self, path: Path) -> str:
        return self.vm.imports.workspace.text(path)

    def source(self, path: Path) -> Source:
        self.text(path)
        return self.vm.imports.workspace.source(path)

    def has_file(self, path: Path) -> bool:
        """Nothing outside the project is read, so that a message cannot quote it."""
        return Path(os.path.normpath(path)).is_relative_to(self.project) and self.ask(reads.is_file, path)

    def find(self, text: str, exists: reads.Question[bool]) -> Path | None:
        """What a program means by a path. Its working directory may be its own folder, or any above in the project."""
        if "\0" in text:
            return None
        home = self.script.parent
        relative = Path(text).relative_to(home) if Path(text).is_relative_to(home) else Path(text)
        for folder in (each for each in self.script.parents if each.is_relative_to(self.project)):
            path = Path(os.path.normpath(folder / relative))
            if path.is_relative_to(self.project) and self.ask(exists, path):
                return path
        return None

    def shown(self, path: Path, start: Path | None = None) -> str:
        return Path(os.path.relpath(path, start or self.project)).as_posix()

    def offer(self, alternative: Alternative) -> None:
        self.alternatives[alternative] = None

    def findings(self, found: Iterable[Finding]) -> list[Finding]:
        """A run's findings, each of which names the command line, and a note for each file that it could not use."""
        command = f"`{shlex.join([self.script.name, *self.arguments])}`"
        notes = [Finding("not-analysed", Severity.INFO, message, site.span) for message, site in self.notes.items()]
        return [
            replace(each, message=f"{each.message} This is with {command}.")
            if self.arguments and command not in each.message
            else each
            for each in (*found, *notes)
        ]

    def note(self, message: str) -> None:
        if len(self.notes) < _MAX_NOTES:
            self.notes.setdefault(message, self.vm.site().user())


@api.per_run
def launch_of(vm: Machine) -> Launch:
    return Launch(vm)
