"""Accelerate, as it behaves on one device."""

from contextlib import nullcontext

import torch

from gradpath.intrinsics import data, derived, is_known


class AcceleratedOptimizer:
    """It steps and clears only on a pass that ends an accumulation."""

    def __init__(self, optimizer, accelerator):
        self.optimizer, self._is_due = optimizer, lambda: accelerator.sync_gradients
        self.step_was_skipped = False

    def step(self, closure=None):
        if self._is_due():
            self.optimizer.step() if closure is None else self.optimizer.step(closure)

    def zero_grad(self, *args, **kwargs):
        if self._is_due():
            self.optimizer.zero_grad(*args, **kwargs)

    def __getattr__(self, name):
        return getattr(self.optimizer, name)


class DataLoaderShard:
    """Its last batch ends an accumulation."""

    def __init__(self, loader, accelerator):
        self._loader, self._accelerator = loader, accelerator

    def __iter__(self):
        for index, batch in enumerate(self._loader):
            self._accelerator._at_last_batch = index + 1 == len(self._loader)
            yield batch
        self._accelerator._at_last_batch = False

    def __len__(self):
        return len(self._loader)

    def __getattr__(self, name):
        return getattr(self._loader, name)


class Accelerator:
    is_main_process = is_local_main_process = True

    def __init__(self, *args, gradient_accumulation_steps=1, mixed_precision=None, **options):
        has_plugin = options.get("gradient_accumulation_plugin") is not None
        self.gradient_accumulation_steps = data() if has_plugin else gradient_accumulation_steps
        self.mixed_precision = mixed_precision
        self.device, self.num_processes, self.process_index = data(), data(), data()
        self.step, self.sync_gradients, self._at_last_batch = 0, True, False

    def prepare(self, *objects, **options):
        prepared = tuple([self._prepare(each) for each in objects])
        return prepared[0] if len(prepared) == 1 else prepared

    def _prepare(self, value, *args, **options):
        if not is_known(value):
            return value
        if isinstance(value, torch.optim.Optimizer):
            return AcceleratedOptimizer(value, self)
        if isinstance(value, torch.nn.Module):
            return value.to(device=self.device)
        steps = self.gradient_accumulation_steps
        if isinstance(value, torch.utils.data.DataLoader) and is_known(steps) and steps != 1:
            return DataLoaderShard(value, self)
        return value

    prepare_model = prepare_optimizer = prepare_data_loader = prepare_scheduler = _prepare

    def accumulate(self, *models):
        if self._at_last_batch:
            self.step, self.sync_gradients = 0, True
        elif not is_known(self.gradient_accumulation_steps) or self.gradient_accumulation_steps != 1:
            self.step += 1
            self.sync_gradients = bool(self.step % self.gradient_accumulation_steps == 0)
        return nullcontext()

    def backward(self, loss, **options):
        loss.backward(**options)

    def clip_grad_norm_(self, parameters, max_norm, norm_type=2):
        return torch.nn.utils.clip_grad_norm_(parameters, max_norm)

    def clip_grad_value_(self, parameters, clip_value):
        torch.nn.utils.clip_grad_value_(parameters, clip_value)

    def autocast(self, *args, **options):
        is_on = is_known(self.mixed_precision) and self.mixed_precision in ("fp16", "bf16")
        return torch.autocast("cuda", enabled=is_on)

    def unwrap_model(self, model, *args, **options):
        return model

    def get_state_dict(self, model, unwrap=True):
        return model.state_dict()

    def gather(self, tensor, *args, **options):
        # One process keeps the graph and several drop it.
        return derived("it is gathered from other processes", tensor)

    gather_for_metrics = reduce = pad_across_processes = gather

    def no_sync(self, *args):
        return nullcontext()

    main_process_first = local_main_process_first = no_sync

    def log(self, *args, **options):
        pass

    print = init_trackers = end_training = wait_for_everyone = unscale_gradients = free_memory = log
    save = save_model = save_state = register_for_checkpointing = log


def set_seed(*args, **options):
    pass


def tqdm(*args, **options):
    from tqdm import tqdm

    return tqdm(*args, **options)
