"""Each silent bug with a `diff` block does harm in PyTorch, and the mended program is reported no more."""

import pytest

from tests.support import oracle
from tests.support.analyse import analyse
from tests.support.cases import CASES
from tests.support.marks import split_marks
from tests.support.programs import MAIN


def pairs():
    for case in CASES:
        if case.diff:
            files, marks = split_marks(case.files)
            old, new = ("\n".join(line[1:] for line in case.diff.splitlines() if line[0] == sign) for sign in "-+")
            head, found, tail = files[MAIN].rpartition(old)
            assert found, f"{case.name} has no {old!r}"
            leaks = any(mark.rule == "graph-leak" for mark in marks)
            yield pytest.param(files, files | {MAIN: head + new + tail}, leaks, id=case.name)


PAIRS = list(pairs())


def growth(run):
    return run.steps[-1].live_nodes - run.steps[len(run.steps) // 2].live_nodes


@pytest.mark.parametrize(("buggy", "mended", "leaks"), PAIRS)
def test_the_bug_does_harm(buggy, mended, leaks):
    bad, good = oracle.run(buggy), oracle.run(mended)
    assert (bad.error, good.error) == ("", "")
    if leaks:
        assert growth(bad) > growth(good) == 0
    else:
        assert oracle.differing_weights(bad, good)


@pytest.mark.parametrize(("buggy", "mended", "leaks"), PAIRS)
def test_the_mended_program_is_quiet(buggy, mended, leaks):
    analysed = analyse(mended)
    assert analysed.report.failures == ()
    assert [analysed.describe(finding) for finding in analysed.problems] == []
