"""Claims about devices that fake tensors cannot show without CUDA. The meta device stands in for the GPU."""

import pytest

from gradpath.results import Severity
from tests.support import oracle
from tests.support.analyse import analyse

PRELUDE = """\
import torch
from torch import nn

device = torch.device("cuda")
net, x = nn.Linear(4, 2).to(device), torch.randn(8, 4).to(device)
"""
EITHER = PRELUDE.replace('"cuda"', '"cuda" if torch.cuda.is_available() else "cpu"')
MODULE = """\
class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        {}

    def forward(self, x):
        return x * self.scale


Scaled().to(device)(x)
"""


@pytest.mark.parametrize(
    ("code", "raises"),
    [
        ("net(x) + torch.ones(2)", True),
        ("x.numpy()", True),
        ("x * torch.zeros_like(x) + x.new_ones(4) + torch.ones(4, device=x.device)", False),
        ("x + torch.ones(4).type_as(x)", False),
        ("x[torch.arange(4)]", False),
        ('kept = torch.ones(4, device=device if x.dim() > 9 else "cpu")\nx + kept.to(device)', False),
        ("x.copy_(torch.ones(8, 4))", False),
        ("x[0] = torch.ones(4)", False),
        (MODULE.format("self.scale = torch.ones(4)"), True),
        (MODULE.format('self.register_buffer("scale", torch.ones(4))'), False),
        (
            MODULE.format('self.register_buffer("scale", torch.ones(4) if torch.rand(()) < 0.5 else torch.zeros(4))'),
            False,
        ),
        ("torch.set_default_device(device)\nx + torch.ones(4)", False),
        ('w = torch.ones(4, device="cuda:0", requires_grad=True).to(device)\ntorch.optim.SGD([w], lr=1)', False),
        ('x.numpy() if "cuda" not in str(device) or device != torch.device("cuda") else x', False),
        ("with device:\n    y = torch.ones(4)\nx + y", False),
    ],
)
def test_a_device_is_refused_where_pytorch_refuses_it(code, raises):
    run = oracle.run((PRELUDE + code).replace("cuda:0", "cuda").replace("cuda", "meta"), detailed=False)
    assert bool(run.error) == raises
    assert [finding.rule for finding in analyse(PRELUDE + code).problems] == ["device-mismatch"] * raises


def test_numpy_is_refused_in_the_words_of_pytorch():
    (finding,) = analyse(PRELUDE + "x.numpy()").problems
    error = oracle.run(PRELUDE.replace("cuda", "meta") + "x.numpy()", detailed=False).error
    assert error.partition("meta ")[2].rstrip(".") in finding.message


def test_a_crash_that_needs_a_gpu_is_a_warning_that_says_so():
    code = EITHER + "net(x) + torch.ones(2)"
    (finding,) = analyse(code).problems
    assert oracle.run(code, detailed=False).error == ""
    assert finding.severity is Severity.WARNING
    assert finding.message.endswith("This holds if the machine has a GPU.")


def test_the_crashes_that_need_a_gpu_are_one_warning():
    (finding,) = analyse(EITHER + "x + torch.ones(4)\nx * torch.zeros(4)\nx.numpy()").problems
    assert finding.location.line == 6
    assert {6, 7, 8} <= {step.span.line for step in finding.related}


def test_a_network_that_is_wrapped_on_one_path_moves_on_both():
    code = """\
outer = nn.Module()
outer.body = nn.Sequential(nn.Linear(4, 4))
if torch.cuda.device_count() > 1:
    outer.body = nn.DataParallel(outer.body)
net(outer.to(device).body(x))
"""
    assert not analyse(PRELUDE + code).problems


def test_a_caller_that_is_not_seen_may_move_a_network():
    code = """\
class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(4, 1)

    def learn(self):
        self.net(x).sum().backward()
"""
    assert not analyse(EITHER + code).problems
    assert [each.rule for each in analyse(EITHER + code + "Learner().learn()").problems] == ["device-mismatch"]
