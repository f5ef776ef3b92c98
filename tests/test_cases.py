"""Each case twice: PyTorch confirms its label, and gradpath agrees with it."""

from collections import Counter

import pytest

from gradpath.catalogue import CRASH_RULES
from tests.support import oracle
from tests.support.cases import CASES
from tests.support.labels import refuted
from tests.support.marks import split_marks
from tests.support.samples import SAMPLES


def by_name(case):
    return case.name


@pytest.mark.parametrize("case", CASES, ids=by_name)
def test_pytorch_confirms_the_case(case):
    fault = refuted(case)
    assert fault is None, f"{fault}\n{case.listing()}"


@pytest.mark.parametrize("sample", SAMPLES, ids=by_name)
def test_pytorch_confirms_the_program(sample):
    run = oracle.run(sample.files, detailed=False)
    if sample.kind == "crash":
        assert sample.error in run.error
        assert run.raised_at in sample.fails
    else:
        assert run.error == ""
    assert bool(sample.causes) == (sample.kind != "clean")


@pytest.mark.parametrize("case", [*CASES, *SAMPLES], ids=by_name)
def test_gradpath_agrees(case):
    faults = case.mismatches()
    assert not faults, "\n".join([*faults, case.listing()])


def test_every_crash_rule_has_cases():
    counts = Counter(mark.rule for case in CASES for mark in split_marks(case.files)[1] if mark.kind == "raises")
    assert [rule for rule in CRASH_RULES if counts[rule] < 3] == []


def test_names_are_unique():
    assert [name for name, count in Counter(case.name for case in CASES).items() if count > 1] == []
