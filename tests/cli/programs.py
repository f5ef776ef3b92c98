"""Small programs for the tests of both front ends. `test_fix_and_train.py` confirms in PyTorch what they do."""

import json

# The stored log-probability keeps its graph, which the first epoch frees. The line has characters of every width.
COLLECT = """\
import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(policy.parameters(), lr=0.02)


def collect():
    states = torch.randn(64, 2)
    choice = torch.distributions.Categorical(logits=policy(states))
    actions = choice.sample()
    rewards = (actions == (states[:, 0] > 0)).float()
    return {"状态🎲": states, "actions": actions, "rewards": rewards, "old": choice.log_prob(actions)}
"""

LEARN = """\
for update in range(20):
    batch = collect()
    advantage = batch["rewards"] - batch["rewards"].mean()
    for epoch in range(3):
        current = torch.distributions.Categorical(logits=policy(batch["状态🎲"]))
        ratio = torch.exp(current.log_prob(batch["actions"]) - batch["old"])
        loss = -(ratio.clamp(0.8, 1.2) * advantage).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(collect()["rewards"].mean().item())
"""

BUGGY = f"{COLLECT}\n\n{LEARN}"
DRIVER = f"import torch\nfrom rollout import collect, optimizer, policy\n\n{LEARN}"
"""Goes with `COLLECT` saved as rollout.py."""

CAUSE, MENDED = '"old": choice.log_prob(actions)}', '"old": choice.log_prob(actions).detach()}'
CORRECT = BUGGY.replace(CAUSE, MENDED)

# It runs, and never clears its gradients. Mending that changes what it learns, so the fix is unsafe.
SILENT = CORRECT.replace("        optimizer.zero_grad()\n", "")

UNTRACED = """\
import torch
from unseen_library import make_loss

make_loss(torch.ones(3)).backward()
"""


def line_of(program, fragment):
    """The line, from 1, that holds a fragment."""
    return program[: program.index(fragment)].count("\n") + 1


def notebook(*cells):
    """A notebook's JSON. A cell that starts with `# ` is Markdown."""
    output = {"output_type": "stream", "name": "stdout", "text": ["kept\n"]}
    code = {"cell_type": "code", "execution_count": 1, "outputs": [output]}
    records = [
        {
            **({"cell_type": "markdown"} if cell.startswith("# ") else code),
            "metadata": {},
            "source": cell.splitlines(True),
        }
        for cell in cells
    ]
    document = {"cells": records, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"
