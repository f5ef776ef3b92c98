"""Feature extractors, and the layers behind them."""

import torch

from gradpath.intrinsics import data, tensor


class BaseFeaturesExtractor(torch.nn.Module):
    def __init__(self, observation_space, features_dim=0):
        super().__init__()
        self._observation_space, self._features_dim = observation_space, features_dim

    @property
    def features_dim(self):
        return self._features_dim

    def __drive__(self):
        from stable_baselines3 import PPO

        PPO(data(), policy_kwargs={"features_extractor_class": lambda space: self}).learn(data())


class FlattenExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, *args, **options):
        super().__init__(observation_space, data())

    def forward(self, observations):
        return tensor(observations)


CombinedExtractor = FlattenExtractor


class NatureCNN(FlattenExtractor):
    def __init__(self, *args, **options):
        super().__init__(data())
        self.cnn, self.linear = torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())

    def forward(self, observations):
        return self.linear(self.cnn(tensor(observations)))


def create_mlp(*args, **options):
    return [torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())]


class MlpExtractor(torch.nn.Module):
    def __init__(self, feature_dim, *args, **options):
        super().__init__()
        self.latent_dim_pi, self.latent_dim_vf = data(), data()
        self.policy_net, self.value_net = torch.nn.Linear(feature_dim, data()), torch.nn.Linear(feature_dim, data())

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)

    def forward_actor(self, features):
        return self.policy_net(features)

    def forward_critic(self, features):
        return self.value_net(features)
