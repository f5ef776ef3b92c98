"""A message names the cause that the program has, and not one that only looks like it."""

import pytest

from tests.support.analyse import analyse

LOOP = """\
import torch
from torch import nn

net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
{before}
for _ in range(5):
    {inside}
    opt.zero_grad()
    torch.stack(kept).sum().backward()
    opt.step()
"""


@pytest.mark.parametrize(
    ("before", "inside", "words"),
    [
        ("kept = (net(torch.ones(4)),)", "pass", "is computed once"),
        ("kept = ()", "kept = (*kept, net(torch.ones(4)))", "An earlier pass's"),
        ("kept = []", "kept.append(net(torch.ones(4)))", "Empty `kept`"),
    ],
)
def test_a_freed_graph_is_told_by_how_it_lived_on(before, inside, words):
    (error,) = analyse({"main.py": LOOP.format(before=before, inside=inside)}).errors
    assert error.rule == "freed-graph"
    assert words in error.message
