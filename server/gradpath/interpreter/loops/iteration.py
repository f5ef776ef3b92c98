"""Iterables: generators, lazy sequences, and how each is walked, collected and unpacked."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import final

from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.integers import Number, SymInt, bounds
from gradpath.domain.objects import Dict, Instance, List, ListKind, Segment
from gradpath.domain.values import ABSENT, Choice, Class, Consumer, Content, Entry, Part, Unknown, Value, datum
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, list_changes, lists
from gradpath.interpreter.evaluation import attributes, calls
from gradpath.interpreter.loops import unrolling
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model

_MAX_PEERS = 16
_MAX_UNCERTAIN_PARTS = 4


class Stream(Model):
    """A lazy sequence, such as a range or a zip."""

    type_names: tuple[str, ...] = ()

    def __init__(self, parts: list[Part], type_name: str = "builtins.iterator") -> None:
        self._parts = parts
        self.type_names = (type_name,)
        self._takes: dict[Guard, int] = {}
        """How many elements `next` and `islice` have had, by path condition."""

    def parts(self, vm: Machine) -> list[Part]:
        if not self._takes:
            return self._parts
        surely, at_most = self._taken(vm)
        return _after(vm, self._parts, surely, at_most - surely)

    def _taken(self, vm: Machine) -> tuple[int, int]:
        takes = [(vm.restrict(guard), count) for guard, count in self._takes.items()]
        return sum(count for guard, count in takes if guard == ALWAYS), sum(count for guard, count in takes if guard)

    def skip(self, vm: Machine, count: int) -> None:
        self._takes[vm.path_condition] = self._takes.get(vm.path_condition, 0) + count

    def take(self, vm: Machine) -> Value:
        position = self._taken(vm)[1]
        self.skip(vm, 1)
        return element_at(vm, self._parts, position)

    def length(self, vm: Machine) -> Number:
        return total(vm, self._parts)

    def item(self, vm: Machine, key: Value) -> Value:
        if isinstance(key, (int, SymInt)) and bounds(key)[0] >= 0:
            return element_at(vm, self._parts, key)
        return ABSENT

    def escape(self, vm: Machine) -> None:
        for part in self._parts:
            if part.listed and isinstance(part.size, int):
                for offset in range(part.size):
                    vm.escape(part.at(offset))


@final
class Generator(Model):
    """Produces its elements by calling a consumer, so that its work interleaves with the loop that reads it."""

    type_names = ("builtins.generator",)

    def __init__(self, produce: Callable[[Consumer], object]) -> None:
        self.produce = produce
        self.drained: Stream | None = None

    def escape(self, vm: Machine) -> None:
        if self.drained is None:
            pulled(vm, self).escape(vm)


def _after(vm: Machine, parts: list[Part], count: int, doubtful: int) -> list[Part]:
    """The parts without their first elements, and with summary elements for the next few, which may be gone too.

    Where we cannot count, each part loses as many.
    """

    def at(part: Part, by: int, position: Number) -> Value:
        value = part.at(vm.numbers.add(position, by))
        return lists.summary_element(vm, value) if isinstance(position, int) and position < doubtful else value

    def shifted(part: Part, by: int) -> Part:
        size = vm.numbers.subtract(part.size, by)
        return part._replace(size=max(size, 0) if isinstance(size, int) else size, at=partial(at, part, by))

    found = []
    for part in parts:
        found.append(shifted(part, count))
        if part.guard == ALWAYS and isinstance(part.size, int):
            count = max(count - part.size, 0)
    return found


def total(vm: Machine, parts: Sequence[Part]) -> Number:
    size: Number = 0
    for part in parts:
        size = vm.numbers.pick(part.guard, vm.numbers.add(size, part.size), size)
    return size


def element_at(vm: Machine, parts: Sequence[Part], position: Number) -> Value:
    if len(parts) == 1:
        return parts[0].at(position)
    if isinstance(position, int):
        rest = position
        for index, part in enumerate(parts):
            guard = vm.restrict(part.guard)
            if guard and (not isinstance(part.size, int) or rest < part.size):
                value = part.at(rest)
                return value if guard == ALWAYS else vm.select(guard, value, _later(vm, parts[index + 1 :], rest, part))
            if guard and guard != ALWAYS:
                break
            rest -= part.size if guard and isinstance(part.size, int) else 0
    if not parts:
        return Unknown()
    return _any_of(vm, parts[-1], parts)


def _any_of(vm: Machine, like: Part, parts: Sequence[Part]) -> Value:
    """A summary element that may stand for any element of these parts."""
    listed = [(part, part.size) for part in parts if part.listed and isinstance(part.size, int)]
    peers = (part.at(offset) for part, size in listed for offset in range(size))
    return lists.summary_among(vm, like.at(0), list(islice(peers, _MAX_PEERS)))


def _later(vm: Machine, parts: Sequence[Part], position: int, like: Part) -> Value:
    """What is at `position` where the part before these is absent. Past the next few, it is a summary element."""
    if len(parts) > _MAX_UNCERTAIN_PARTS:
        peers = [like, *parts]
        rest = Part(ALWAYS, vm.numbers.symbol(1), lambda _: _any_of(vm, like, peers))
        parts = [*parts[: _MAX_UNCERTAIN_PARTS - 1], rest]
    return element_at(vm, parts, position) if parts else lists.summary_element(vm, like.at(0))


def unknown_parts(vm: Machine, value: Unknown) -> list[Part]:
    return [Part(ALWAYS, unknowns.length(vm, value), lambda position: unknowns.derive(value, ("item", position)))]


def resolve(vm: Machine, value: Value) -> Value:
    """What iterating an object of the user's really walks."""
    if type(value) is not Instance:
        return value
    if value.cls.find("__iter__") is not ABSENT:
        iterator = calls.call_method(vm, value, "__iter__")
        if type(iterator) is not Instance or iterator.cls.find("__next__") is ABSENT:
            return iterator if iterator is not value else Unknown()
        value = iterator
    if value.cls.find("__next__") is not ABSENT:
        return Stream([Part(ALWAYS, vm.numbers.symbol(0), lambda _: calls.call_method(vm, value, "__next__"))])
    if value.payload is not None:
        return value.payload
    if value.cls.find("__getitem__") is not ABSENT:
        return Stream([Part(ALWAYS, length(vm, value), lambda i: calls.call_method(vm, value, "__getitem__", i))])
    return attributes.missing(vm, value, "__iter__")


def parts(vm: Machine, value: Value) -> list[Part]:
    value = resolve(vm, value)
    if type(value) is List:
        return lists.parts(vm, value)
    if type(value) is Dict:
        return lists.parts(vm, List(vm, dicts.view(vm, value, "keys")))
    if type(value) is Unknown:
        return unknown_parts(vm, value)
    if type(value) is Choice:
        joined = []
        for guard, arm in value.arms:
            if arm is not None and (inner := vm.under(guard, partial(parts, vm, arm))) is not ABSENT:
                joined += [part._replace(guard=vm.logic.and_(guard, part.guard)) for part in inner]
        return joined
    if type(value) is Generator:
        return pulled(vm, value).parts(vm)
    if isinstance(value, str) and len(value) <= 8:
        return [lists.listed(vm, value)]
    if type(value) is Class and value.inherits("enum.Enum"):
        return [lists.listed(vm, [member for member in value.attrs.values() if type(member) is Instance])]
    found = value.parts(vm) if isinstance(value, Model) else None
    return found if found is not None else unknown_parts(vm, datum() if isinstance(value, (str, bytes)) else Unknown())


def pulled(vm: Machine, generator: Generator) -> Stream:
    """A generator that is read piecemeal. It runs ahead, so whatever depends on its timing is summarised."""
    if generator.drained is None:
        generator.drained = Stream([])
        activity, start = vm.host.activity, vm.tick()
        items = collect(vm, Generator(generator.produce))
        vm.history.ran_ahead.append(range(start, vm.tick()))
        if vm.host.activity != activity:
            items.entries[1:] = [lists.summary_entry(vm, entry) for entry in items.entries[1:]]
        generator.drained = Stream(lists.parts(vm, items))
    return generator.drained


def for_each(vm: Machine, value: Value, body: Consumer) -> None:
    """Run `body` on the elements. It leaves in `vm.path_condition` the paths that go on."""
    value = resolve(vm, value)
    if type(value) is Choice:
        after = NEVER
        before = vm.path_condition
        for guard, arm in value.arms:
            vm.path_condition = vm.logic.and_(before, guard)
            if vm.path_condition and arm is not None:
                for_each(vm, arm, body)
            after = vm.logic.or_(after, vm.path_condition)
        vm.path_condition = after
    elif type(value) is Generator and value.drained is None:
        _push(vm, value, body)
    else:
        unrolling.over_parts(vm, parts(vm, value), body)


def _push(vm: Machine, generator: Generator, body: Consumer) -> None:
    frame, handlers, unwinding = vm.frame, vm.handlers, vm.unwinding
    stopped = NEVER

    def consume(element: Value) -> None:
        nonlocal stopped
        if not vm.path_condition:
            return
        inside = vm.frame, vm.handlers, vm.node
        vm.frame, vm.handlers = frame, handlers
        before, thrown = vm.path_condition, vm.unwinding
        body(element)
        left = vm.logic.and_not(vm.logic.and_not(before, vm.path_condition), vm.logic.and_not(vm.unwinding, thrown))
        stopped = vm.logic.or_(stopped, left)
        vm.unwinding = vm.logic.or_(vm.unwinding, left)
        vm.frame, vm.handlers, vm.node = inside

    generator.produce(consume)
    vm.path_condition = vm.logic.and_not(vm.path_condition, stopped)
    vm.unwinding = vm.logic.or_(unwinding, vm.logic.and_not(vm.unwinding, stopped))


def mapped(vm: Machine, value: Value, change: Callable[[Value, Consumer], None]) -> Generator:
    """A generator that hands each element, and the consumer, to `change`."""
    return Generator(lambda consumer: for_each(vm, value, lambda element: change(element, consumer)))


def collect(vm: Machine, value: Value, kind: ListKind = "list") -> List:
    if type(value) is List and kind != "set":
        return List(vm, lists.within_limit(vm, value), kind)
    items = List(vm, [], kind, True)
    before = vm.path_condition

    def add(element: Value) -> None:
        list_changes.append(vm, items, element, note=False)

    for_each(vm, value, add)
    vm.path_condition = vm.logic.and_not(before, vm.unwinding)
    return items


def length(vm: Machine, value: Value) -> Number:
    if type(value) is List:
        return lists.length(vm, value)
    if type(value) is Unknown:
        return unknowns.length(vm, value)
    if type(value) is Dict and not value.open:
        return lists.count(vm, dicts.view(vm, value, "keys"))
    if isinstance(value, (str, bytes)):
        return len(value)
    if type(value) is Choice:
        return _whole(vm, vm.each(value, partial(length, vm)))
    if type(value) is Instance and value.cls.find("__len__") is not ABSENT:
        return _whole(vm, calls.call_method(vm, value, "__len__"))
    if type(value) is Instance and value.payload is not None:
        return length(vm, value.payload)
    size = value.length(vm) if isinstance(value, Model) else None
    return vm.numbers.symbol(0) if size is None else size


def _whole(vm: Machine, value: Value) -> Number:
    if type(value) is not Choice:
        return unknowns.as_number(vm, value)
    number = unknowns.as_number(vm, value.arms[-1][1])
    for guard, arm in value.arms[:-1]:
        number = vm.numbers.pick(guard, unknowns.as_number(vm, arm), number)
    return number


def number(vm: Machine, value: Value) -> Number:
    """Any value that the program uses as a count or an index."""
    return _whole(vm, value.scalar(vm) if isinstance(value, Model) else value)


def unpack(vm: Machine, value: Value, size: int) -> list[Value]:
    if type(value) is List and value.is_exact and len(value.entries) == size:
        return [vm.read(entry) for entry in value.elements]
    if type(value) is Choice:
        rows = vm.each(value, lambda arm: ABSENT if arm is None else lists.make_tuple(vm, unpack(vm, arm, size)))
        return unpack(vm, rows, size)
    found = parts(vm, collect(vm, value) if type(value) is Generator else value)
    low, high = bounds(total(vm, found))
    if not low <= size <= high:
        vm.escape(value)
        return [Unknown("it is unpacked from something of another length") for _ in range(size)]
    return [element_at(vm, found, position) for position in range(size)]


def zipped(vm: Machine, columns: Sequence[list[Part]]) -> list[Part]:
    if not columns:
        return []
    shape = [(part.guard, part.size) for part in columns[0]]
    if all([(part.guard, part.size) for part in column] == shape for column in columns[1:]):
        return [
            Part(guard, size, partial(_row, vm, row), all(p.is_summary for p in row), any(p.listed for p in row))
            for (guard, size), row in zip(shape, zip(*columns, strict=True), strict=True)
        ]
    sizes = [total(vm, column) for column in columns]
    # A column of unseen length is taken to match those that we can count.
    counted = [size for size in sizes if not unknowns.is_unseen(size)] or sizes[:1]
    shortest = counted[0]
    for size in counted[1:]:
        shortest = vm.numbers.apply("min", shortest, size)

    def at(position: Number) -> Value:
        return lists.make_tuple(vm, [element_at(vm, column, position) for column in columns])

    return [Part(ALWAYS, shortest, at, listed=any(len(column) == 1 and column[0].listed for column in columns))]


def _row(vm: Machine, row: Sequence[Part], position: Number) -> Value:
    return lists.make_tuple(vm, [part.at(position) for part in row])


def transposed(vm: Machine, rows: Sequence[Entry]) -> Value:
    """`zip(*rows)`, where the rows are list entries of which some are uncertain."""
    samples = [resolve(vm, row) for _, row in lists.present(rows) if row is not None]
    samples = [arm for row in samples for arm in (vm.contents(row) if type(row) is Choice else [row])]
    widths = [size for row in samples if isinstance(size := length(vm, row), int)]
    if not widths or min(widths) > 64:
        return Unknown("it is the transpose of rows that cannot be seen")
    columns: list[list[Entry]] = [[] for _ in range(min(widths))]
    for entry in rows:
        if type(entry) is Segment:
            cells: list[Entry] = [entry] * len(columns)
        else:
            guard, row = lists.present([entry])[0]
            cells = [lists.restrict(vm, cell, guard) for cell in unpack(vm, row, len(columns))] if row else []
        for column, cell in zip(columns, cells, strict=False):
            column.append(cell)
    return Stream([lists.listed(vm, [List(vm, column, "tuple") for column in columns])])


def backwards(vm: Machine, forwards: Sequence[Part]) -> list[Part]:
    """The parts in reverse. Summary parts stay behind the elements that they repeat."""

    def flipped(part: Part) -> Part:
        last = vm.numbers.subtract(part.size, 1)
        return part._replace(at=lambda position: part.at(vm.numbers.subtract(last, position)))

    found: list[Part] = []
    waiting: list[Part] = []
    for part in reversed(forwards):
        if part.is_summary:
            waiting.append(part)
        else:
            found += [flipped(part), *waiting]
            waiting = []
    return found + waiting


def enumerated(vm: Machine, value: Value, start: Number) -> Value:
    value = resolve(vm, value)
    if type(value) is Generator and value.drained is None:
        counter: dict[str, Content] = {"next": start}

        def number_it(element: Value, consumer: Consumer) -> None:
            position = number(vm, vm.read(counter["next"]))
            vm.write(counter, "next", vm.numbers.add(position, 1), ALWAYS)
            consumer(lists.make_tuple(vm, (position, element)))

        return mapped(vm, value, number_it)
    found = []
    for part in parts(vm, value):
        found.append(part._replace(at=partial(_numbered, vm, part, start)))
        start = vm.numbers.pick(part.guard, vm.numbers.add(start, part.size), start)
    return Stream(found)


def _numbered(vm: Machine, part: Part, start: Number, position: Number) -> Value:
    return lists.make_tuple(vm, (vm.numbers.add(start, position), part.at(position)))


def advance(vm: Machine, iterator: Value) -> Value:
    """`next(iterator)`."""
    if type(iterator) is Generator:
        iterator = pulled(vm, iterator)
    if type(iterator) is Stream:
        return iterator.take(vm)
    if type(iterator) is Instance:
        return calls.call_method(vm, iterator, "__next__")
    if type(iterator) is Unknown:
        return Unknown(iterator.label, is_plain=iterator.is_plain, sources=iterator.sources)
    return element_at(vm, parts(vm, iterator), 0)
