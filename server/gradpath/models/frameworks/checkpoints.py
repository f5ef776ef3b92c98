"""Saving and loading. To save a value is to read it: no graph is kept or cut."""

from functools import partial

from gradpath.domain.guards import Basis
from gradpath.domain.values import Arguments, Unknown, Value
from gradpath.interpreter.evaluation import statements
from gradpath.models import api
from gradpath.models.api import Machine


@api.function("torch", "load")
def _load(vm: Machine, arguments: Arguments) -> Value:
    """A program that catches the error for a missing file also runs without one."""
    error = api.instantiate(vm, "builtins.FileNotFoundError")
    if statements.catching(vm, error):
        is_missing = vm.decide(Basis.DATA)
        vm.under(is_missing, partial(statements.throw, vm, error))
    return Unknown("it is loaded from a file")


api.define("numpy", "load", api.plain_data, whole=True)
api.define("torch", "save", api.nothing, whole=True)
api.define("pickle", "dump dumps", api.reads, whole=True)
api.define("json", "dump dumps", api.reads, whole=True)
