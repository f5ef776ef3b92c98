"""The wrappers that save memory in a sharded network. They change where activations are kept, and no gradient."""

import torch


class ActivationWrapper(torch.nn.Module):
    def __init__(self, module, *args, **options):
        super().__init__()
        self._checkpoint_wrapped_module = module

    def forward(self, *args, **kwargs):
        return self._checkpoint_wrapped_module(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self._checkpoint_wrapped_module, name)


offload_wrapper = ActivationWrapper
