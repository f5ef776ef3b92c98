"""Programs for the tests of the editor."""

from tests.cli.programs import CORRECT

# A project of three files. The action is stored with its graph, so the second update raises.
MAIN = """\
import torch

from rl.agent import Agent

agent = Agent()
for step in range(10):
    state = torch.randn(3)
    action = agent.act(state)
    agent.replay.items.append((state, action))
    agent.learn()
"""

REPLAY = """\
import torch


class Replay:
    def __init__(self):
        self.items = []

    def batch(self):
        return [torch.stack(column) for column in zip(*self.items)]
"""

AGENT = """\
import torch
from torch import nn

from rl.replay import Replay


class Agent:
    def __init__(self):
        self.actor = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
        self.critic = nn.Linear(4, 1)
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters())
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters())
        self.replay = Replay()

    def act(self, state):
        return self.actor(state)

    def learn(self):
        states, actions = self.replay.batch()
        critic_loss = (self.critic(torch.cat([states, actions], 1)) - 1).pow(2).mean()
        self.critic_optimizer.zero_grad()
        critic_loss.backward()
        self.critic_optimizer.step()
        actor_loss = -self.critic(torch.cat([states, self.actor(states)], 1)).mean()
        self.actor_optimizer.zero_grad()
        actor_loss.backward()
        self.actor_optimizer.step()
"""

SAC = """\
import copy
import random

import torch
from torch import nn


class Agent:
    def __init__(self):
        self.actor = nn.Linear(3, 2)
        self.critic_1, self.critic_2 = nn.Linear(4, 1), nn.Linear(4, 1)
        self.target_1, self.target_2 = copy.deepcopy(self.critic_1), copy.deepcopy(self.critic_2)
        self.log_alpha = nn.Parameter(torch.zeros(1))
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters())
        self.critic_optimizer = torch.optim.Adam([*self.critic_1.parameters(), *self.critic_2.parameters()])
        self.alpha_optimizer = torch.optim.Adam([self.log_alpha])
        self.replay = []

    def sample(self, states):
        mean, log_std = self.actor(states).chunk(2, -1)
        policy = torch.distributions.Normal(mean, log_std.exp())
        actions = policy.rsample()
        return actions, policy.log_prob(actions)

    def learn(self):
        states, actions, rewards, next_states = map(torch.stack, zip(*random.choices(self.replay, k=8)))
        alpha = self.log_alpha.exp().detach()
        with torch.no_grad():
            next_actions, next_log_probs = self.sample(next_states)
            ahead = torch.cat([next_states, next_actions], 1)
            goal = rewards + 0.9 * (torch.min(self.target_1(ahead), self.target_2(ahead)) - alpha * next_log_probs)
        taken = torch.cat([states, actions], 1)
        critic_loss = ((self.critic_1(taken) - goal) ** 2 + (self.critic_2(taken) - goal) ** 2).mean()
        descend(self.critic_optimizer, critic_loss)

        actions, log_probs = self.sample(states)
        chosen = torch.cat([states, actions], 1)
        actor_loss = (alpha * log_probs - torch.min(self.critic_1(chosen), self.critic_2(chosen))).mean()
        descend(self.actor_optimizer, actor_loss)
        alpha_loss = -(self.log_alpha * (log_probs.detach() - 1)).mean()
        descend(self.alpha_optimizer, alpha_loss)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


agent = Agent()
for step in range(100):
    state = torch.randn(3)
    agent.replay.append((state, agent.sample(state)[0].detach(), torch.randn(1), torch.randn(3)))
    agent.learn()
    if step % 10 == 0:
        agent.target_1.load_state_dict(agent.critic_1.state_dict())
        agent.target_2.load_state_dict(agent.critic_2.state_dict())
"""

# Its configuration decides whether it clears its gradients.
CONFIGURED = "import json\n" + CORRECT.replace(
    "optimizer.zero_grad()", 'getattr(optimizer, json.load(open("conf/run.json"))["first"])()'
)

# What PyTorch 2.13 prints for `MAIN` on another machine, with its long lines cut short.
TRACEBACK = """\
step 1
Traceback (most recent call last):
  File "/cluster/job/main.py", line 10, in <module>
    agent.learn()
  File "/cluster/job/rl/agent.py", line 22, in learn
    critic_loss.backward()
  File "/opt/lib/python3.11/site-packages/torch/_tensor.py", line 623, in backward
    torch.autograd.backward(
RuntimeError: Trying to backward through the graph a second time
"""
