"""Data whose conditions could double with each pass leaves the training step checked."""

import pytest

from tests.support.analyse import analyse

PROGRAM = """\
import torch, unseen
messages = []
{appends}
{use}
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters())
for _ in range(5):
    net(torch.randn(4, 3)).pow(2).mean().backward()
    optimizer.step()
"""
APPENDS = "".join(f"if torch.rand(1) > 0.5: messages.append(unseen.message{n}())\n" for n in range(24))
USES = {
    "splices": """\
mask = [0] * unseen.size
for message in messages:
    if message.role:
        mask[message.start : message.end] = [1] * message.size
""",
    "any": "found = any([message.role for message in messages])",
    "in": "found = unseen.wanted in messages",
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_step_after_it_is_checked(use):
    report = analyse(PROGRAM.format(appends=APPENDS, use=use)).report
    assert [each.rule for each in report.findings] == ["stale-gradients"]
    assert [step.checked for step in report.training_steps] == [True]
