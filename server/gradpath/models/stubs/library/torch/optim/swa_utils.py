"""What goes with `AveragedModel`, which is in `models/torch/functional.py`."""

import torch

from gradpath.intrinsics import data

SWALR = torch.optim.lr_scheduler.LambdaLR


def update_bn(*args, **options):
    return data()


get_ema_multi_avg_fn = get_ema_avg_fn = get_swa_multi_avg_fn = get_swa_avg_fn = update_bn
