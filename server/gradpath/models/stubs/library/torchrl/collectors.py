"""Collectors. They run the policy with gradients off."""

import torch

from gradpath.intrinsics import data
from torchrl.envs import _act


class Collector:
    def __init__(self, create_env_fn=None, policy=None, **options):
        self._act = lambda: _act(policy)
        self.total_frames, self.frames_per_batch, self.init_random_frames = data(), data(), data()

    def __iter__(self):
        for _ in range(data()):
            yield self.next()

    def next(self):
        with torch.no_grad():
            return self._act()

    def __len__(self):
        return data()

    def shutdown(self, *args, **options):
        pass

    update_policy_weights_ = set_seed = reset = shutdown


def __getattr__(name):
    return Collector if name.endswith("Collector") else None
