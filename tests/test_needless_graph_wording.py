"""The remedy that `needless-graph` names must not stop the training."""

import pytest

from tests.support.analyse import analyse

PROGRAM = """\
import torch
from torch import nn

class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.head = nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        return self.head(self.trunk(x))

policy = Policy()
policy.trunk.load_state_dict(torch.load("trunk.pt"))
optimizer = torch.optim.SGD(policy.head.parameters(), lr=0.1)
for _ in range(100):
    x = torch.randn(2, 4)
    optimizer.zero_grad()
    {output}.pow(2).mean().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("output", "remedy"),
    [("policy(x)", "`requires_grad_(False)` on them"), ("policy.head(policy.trunk(x))", "`torch.no_grad()` here")],
)
def test_no_grad_is_not_advised_for_a_call_that_also_trains(output, remedy):
    findings = analyse(PROGRAM.format(output=output)).report.findings
    (message,) = [each.message for each in findings if each.rule == "needless-graph"]
    assert remedy in message
