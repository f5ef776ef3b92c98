"""Runs one short program twice: in gradpath, and in PyTorch."""

from textwrap import dedent

from gradpath.analysis import Analyser
from gradpath.record.training import Training
from gradpath.workspace import Workspace
from tests.support.programs import MAIN, on_disk

PRELUDE = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
a, b, c = nn.Linear(3, 2), nn.Linear(3, 2), nn.Linear(3, 2)
opt_a = torch.optim.SGD(a.parameters(), lr=0.1)
opt_b = torch.optim.SGD(b.parameters(), lr=0.1)
x, x2, r = torch.randn(5, 3), torch.randn(5, 3), torch.randn(5, 2)
action = torch.randint(0, 2, (5, 1))
"""
NETWORKS = ("a", "b", "c")


def recorded(program):
    with on_disk(PRELUDE + dedent(program)) as root:
        [recording] = Analyser(Workspace([root])).analyse([root / MAIN], explain=True).recordings
    return recording.view(Training)


def executed(program):
    names = {}
    exec(PRELUDE + dedent(program), names)
    return names


def networks(training, leaves):
    return {network.name for network in training.networks.among(leaves)}
