"""Programs for which a repair that looks right does harm. PyTorch judges every fix that is offered."""

import pytest

from tests.differential.experiment import judge
from tests.differential.generator import Generated
from tests.fixes.support import offers

PRELUDE = """\
import random

import torch
from torch import nn

first = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
second = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
first_opt = torch.optim.SGD(first.parameters(), lr=0.01)
second_opt = torch.optim.SGD(second.parameters(), lr=0.01)
obs = torch.ones(3, 4)
"""
PROGRAMS = {
    "a term whose gradient joins the next pass's step": """
for _ in range(4):
    features = second(obs)
    loss = (second(features) - first(obs)).sum()
    other = first(features).max(1)[0].mean()
    other.backward(retain_graph=True)
    second_opt.step()
    loss.backward()
    first_opt.step()
""",
    "a forward behind a gradient with a graph": """
point = obs.clone().requires_grad_()
slope = torch.autograd.grad(first(point).tanh().sum(), point, create_graph=True)[0]
features = first(slope)
one, two = first(features).mean(), first(features).norm()
one.backward(retain_graph=True)
first_opt.step()
two.backward(retain_graph=True)
""",
    "a forward that a random test would repeat": """
hidden = first(obs)
features = second(hidden.sigmoid())
for _ in range(2):
    keep = bool(<<random.random() < 0.45>>)
    if <<random.random() < 0.46>>:
        second_opt.zero_grad()
        second(features).max(1)[0].mean().backward()
        second_opt.step()
    loss = features.flip(0).norm()
    first_opt.zero_grad()
    loss.backward(retain_graph=keep)
    first_opt.step()
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_offered_fix_does_harm(name):
    outcome, verdicts = judge(Generated({"main.py": PRELUDE + PROGRAMS[name]}), ["crashes", "harm"])
    assert outcome in ("freed-graph", "stale-weights")
    assert [verdict for verdict in verdicts if verdict.mismatch and verdict.figure.startswith("fix")] == []
    assert any(verdict.figure.startswith("crash-with") for verdict in verdicts)


def test_no_fix_builds_a_lasting_list_again():
    program = (
        PRELUDE
        + """
seen = []
for _ in range(3):
    features = first(obs)
    seen.append(features)
    latest = seen[-1]
    (first(latest) * features).mean().backward(retain_graph=True)
    first_opt.step()
    first(features).mean().backward()
"""
    )
    found = offers({"main.py": program})
    assert any(finding.rule == "stale-weights" for finding, _ in found)
    assert all(files["main.py"].count("seen = []") == 1 for _, fixes in found for _, files in fixes)
