"""The time and memory that `gradpath check` takes on inputs built to exhaust it."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.processes import Cost, cost, gradpath_check

_PATIENCE = 60
_MOST_GIBIBYTES = 4
_WRITE = "import sys, pathlib, tests.robustness.limits as limits; limits.write(sys.argv[1], pathlib.Path(sys.argv[2]))"
_ROOT = Path(__file__).resolve().parent.parent


def _ending(result: Cost) -> str:
    if result.status not in (0, 1):
        return ""
    return ", ".join(sorted(set(re.findall(r"\b(?:freed-graph|not-analysed)\b", result.output))))


def measure(names: Sequence[str]) -> Iterator[Figure]:
    costs = []
    for name in names:
        with tempfile.TemporaryDirectory() as root:
            # A child's peak memory starts from its parent's, so this process must never hold the large inputs.
            cost([sys.executable, "-c", _WRITE, name, root], _ROOT)
            command = gradpath_check("--output-format=concise")
            result = cost(command, Path(root), patience=_PATIENCE, gibibytes=_MOST_GIBIBYTES)
        costs.append(result)
        ending = _ending(result) or f"NO ANSWER (exit status {result.status})"
        yield Figure(name, result.cpu, f"s, {result.mebibytes:.0f} MiB: {ending}")
    yield Figure("inputs without a finding or a refusal", sum(not _ending(each) for each in costs), "", limit=0)
    yield Figure("most CPU time", max(each.cpu for each in costs), "s", limit=10)
    yield Figure("most memory", max(each.mebibytes for each in costs), "MiB", limit=2048)
