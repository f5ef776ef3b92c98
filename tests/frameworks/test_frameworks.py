"""The library models. A label is confirmed by a real run wherever that library is installed."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.analyse import analyse
from tests.support.cases import parse
from tests.support.labels import refuted
from tests.support.marks import split_marks

CASES = parse("frameworks", Path(__file__).with_name("cases.md").read_text(encoding="utf-8"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@each_case
def test_gradpath_agrees(case):
    faults = case.mismatches()
    assert not faults, "\n".join([*faults, case.listing()])


@each_case
def test_the_library_confirms_the_case(case):
    package = case.title.partition(":")[0]
    if find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    fault = refuted(case)
    assert fault is None, f"{fault}\n{case.listing()}"


@each_case
def test_silence_does_not_come_from_not_looking(case):
    calls = analyse(split_marks(case.files)[0]).report.backward_calls
    unseen = case.title.startswith(("timm", "transformers")) or "not modelled" in case.title
    assert unseen or all(call.traced for call in calls), calls
