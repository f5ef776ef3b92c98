"""A project of three files. The action is stored with its graph, so the second update raises."""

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
