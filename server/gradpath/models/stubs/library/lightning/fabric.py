"""Fabric, as it behaves on one device. Its wrappers share their weights and state with what they wrap."""

from contextlib import nullcontext

import torch

from gradpath.intrinsics import data, derived, is_known


def autocast_for(precision):
    is_mixed = is_known(precision) and precision in (16, "16", "bf16", "16-mixed", "bf16-mixed")
    return torch.autocast("cuda", enabled=is_mixed)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Fabric:
    is_global_zero = True

    def __init__(self, *args, precision=None, **options):
        self._precision = precision
        self.device, self.world_size, self.global_rank = data(), data(), data()

    def launch(self, function=None, *args, **kwargs):
        return None if function is None else function(self, *args, **kwargs)

    def setup(self, module, *optimizers, **options):
        return (module, *optimizers) if optimizers else module

    def setup_optimizers(self, *objects, **options):
        return objects[0] if len(objects) == 1 else objects

    setup_dataloaders = setup_optimizers

    def setup_module(self, module, *args, **options):
        return module

    to_device = broadcast = setup_module

    def backward(self, tensor, *args, model=None, **options):
        tensor.backward(*args, **options)

    def clip_gradients(self, module, optimizer, clip_val=None, max_norm=None, **options):
        return torch.nn.utils.clip_grad_norm_(parameters_of(optimizer), clip_val if max_norm is None else max_norm)

    def autocast(self):
        return autocast_for(self._precision)

    def no_backward_sync(self, *args, **options):
        return nullcontext()

    init_module = init_tensor = rank_zero_first = no_backward_sync

    def all_gather(self, data, *args, **options):
        # One process keeps the graph and several drop it.
        return derived("it is gathered from other processes", data)

    all_reduce = all_gather

    def log(self, *args, **options):
        pass

    print = log_dict = barrier = save = seed_everything = log
