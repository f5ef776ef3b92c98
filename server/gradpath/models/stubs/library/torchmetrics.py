"""Metrics. `update` runs with gradients off, so only the value of one batch can have a graph."""

import torch

from gradpath.intrinsics import data, derived, is_known


class Metric(torch.nn.Module):
    """The base of the program's own metrics."""

    def __init__(self, *args, **options):
        super().__init__()
        self.update = torch.no_grad()(self.update)

    def add_state(self, name, default, *args, **options):
        setattr(self, name, default)

    def forward(self, *args, **kwargs):
        self.update(*args, **kwargs)
        return derived("only some metrics are differentiable", args[0] if args else None)

    def update(self, *args, **kwargs):
        pass

    def reset(self):
        for value in vars(self).values():
            if is_known(value) and isinstance(value, list):
                value.clear()


class _BuiltIn(Metric):
    def compute(self):
        return data()

    def clone(self, *args, **options):
        return self

    def __getitem__(self, name):
        return self


def __getattr__(name):
    return _BuiltIn if name[0].isupper() else None
