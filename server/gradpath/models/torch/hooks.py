"""The functions that a program registers on a module, an optimizer or a parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from gradpath.domain.guards import Guard, negate
from gradpath.domain.values import ABSENT, Arguments, Instance, Value
from gradpath.models import api
from gradpath.models.api import Machine, flag


@dataclass(eq=False)
class Hook:
    function: Value
    guard: Guard
    """Where it has been registered and not removed."""
    takes_keywords: bool = False

    def run(self, vm: Machine, *values: Value) -> Value:
        """Its result, and None on the paths where it is not registered."""
        here = vm.restrict(self.guard)
        result = vm.under(here, lambda: api.call(vm, self.function, Arguments(values)))
        return None if result is ABSENT else vm.select(here, result, None)


@dataclass
class Hooks:
    _hooks: list[Hook] = field(default_factory=list)

    def __iter__(self) -> Iterator[Hook]:
        return iter(self._hooks.copy())

    def add(self, vm: Machine, function: Value, is_first: bool = False) -> Hook:
        hook = Hook(function, vm.path_condition)
        self._hooks.insert(0 if is_first else len(self._hooks), hook)
        return hook

    def register(self, vm: Machine, arguments: Arguments) -> Instance:
        """Any `register_..._hook`. It gives the handle that removes the hook."""
        hook = self.add(vm, arguments.get(0, "hook"), bool(flag(vm, arguments, None, "prepend")))
        hook.takes_keywords = bool(flag(vm, arguments, None, "with_kwargs"))
        methods: dict[str, api.Method] = {
            "remove __exit__": lambda vm, *_: self.remove(vm, hook),
            "__enter__": lambda vm, handle, _: handle,
        }
        return Instance(vm, api.make_class("torch.utils.hooks.RemovableHandle", methods))

    def remove(self, vm: Machine, hook: Hook) -> None:
        hook.guard = vm.logic.and_(hook.guard, negate(vm.path_condition))
        if not hook.guard and hook in self._hooks:
            self._hooks.remove(hook)

    def copied(self, copy: Callable[[Value], Value]) -> Hooks:
        return Hooks([replace(hook, function=copy(hook.function)) for hook in self._hooks])


def replaced(vm: Machine, changed: Value, original: Value) -> Value:
    """A hook that gives None leaves a value as it was."""
    return vm.each(changed, lambda arm: original if arm is None else arm)
