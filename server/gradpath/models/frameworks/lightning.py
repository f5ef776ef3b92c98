"""Lightning's `LightningModule` and `Trainer`: the loop that calls the user's hooks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import MODULE
from gradpath.domain.guards import NEVER, Basis, Guard, negate
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Consumer,
    Descriptor,
    Dict,
    Instance,
    List,
    Unknown,
    Value,
    datum,
)
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.frameworks import accelerators
from gradpath.models.frameworks.loggers import Observer
from gradpath.models.torch import modes, optimizers

_PACKAGE = "lightning.pytorch"
_LIGHTNING_MODULE = f"{_PACKAGE}.LightningModule"
_DATA_MODULE = f"{_PACKAGE}.LightningDataModule"
_CHECKPOINT_OPTIONS = frozenset({"checkpoint_path", "map_location", "hparams_file", "strict", "weights_only"})
_EVALUATIONS = {"validate": ("validation", "val"), "test": ("test", "test"), "predict": ("predict", "predict")}


class _Options(api.State):
    """What a `Trainer` was built with."""

    def __init__(self, given: Arguments) -> None:
        self.given = given


@api.per_run
def _configured(vm: Machine) -> dict[Instance, Value]:
    """The list of each module's optimizers."""
    return {}


@api.per_run
def _toggled(vm: Machine) -> dict[Instance, dict[Tensor, Guard]]:
    """For each module, the parameters that `toggle_optimizer` froze, and where they required grad before."""
    return {}


def _hook(vm: Machine, owner: Value, name: str, *values: Value) -> Value:
    """Gives ABSENT if the class has no such hook."""
    if type(owner) is not Instance or owner.cls.find(name) is ABSENT:
        return ABSENT
    node = vm.node
    result = api.call_method(vm, owner, name, *values)
    vm.node = node
    return result


def _optimizers_in(vm: Machine, configured: Value, depth: int = 3) -> Value:
    """A list of the optimizers in any of the forms that `configure_optimizers` may return."""
    if type(configured) is Dict:
        return List(vm, [api.get_item(vm, configured, "optimizer")])
    if type(configured) is not List:
        return List(vm, [] if configured is None or configured is ABSENT else [configured])
    entries = api.exact(vm, configured)
    if entries is None or not depth:
        return configured
    if entries and type(entries[0]) is List:
        return _optimizers_in(vm, entries[0], depth - 1)
    return List(vm, [api.get_item(vm, e, "optimizer") if type(e) is Dict else e for e in entries])


def _configure(vm: Machine, module: Instance) -> None:
    configured = _hook(vm, module, "configure_optimizers")
    _configured(vm)[module] = vm.each(configured, partial(_optimizers_in, vm))


def _all_optimizers(vm: Machine, module: Instance) -> Value:
    # A method that no `fit` in sight calls still gets the optimizers that a `fit` would give it.
    if module not in _configured(vm):
        _configure(vm, module)
    return vm.read(_configured(vm)[module])


def _optimizers(vm: Machine, module: Instance, arguments: Arguments) -> Value:
    def unwrapped(found: Value) -> Value:
        entries = api.exact(vm, found) if type(found) is List else None
        if entries == []:
            return Unknown("no `configure_optimizers` in sight gives it", Basis.UNSEEN)
        return entries[0] if entries is not None and len(entries) == 1 else found

    return vm.each(_all_optimizers(vm, module), unwrapped)


def _toggle(vm: Machine, module: Instance, arguments: Arguments) -> None:
    """Freeze the parameters that only other optimizers step."""
    autograd, chosen = api.autograd_of(vm), arguments.get(0, "optimizer")
    if type(chosen) is not Instance:
        vm.escape(module)
        return
    own = {leaf for _, leaf in optimizers.leaves(vm, chosen)}
    everyone = api.present(api.collect(vm, _all_optimizers(vm, module)).entries)
    others = [leaf for _, each in everyone if type(each) is Instance for _, leaf in optimizers.leaves(vm, each)]
    before = {leaf.tensor: autograd.requires(leaf.tensor) for leaf in others if leaf not in own}
    _toggled(vm)[module] = before
    for tensor in before:
        autograd.set_requires_grad(tensor, NEVER)


def _untoggle(vm: Machine, module: Instance, arguments: Arguments) -> None:
    for tensor, wanted in _toggled(vm).pop(module, {}).items():
        api.autograd_of(vm).set_requires_grad(tensor, wanted)


class _Toggled(Model):
    def __init__(self, module: Instance, arguments: Arguments) -> None:
        self._module, self._arguments = module, arguments

    def within(self, vm: Machine, body: Consumer) -> None:
        _toggle(vm, self._module, self._arguments)
        body(None)
        _untoggle(vm, self._module, self._arguments)


def _optimizer_step(vm: Machine, module: Instance, arguments: Arguments) -> None:
    optimizer, closure, node = arguments.get(2, "optimizer"), arguments.get(3, "optimizer_closure"), vm.node
    # Called here, so that the training step is followed even if the optimizer cannot be seen.
    if closure is not None:
        api.call(vm, closure, Arguments())
    vm.node = node
    api.call_method(vm, optimizer, "step")


def _set_frozen(frozen: bool, vm: Machine, module: Instance, arguments: Arguments) -> None:
    api.call_method(vm, module, "requires_grad_", not frozen)
    api.call_method(vm, module, "train", not frozen)


def _save_hyperparameters(vm: Machine, module: Instance, arguments: Arguments) -> None:
    """`self.hparams` holds the arguments of the calling `__init__`."""
    function = vm.frame.function
    if function is None or not all(isinstance(name, str) for name in arguments.positional):
        return
    if "hparams" not in module.attrs:
        made = module.attrs["hparams"] = Instance(vm, Class("lightning.fabric.utilities.AttributeDict"))
        made.payload = api.attribute_dict(vm, made)
    saved, signature = vm.read(module.attrs["hparams"]), function.node.args
    if type(saved) is Instance:
        for parameter in (*signature.args[1:], *signature.kwonlyargs):
            saved.attrs[parameter.arg] = vm.read(vm.frame.names.get(parameter.arg, Unknown()))


def _load_from_checkpoint(vm: Machine, arguments: Arguments) -> Value:
    loaded = Arguments(keywords={k: v for k, v in arguments.keywords.items() if k not in _CHECKPOINT_OPTIONS})
    return api.call(vm, arguments.get(0), loaded)


def _hold_options(vm: Machine, trainer: Instance, arguments: Arguments) -> None:
    trainer.state = _Options(arguments)


def _option(trainer: Instance, name: str) -> Value:
    options = trainer.state_as(_Options)
    return options.given.get(None, name) if options else None


def _batches(vm: Machine, module: Instance, stage: str, given: Value, data: Value) -> Value:
    """The loader that was passed, else the data module's, else the module's own."""
    if given is None:
        given = _hook(vm, module if data is None else data, f"{stage}_dataloader")
    # A collection of loaders gives a collection of batches, where a plain list of batches gives its elements.
    if given is ABSENT or type(given) in (List, Dict):
        vm.escape(given)
        return Unknown("it comes from a data loader", is_plain=True)
    return given


def _each_batch(vm: Machine, batches: Value, action: Callable[[Value, Value], object]) -> None:
    node = vm.node

    def run(pair: Value) -> None:
        vm.node = node
        action(api.get_item(vm, pair, 1), api.get_item(vm, pair, 0))

    api.for_each(vm, api.call_library(vm, "builtins.enumerate", batches), run)
    vm.node = node


def _evaluate(vm: Machine, module: Instance, stage: str, batches: Value) -> None:
    def epoch() -> None:
        _hook(vm, module, f"on_{stage}_epoch_start")
        _each_batch(vm, batches, partial(_hook, vm, module, f"{stage}_step"))
        _hook(vm, module, f"on_{stage}_epoch_end")

    if module.cls.find(f"{stage}_step") is not ABSENT:
        api.call_method(vm, module, "eval")
        modes.no_grad(vm).run(vm, epoch)
        api.call_method(vm, module, "train")


class _Fit:
    def __init__(self, vm: Machine, trainer: Instance, module: Instance) -> None:
        self._vm, self._trainer, self._module = vm, trainer, module
        self._hook = partial(_hook, vm, module)

    def run(self, training: Value, validation: Value) -> None:
        vm, node = self._vm, self._vm.node

        def epoch(_: Value) -> None:
            vm.node = node
            self._hook("on_train_epoch_start")
            _each_batch(vm, training, self._batch)
            _evaluate(vm, self._module, "validation", validation)
            self._hook("on_train_epoch_end")

        _configure(vm, self._module)
        self._hook("on_fit_start")
        self._hook("on_train_start")
        epochs = _option(self._trainer, "max_epochs")
        size = epochs if type(epochs) is int and epochs >= 0 else vm.numbers.symbol(1)
        api.for_each(vm, api.stream(size, lambda position: position), epoch)
        vm.node = node
        self._hook("on_train_end")
        self._hook("on_fit_end")

    def _batch(self, batch: Value, index: Value) -> None:
        vm, module = self._vm, self._module
        self._hook("on_train_batch_start", batch, index)
        automatic = api.truth(vm, api.get_attribute(vm, module, "automatic_optimization"))
        vm.under(automatic, partial(self._optimise, batch, index))
        vm.under(negate(automatic), partial(self._training_step, batch, index))
        # Lightning detaches what it passes on.
        self._hook("on_train_batch_end", datum(), batch, index)

    def _training_step(self, batch: Value, index: Value) -> Value:
        mode = modes.Mode(self._vm, autocast=accelerators.autocast_for(_option(self._trainer, "precision")))
        return mode.run(self._vm, partial(self._hook, "training_step", batch, index))

    def _optimise(self, batch: Value, index: Value) -> None:
        vm = self._vm
        optimizer = _optimizers(vm, self._module, Arguments())

        def closure(vm: Machine, _: Arguments) -> None:
            result = self._training_step(batch, index)
            self._hook("on_before_zero_grad", optimizer)
            self._hook("optimizer_zero_grad", datum(), index, optimizer)
            vm.each(result, self._backward)
            self._hook("on_before_optimizer_step", optimizer)
            limit = _option(self._trainer, "gradient_clip_val")
            if self._hook("configure_gradient_clipping", optimizer, limit, None) is ABSENT and limit is not None:
                accelerators.clip_optimized(vm, optimizer, limit)

        self._hook("optimizer_step", datum(), index, optimizer, Native(closure))

    def _backward(self, result: Value) -> None:
        vm = self._vm
        loss = api.get_item(vm, result, "loss") if type(result) is Dict else result
        if loss is not None and loss is not ABSENT:
            self._hook("on_before_backward", loss)
            self._hook("backward", loss)
            self._hook("on_after_backward")


def _set_up(vm: Machine, trainer: Instance, module: Instance, data: Value, stage: str) -> None:
    module.attrs["trainer"] = trainer
    # The user's own callbacks can do anything to the module, and they are not followed.
    callbacks = _option(trainer, "callbacks")
    if any(type(callback) is Instance for callback in (callbacks, *vm.contents(callbacks))):
        vm.escape(module)
    for owner in (data, module):
        _hook(vm, owner, "prepare_data")
        _hook(vm, owner, "setup", stage)
    _hook(vm, module, "configure_model")


def _data_sources(loader: Value, data: Value) -> tuple[Value, Value]:
    """A data module may be passed in the place of the loader."""
    is_data_module = type(loader) is Instance and loader.cls.inherits(_DATA_MODULE)
    return (None, loader) if is_data_module else (loader, data)


def _on_module(action: Callable[[Machine, Instance, Instance, Arguments], None]) -> api.Method:
    def run(vm: Machine, trainer: Instance, arguments: Arguments) -> Value:
        def follow(module: Value) -> None:
            if type(module) is Instance and module.cls.inherits(_LIGHTNING_MODULE):
                action(vm, trainer, module, arguments)
            else:
                api.call_unseen(vm, Unknown(), arguments)

        vm.each(arguments.get(0, "model"), follow)
        return datum()

    return run


def _fit(vm: Machine, trainer: Instance, module: Instance, arguments: Arguments) -> None:
    loader, data = _data_sources(arguments.get(1, "train_dataloaders"), arguments.get(3, "datamodule"))
    _set_up(vm, trainer, module, data, "fit")
    training = _batches(vm, module, "train", loader, data)
    _Fit(vm, trainer, module).run(training, _batches(vm, module, "val", arguments.get(2, "val_dataloaders"), data))


def _evaluation(name: str, vm: Machine, trainer: Instance, module: Instance, arguments: Arguments) -> None:
    stage, prefix = _EVALUATIONS[name]
    loader, data = _data_sources(arguments.get(1, "dataloaders"), arguments.get(None, "datamodule"))
    _set_up(vm, trainer, module, data, name)
    _evaluate(vm, module, stage, _batches(vm, module, prefix, loader, data))


_MODULE_METHODS: dict[str, api.Method] = {
    "optimizers": _optimizers,
    "clip_gradients": lambda vm, module, given: accelerators.clip_optimized(
        vm, given.get(0, "optimizer"), given.get(1, "gradient_clip_val")
    ),
    "toggle_optimizer": _toggle,
    "untoggle_optimizer": _untoggle,
    "toggled_optimizer": lambda vm, module, given: _Toggled(module, given),
    "freeze": partial(_set_frozen, True),
    "unfreeze": partial(_set_frozen, False),
    "save_hyperparameters": _save_hyperparameters,
    "all_gather": accelerators.gathered,
    "log log_dict print": api.nothing,
    "lr_schedulers": lambda vm, module, given: Observer(),
    # The defaults of the hooks that do the work, which an override reaches through `super()`.
    "backward manual_backward": accelerators.backward,
    "optimizer_zero_grad": lambda vm, module, given: api.call_method(vm, given.get(2, "optimizer"), "zero_grad"),
    "optimizer_step": _optimizer_step,
}
_TRAINER_METHODS: dict[str, api.Method] = {
    "__init__": _hold_options,
    "fit": _on_module(_fit),
    "save_checkpoint": api.nothing,
    **{name: _on_module(partial(_evaluation, name)) for name in _EVALUATIONS},
}
api.define_class(
    _LIGHTNING_MODULE,
    _MODULE_METHODS,
    MODULE,
    automatic_optimization=True,
    logger=Observer(),
    load_from_checkpoint=Descriptor("classmethod", Native(_load_from_checkpoint, whole=True)),
)
api.define_class(_DATA_MODULE, {"__init__": api.nothing, "save_hyperparameters": _save_hyperparameters})
api.define_class(f"{_PACKAGE}.Trainer", _TRAINER_METHODS)
api.define(_PACKAGE, "seed_everything", api.nothing)
for _name in ("LightningModule", "LightningDataModule", "Trainer", "seed_everything"):
    api.alias(f"lightning.{_name}", f"{_PACKAGE}.{_name}")
for _name in ("core", "core.module", "core.lightning", "trainer"):
    api.alias(f"{_PACKAGE}.{_name}", _PACKAGE)
api.alias("pytorch_lightning", _PACKAGE)
