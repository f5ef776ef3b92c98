"""Lightning's loops."""

import torch

from gradpath.intrinsics import data, defines, is_known, unknown
from lightning.fabric import autocast_for


def _batches(given, source, hook):
    """The loader that was passed, else the data module's or the module's own."""
    if given is None:
        given = getattr(source, hook)() if defines(source, hook) else data()
    # A collection of loaders gives a collection of batches.
    return data() if is_known(given) and isinstance(given, (list, tuple, dict)) else given


class Trainer:
    is_global_zero = True
    _pending = None

    def __init__(self, *args, max_epochs=None, accumulate_grad_batches=1, callbacks=None, **options):
        self.max_epochs, self.accumulate_grad_batches = max_epochs, accumulate_grad_batches
        self.gradient_clip_val, self.precision = options.get("gradient_clip_val"), options.get("precision")
        self._inference_mode = options.get("inference_mode", True)
        self.callbacks = callbacks if is_known(callbacks) and isinstance(callbacks, list) else [callbacks]
        self.global_step, self.current_epoch = data(), data()

    def _call(self, module, hook, *args):
        for callback in self.callbacks:
            if defines(callback, hook):
                getattr(callback, hook)(self, module, *args)
        if defines(module, hook):
            getattr(module, hook)(*args)

    def _set_up(self, module, loader, datamodule, stage):
        """Gives the loader and what else supplies loaders. A data module may be passed in the loader's place."""
        if defines(loader, "prepare_data"):
            loader, datamodule = None, loader
        module.trainer, self.datamodule = self, datamodule
        self.model = self.lightning_module = module
        for owner in (datamodule, module):
            if defines(owner, "prepare_data"):
                owner.prepare_data()
            if defines(owner, "setup"):
                owner.setup(stage)
        self._call(module, "configure_model")
        module.to(device=data())
        return loader, module if datamodule is None else datamodule

    def fit(self, model, train_dataloaders=None, val_dataloaders=None, datamodule=None, *args, **options):
        if not defines(model, "manual_backward"):
            return unknown("the module cannot be seen", model, train_dataloaders, val_dataloaders, datamodule)
        loader, source = self._set_up(model, train_dataloaders, datamodule, "fit")
        model._configure()
        self.optimizers = [each.optimizer for each in model._optimizers]
        self._call(model, "on_fit_start")
        training = _batches(loader, source, "train_dataloader")
        validation = _batches(val_dataloaders, source, "val_dataloader")
        self._call(model, "on_train_start")
        is_bounded = is_known(self.max_epochs) and self.max_epochs is not None and self.max_epochs >= 0
        for _ in range(self.max_epochs if is_bounded else data()):
            self._call(model, "on_train_epoch_start")
            for index, batch in enumerate(training):
                self._train_on(model, batch, index)
            if self._pending is not None:
                # The last batch of an epoch ends an accumulation.
                self._pending.step()
                self._pending = None
            if defines(model, "validation_step"):
                with torch.no_grad():
                    self._evaluate(model, "validation", validation)
            self._call(model, "on_train_epoch_end")
        self._call(model, "on_train_end")
        self._call(model, "on_fit_end")
        return None

    def _train_on(self, module, batch, index):
        self._call(module, "on_train_batch_start", batch, index)
        if not module.automatic_optimization:
            with autocast_for(self.precision):
                module.training_step(batch, index)
        elif len(module._optimizers) == 1:
            self._optimise(module, module._optimizers[0], batch, index)
        else:
            # Before Lightning 2, each optimizer had a training step of its own.
            for position, optimizer in enumerate(module._optimizers):
                with module.toggled_optimizer(optimizer):
                    self._optimise(module, optimizer, batch, index, position)
        # What is passed on is detached.
        self._call(module, "on_train_batch_end", data(), batch, index)

    def _optimise(self, module, optimizer, batch, index, *position):
        every = self.accumulate_grad_batches
        is_each_batch = not is_known(every) or every == 1

        def closure():
            with autocast_for(self.precision):
                result = module.training_step(batch, index, *position)
            if is_each_batch or index % every == 0:
                self._call(module, "on_before_zero_grad", optimizer.optimizer)
                module.optimizer_zero_grad(data(), index, optimizer.optimizer)
            loss = result["loss"] if is_known(result) and isinstance(result, dict) else result
            if not is_known(loss) or loss is not None:
                module.manual_backward(loss)

        if is_each_batch or index % every == every - 1:
            module.optimizer_step(data(), index, optimizer, closure)
            self._pending = None
        else:
            closure()
            self._pending = optimizer

    def _evaluate(self, module, stage, loader):
        modes = [(each, each.training) for each in module.modules()]
        getattr(module, f"on_{stage}_model_eval")()
        self._call(module, f"on_{stage}_start")
        self._call(module, f"on_{stage}_epoch_start")
        for index, batch in enumerate(loader):
            self._call(module, f"on_{stage}_batch_start", batch, index)
            result = getattr(module, f"{stage}_step")(batch, index)
            self._call(module, f"on_{stage}_batch_end", result, batch, index)
        self._call(module, f"on_{stage}_epoch_end")
        self._call(module, f"on_{stage}_end")
        for each, mode in modes:
            each.training = mode
        self._call(module, f"on_{stage}_model_train")

    def _run(self, module, stage, hook, loader, datamodule):
        if not defines(module, f"{stage}_step"):
            return data() if module is None else unknown("its step cannot be seen", module)
        loader, source = self._set_up(module, loader, datamodule, "validate" if stage == "validation" else stage)
        with torch.inference_mode() if self._inference_mode else torch.no_grad():
            self._evaluate(module, stage, _batches(loader, source, hook))
        return data()

    def validate(self, model=None, dataloaders=None, *args, datamodule=None, **options):
        return self._run(model, "validation", "val_dataloader", dataloaders, datamodule)

    def test(self, model=None, dataloaders=None, *args, datamodule=None, **options):
        return self._run(model, "test", "test_dataloader", dataloaders, datamodule)

    def predict(self, model=None, dataloaders=None, *args, datamodule=None, **options):
        return self._run(model, "predict", "predict_dataloader", dataloaders, datamodule)

    def __getattr__(self, name):
        """Its counters, settings and loggers, and `save_checkpoint`."""
        return data()
