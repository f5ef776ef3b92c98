"""Grad mode, inference mode and autocast, as context managers and decorators."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from gradpath.domain.guards import ALWAYS, NEVER, Guard, negate
from gradpath.domain.sites import Site
from gradpath.domain.values import ABSENT, Arguments, Consumer, Function, Value, boolean
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native, autograd_of, flag

_Result = TypeVar("_Result")


class _Outside(NamedTuple):
    """The modes as they were on entry."""

    enabled: Guard
    inference: Guard
    autocast: Guard
    site: Site | None
    wrappers: tuple[Site, ...]


class Mode(Model):
    """A context manager or decorator, such as `no_grad`. It sets the modes that it is given, and leaves the rest."""

    def __init__(
        self, vm: Machine, enabled: Guard | None = None, inference: Guard | None = None, autocast: Guard | None = None
    ) -> None:
        self._enabled, self._inference, self._autocast = enabled, inference, autocast
        self._site = vm.site()
        self._outside: _Outside | None = None

    def enter(self, vm: Machine) -> None:
        autograd, here = autograd_of(vm), partial(vm.logic.select, vm.path_condition)
        if self._outside is None:
            self._outside = _Outside(
                autograd.enabled, autograd.inference, autograd.autocast, autograd.mode_site, autograd.wrappers
            )
        if self._enabled is not None:
            autograd.enabled = here(self._enabled, autograd.enabled)
            autograd.mode_site = autograd.mode_site if self._enabled == ALWAYS else self._site
            autograd.wrappers = ()
        if self._inference is not None:
            autograd.inference = here(self._inference, autograd.inference)
        if self._autocast is not None:
            autograd.autocast = here(self._autocast, autograd.autocast)

    def leave(self, vm: Machine) -> None:
        autograd, outside, self._outside = autograd_of(vm), self._outside, None
        if outside is not None:
            autograd.enabled = autograd.enabled if self._enabled is None else outside.enabled
            autograd.inference = autograd.inference if self._inference is None else outside.inference
            autograd.autocast = autograd.autocast if self._autocast is None else outside.autocast
            autograd.mode_site, autograd.wrappers = outside.site, outside.wrappers

    def _current(self, vm: Machine) -> Mode:
        """One that sets the same modes to what they are now."""
        autograd = autograd_of(vm)
        enabled = None if self._enabled is None else autograd.enabled
        inference = None if self._inference is None else autograd.inference
        return Mode(vm, enabled, inference, None if self._autocast is None else autograd.autocast)

    def within(self, vm: Machine, body: Consumer) -> None:
        self.enter(vm)
        outside, self._outside = self._outside, None
        body(None)
        self._outside = outside
        self.leave(vm)

    def run(self, vm: Machine, action: Callable[[], _Result]) -> _Result:
        results = []
        self.within(vm, lambda _: results.append(action()))
        return results[0]

    def attribute(self, vm: Machine, name: str) -> Value:
        action = {"__enter__": self.enter, "__exit__": self.leave}.get(name)
        return ABSENT if action is None else Native(lambda vm, _: action(vm), whole=True)

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        self.leave(vm)
        return Native(partial(self._call_decorated, arguments.get(0)), method=True, whole=True)

    def _call_decorated(self, decorated: Value, vm: Machine, arguments: Arguments) -> Value:
        result = self.run(vm, lambda: api.call(vm, decorated, arguments))
        if not isinstance(result, api.Generator) or type(decorated) is not Function or not api.yields(decorated):
            return result

        def produce(consumer: Consumer) -> None:
            # PyTorch restores the caller's mode around each `yield`.
            outside = self._current(vm)

            def hand_over(value: Value) -> None:
                outside.run(vm, lambda: consumer(value))

            self.run(vm, lambda: result.produce(hand_over))

        return api.Generator(produce)


def _mode(vm: Machine, arguments: Arguments, mode: Mode) -> Value:
    """`@no_grad` is given the function, and `@no_grad()` nothing."""
    return mode.call(vm, arguments) if type(arguments.get(0)) in (Function, Native) else mode


def no_grad(vm: Machine) -> Mode:
    return Mode(vm, enabled=NEVER)


@api.function("torch", "enable_grad")
def _enable_grad(vm: Machine, arguments: Arguments) -> Value:
    return EnableGrad(vm).call(vm, arguments) if arguments.positional else EnableGrad(vm)


class EnableGrad(Mode):
    """Inference mode records no graph, whatever the grad mode."""

    def __init__(self, vm: Machine, wanted: Guard = ALWAYS) -> None:
        super().__init__(vm, enabled=wanted)
        self._wanted = wanted

    def enter(self, vm: Machine) -> None:
        self._enabled = vm.logic.and_not(self._wanted, autograd_of(vm).inference)
        super().enter(vm)


class _Unchecked(Model):
    """Inside it, operations keep no tensors whose versions a backward would check."""

    def within(self, vm: Machine, body: Consumer) -> None:
        unchecked(vm, lambda: body(None))


def unchecked(vm: Machine, action: Callable[[], _Result]) -> _Result:
    autograd = autograd_of(vm)
    before, autograd.recomputes = autograd.recomputes, True
    result = action()
    autograd.recomputes = before
    return result


@api.function("torch", "set_grad_enabled", whole=True)
def _set_grad_enabled(vm: Machine, arguments: Arguments) -> Value:
    mode = EnableGrad(vm, flag(vm, arguments, 0, "mode"))
    mode.enter(vm)
    return mode


@api.function("torch", "inference_mode", whole=True)
def _inference_mode(vm: Machine, arguments: Arguments) -> Value:
    wanted = flag(vm, arguments, 0, "mode", True)
    return _mode(vm, arguments, Mode(vm, enabled=negate(wanted), inference=wanted))


api.define("torch", "no_grad", lambda vm, given: _mode(vm, given, no_grad(vm)), whole=True)
api.define("torch", "is_grad_enabled", lambda vm, given: boolean(vm.restrict(autograd_of(vm).enabled)))
api.define("torch", "is_inference_mode_enabled", lambda vm, given: boolean(vm.restrict(autograd_of(vm).inference)))
for _module in ("torch", "torch.amp"):
    api.define(
        _module, "autocast", lambda vm, given: Mode(vm, autocast=flag(vm, given, 2, "enabled", True)), whole=True
    )
for _module in ("torch.cuda.amp", "torch.cpu.amp"):
    api.define(
        _module, "autocast", lambda vm, given: Mode(vm, autocast=flag(vm, given, 0, "enabled", True)), whole=True
    )
api.define("torch.autograd", "detect_anomaly set_detect_anomaly", lambda vm, given: Mode(vm))
# Hooks that pack saved tensors turn off the version check.
api.define(
    "torch.autograd.graph",
    "save_on_cpu saved_tensors_hooks allow_mutation_on_saved_tensors",
    lambda vm, given: _Unchecked(),
)
api.alias("torch._C._set_grad_enabled", "torch.set_grad_enabled")
for _name in ("no_grad", "enable_grad", "set_grad_enabled", "inference_mode"):
    api.alias(f"torch.autograd.{_name}", f"torch.{_name}")
api.alias("torch.autograd.grad_mode", "torch")
