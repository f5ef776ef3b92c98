"""Policies. The actor and the critic of `ActorCriticPolicy` share their features, and those of the others do not."""

import torch

from gradpath.intrinsics import data, derived, is_known, tensor
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor


class _Distribution:
    def __init__(self, parameters):
        self._parameters = parameters
        self.distribution = derived("the kind of distribution depends on the action space", parameters)

    def get_actions(self, deterministic=False):
        return derived("only a continuous action has a graph", self._parameters)

    sample = mode = get_actions

    def log_prob(self, actions=None):
        return tensor(tensor(self._parameters), saves=True)

    entropy = log_prob


class BasePolicy(torch.nn.Module):
    device = data()

    def __init__(self, observation_space=None, action_space=None, *args, features_extractor=None, **options):
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.features_extractor = features_extractor
        self.features_extractor_class = options.get("features_extractor_class", FlattenExtractor)
        self.features_extractor_kwargs = options.get("features_extractor_kwargs") or {}
        self.optimizer_class, self.optimizer_kwargs = torch.optim.Adam, {}

    def make_features_extractor(self):
        return self.features_extractor_class(self.observation_space, **self.features_extractor_kwargs)

    def extract_features(self, obs, features_extractor=None):
        # What is passed on has been converted to floats, and perhaps to one-hot vectors.
        obs = tensor(obs) if is_known(obs) and isinstance(obs, torch.Tensor) else obs
        return (self.features_extractor if features_extractor is None else features_extractor)(obs)

    def set_training_mode(self, mode):
        self.train(mode)

    def predict(self, *args, **options):
        return data(), data()

    obs_to_tensor = reset_noise = predict


BaseModel = BasePolicy


class ActorCriticPolicy(BasePolicy):
    share_features_extractor = True

    def __init__(self, observation_space, action_space, lr_schedule, *args, **options):
        super().__init__(observation_space, action_space, **options)
        self.features_extractor = self.make_features_extractor()
        self.pi_features_extractor = self.vf_features_extractor = self.features_extractor
        self.features_dim = self.features_extractor.features_dim
        self._build(lr_schedule)

    def __drive__(self):
        from stable_baselines3 import PPO

        algorithm = PPO(data())
        algorithm.policy = self
        algorithm.learn(data())

    def _build_mlp_extractor(self):
        self.mlp_extractor = MlpExtractor(self.features_dim)

    def _build(self, lr_schedule):
        self._build_mlp_extractor()
        self.action_net = torch.nn.Linear(self.mlp_extractor.latent_dim_pi, data())
        self.value_net = torch.nn.Linear(self.mlp_extractor.latent_dim_vf, 1)
        self.optimizer = self.optimizer_class(self.parameters())

    def _get_action_dist_from_latent(self, latent_pi):
        return _Distribution(self.action_net(latent_pi))

    def _judge(self, obs):
        latent_pi, latent_vf = self.mlp_extractor(self.extract_features(obs))
        return self._get_action_dist_from_latent(latent_pi), self.value_net(latent_vf)

    def forward(self, obs, deterministic=False):
        distribution, values = self._judge(obs)
        return distribution.get_actions(), values, distribution.log_prob()

    def evaluate_actions(self, obs, actions):
        distribution, values = self._judge(obs)
        return values, distribution.log_prob(), distribution.entropy()

    def get_distribution(self, obs):
        return self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(self.extract_features(obs)))

    def predict_values(self, obs):
        return self.value_net(self.mlp_extractor.forward_critic(self.extract_features(obs)))


ActorCriticCnnPolicy = MultiInputActorCriticPolicy = ActorCriticPolicy


class _Network(BasePolicy):
    """An actor or a Q-network. Two layers stand for all of them."""

    def __init__(self, features_extractor):
        super().__init__(features_extractor=features_extractor)
        self.first, self.last = torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())

    def forward(self, obs, *actions, deterministic=False):
        return self.last(self.first(tensor(self.extract_features(obs), actions)))

    def action_log_prob(self, obs):
        actions = self(obs)
        return actions, tensor(tensor(actions), saves=True)


class _Critic(_Network):
    def forward(self, obs, actions):
        values = super().forward(obs, actions)
        return tensor(values), tensor(values)

    def q1_forward(self, obs, actions):
        return self(obs, actions)[0]


def _target_of(network, policy):
    target = type(network)(policy.make_features_extractor())
    target.load_state_dict(network.state_dict())
    return target.eval()


class DQNPolicy(BasePolicy):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.q_net = _Network(self.make_features_extractor())
        self.q_net_target = _target_of(self.q_net, self)
        self.optimizer = self.optimizer_class(self.q_net.parameters())

    def forward(self, obs, deterministic=True):
        return tensor(self.q_net(obs).detach())

    def set_training_mode(self, mode):
        self.q_net.train(mode)


class SACPolicy(BasePolicy):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.actor, self.critic = _Network(self.make_features_extractor()), _Critic(self.make_features_extractor())
        self.critic_target = _target_of(self.critic, self)
        self.actor.optimizer = self.optimizer_class(self.actor.parameters())
        self.critic.optimizer = self.optimizer_class(self.critic.parameters())

    def forward(self, obs, deterministic=False):
        return self.actor(obs)

    def set_training_mode(self, mode):
        self.actor.train(mode)
        self.critic.train(mode)


class TD3Policy(SACPolicy):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.actor_target = _target_of(self.actor, self)
