"""Stable-Baselines3's algorithms. Its buffers are in `models/frameworks/stable_baselines.py`."""

import torch
import torch.nn.functional as F

from gradpath.intrinsics import data, tensor
from stable_baselines3.common import OffPolicyAlgorithm, OnPolicyAlgorithm, polyak_update
from stable_baselines3.common.policies import ActorCriticPolicy, DQNPolicy, SACPolicy, TD3Policy


def _descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class PPO(OnPolicyAlgorithm):
    _default_policy = ActorCriticPolicy

    def __init__(self, *args, _init_setup_model=True, **options):
        super().__init__(*args, **options)
        if _init_setup_model:
            self._setup_model()

    def train(self):
        self.policy.set_training_mode(True)
        for batch in self.rollout_buffer.get(data()):
            values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, batch.actions)
            _descend(self.policy.optimizer, tensor(values, log_prob, entropy, saves=True).mean())


class A2C(PPO):
    pass


class _WithTargets(OffPolicyAlgorithm):
    def __init__(self, *args, _init_setup_model=True, **options):
        super().__init__(*args, **options)
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self):
        super()._setup_model()
        for name, network in self.policy.named_children():
            setattr(self, name, network)


class DQN(_WithTargets):
    _default_policy = DQNPolicy

    def _on_step(self):
        if data():
            polyak_update(self.q_net.parameters(), self.q_net_target.parameters(), self.tau)

    def train(self, gradient_steps, batch_size=100):
        self.policy.set_training_mode(True)
        batch = self.replay_buffer.sample(batch_size)
        with torch.no_grad():
            target = tensor(self.q_net_target(batch.next_observations))
        _descend(self.policy.optimizer, F.mse_loss(tensor(self.q_net(batch.observations)), target))


class TD3(_WithTargets):
    _default_policy = TD3Policy

    def train(self, gradient_steps, batch_size=100):
        self.policy.set_training_mode(True)
        batch = self.replay_buffer.sample(batch_size)
        with torch.no_grad():
            target = tensor(self.critic_target(batch.next_observations, self._next_actions(batch.next_observations)))
        _descend(self.critic.optimizer, F.mse_loss(tensor(self.critic(batch.observations, batch.actions)), target))
        value = tensor(self.critic(batch.observations, self.actor(batch.observations)))
        _descend(self.actor.optimizer, -value.mean())
        self._update_targets()

    def _next_actions(self, observations):
        return self.actor_target(observations)

    def _update_targets(self):
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)
        polyak_update(self.actor.parameters(), self.actor_target.parameters(), self.tau)


class DDPG(TD3):
    pass


class SAC(TD3):
    _default_policy = SACPolicy

    def _setup_model(self):
        super()._setup_model()
        self.log_ent_coef = tensor().requires_grad_()
        self.ent_coef_optimizer = torch.optim.Adam([self.log_ent_coef])

    def train(self, gradient_steps, batch_size=64):
        _descend(self.ent_coef_optimizer, (self.log_ent_coef * tensor()).mean())
        super().train(gradient_steps, batch_size)

    def _next_actions(self, observations):
        return self.actor(observations)

    def _update_targets(self):
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)


def __getattr__(name):
    """The policies also stand in the package of each algorithm."""
    return {"DQNPolicy": DQNPolicy, "SACPolicy": SACPolicy, "TD3Policy": TD3Policy}.get(name)
