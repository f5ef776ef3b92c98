"""The context managers with which a program says that it expects an error."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.handlers import Expected
from gradpath.domain.values import Consumer, Unknown
from gradpath.models import api
from gradpath.models.api import Machine, Model, autograd_of


class _Expecting(Model):
    def __init__(self, expected: Expected) -> None:
        self._expected = expected

    def within(self, vm: Machine, body: Consumer) -> None:
        autograd_of(vm).handlers.expect(self._expected, partial(body, Unknown(is_plain=True)))


api.define(
    "contextlib", "suppress", lambda vm, given: _Expecting(Expected(api.make_tuple(vm, given.positional), vm.site()))
)
api.define("pytest", "raises", lambda vm, given: _Expecting(Expected(given.get(0, "expected_exception"), None)))
