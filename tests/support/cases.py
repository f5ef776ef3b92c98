"""Read the Markdown cases. `python -m tests.support.cases [PATTERN]` compares gradpath with them, without torch."""

import argparse
import re
import shlex
import sys
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.analyse import analyse
from tests.support.marks import split_marks, unmet
from tests.support.programs import MAIN
from tests.support.samples import SAMPLES

FOLDER = Path(__file__).parent.parent / "cases"
_PART = re.compile(r"^## (?P<title>[^\n]+)$|^```python(?P<info>[^\n]*)\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Case:
    topic: str
    title: str
    files: dict[str, str]
    """The texts, with their marks."""
    args: tuple[str, ...] = ()
    """The command line that PyTorch's run gets."""
    epilogue: str = ""
    """Code that only PyTorch sees, after `main.py`."""

    @property
    def name(self) -> str:
        return f"{self.topic}/{re.sub(r'[^a-z0-9_]+', '-', self.title.lower()).strip('-')}"

    def listing(self) -> str:
        return "\n".join(
            f"{name}:{number:<3} {line}"
            for name, text in self.files.items()
            for number, line in enumerate(text.splitlines(), 1)
            if line
        )

    def mismatches(self) -> list[str]:
        plain, marks = split_marks(self.files)
        return unmet(marks, analyse(plain))


def parse(topic: str, markdown: str) -> list[Case]:
    """Blocks above the first case are a prelude, which starts the `main.py` of each case that has one."""
    cases = [Case(topic, "prelude", {})]
    for part in _PART.finditer(markdown):
        if part["title"]:
            cases.append(Case(topic, part["title"], {}))
            continue
        words, case = shlex.split(part["info"]), cases[-1]
        if words == ["oracle"]:
            cases[-1] = replace(case, epilogue=part["code"])
            continue
        name, *args = words or [MAIN]
        prelude = cases[0].files.get(name, "") if len(cases) > 1 else ""
        files = case.files | {name: case.files.get(name, prelude) + part["code"]}
        cases[-1] = replace(case, files=files, args=(*case.args, *args))
    if empty := [case.name for case in cases[1:] if not case.files]:
        raise ValueError(f"cases without code: {', '.join(empty)}")
    return cases[1:]


CASES = [
    case
    for path in sorted(FOLDER.glob("*.md"))
    if path.name != "README.md"
    for case in parse(path.stem, path.read_text(encoding="utf-8"))
]


def main() -> int:
    parser = argparse.ArgumentParser(description="Print the cases on which gradpath differs from the label.")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression, searched in the cases' names")
    parser.add_argument("--show", action="store_true", help="print the source of each, with line numbers")
    options = parser.parse_args()
    chosen = [case for case in (*CASES, *SAMPLES) if re.search(options.pattern, case.name)]
    if not chosen:
        parser.error(f"no case matches {options.pattern!r}")
    wrong = 0
    for case in chosen:
        try:
            faults = case.mismatches()
        except Exception:
            faults = [traceback.format_exc(limit=-4)]
        if faults:
            wrong += 1
            print(case.name, *(f"    {fault}" for fault in faults), sep="\n")
            if options.show:
                print(case.listing(), end="\n\n")
    print(f"{len(chosen) - wrong} of {len(chosen)} cases match")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
