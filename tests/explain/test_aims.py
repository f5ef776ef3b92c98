"""The hover on a loss says what the loss does."""

import re

import pytest

from gradpath.api import Project
from gradpath.workspace import Workspace

PROGRAM = """\
import copy
import gymnasium as gym
import torch
from torch import nn

env = gym.make("CartPole-v1")
actor, critic = nn.Linear(4, 2), nn.Linear(4, 1)
lagged = copy.deepcopy(critic)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
state, _ = env.reset()
for _ in range(100):
    choices = torch.distributions.Categorical(logits=actor(torch.tensor(state)))
    action = choices.sample()
    after, reward, done, _, _ = env.step(action.item())
    value = critic(torch.tensor(state))
    wanted = reward + 0.99 * (1 - done) * lagged(torch.tensor(after)).detach()
    fitting = nn.functional.mse_loss(value, wanted)
    acting = -choices.log_prob(action) * (wanted - value).detach() - 0.01 * choices.entropy()
    optimizer.zero_grad()
    fitting.backward()
    acting.backward()
    optimizer.step()
    state = after
"""


@pytest.mark.parametrize(
    ("start", "sentence"),
    [
        (
            "fitting =",
            "It fits `critic` to reward + 0.99 \u00d7 `lagged` of the next observation, cut at episode ends.",
        ),
        ("acting =", "It raises the log-probability of taken actions, weighted by the advantage."),
        ("acting.backward", "It raises the policy's entropy."),
    ],
)
def test_a_loss_is_told_in_words(tmp_path, start, sentence):
    path = tmp_path / "main.py"
    path.write_text(PROGRAM)
    line = PROGRAM[: PROGRAM.index(start)].count("\n") + 1
    hover = Project(Workspace([tmp_path])).check([path], explain=True).hover(path, line)
    assert sentence in re.sub(r"\[(`.*?`)\]\(.*?\)", r"\1", hover.markdown)
