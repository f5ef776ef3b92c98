"""Ask PyTorch whether a case's marks are true."""

import re

from tests.support import oracle
from tests.support.cases import Case
from tests.support.marks import split_marks
from tests.support.programs import MAIN


def refuted(case: Case) -> str | None:
    """What PyTorch did instead of what the marks say, if anything."""
    files, marks = split_marks(case.files)
    files[MAIN] = files.get(MAIN, "") + case.epilogue
    crashes = [mark for mark in marks if mark.raises_first]
    if len(crashes) > 1:
        return "only one line can raise first"
    if not case.diff and any(mark.kind == "misses" and not mark.raises_first for mark in marks):
        return "a missed silent bug needs a `diff` block, which shows its harm"
    for mark in [*crashes, *(mark for mark in marks if mark.kind == "then raises")] or [None]:
        run = oracle.run(files, args=case.args, detailed=False)
        if mark is None:
            return f"{run.raised_at} raised {run.error}" if run.error else None
        if (run.rule, run.raised_at) != (mark.rule, mark.place):
            outcome = f"{run.raised_at} raised {run.rule}, {run.error}" if run.error else "it ran"
            return f"{mark.place} is marked {mark}, but {outcome}"
        # With the failing statement out of the way, the bug behind it comes first.
        lines = files[mark.place.file].split("\n")
        lines[mark.place.line - 1] = re.sub(r"\S.*", "pass", lines[mark.place.line - 1])
        files[mark.place.file] = "\n".join(lines)
    return None
