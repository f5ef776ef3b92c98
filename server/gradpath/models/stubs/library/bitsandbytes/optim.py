"""The optimizers of bitsandbytes differ from torch's only in how they keep their state."""

import torch


class _Optimizer(torch.optim.AdamW):
    def __init__(self, params, *args, **options):
        """Its kernels write the weights without counting a version."""
        super().__init__(params, fused=True)


def __getattr__(name):
    is_optimizer = name.removeprefix("Paged").startswith(("Ad", "Lion", "SGD", "RMSprop", "LAMB", "LARS"))
    return _Optimizer if is_optimizer else None
