"""Joins the library models to one run of the interpreter."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from gradpath import models
from gradpath.autograd.engine import Autograd
from gradpath.autograd.host import AutogradHost
from gradpath.autograd.objects import is_optimizer
from gradpath.domain.guards import Guard
from gradpath.domain.values import ABSENT, Arguments, Function, Unknown, Value, datum, sources_of
from gradpath.interpreter.evaluation.imports import Library
from gradpath.interpreter.machine import Machine
from gradpath.models.frameworks import transitions
from gradpath.models.registry import Registry
from gradpath.models.stubs.finding import Stubs
from gradpath.models.torch import evidence, optimizers, tensors


class Libraries(AutogradHost):
    tracked_packages: tuple[str, ...] = ("torch",)

    def __init__(self, vm: Machine) -> None:
        super().__init__(Autograd(vm, tensors.TorchTensor))
        self._registry, self._stubs = Registry(), Stubs(vm)

    def library(self, dotted: str, guess: bool = True) -> Value:
        """The more exactly a stub or a model names something, the sooner it is asked."""
        registry, stubs = self._registry, self._stubs
        if not stubs.has_module(dotted.partition(".")[0]):
            return registry.find(dotted, guess)
        value = stubs.defined(dotted)
        if value is ABSENT:
            value = registry.find(dotted, guess=False)
        if value is ABSENT:
            value = Library(dotted) if stubs.has_module(dotted) else stubs.inherited(dotted)
        if value is ABSENT and guess:
            value = stubs.made(dotted)
        return registry.find(dotted, guess) if value is ABSENT else value

    def module(self, dotted: str) -> Value:
        if not self._stubs.covers(dotted):
            value = self.library(dotted)
            # The source of torch is far too long to follow, and its models would not fit what it does inside.
            return Library(dotted) if value is ABSENT and dotted.partition(".")[0] in self.tracked_packages else value
        modelled = self._registry.find(dotted, guess=False)
        return Library(dotted) if modelled is ABSENT else modelled

    def declared(self, value: Unknown, cls: Value, is_signature: bool) -> Value:
        return value

    def returned(self, function: Function, arguments: Arguments, result: Value) -> Value:
        if function.name == "step" and is_optimizer(receiver := arguments.get(0)):
            optimizers.note_own_step(self.autograd.vm, receiver)
        is_step = function.name == "step" and transitions.follows_gym(arguments.get(0), result)
        return transitions.marked(self.autograd.vm, result) if is_step else result

    def chosen(self, guard: Guard, then: Value, otherwise: Value) -> Value:
        return transitions.mask(self.autograd.vm, guard, then, otherwise)

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value:
        vm, logged = self.autograd.vm, len(self.autograd.events)
        result = evidence.call_unknown(vm, callee, arguments)
        # With an event logged, the object holds weights or was given a graph, as a learned simulator is.
        is_step = callee.name == "step" and len(self.autograd.events) == logged and transitions.is_step(vm, callee)
        # An action from unseen code may have a graph, which a differentiable simulator would pass on.
        is_step = is_step and not any(type(each) is Unknown and not each.is_plain for each in arguments.values())
        return transitions.marked(vm, datum(sources_of(arguments.values()))) if is_step else result


# A model registers itself as it is imported, so a new file anywhere in this package is enough.
# A private module waits until it is needed.
for _module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
    if "._" not in _module.name:
        import_module(_module.name)
