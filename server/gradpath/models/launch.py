"""How the program of one run was started, which files it has read, and how else it could be started."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from gradpath.domain.sites import Site
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.syntax import Source
from gradpath.workspace import reads

_Answer = TypeVar("_Answer", bound=Hashable)


class Alternative(NamedTuple):
    """Command-line arguments that select another configuration."""

    arguments: tuple[str, ...]
    file: Path | None = None
    """The configuration file that they select."""


@dataclass(eq=False)
class Launch:
    vm: Machine
    script: Path = Path()
    arguments: tuple[str, ...] = ()
    """`sys.argv[1:]`."""
    alternatives: dict[Alternative, None] = field(default_factory=dict)
    notes: dict[str, Site] = field(default_factory=dict)
    """Why a file could not be used, and where the program first asked for it."""

    def ask(self, question: reads.Question[_Answer], path: Path) -> _Answer:
        return self.vm.imports.reads.ask(self.vm.imports.workspace, question, path)

    def text(self, path: Path) -> str:
        return self.vm.imports.reads.text(self.vm.imports.workspace, path)

    def source(self, path: Path) -> Source:
        self.text(path)
        return self.vm.imports.workspace.source(path)

    def note(self, message: str) -> None:
        self.notes.setdefault(message, self.vm.site().user())


@api.per_run
def launch_of(vm: Machine) -> Launch:
    return Launch(vm)
