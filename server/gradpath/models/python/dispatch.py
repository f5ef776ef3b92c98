"""`functools.singledispatch`."""

from __future__ import annotations

import ast
from functools import partial

from gradpath.domain.guards import ALWAYS, Guard
from gradpath.domain.values import ABSENT, Arguments, Class, Function, Unknown, Value
from gradpath.interpreter.evaluation import registries
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native


class _Dispatcher(Model):
    def __init__(self, fallback: Value) -> None:
        self._fallback = fallback
        self._registered: list[tuple[Value, Value]] = []

    def attribute(self, vm: Machine, name: str) -> Value:
        return Native(self._register) if name == "register" else ABSENT

    def _register(self, vm: Machine, arguments: Arguments) -> Value:
        kind, function = arguments.get(0, "cls"), arguments.get(1, "func")
        if type(kind) is Function:
            annotation = next((each.annotation for each in kind.node.args.args if each.annotation), None)
            kind, function = Unknown() if annotation is None else api.evaluate(vm, annotation), kind
        if function is None:
            return Native(lambda vm, given: self._register(vm, given.after(kind)))
        self._registered.insert(0, (kind, function))
        self._registered.sort(key=lambda pair: -len(pair[0].mro) if type(pair[0]) is Class else 0)
        return function

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        """The most specific class that the first argument has decides."""
        if type(self._fallback) is Function and isinstance(self._fallback.node, ast.FunctionDef):
            registries.complete_overloads(vm, self._fallback.node.name)
        left = ALWAYS
        results: list[tuple[Guard, Value]] = []
        for kind, function in (*self._registered, (None, self._fallback)):
            here = left if kind is None else vm.logic.and_(left, api.is_instance(vm, arguments.get(0), kind))
            left = vm.logic.and_not(left, here)
            if (result := vm.under(here, partial(api.call, vm, function, arguments))) is not ABSENT:
                results.append((here, result))
        return vm.merge(results)


api.define("functools", "singledispatch", lambda vm, given: _Dispatcher(given.get(0)))
