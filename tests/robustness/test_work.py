"""Passes that can show nothing new are not run. Work is counted in the interpreter's steps, so it repeats."""

import pytest

from gradpath.analysis import Entry, run_entry
from tests.support.analyse import open_project

LOOP = """\
import torch

net = torch.nn.Linear(4, 4)
for step in range(1000):
    is_due = {test}
    net(torch.ones(4)).sum().backward()
"""


@pytest.mark.parametrize(
    ("test", "passes"), [("step == 0", 2), ("step > 0", 2), ("-step < 0", 2), ("step > 500", 4), ("step % 50 == 0", 4)]
)
def test_a_later_pass_is_run_only_for_a_test_that_can_still_turn(tmp_path, test, passes):
    script = tmp_path / "main.py"
    script.write_text(LOOP.format(test=test))
    run = run_entry(open_project(tmp_path).workspace, Entry(script))
    assert sum(node.op == "Linear" for node in run.recording.nodes) == passes
