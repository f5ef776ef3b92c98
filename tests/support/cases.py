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
_PART = re.compile(
    r"^## (?P<title>[^\n]+)$"
    r"|^Prelude: \[(?P<prelude>[a-z-]+)\]"
    r"|^```diff\n(?P<diff>.*?)^```$"
    r"|^```python(?P<info>[^\n]*)\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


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
    diff: str = ""
    """The change to `main.py` that mends a silent bug."""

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
    """What stands above the first case starts the same file of each case, unless the case names its own prelude."""
    cases = [Case(topic, "prelude", {})]
    for part in _PART.finditer(markdown):
        case = cases[-1]
        if part["title"]:
            cases.append(Case(topic, part["title"], {}))
        elif part["prelude"]:
            cases[-1] = replace(case, files=case.files | PRELUDES[part["prelude"]])
        elif part["diff"]:
            cases[-1] = replace(case, diff=part["diff"])
        elif part["info"].strip() == "oracle":
            cases[-1] = replace(case, epilogue=part["code"])
        else:
            name, *args = shlex.split(part["info"]) or [MAIN]
            so_far = (cases[0].files | case.files).get(name, "")
            cases[-1] = replace(case, files=case.files | {name: so_far + part["code"]}, args=(*case.args, *args))
    if empty := [case.name for case in cases[1:] if not case.files]:
        raise ValueError(f"cases without code: {', '.join(empty)}")
    return cases[1:]


def _read(path: Path) -> list[Case]:
    return parse(path.relative_to(FOLDER).with_suffix("").as_posix(), path.read_text(encoding="utf-8"))


PRELUDES = {prelude.title: prelude.files for prelude in _read(FOLDER / "preludes.md")}
CASES = [case for path in sorted(FOLDER.glob("*/*.md")) for case in _read(path)]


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
