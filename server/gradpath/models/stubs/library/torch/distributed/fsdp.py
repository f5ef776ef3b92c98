"""Sharding changes where the weights are, and perhaps their dtype, but not what is attached to them."""

from contextlib import nullcontext

import torch

from gradpath.intrinsics import data


def fully_shard(module, **options):
    return module.to(device=data(), dtype=data())


class FullyShardedDataParallel(torch.nn.Module):
    def __init__(self, module, *args, **options):
        super().__init__()
        self.module = fully_shard(module)

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def clip_grad_norm_(self, max_norm, norm_type=2.0):
        return torch.nn.utils.clip_grad_norm_(self.parameters(), max_norm)

    @staticmethod
    def no_sync(*args, **options):
        return nullcontext()

    summon_full_params = state_dict_type = no_sync

    def __getattr__(self, name):
        return getattr(self.module, name)


class ShardedGradScaler(torch.amp.GradScaler):
    pass
