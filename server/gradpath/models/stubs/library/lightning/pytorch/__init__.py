"""The classes that a program extends. `trainer.py` has the loops that call their hooks."""

from contextlib import contextmanager

import torch

from gradpath.intrinsics import data, defines, derived, is_known, unknown
from lightning.fabric import parameters_of
from lightning.pytorch.core.mixins import HyperparametersMixin
from lightning.pytorch.trainer import Trainer as Trainer


def _nothing(*args, **options):
    pass


def _optimizers_in(configured):
    """From any of the forms that `configure_optimizers` may return."""
    if not is_known(configured):
        return [configured]
    if configured is None:
        return []
    if isinstance(configured, dict):
        return [configured["optimizer"]]
    if not isinstance(configured, (list, tuple)):
        return [configured]
    if configured and is_known(configured[0]) and isinstance(configured[0], (list, tuple)):
        return list(configured[0])
    return [each["optimizer"] if is_known(each) and isinstance(each, dict) else each for each in configured]


class LightningOptimizer:
    def __init__(self, optimizer, before_step, toggled):
        self.optimizer, self._before_step, self._toggled = optimizer, before_step, toggled

    def step(self, closure=None, **options):
        # Called here, so that the training step is followed even if the optimizer cannot be seen.
        result = None if closure is None else closure()
        self._before_step(self.optimizer)
        self.optimizer.step()
        return result

    def toggle_model(self, sync_grad=True):
        return self._toggled(self)

    def __getattr__(self, name):
        return getattr(self.optimizer, name)


class Callback:
    pass


class LightningDataModule(HyperparametersMixin):
    __init__ = prepare_data = setup = _nothing


class LightningModule(HyperparametersMixin, torch.nn.Module):
    automatic_optimization = True
    trainer = _optimizers = None
    _toggled = ()
    device, global_step, current_epoch = data(), data(), data()
    log = log_dict = print = _nothing

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path, map_location=None, hparams_file=None, strict=None, **kwargs):
        return cls(**kwargs)

    def __drive__(self):
        if defines(self, "training_step"):
            Trainer().fit(self)

    def _configure(self):
        self._optimizers = [
            LightningOptimizer(each, lambda inner: self._before_step(inner), lambda own: self.toggled_optimizer(own))
            for each in _optimizers_in(self.configure_optimizers())
        ]

    def _before_step(self, optimizer):
        if self.trainer is None:
            return
        self.trainer._call(self, "on_before_optimizer_step", optimizer)
        if self.automatic_optimization:
            self.configure_gradient_clipping(optimizer, self.trainer.gradient_clip_val, None)

    def configure_optimizers(self):
        return unknown("no `configure_optimizers` in sight gives it", self)

    def optimizers(self, use_pl_optimizer=True):
        if self._optimizers is None:
            self._configure()
        found = self._optimizers if use_pl_optimizer else [each.optimizer for each in self._optimizers]
        return found[0] if len(found) == 1 else found

    def lr_schedulers(self):
        return data()

    def toggle_optimizer(self, optimizer, *args):
        """Freeze the parameters that only other optimizers step."""
        self.optimizers()
        own = [(each, each.requires_grad) for each in parameters_of(optimizer)]
        self._toggled = [(each, each.requires_grad) for other in self._optimizers for each in parameters_of(other)]
        for parameter, _ in self._toggled:
            parameter.requires_grad = False
        for parameter, wanted in own:
            parameter.requires_grad = wanted

    def untoggle_optimizer(self, optimizer):
        for parameter, wanted in self._toggled:
            parameter.requires_grad = wanted
        self._toggled = ()

    @contextmanager
    def toggled_optimizer(self, optimizer):
        self.toggle_optimizer(optimizer)
        yield
        self.untoggle_optimizer(optimizer)

    def backward(self, loss, *args, **options):
        loss.backward(*args, **options)

    def manual_backward(self, loss, *args, **options):
        if self.trainer is not None:
            self.trainer._call(self, "on_before_backward", loss)
        self.backward(loss, *args, **options)
        if self.trainer is not None:
            self.trainer._call(self, "on_after_backward")

    def optimizer_zero_grad(self, epoch, batch_idx, optimizer):
        optimizer.zero_grad()

    def optimizer_step(self, epoch, batch_idx, optimizer, optimizer_closure=None):
        optimizer.step(closure=optimizer_closure)

    def configure_gradient_clipping(self, optimizer, gradient_clip_val=None, gradient_clip_algorithm=None):
        self.clip_gradients(optimizer, gradient_clip_val)

    def clip_gradients(self, optimizer, gradient_clip_val=None, gradient_clip_algorithm=None):
        if gradient_clip_val is not None:
            torch.nn.utils.clip_grad_norm_(parameters_of(optimizer), gradient_clip_val)

    def on_validation_model_eval(self):
        self.eval()

    on_test_model_eval = on_predict_model_eval = on_validation_model_eval

    def freeze(self):
        self.requires_grad_(False).eval()

    def unfreeze(self):
        self.requires_grad_(True).train()

    def all_gather(self, data, *args, **options):
        return derived("it is gathered from other processes", data)
