"""DeepSpeed's engine on one device, with a step after every batch."""

import torch

from gradpath.intrinsics import data


class DeepSpeedEngine(torch.nn.Module):
    def __init__(self, module, optimizer):
        super().__init__()
        self.module, self.optimizer, self.device = module.to(device=data()), optimizer, data()

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)

    def backward(self, loss, retain_graph=False, **options):
        loss.backward(retain_graph=retain_graph)

    def step(self):
        self.optimizer.step()
        self.optimizer.zero_grad()

    def __getattr__(self, name):
        return getattr(self.module, name)


def initialize(args=None, model=None, optimizer=None, model_parameters=None, *others, lr_scheduler=None, **options):
    if optimizer is None:
        optimizer = torch.optim.AdamW(model.parameters() if model_parameters is None else model_parameters)
    return DeepSpeedEngine(model, optimizer), optimizer, data(), lr_scheduler
