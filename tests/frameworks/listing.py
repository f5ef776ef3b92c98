"""The cases of this folder."""

from pathlib import Path

from tests.support.cases import Case, parse

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("*.md"))
    for case in parse(path.stem, path.read_text(encoding="utf-8"))
]


def library_of(case: Case) -> str:
    """A title starts with the package that the real run needs."""
    return case.title.partition(":")[0]
