"""The loops of Stable-Baselines3, its callbacks and its helpers. Every setting of an algorithm is data."""

import torch

from gradpath.intrinsics import data, defines, is_known, tensor
from stable_baselines3.common.buffers import DictReplayBuffer, DictRolloutBuffer, ReplayBuffer, RolloutBuffer


def polyak_update(params, target_params, tau):
    for param, target in zip(params, target_params, strict=False):
        target.data.lerp_(param.data, tau)


def obs_as_tensor(obs, device):
    return data(obs)


def explained_variance(*args, **options):
    return data()


set_random_seed = safe_mean = get_device = get_linear_fn = update_learning_rate = explained_variance


def evaluate_policy(model, *args, **options):
    return model.predict(data())


class BaseCallback:
    def __init__(self, *args, **options):
        pass

    def init_callback(self, model):
        self.model = model
        self._notify("_init_callback")

    def _notify(self, event):
        return getattr(self, event)() if defines(self, event) else True

    def __getattr__(self, name):
        if name.startswith("on_"):
            return lambda *args: self._notify(f"_{name}")
        return data()


class CallbackList(BaseCallback):
    def __init__(self, callbacks):
        self.callbacks = [each for each in callbacks if defines(each, "init_callback")]

    def init_callback(self, model):
        for each in self.callbacks:
            each.init_callback(model)

    def _notify(self, event):
        for each in self.callbacks:
            each._notify(event)
        return True


EventCallback = EvalCallback = CheckpointCallback = BaseCallback


class BaseAlgorithm:
    _default_policy = None

    def __init__(self, policy=None, env=None, *args, policy_kwargs=None, **options):
        is_named = is_known(policy) and isinstance(policy, str)
        self._has_flat_observations = is_named and policy in ("MlpPolicy", "CnnPolicy")
        self.policy_class = policy if is_known(policy) and isinstance(policy, type) else self._default_policy
        self.policy_kwargs = {} if policy_kwargs is None else policy_kwargs
        self.observation_space, self.action_space = data(), data()

    @classmethod
    def load(cls, path, env=None, *args, **options):
        return cls(data(), env)

    def _setup_model(self):
        policy = self.policy_class(self.observation_space, self.action_space, data(), **self.policy_kwargs)
        self.policy = policy.to(device=data())

    def learn(self, total_timesteps, callback=None, *args, **options):
        callback = CallbackList(callback if is_known(callback) and isinstance(callback, list) else [callback])
        callback.init_callback(self)
        callback.on_training_start()
        for _ in range(data()):
            self._iterate(callback)
        callback.on_training_end()
        return self

    def collect_rollouts(self, env, callback, *args, **options):
        self.policy.set_training_mode(False)
        callback.on_rollout_start()
        with torch.no_grad():
            self.policy(tensor() if self._has_flat_observations else data())
        callback.on_step()
        callback.on_rollout_end()
        return data()

    def predict(self, *args, **options):
        return data(), data()

    def __getattr__(self, name):
        return data()


class OnPolicyAlgorithm(BaseAlgorithm):
    def _setup_model(self):
        super()._setup_model()
        self.rollout_buffer = RolloutBuffer() if self._has_flat_observations else DictRolloutBuffer()

    def _iterate(self, callback):
        self.collect_rollouts(self.env, callback, self.rollout_buffer, data())
        self.train()


class OffPolicyAlgorithm(BaseAlgorithm):
    def _setup_model(self):
        super()._setup_model()
        self.replay_buffer = ReplayBuffer() if self._has_flat_observations else DictReplayBuffer()

    def _on_step(self):
        pass

    def _iterate(self, callback):
        self.collect_rollouts(self.env, callback, data(), self.replay_buffer)
        self._on_step()
        self.train(batch_size=data(), gradient_steps=data())
