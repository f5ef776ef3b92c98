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


SWITCHED = """\
import torch
from elsewhere import settings

net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh())
is_shared = {test}
features = net(torch.ones(4))
features.sum().backward()
second = features if is_shared else net(torch.ones(4))
second.mean().backward()
"""


@pytest.mark.parametrize(
    "test",
    [
        'bool(settings.training.get("actor_updates_encoder", False))',
        'hasattr(settings.training.optimization, "actor_updates_encoder")',
        "isinstance(settings.training.actor_updates_encoder, str)",
    ],
)
def test_an_assumption_names_the_setting_in_a_long_test(test):
    (warning,) = analyse({"main.py": SWITCHED.format(test=test)}).problems
    assert "actor_updates_encoder" in warning.message.partition("This holds if")[2]
