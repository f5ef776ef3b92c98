"""The library models. The real libraries confirm every label."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.listing import CASES
from tests.support.analyse import analyse
from tests.support.marks import split_marks, unmet


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_gradpath_agrees_and_has_looked(case):
    plain, marks = split_marks(case.files)
    analysed = analyse(plain)
    faults = unmet(marks, analysed)
    assert not faults, "\n".join([*faults, case.listing()])
    calls = analysed.report.backward_calls
    unseen = case.title.startswith("timm") or "not modelled" in case.title
    assert unseen or all(call.traced for call in calls), calls


@pytest.mark.skipif(sys.version_info < (3, 11), reason="the pinned Hugging Face libraries need Python 3.11")
def test_the_libraries_confirm_the_cases():
    command = [sys.executable, "-m", "tests.frameworks.confirm"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
