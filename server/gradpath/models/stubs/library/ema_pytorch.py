"""A frozen copy of a network that follows it."""

import copy

import torch

from gradpath.intrinsics import data


class EMA(torch.nn.Module):
    def __init__(self, model, ema_model=None, *args, include_online_model=True, forward_method_names=(), **options):
        super().__init__()
        self._online, self.online_model = [model], model if include_online_model else [model]
        self.ema_model = (copy.deepcopy(model) if ema_model is None else ema_model).requires_grad_(False)
        for name in forward_method_names:
            setattr(self, name, getattr(self.ema_model, name))

    @property
    def model(self):
        return self._online[0]

    def forward(self, *args, **kwargs):
        return self.ema_model(*args, **kwargs)

    forward_eval = torch.no_grad()(forward)

    def update(self):
        for average, weight in zip(self.ema_model.parameters(), self.model.parameters(), strict=False):
            average.data.lerp_(weight.data, data())

    copy_params_from_model_to_ema = update

    def add_to_optimizer_post_step_hook(self, optimizer):
        return optimizer.register_step_post_hook(lambda *args: self.update())
