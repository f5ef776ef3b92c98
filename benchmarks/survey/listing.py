"""The pinned repositories, and the verdict on each finding that has been read in its source."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

FILE = Path(__file__).with_name("repositories.json")

Verdict = Literal["true", "false", "harmless"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass(frozen=True)
class Place:
    path: str
    line: int
    cell: int | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.cell is None else f"{self.path}:cell_{self.cell}:{self.line}"


@dataclass(frozen=True)
class Label:
    place: Place
    rule: str
    verdict: Verdict
    why: str

    def __post_init__(self) -> None:
        if self.verdict not in VERDICTS or not self.why:
            raise ValueError(f"{self.place} needs a reason and one of the labels {', '.join(VERDICTS)}")


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    group: str
    labels: tuple[Label, ...]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+/[\w.-]+", self.name) or not re.fullmatch(r"[0-9a-f]{40}", self.commit):
            raise ValueError(f"{self.name} needs a name of the form OWNER/NAME and a full commit hash")

    @property
    def folder(self) -> str:
        return self.name.replace("/", "+")


def load(file: Path = FILE) -> list[Repository]:
    return [
        Repository(
            row["repo"],
            row["commit"],
            row["group"],
            tuple(
                Label(Place(each["path"], each["line"], each.get("cell")), each["rule"], each["label"], each["why"])
                for each in row["findings"]
            ),
        )
        for row in json.loads(file.read_bytes())["survey"]
    ]
