"""The environments that wrap a simulator, and so give data. One that extends `EnvBase` may be differentiable."""

from contextlib import nullcontext

import torch
from tensordict import _of_data, _readable_copy
from tensordict.nn import TensorDictModuleBase

from gradpath.intrinsics import data, is_known


def _act(policy):
    """A step of data, with what the policy writes to it."""
    batch = _of_data()
    return policy(batch) if is_known(policy) and isinstance(policy, TensorDictModuleBase) else batch


class GymEnv:
    action_key, reward_key, done_key = "action", "reward", "done"

    def __init__(self, *args, **options):
        pass

    def reset(self, *args, **options):
        return _of_data()

    fake_tensordict = rand_step = rand_action = reset

    def step(self, tensordict):
        tensordict["next"] = _of_data()
        return tensordict

    def rollout(self, max_steps=None, policy=None, *args, **options):
        return _act(policy)

    def to(self, *args, **options):
        return self

    append_transform = eval = train = to

    def __getattr__(self, name):
        return data()


GymWrapper = DMControlEnv = PettingZooEnv = PettingZooWrapper = ParallelEnv = SerialEnv = GymEnv
VmasEnv = VmasWrapper = SMACv2Env = MeltingpotEnv = IsaacLabWrapper = MultiThreadedEnv = GymEnv


class EnvBase(GymEnv):
    """What its own `_step` computes keeps its graph. What a transform would add is unseen."""

    def reset(self, tensordict=None, **options):
        return _of_data(is_plain=False).update(self._reset(tensordict))

    def step(self, tensordict):
        tensordict["next"] = _of_data(is_plain=False).update(self._step(tensordict))
        return tensordict

    def rollout(self, max_steps=None, policy=None, *args, tensordict=None, **options):
        steps, current = [], self.reset() if tensordict is None else _readable_copy(tensordict)
        for _ in range(2):
            steps.append(self.step(current if policy is None else policy(current)))
            current = step_mdp(steps[-1])
        return torch.stack(steps)


def TransformedEnv(env=None, *args, base_env=None, **options):
    return base_env if env is None else env


def step_mdp(tensordict, *args, **options):
    return tensordict.exclude("next", "action").update(tensordict["next"].exclude("reward"))


def set_exploration_type(mode):
    return nullcontext()


set_exploration_mode = set_exploration_type


def check_env_specs(*args, **options):
    pass
