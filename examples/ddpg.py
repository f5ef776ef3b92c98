"""DDPG learns to steer a point to the origin, or would: PyTorch raises in the second update."""

import copy
import random

import torch
from torch import nn

BATCH_SIZE = 32


def network(inputs, *last):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, 1), *last)


class Agent:
    def __init__(self):
        self.actor = network(1, nn.Tanh())
        self.critic = network(2)
        self.target_critic = copy.deepcopy(self.critic)
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), lr=3e-3)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), lr=1e-2)
        self.replay = []

    def explore(self):
        state = torch.rand(1) * 2 - 1
        action = self.actor(state) + 0.3 * torch.randn(1)
        next_state = torch.tensor([state.item() + action.item()])
        reward = -next_state.abs()
        self.replay.append((state, action, reward, next_state))

    def update(self):
        batch = random.sample(self.replay, BATCH_SIZE)
        states, actions, rewards, next_states = (torch.stack(column) for column in zip(*batch, strict=True))
        with torch.no_grad():
            future = self.target_critic(torch.cat([next_states, self.actor(next_states)], dim=1))

        values = self.critic(torch.cat([states, actions], dim=1))
        critic_loss = nn.functional.mse_loss(values, rewards + 0.5 * future)
        self.critic_optimizer.zero_grad()
        critic_loss.backward()
        self.critic_optimizer.step()

        actor_loss = -self.critic(torch.cat([states, self.actor(states)], dim=1)).mean()
        self.actor_optimizer.zero_grad()
        actor_loss.backward()
        self.actor_optimizer.step()

    def miss(self):
        """How far from the origin one move ends, on average."""
        starts = torch.linspace(-1, 1, 21).unsqueeze(1)
        with torch.no_grad():
            return (starts + self.actor(starts)).abs().mean().item()


def main():
    random.seed(0)
    torch.manual_seed(0)
    agent = Agent()
    print(f"miss before training: {agent.miss():.3f}")
    for step in range(400):
        agent.explore()
        if len(agent.replay) >= BATCH_SIZE:
            agent.update()
        if step % 20 == 0:
            agent.target_critic.load_state_dict(agent.critic.state_dict())
    print(f"miss after training: {agent.miss():.3f}")


if __name__ == "__main__":
    main()
