"""`itertools`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradpath.domain.guards import ALWAYS
from gradpath.domain.integers import Number
from gradpath.domain.values import Arguments, Consumer, List, Part, Slice, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Generator, Machine, Native, Stream


def _chained(vm: Machine, iterables: Value) -> Generator:
    return api.mapped(vm, iterables, partial(api.for_each, vm))


def _endless(vm: Machine, at: Callable[[Number], Value]) -> Stream:
    return Stream([Part(ALWAYS, vm.numbers.symbol(0), at, endless=True)])


@api.function("itertools", "count")
def _count(vm: Machine, arguments: Arguments) -> Value:
    start, step = api.number(vm, arguments.get(0, "start", 0)), api.number(vm, arguments.get(1, "step", 1))
    return _endless(vm, lambda position: vm.numbers.add(start, vm.numbers.apply("mul", position, step)))


@api.function("itertools", "repeat")
def _repeat(vm: Machine, arguments: Arguments) -> Value:
    times = arguments.get(1, "times")
    size = vm.numbers.symbol(0) if times is None else api.number(vm, times)
    return api.stream(size, lambda _: arguments.get(0))


@api.function("itertools", "cycle")
def _cycle(vm: Machine, arguments: Arguments) -> Value:
    parts = api.parts(vm, arguments.get(0))
    size = api.total(vm, parts)

    def at(position: Number) -> Value:
        # Skipped passes have taken elements that we did not count.
        is_counted = isinstance(size, int) and size > 0 and not vm.passes.accelerated
        return api.element_at(vm, parts, vm.numbers.apply("mod", position, size) if is_counted else position)

    return _endless(vm, at)


@api.function("itertools", "islice")
def _islice(vm: Machine, arguments: Arguments) -> Value:
    bounds = arguments.positional[1:4]
    key = Slice(None, *bounds) if len(bounds) == 1 else Slice(*bounds)
    source = api.iterable(vm, arguments.get(0))
    if type(source) is Generator and key.start is None:
        return source
    piece = api.get_item(vm, api.collect(vm, source), key)
    if type(source) is Stream and "builtins.iterator" in source.type_names:
        source.skip(vm, key.stop if isinstance(key.stop, int) else 1)
    return piece


@api.function("itertools", "product")
def _product(vm: Machine, arguments: Arguments) -> Value:
    def produce(chosen: tuple[Value, ...], consumer: Consumer) -> None:
        if len(chosen) == len(arguments.positional):
            consumer(api.make_tuple(vm, chosen))
        else:
            api.for_each(vm, arguments.get(len(chosen)), lambda value: produce((*chosen, value), consumer))

    return Unknown() if arguments.keywords else Generator(partial(produce, ()))


@api.function("itertools", "zip_longest")
def _zip_longest(vm: Machine, arguments: Arguments) -> Value:
    if arguments.entries is not None:
        return api.call(vm, vm.host.library("builtins.zip"), arguments)
    columns = [api.parts(vm, each) for each in arguments.positional]
    # A column that cannot be counted is taken to match the others.
    sizes = {position: size for position, each in enumerate(columns) if isinstance(size := api.total(vm, each), int)}
    for position, size in sizes.items():
        if missing := max(sizes.values()) - size:
            columns[position] = [*columns[position], Part(ALWAYS, missing, lambda _: arguments.get(None, "fillvalue"))]
    return Stream(api.zipped(vm, columns))


api.define_type(
    "itertools.chain",
    lambda vm, given: _chained(vm, List(vm, given.entries or given.positional)),
    from_iterable=Native(lambda vm, given: _chained(vm, given.get(0))),
)
