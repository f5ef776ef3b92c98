"""The layers that cannot be probed in one process, and the bases that programs give their own losses."""

import torch

from gradpath.intrinsics import tensor


class SyncBatchNorm(torch.nn.Module):
    def __init__(self, *args, affine=True, **options):
        super().__init__()
        self.weight = torch.nn.Parameter(tensor()) if affine else None

    def forward(self, input):
        return tensor(input, self.weight, saves=True)

    @classmethod
    def convert_sync_batchnorm(cls, module, process_group=None):
        """The new layers have the very weights of the old."""
        return module


class _Loss(torch.nn.Module):
    def __init__(self, size_average=None, reduce=None, reduction="mean"):
        super().__init__()
        self.reduction = reduction


class _WeightedLoss(_Loss):
    def __init__(self, weight=None, size_average=None, reduce=None, reduction="mean"):
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)
