"""The library models. The real libraries confirm every label."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.listing import CASES
from tests.support.analyse import analyse
from tests.support.marks import split_marks, unmet

ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="they are installed only on Linux")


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
@pytest.mark.parametrize("options", [[], pytest.param(["--apart"], marks=ON_LINUX)], ids=["together", "apart"])
def test_the_libraries_confirm_the_cases(options):
    command = [sys.executable, "-m", "tests.frameworks.confirm", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_list_inside_a_library_is_not_blamed_for_untrained_weights():
    code = """\
import torch
from torchrl.modules import MLP, Actor, ValueOperator
from torchrl.objectives import TD3Loss
from tensordict import TensorDict

actor, critic = Actor(MLP(4, 2)), ValueOperator(MLP(6, 1), in_keys=["observation", "action"])
losses = TD3Loss(actor, critic, bounds=(-1, 1))
optimizer = torch.optim.Adam(actor.parameters())
for _ in range(3):
    parts = losses(TensorDict({"observation": torch.randn(8, 4)}, [8]))
    optimizer.zero_grad()
    (parts["loss_actor"] + parts["loss_qvalue"]).backward()
    optimizer.step()
"""
    (finding,) = (each for each in analyse(code).problems if each.rule == "untrained-parameters")
    assert finding.message.startswith("No optimizer is given the weights of `losses.qvalue_network`")
