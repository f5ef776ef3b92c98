"""Programs to explain. Each but the fragments runs in PyTorch."""

ACTOR_CRITIC = """\
import copy

import torch
import torch.nn.functional as F
from torch import nn

actor = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
critic = nn.Linear(4, 1)
lagged = copy.deepcopy(critic)
actor_opt = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_opt = torch.optim.SGD(critic.parameters(), lr=0.1)
moves = []
limit = 3 * 2
for update in range(limit):
    seen = torch.randn(5, 3)
    moves.append(actor(seen).detach())
    with torch.no_grad():
        goal = 1 + lagged(torch.cat([seen, actor(seen)], 1))
    estimate = critic(torch.cat([seen, moves[-1]], 1))
    critic_loss = F.mse_loss(estimate, goal)
    critic_opt.zero_grad()
    critic_loss.backward()
    critic_opt.step()
    move = actor(seen)  # the (fresh) move
    actor_loss = -critic(torch.cat([seen, move], 1)).mean()
    print(move.mean().item())
    actor_opt.zero_grad()
    actor_loss.backward()
    actor_opt.step()
    lagged.load_state_dict(critic.state_dict())
"""

TWO_HEADS = """\
import torch
from torch import nn


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.choose = nn.Linear(2, 3)
        self.judge = nn.Linear(2, 1)

    def forward(self, seen):
        return self.choose(seen), self.judge(seen)


heads = Heads()
optimizer = torch.optim.SGD(heads.parameters(), lr=0.1)
for episode in range(3):
    chances, worths = [], []
    for tick in range(12):
        scores, worth = heads(torch.randn(2))
        choice = torch.distributions.Categorical(logits=scores)
        picked = choice.sample()
        chances.append(choice.log_prob(picked))
        worths.append(worth)
        print(picked)
    fit_loss = choice_loss = trace = 0
    for i in range(len(worths) - 1):
        error = 1.0 - worths[i]
        fit_loss = fit_loss + error.pow(2)
        surprise = 0.9 * worths[i + 1] - worths[i]
        trace = 0.5 * trace + surprise
        choice_loss = choice_loss - chances[i] * trace.detach()
    total = choice_loss + 0.5 * fit_loss
    optimizer.zero_grad()
    total.backward()
    optimizer.step()
"""

# No caller, and neither the network nor the world can be seen.
WORKER_FRAGMENT = """\
import torch
from brains import Brain
from worlds import World


def work(settings, optimizer):
    brain, world = Brain(settings.width), World()
    while True:
        worths, chances, payoffs = [], [], []
        for _ in range(settings.horizon):
            worth, scores = brain(torch.zeros(1, 4))
            chances.append(scores.log_softmax(-1)[0, 0])
            worths.append(worth)
            payoffs.append(world.advance())
        worths.append(torch.zeros(1, 1))
        fit_loss, choice_loss, trace = 0.0, 0.0, torch.zeros(1, 1)
        outcome = torch.zeros(1, 1)
        for i in reversed(range(len(payoffs))):
            outcome = settings.discount * outcome + payoffs[i]
            error = outcome - worths[i]
            fit_loss = fit_loss + error.pow(2)
            surprise = payoffs[i] + settings.discount * worths[i + 1] - worths[i]
            trace = trace * settings.discount + surprise
            choice_loss = choice_loss - chances[i] * trace.detach()
        (choice_loss + fit_loss).backward()
        torch.nn.utils.clip_grad_norm_(brain.parameters(), 1.0)
        optimizer.step()
"""

AGENT_FRAGMENT = """\
import torch
from torch import nn
from worlds import World


class Player:
    def __init__(self):
        self.policy = nn.Linear(4, 2)
        self.optimizer = torch.optim.Adam(self.policy.parameters())
        self.chances = []

    def decide(self, seen):
        options = torch.distributions.Categorical(logits=self.policy(seen))
        picked = options.sample()
        self.chances.append(options.log_prob(picked))
        return picked

    def play(self, rounds):
        world = World()
        for _ in range(rounds):
            move = self.decide(torch.zeros(4))
            world.apply(move)
            self.optimizer.zero_grad()
            torch.stack(self.chances).sum().backward()
            self.optimizer.step()
            self.chances.clear()
            world.record(move)
"""

STALE_ROLLOUT = """\
import torch
from torch import nn

policy = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
other = nn.Linear(2, 1)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
kept = []
for tick in range(4):
    kept.append(policy(torch.randn(2)))
other(torch.randn(2)).sum().backward()
for epoch in range(3):
    loss = (policy(torch.randn(2)) - torch.stack(kept)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
"""

TEAM = """\
import torch
from torch import nn


class Member:
    def __init__(self):
        self.actor = nn.Linear(2, 1)
        self.optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1)

    def learn(self):
        loss = self.actor(torch.randn(2)).sum()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


team = [Member() for _ in range(3)]
for member in team:
    member.learn()
"""

PRELUDE = """\
import random

import torch
from torch import nn

first, second = nn.Linear(2, 2), nn.Linear(2, 2)
optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
data = torch.randn(2)
"""
