import pytest

from tests.support import oracle
from tests.support.programs import Place

SETUP = """\
import torch
from torch import nn
net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
opt = torch.optim.SGD(net[1].parameters(), lr=0.1)
x = torch.randn(3, 2)
"""
UPDATE = "net(x).sum().backward()\nopt.step()\n"


@pytest.mark.parametrize("fork", [True, False])
def test_reports_the_innermost_line_of_the_program(fork):
    files = {"main.py": SETUP + "import part\npart.show(net(x))\n", "part.py": "def show(y):\n    y.numpy()\n"}
    run = oracle.run(files, fork=fork)
    assert (run.rule, run.raised_at) == ("numpy-on-graph", Place("part.py", 2))


def test_a_run_in_this_process_leaves_no_module_behind():
    for text in ("first", "second"):
        assert oracle.run({"main.py": "import part", "part.py": f"print({text!r})"}, fork=False).output == f"{text}\n"


@pytest.mark.parametrize(
    ("write", "rule"), [("net[1].weight.detach().add_(1)", "stale-weights"), ("x.add_(1)", "saved-tensor-mutated")]
)
def test_tells_overwritten_weights_from_other_tensors(write, rule):
    assert oracle.run(f"{SETUP}loss = net(x).sum()\n{write}\nloss.backward()").rule == rule


def test_an_error_that_is_not_autograds_has_no_rule():
    run = oracle.run(SETUP + "net.load_state_dict({})")
    assert "Missing key" in run.error
    assert run.rule is None


def test_records_what_backwards_reach_and_steps_use():
    run = oracle.run(SETUP + UPDATE + "torch.autograd.grad(net(x).sum(), net[0].bias)")
    everything = {"net.0.weight", "net.0.bias", "net.1.weight", "net.1.bias"}
    assert [(b.place.line, b.reached) for b in run.backwards] == [(6, everything), (8, {"net.0.bias"})]
    assert run.trained == {"net.1.weight", "net.1.bias"}
    assert oracle.differing_weights(run, oracle.run(SETUP)) == run.trained


def test_counts_the_graph_that_stays_alive():
    keep = SETUP + "kept = [net(x){} for _ in range(10)]"
    assert oracle.run(keep.format("")).live_nodes > 20
    assert oracle.run(keep.format(".detach()")).live_nodes == 0
