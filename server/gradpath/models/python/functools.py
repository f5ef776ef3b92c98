"""Functions that make or apply functions: `functools` and `operator`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial

from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import ABSENT, Arguments, Content, Descriptor, Function, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, Native


@api.function("functools", "partial", whole=True)
def _partial(vm: Machine, fixed: Arguments) -> Value:
    def run(vm: Machine, given: Arguments) -> Value:
        arguments = Arguments([*fixed.positional[1:], *given.positional], {**fixed.keywords, **given.keywords})
        return api.call(vm, fixed.get(0), arguments)

    return Native(run, whole=True)


@api.function("functools", "reduce")
def _reduce(vm: Machine, arguments: Arguments) -> Value:
    function, elements, start = arguments.get(0), arguments.get(1), arguments.get(2, default=ABSENT)
    if type(function) is not Function or start is ABSENT:
        return api.fold(vm, elements, start, lambda a, b: api.call(vm, function, Arguments([a, b])))
    # The user's function may train, so it gets the passes that the body of a loop would.
    slots: dict[str, Content] = {"total": start}

    def combine(element: Value) -> None:
        vm.write(slots, "total", api.call(vm, function, Arguments([vm.read(slots["total"]), element])), ALWAYS)

    api.for_each(vm, elements, combine)
    return vm.read(slots["total"])


@api.function("functools", "cache lru_cache")
def _cached(vm: Machine, arguments: Arguments) -> Value:
    cached = arguments.get(0)
    if cached is None or isinstance(cached, int):
        return Native(_cached)
    results: dict[Hashable, Value] = {}

    def run(vm: Machine, given: Arguments) -> Value:
        key = api.key_of(api.make_tuple(vm, given.values()))
        if key not in results:
            results[key] = api.call(vm, cached, given)
        return vm.read(results[key])

    return Native(run, method=True)


def _getter(read: Callable[[Machine, Value, Value], Value], vm: Machine, keys: Arguments) -> Value:
    def run(vm: Machine, given: Arguments) -> Value:
        values = [read(vm, given.get(0), key) for key in keys.positional]
        return values[0] if len(values) == 1 else api.make_tuple(vm, values)

    return Native(run)


def _named_attribute(vm: Machine, value: Value, name: Value) -> Value:
    return api.get_attribute(vm, value, name) if isinstance(name, str) else Unknown()


def _binary(name: str, vm: Machine, operands: Arguments) -> Value:
    return api.binary(vm, name, operands.get(0), operands.get(1))


api.define("functools", "wraps", lambda vm, given: Native(api.first, whole=True), whole=True)
api.define("functools", "cached_property", lambda vm, given: Descriptor("cached_property", given.get(0)))
api.define("operator", "itemgetter", partial(_getter, api.get_item))
api.define("operator", "attrgetter", partial(_getter, _named_attribute))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    api.define("operator", _name, partial(_binary, _name))
