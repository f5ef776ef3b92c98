"""The fixes of the rules about types, run in PyTorch, and the types that hovers and hints show."""

import pytest

from gradpath.results import HintKind
from gradpath.syntax import apply_edits
from tests.support import oracle
from tests.support.analyse import open_project
from tests.support.programs import MAIN, on_disk

PROGRAM = """\
import numpy as np
import torch
from torch import nn

batch_size, n_actions = 8, 3
policy, critic = nn.Linear(4, n_actions), nn.Linear(4, 1)
opt = torch.optim.SGD([*policy.parameters(), *critic.parameters()], lr=0.1)
states, actions = torch.randn(batch_size, 4), torch.randint(3, (batch_size, 1))
rows = np.zeros((batch_size, 4))
{}
(loss + policy(states).pow(2).mean() + critic(states).pow(2).mean()).backward()
opt.step()
"""


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        (
            "best = policy(states).detach().amax(1)\nloss = (critic(states) - best).pow(2).mean()",
            "best = policy(states).detach().amax(1, keepdim=True)\nloss = (critic(states) - best).pow(2).mean()",
        ),
        (
            "returns = torch.randn(batch_size)\nloss = (critic(states) - returns).pow(2).mean()",
            "returns = torch.randn(batch_size).unsqueeze(-1)\nloss = (critic(states) - returns).pow(2).mean()",
        ),
        (
            "loss = policy(states).softmax(0).gather(1, actions).mean()",
            "loss = policy(states).softmax(-1).gather(1, actions).mean()",
        ),
        (
            "loss = policy(states).gather(1, actions[:, 0]).mean()",
            "loss = policy(states).gather(1, actions[:, 0].unsqueeze(-1)).mean()",
        ),
        (
            "ends = states[:, :1] > 0\nloss = (critic(states) * (1 - ends)).mean()",
            "ends = (states[:, :1] > 0).float()\nloss = (critic(states) * (1 - ends)).mean()",
        ),
        (
            "loss = policy(states).gather(1, actions.float()).mean()",
            "loss = policy(states).gather(1, actions.float().long()).mean()",
        ),
        (
            "loss = nn.CrossEntropyLoss()(policy(states), actions)",
            "loss = nn.CrossEntropyLoss()(policy(states), actions.squeeze(1))",
        ),
        (
            "loss = nn.Conv1d(4, 2, 3).requires_grad_(False)(torch.ones(8, 6, 4)).sum()",
            "loss = nn.Conv1d(4, 2, 3).requires_grad_(False)(torch.ones(8, 6, 4).permute(0, 2, 1)).sum()",
        ),
        (
            "loss = nn.Linear(9, 1).requires_grad_(False)(policy(states).tile(4).view(8, -1, 4).flatten(1)).sum()",
            "loss = nn.Linear(12, 1).requires_grad_(False)(policy(states).tile(4).view(8, -1, 4).flatten(1)).sum()",
        ),
        (
            "loss = policy(states)[:, actions[:, 0]].pow(2).mean()",
            "loss = policy(states)[range(len(actions[:, 0])), actions[:, 0]].pow(2).mean()",
        ),
        (
            "loss = min(states, -states).sum()",
            "loss = torch.min(states, -states).sum()",
        ),
        (
            "loss = states[::-1].sum()",
            "loss = states.flip(0).sum()",
        ),
    ],
)
def test_the_first_fix_is_the_repair(bad, good):
    fixed = first_fix(PROGRAM.format(bad))
    assert fixed == PROGRAM.format(good)
    assert oracle.run(fixed, detailed=False).error == ""


def first_fix(code):
    with on_disk(code) as root:
        project = open_project(root)
        (finding,) = project.check([root / MAIN]).report.findings
        return apply_edits(code, next(iter(project.fixes(finding))).edits)


@pytest.mark.parametrize(
    ("bad", "good"),
    [
        ("x + torch.ones(3)\nx.numpy()", "x + torch.ones(3).to(device)\nx.cpu().numpy()"),
        ("net = torch.nn.Linear(3, 1)\nnet(x)", "net = torch.nn.Linear(3, 1).to(device)\nnet(x)"),
    ],
)
def test_a_tensor_is_moved(bad, good):
    start = 'import torch\n\ndevice = "cuda" if torch.cuda.is_available() else "cpu"\n'
    start += "x = torch.nn.Linear(2, 3).to(device).bias.detach()\n"
    assert first_fix(start + bad) == start + good


def explained(code):
    with on_disk(code) as root:
        result = open_project(root).check([root / MAIN], explain=True)
        hovers = {line: result.hover(root / MAIN, line) for line in range(1, code.count("\n") + 1)}
        hints = {hint.span.line: hint.label for hint in result.hints(root / MAIN, [HintKind.SHAPE])}
        assert all(hint.kind is not HintKind.SHAPE for hint in result.hints(root / MAIN))
        return {line: hover.markdown.split("\n")[0] for line, hover in hovers.items() if hover}, hints


def test_a_hover_and_a_hint_keep_the_names_of_sizes():
    hovers, hints = explained(PROGRAM.format("logits = policy(states)\nloss = logits.mean()"))
    assert hovers[9] == "`rows`: `float64 [batch_size, 4]` array"
    assert hovers[10] == "`logits`: `float32 [batch_size, n_actions]` tensor"
    assert (hints[10], hints[11]) == ("[batch_size, n_actions]", "[]")


def test_einops_names_the_axes_that_it_makes():
    code = 'from einops import rearrange\nheads = rearrange(states, "b (h d) -> h b d", h=2)\nloss = heads.sum()'
    assert explained(PROGRAM.format(code))[1][11] == "[h, batch_size, d]"


def test_an_annotation_gives_the_shape_of_an_argument_that_no_caller_does():
    code = (
        "from jaxtyping import Float\nfrom torch import Tensor, nn\n\n\n"
        'def update(states: Float[Tensor, "batch 4"]):\n'
        "    values = nn.Linear(4, 1)(states)\n    values.mean().backward()\n"
    )
    assert explained(code)[1][6] == "[batch, 1]"
