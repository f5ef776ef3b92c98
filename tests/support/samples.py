"""The whole programs in `tests/cases/programs`: a good side each, and most with a bad side that has one bug."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.analyse import analyse
from tests.support.programs import Place, read

FOLDER = Path(__file__).parent.parent / "cases" / "programs"
_MARKS = re.compile(r"\s*#(?:\s*#?\s*@(?:cause|fails))+\s*$")


@dataclass(frozen=True)
class Sample:
    """One side of a program, without its marks."""

    name: str
    kind: str
    """crash, silent or leak for a bad side, and clean for a good one."""
    error: str
    files: dict[str, str]
    fails: frozenset[Place]
    causes: frozenset[Place]

    def listing(self) -> str:
        return f"see {FOLDER.parent / self.name}"

    def mismatches(self) -> list[str]:
        analysed = analyse(self.files)
        faults = [f"gradpath failed on {failure.entry}:\n{failure.traceback}" for failure in analysed.report.failures]
        found = [analysed.describe(finding) for finding in analysed.problems]
        if self.kind == "clean":
            return faults + [f"unexpected {text}" for text in found]
        if self.kind == "crash":
            candidates = [f for f in analysed.problems if analysed.places(f.raises_at) & self.fails]
        else:
            candidates = analysed.problems
            faults += [f"false {analysed.describe(finding)}" for finding in analysed.errors]
        if not candidates:
            faults += [f"missed this {self.kind} bug at {_list(self.fails or self.causes)}", *found]
        elif not any(analysed.touched(finding) & self.causes for finding in candidates):
            faults += [f"no finding points at a cause: {_list(self.causes)}", *found]
        return faults


def _list(places):
    return ", ".join(map(str, sorted(places)))


def _load(side: Path) -> Sample:
    label = json.loads((side.parent / "case.json").read_text(encoding="utf-8"))
    files, marked = {}, {"@fails": set(), "@cause": set()}
    for name, text in read(side).items():
        lines = text.split("\n")
        for number, line in enumerate(lines, 1):
            if marks := _MARKS.search(line):
                lines[number - 1] = line[: marks.start()]
                for mark in re.findall(r"@\w+", marks[0]):
                    marked[mark].add(Place(name, number))
        files[name] = "\n".join(lines)
    kind, error = (label["kind"], label.get("error", "")) if side.name == "bad" else ("clean", "")
    name = side.relative_to(FOLDER.parent).as_posix()
    return Sample(name, kind, error, files, frozenset(marked["@fails"]), frozenset(marked["@cause"]))


SAMPLES = [_load(side) for side in sorted(FOLDER.glob("*/*")) if side.name in ("bad", "good")]
