"""skrl's models. In release 1 `act` gives the log-probability as a result of its own, and in release 2 under a key."""

import torch

from gradpath.intrinsics import data, tensor


class Model(torch.nn.Module):
    def __init__(self, *args, **options):
        torch.nn.Module.__init__(self)
        self._is_release_1 = bool(args)
        self.observation_space, self.state_space, self.action_space, self.device = data(), data(), data(), data()
        self.num_observations, self.num_states, self.num_actions = data(), data(), data()

    def __drive__(self):
        from skrl import PPO, SequentialTrainer

        is_shared = isinstance(self, _Stochastic) and isinstance(self, DeterministicMixin)
        role = "policy" if isinstance(self, _Stochastic) else "value"
        SequentialTrainer(agents=PPO({"policy": self, "value": self} if is_shared else {role: self})).train()

    def forward(self, inputs, role=""):
        return self.act(inputs, role=role)

    def _acted(self, actions, log_prob, outputs):
        if self._is_release_1:
            return actions, log_prob, outputs
        return actions, {**outputs, "log_prob": log_prob}

    def _differentiable(self, acted):
        return tensor(acted[0], acted[1] if len(acted) == 3 else acted[1].get("log_prob"))

    def freeze_parameters(self, freeze=True):
        self.requires_grad_(not freeze)

    def update_parameters(self, model, polyak=1):
        for own, given in zip(self.parameters(), model.parameters(), strict=False):
            own.data.lerp_(given.data, polyak)

    def enable_training_mode(self, enabled=True):
        self.train(enabled)

    def set_mode(self, mode):
        self.train(mode == "train")

    def init_parameters(self, *args, **options):
        pass

    init_weights = init_biases = init_state_dict = save = init_parameters

    def tensor_to_space(self, tensor, *args, **options):
        return data()


class DeterministicMixin:
    def __init__(self, *args, **options):
        pass

    def act(self, inputs, role=""):
        actions, outputs = self.compute(inputs, role)
        return self._acted(actions, None, outputs)


class _Stochastic:
    def __init__(self, *args, **options):
        pass

    def get_entropy(self, role=""):
        return tensor(self._distribution.entropy())

    def distribution(self, role=""):
        return self._distribution


class GaussianMixin(_Stochastic):
    def act(self, inputs, role=""):
        mean, *rest = self.compute(inputs, role)
        self._is_release_1 = len(rest) == 2
        log_std = rest[0] if self._is_release_1 else rest[0]["log_std"]
        self._distribution = torch.distributions.Normal(mean, log_std.clamp(data(), data()).exp())
        actions = self._distribution.rsample()
        log_prob = self._distribution.log_prob(inputs.get("taken_actions", actions))
        return self._acted(actions, log_prob.sum(-1, keepdim=True), {**rest[-1], "mean_actions": mean})


MultivariateGaussianMixin = GaussianMixin


class CategoricalMixin(_Stochastic):
    def act(self, inputs, role=""):
        scores, outputs = self.compute(inputs, role)
        # Whether they are logits or probabilities is a setting.
        self._distribution = torch.distributions.Categorical(logits=tensor(scores))
        actions = self._distribution.sample()
        return self._acted(actions, tensor(self._distribution.log_prob(actions)), {**outputs, "net_output": scores})


MultiCategoricalMixin = CategoricalMixin
