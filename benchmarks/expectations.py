"""The errors and warnings that the corpus is known to hold, each with the evidence that it is real."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

FILE = Path(__file__).with_name("expected.json")


@dataclass(frozen=True, order=True)
class Expectation:
    path: str
    line: int
    column: int
    rule: str
    severity: str
    message: str = field(compare=False)
    """For the reader. New wording is no difference."""
    evidence: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}: {self.severity} {self.rule}: {self.message}"


def load(file: Path = FILE) -> dict[str, list[Expectation]]:
    return {name: [Expectation(**row) for row in rows] for name, rows in json.loads(file.read_bytes()).items()}


def save(expected: Mapping[str, Sequence[Expectation]], file: Path = FILE) -> None:
    rows = {name: [asdict(each) for each in sorted(expected[name])] for name in sorted(expected)}
    file.write_text(json.dumps(rows, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def with_evidence(found: Sequence[Expectation], earlier: Sequence[Expectation]) -> list[Expectation]:
    """Evidence is about a bug on a line, so it outlives a change of column or severity."""
    evidence = {(each.path, each.line, each.rule): each.evidence for each in earlier if each.evidence}
    return [replace(each, evidence=evidence.get((each.path, each.line, each.rule), "")) for each in found]


def differences(found: Sequence[Expectation], expected: Sequence[Expectation]) -> list[str]:
    return [
        *(f"new: {each}" for each in found if each not in expected),
        *(f"lost: {each}" for each in expected if each not in found),
        *(f"no evidence yet: {each}" for each in expected if each in found and not each.evidence),
    ]
