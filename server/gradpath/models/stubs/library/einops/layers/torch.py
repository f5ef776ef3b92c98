"""The functions of einops as layers."""

import einops
import torch


class Rearrange(torch.nn.Module):
    def __init__(self, pattern, **sizes):
        super().__init__()
        self.pattern, self.axes_lengths = pattern, sizes

    def forward(self, input):
        return einops.rearrange(input, self.pattern, **self.axes_lengths)


class Reduce(Rearrange):
    def __init__(self, pattern, reduction, **sizes):
        super().__init__(pattern, **sizes)
        self.reduction = reduction

    def forward(self, input):
        return einops.reduce(input, self.pattern, self.reduction, **self.axes_lengths)
