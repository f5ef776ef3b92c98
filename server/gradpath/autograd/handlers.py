"""Whether a program means an error of PyTorch's to be raised, as a test or a handler beside the call does."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import Cause, MeetsArray, NonLeafParameter
from gradpath.autograd.refusals import Refusal
from gradpath.domain.guards import ALWAYS
from gradpath.domain.sites import Site
from gradpath.domain.values import Class, Instance, Value
from gradpath.interpreter.evaluation import methods, statements
from gradpath.interpreter.machine import Machine

_ERRORS: dict[type, str] = {MeetsArray: "TypeError", NonLeafParameter: "ValueError"}


def _differentiates(block: list[ast.stmt]) -> bool:
    nodes = (node for each in block for node in ast.walk(each))
    return any(isinstance(node, ast.Attribute) and node.attr == "backward" for node in nodes)


class Expected(NamedTuple):
    """An active `pytest.raises`, or a `suppress`, which only allows the errors."""

    errors: Value
    allowed_at: Site | None


class Handlers:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._expected: list[Expected] = []
        self._swallowed: dict[ast.AST, Backward] = {}

    def expect(self, expected: Expected, action: Callable[[], None]) -> None:
        self._expected.append(expected)
        try:
            action()
        finally:
            self._expected.pop()

    def escapes(self, cause: Cause, backward: Backward | None) -> str | None:
        """What it takes for an error raised here to be unwanted, or None if the program expects it."""
        vm = self._vm
        name = cause.error if isinstance(cause, Refusal) else _ERRORS.get(type(cause), "RuntimeError")
        kind = vm.host.library(f"builtins.{name}")
        if type(kind) is not Class or not (vm.handlers or self._expected):
            return ""
        error = Instance(vm, kind)
        is_repeated = vm.passes.write_set is not None
        for errors, site in reversed(self._expected):
            if methods.is_instance(vm, error, errors) == ALWAYS:
                return f"`{site.text}` is not meant to hide this error" if site and backward and is_repeated else None
        caught = statements.catching(vm, error)
        if caught is None or isinstance(caught[0].node.handlers[caught[1]].body[-1], ast.Raise):
            return ""
        # A handler beside the call is meant for its error, unless that makes it skip one backward after another.
        skips_again = backward is not None and self._swallowed.setdefault(vm.node, backward) is not backward
        handler, clause = caught
        # A body that trains nothing probes what a value allows, and a clause that differentiates tries again.
        trains = backward is not None or _differentiates(handler.node.body)
        skips_batches = is_repeated and trains and not _differentiates(handler.node.handlers[clause].body)
        if handler.frame.depth >= vm.frame.depth - 1 and not (skips_again or skips_batches):
            return None
        return f"the `except` on line {handler.node.handlers[clause].lineno} is not meant to hide this error"
