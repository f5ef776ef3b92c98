"""The context managers with which a program says that it expects an error."""

from __future__ import annotations

from gradpath.domain.values import Consumer, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Model, autograd_of


class _Expecting(Model):
    def __init__(self, errors: Value) -> None:
        self._errors = errors

    def within(self, vm: Machine, body: Consumer) -> None:
        expected = autograd_of(vm).expected_errors
        expected.append(self._errors)
        try:
            body(Unknown(is_plain=True))
        finally:
            expected.pop()


api.define("contextlib", "suppress", lambda vm, given: _Expecting(api.make_tuple(vm, given.positional)))
api.define("pytest", "raises", lambda vm, given: _Expecting(given.get(0, "expected_exception")))
