"""The ensembles of `functorch`, from before it became `torch.func`."""

import copy

import torch

from gradpath.intrinsics import tensor


def combine_state_for_ensemble(models):
    template = copy.deepcopy(models[0])
    names = [name for name, _ in template.named_parameters()]

    def forward(parameters, buffers, *args, **kwargs):
        return torch.func.functional_call(template, dict(zip(names, parameters, strict=True)), args, kwargs)

    return forward, tuple(tensor() for _ in names), tuple(tensor() for _ in template.buffers())
