"""The names in `torch` that the operation table answers for, and those that autograd does not notice."""

from __future__ import annotations

import math
from functools import partial

from gradpath.domain.values import ABSENT, Arguments, Consumer, List, Unknown, Value, sources_of
from gradpath.models import api, tables
from gradpath.models.api import Machine, Native
from gradpath.models.torch import operations


def _for_each_tensor(name: str, vm: Machine, arguments: Arguments) -> Value:
    """`torch._foreach_NAME`: the operation on each position of some lists."""
    columns = [api.parts(vm, value) for value in arguments.positional if type(value) is List]

    def one(row: Value, consumer: Consumer) -> None:
        cells = iter(vm.contents(row))
        given = [next(cells) if type(value) is List else value for value in arguments.positional]
        consumer(operations.apply(vm, name, arguments.replace(given)))

    if not columns:
        return Unknown(sources=sources_of(arguments.positional))
    return api.collect(vm, api.mapped(vm, api.Stream(api.zipped(vm, columns)), one))


def _operation(prefix: str, name: str, find: api.Find) -> Value:
    if name.startswith("_foreach_") and tables.operation(name.removeprefix("_foreach_")):
        return Native(partial(_for_each_tensor, name.removeprefix("_foreach_")), whole=True)
    found = next((each for each in (prefix + name, name) if tables.operation(each) is not None), None)
    if found is None or name.startswith("__"):
        return ABSENT
    return Native(lambda vm, arguments: operations.apply(vm, found, arguments), whole=True)


def _as_real(vm: Machine, arguments: Arguments) -> Value:
    """The table has no row for it, since no complex tensor is probed."""
    return api.call_library(vm, "gradpath.intrinsics.tensor", arguments.get(0, "input"))


for _prefix in ("", "nn.functional.", "linalg.", "special.", "fft."):
    api.resolve_with(f"torch.{_prefix}".rstrip("."), partial(_operation, _prefix))
api.define("torch", "view_as_real", _as_real)
api.alias("torch.functional.F", "torch.nn.functional")
api.constant("torch.pi", math.pi)
api.constant("torch.inf", math.inf)
api.define("torch.jit", "script trace script_method export ignore unused", api.wrapper, whole=True)
api.define("torch.compiler", "disable allow_in_graph", api.wrapper, whole=True)
api.define("torch.compiler", "cudagraph_mark_step_begin", api.nothing)
api.define("torch", "manual_seed use_deterministic_algorithms", api.nothing, whole=True)
api.define("torch", "set_num_threads set_printoptions", api.nothing, whole=True)
