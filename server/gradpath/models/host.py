"""Joins the library models to one run of the interpreter."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from gradpath import models
from gradpath.autograd.engine import Autograd
from gradpath.autograd.host import AutogradHost
from gradpath.domain.values import Arguments, Unknown, Value
from gradpath.interpreter.machine import Machine
from gradpath.models.registry import Registry
from gradpath.models.torch import evidence, tensors


class Libraries(AutogradHost):
    tracked_packages: tuple[str, ...] = ("torch",)

    def __init__(self, vm: Machine) -> None:
        super().__init__(Autograd(vm, tensors.TorchTensor))
        self.library = Registry().find

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value:
        return evidence.call_unknown(self.autograd.vm, callee, arguments)


# A model registers itself as it is imported, so a new file anywhere in this package is enough.
for _module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
    import_module(_module.name)
