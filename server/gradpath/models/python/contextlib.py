"""`contextlib`."""

from __future__ import annotations

from gradpath.domain.values import ABSENT, Arguments, Consumer, Value
from gradpath.models import api
from gradpath.models.api import Generator, Machine, Model, Native


class _Managed(Model):
    """What a `@contextmanager` function returns: the body of the `with` runs at its `yield`."""

    def __init__(self, generator: Value) -> None:
        self._generator = generator

    def within(self, vm: Machine, body: Consumer) -> None:
        if type(self._generator) is Generator:
            api.for_each(vm, self._generator, body)
        else:
            body(self._generator)


class _ExitStack(Model):
    def __init__(self) -> None:
        self._entered: list[Value] = []

    def attribute(self, vm: Machine, name: str) -> Value:
        def enter(vm: Machine, arguments: Arguments) -> Value:
            self._entered.append(arguments.get(0))
            return api.call_method(vm, arguments.get(0), "__enter__")

        return Native(enter) if name == "enter_context" else ABSENT

    def within(self, vm: Machine, body: Consumer) -> None:
        body(self)
        while self._entered:
            api.call_method(vm, self._entered.pop(), "__exit__", None, None, None)


@api.function("contextlib", "contextmanager")
def _context_manager(vm: Machine, decorated: Arguments) -> Value:
    return Native(lambda vm, given: _Managed(api.call(vm, decorated.get(0), given)), method=True, whole=True)


api.define("contextlib", "nullcontext", lambda vm, given: _Managed(given.get(0)))
api.define("contextlib", "ExitStack", lambda vm, given: _ExitStack())
