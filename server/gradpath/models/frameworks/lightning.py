"""The part of Lightning that its stub cannot say, because it reads the caller's frame."""

from __future__ import annotations

from gradpath.domain.values import Arguments, Class, Instance, Unknown
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.frameworks.loggers import Observer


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


api.define_class(
    "lightning.pytorch.core.mixins.HyperparametersMixin",
    {"save_hyperparameters": _save_hyperparameters},
    logger=Observer(),
)
