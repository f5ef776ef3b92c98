"""Which unseen code keeps a missing `zero_grad()` from being reported, and which could not have cleared."""

import pytest

from gradpath.analysis import coarsening
from gradpath.interpreter.loops import unrolling
from tests.support.analyse import analyse

SEEN = "torch.optim.SGD(model.parameters(), lr=0.1)"


def program(optimizer=SEEN, before="", network="model", after="pass", head="for step in range(100):"):
    return f"""\
import absent
import reprlib
import hydra
import torch
model = torch.nn.Linear(4, 4)
optimizer = {optimizer}
{before}
{head}
    {network}(torch.randn(2, 4)).pow(2).mean().backward()
    optimizer.step()
    {after}
"""


def warnings(code):
    return [finding.rule for finding in analyse(code).problems]


@pytest.mark.parametrize(
    "parts",
    [
        {"optimizer": "absent.Lamb(model.parameters())"},
        {"optimizer": "absent.Lamb([{'params': list(model.parameters())}])"},
        {
            "optimizer": "absent.Lamb(model.parameters())",
            "before": "plan = absent.Warm(optimizer)",
            "after": "plan.step()",
        },
        {"before": "wrapped = absent.Parallel(model)", "network": "wrapped"},
        {"before": "def through(x): return absent.distance(model(x))", "network": "through"},
        {"optimizer": "hydra.utils.instantiate(absent.settings, params=model.parameters())"},
        {"after": "reprlib.repr(model)"},
        {"after": "torch.onnx.export(model)"},
    ],
    ids=str,
)
def test_what_could_not_have_cleared(parts):
    assert warnings(program(**parts)) == ["stale-gradients"]


@pytest.mark.parametrize(
    "parts",
    [
        {"optimizer": "absent.Lamb(model.parameters())", "after": "optimizer.zero_grad()"},
        {"optimizer": "absent.Lamb(model.parameters())", "after": "model.zero_grad()"},
        {"optimizer": "absent.Lamb(model.parameters())", "after": "optimizer.reset()"},
        {"optimizer": "absent.Engine(model)"},
        {"optimizer": f"absent.Clearing({SEEN})"},
        {"before": "mean = absent.Average(model.parameters())", "after": "mean.step(); optimizer.zero_grad()"},
        {"before": "tidy = absent.Tidy(model)", "after": "tidy()"},
        {"before": "def through(x): return absent.loss(model, x)", "network": "through"},
        {"after": "absent.finish(model)"},
        {"before": "import sched\ndef clear(net): net.zero_grad()", "after": "sched.run(clear, model)"},
    ],
    ids=str,
)
def test_what_may_have(parts):
    assert not warnings(program(**parts))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pass", ["stale-gradients"]),
        ("grad = 'no zero_grad()'  # net.zero_grad()", ["stale-gradients"]),
        ("slope = absent.autograd.grad(total)", ["stale-gradients"]),
        ("net.zero_grad()", []),
        ("kept = net.weight.grad; kept *= 0", []),
        ("getattr(net, 'zero_grad')()", []),
    ],
)
def test_a_function_that_is_left_out_clears_only_if_some_source_does(monkeypatch, line, expected):
    monkeypatch.setattr(coarsening, "_WORK_BEFORE_BACKWARD", 5)
    busy = "".join(f"    total = total + {number}\n" for number in range(3_000))
    before = f"def evaluate(net):\n    total = 0\n{busy}    {line}\nevaluate(model)"
    analysed = analyse(program(before=before, after="evaluate(model)"))
    assert any("`evaluate` takes too long" in finding.message for finding in analysed.report.findings)
    assert [finding.rule for finding in analysed.problems] == expected


@pytest.mark.parametrize(("line", "expected"), [("pass", ["stale-gradients"]), ("if step: model.zero_grad()", [])])
def test_a_loop_that_is_too_costly_for_a_second_pass(monkeypatch, line, expected):
    monkeypatch.setattr(unrolling, "_LOOP_WORK", 1)
    monkeypatch.setattr(unrolling, "_PASSES_AHEAD", 10**6)
    head = "step = 0\nwhile True:\n    if step == len(absent.data): break"
    assert warnings(program(head=head, after=f"{line}\n    step += 1")) == expected
