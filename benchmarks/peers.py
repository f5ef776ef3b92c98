"""The linters that gradpath is timed against. Each has its own environment, as they pin different libraries."""

from __future__ import annotations

import venv
from dataclasses import dataclass
from pathlib import Path

from benchmarks.releases import CACHE, pip


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    arguments: tuple[str, ...]
    """What checks the working directory with the default rules."""

    def command(self) -> list[str | Path]:
        environment = CACHE / "peers" / f"{self.name}-{self.version}"
        program = environment / "bin" / self.name
        if not program.exists():
            venv.create(environment, with_pip=True, symlinks=True)
            pip(environment / "bin" / "python", "install", f"{self.name}=={self.version}")
        return [program, *self.arguments]


PEERS = (Peer("torchfix", "0.7.0", (".",)), Peer("torch-preflight", "0.5.0", ("check", ".")))
