"""Each case's fixed program runs in PyTorch, and ends with the weights of the repair that its author made."""

import pytest

from tests.fixes.support import fix_all, load_cases, offers
from tests.support import oracle
from tests.support.analyse import analyse


@pytest.mark.parametrize("case", load_cases(), ids=lambda case: case.name)
def test_case(case):
    found = offers(case.buggy)
    assert found, "the bug is not reported"
    offered = [pair for _, fixes in found for pair in fixes]
    titles = [fix.title for fix, _ in offered]
    assert not [title for title in titles if any(words in title for words in case.never)]
    if case.expected == "none":
        assert titles == []
        return

    fixed, applied = fix_all(case.buggy, unsafe=True)
    assert applied, [finding.message for finding, _ in found]
    assert case.title in applied[0]
    assert analyse(fixed).problems == []
    assert fix_all(fixed, unsafe=True)[1] == ()
    run, reference = oracle.run(fixed, fork=False), oracle.run(case.mended, fork=False)
    assert (run.error, reference.error) == ("", "")
    assert reference.weights
    assert not oracle.differing_weights(run, reference), "".join(fixed.values())
    assert run.output == reference.output or not case.prints_alike

    on_save = fix_all(case.buggy, unsafe=False)[0]
    assert on_save == (fixed if case.expected == "safe" else case.buggy)
    for fix, program in offered if len(found) == 1 else ():
        other = oracle.run(program, fork=False)
        assert (other.error, other.trained) == ("", reference.trained), fix.title
