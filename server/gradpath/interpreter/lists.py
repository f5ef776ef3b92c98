"""Lists whose entries may be conditional or skipped: lengths, indexing, slicing and changes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gradpath.interpreter.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.terms import Number, Term, bounds, difference
from gradpath.interpreter.values import (
    ABSENT,
    CONSTANTS,
    Choice,
    Dict,
    Gap,
    Guarded,
    Instance,
    List,
    Model,
    Part,
    Slice,
    Truth,
    Unknown,
    Value,
    datum,
    is_structural,
    sources_of,
)

MAX_ENTRIES = 256
_MAX_CLAIMS = 3
_MAX_COMPARED = 12
SOME_MORE = -1
"""Among the guards of a pass's appends: an inner loop added a gap. NEVER there means that entries were taken out."""


def make_tuple(vm: Machine, values: Sequence[Value]) -> List:
    return List(vm, list(values), "tuple", True)


def like(vm: Machine, original: List, entries: list[Value]) -> List:
    copy = List(vm, entries, original.kind)
    copy.cls, copy.limit = original.cls, original.limit
    return copy


def guard_of(entry: Value) -> Guard:
    return entry.guard if type(entry) in (Guarded, Gap) else ALWAYS


def restrict(vm: Machine, entry: Value, guard: Guard) -> Value:
    """The entry, present only where `guard` holds too."""
    guard = vm.logic.both(guard, guard_of(entry))
    if type(entry) is Gap:
        return Gap(guard, entry.size)
    value = entry.value if type(entry) is Guarded else entry
    return value if guard == ALWAYS else Guarded(guard, value)


def live(vm: Machine, items: List) -> list[Value]:
    """The entries as the current path sees them."""
    if items.plain:
        return items.entries
    entries = []
    for entry in items.entries:
        if type(entry) in (Guarded, Gap):
            guard = vm.settled(entry.guard)
            if not guard:
                continue
            if guard == ALWAYS:
                entry = entry.value if type(entry) is Guarded else Gap(ALWAYS, entry.size)
        entries.append(entry)
    return entries


def present(entries: Sequence[Value]) -> list[tuple[Guard, Value]]:
    """The entries that hold a value, each with its guard."""
    return [entry if type(entry) is Guarded else (ALWAYS, entry) for entry in entries if type(entry) is not Gap]


def exact(vm: Machine, items: List) -> list[Value] | None:
    """The elements, if we know exactly which there are."""
    entries = live(vm, items)
    return entries if items.plain or not any(type(entry) in (Guarded, Gap) for entry in entries) else None


def count(vm: Machine, entries: Sequence[Value]) -> Number:
    certain = 0
    total: Number = 0
    for entry in entries:
        if type(entry) is Gap:
            total = vm.numbers.add(total, vm.numbers.pick(entry.guard, entry.size, 0))
        elif type(entry) is Guarded:
            total = vm.numbers.pick(entry.guard, vm.numbers.add(total, 1), total)
        else:
            certain += 1
    return vm.numbers.add(total, certain)


def length(vm: Machine, items: List) -> Number:
    total = len(items.entries) if items.plain else count(vm, live(vm, items))
    return vm.numbers.apply("min", total, items.limit) if type(items.limit) is int else total


def occupied(vm: Machine, items: List) -> Guard:
    """Where the list is not empty."""
    guard = NEVER
    for entry in live(vm, items):
        if type(entry) is Gap:
            guard = vm.logic.either(guard, vm.logic.both(entry.guard, vm.numbers.less(0, entry.size)))
        else:
            guard = vm.logic.either(guard, guard_of(entry))
        if guard == ALWAYS:
            break
    return guard


def shadow(vm: Machine, value: Value, depth: int = 3) -> Value:
    """Another value of the same kind. It stands for an element that the run never made."""
    kind = type(value)
    if isinstance(value, Model):
        return value.shadow(vm)
    if kind is Unknown:
        return Unknown(value.label, value.basis, plain=value.plain, sources=value.sources)
    if kind in (Truth, Term) or (kind in CONSTANTS and value is not None):
        return datum()
    if kind not in (Choice, Guarded, List, Dict, Instance) or is_structural(value):
        return value
    if not depth:
        return Unknown()
    if kind is Choice:
        return vm.merge([(guard, shadow(vm, arm, depth)) for guard, arm in value.arms])
    if kind is Guarded:
        return Guarded(value.guard, shadow(vm, value.value, depth))
    if kind is List:
        return like(vm, value, [shadow(vm, entry, depth - 1) for entry in live(vm, value)])
    slots = value.slots if kind is Dict else value.attrs
    copied = {key: shadow(vm, vm.read(content), depth - 1) for key, content in slots.items()}
    if kind is Dict:
        mapping = Dict(vm, copied)
        mapping.keys, mapping.open = dict(value.keys), value.open
        return mapping
    instance = Instance(vm, value.cls)
    instance.attrs, instance.payload, instance.state = copied, shadow(vm, value.payload, depth - 1), value.state
    return instance


def _filler(vm: Machine, entries: Sequence[Value], position: int, _offset: Number = 0) -> Value:
    """An element of the gap at `position`: like the nearest real one."""
    before, after = present(entries[:position]), present(entries[position:])
    candidates = [value for _, value in (*reversed(before), *after) if value is not None]
    if candidates and is_structural(candidates[0]):
        return Unknown("it is one of several that were made in a long loop")
    return shadow(vm, candidates[0]) if candidates else Unknown()


def parts(vm: Machine, items: List) -> list[Part]:
    entries = list(live(vm, items))
    found: list[Part] = []
    run: list[Value] = []
    for position, entry in enumerate([*entries, Gap(NEVER, 0)]):
        if type(entry) not in (Guarded, Gap):
            run.append(entry)
            continue
        if run:
            found.append(listed(vm, run))
            run = []
        if type(entry) is Guarded:
            found.append(listed(vm, [entry.value], entry.guard))
        elif entry.guard:
            found.append(Part(entry.guard, entry.size, partial(_filler, vm, entries, position), filler=True))
    return found


def listed(vm: Machine, values: Sequence[Value], guard: Guard = ALWAYS) -> Part:
    def at(offset: Number) -> Value:
        if isinstance(offset, int) and 0 <= offset < len(values):
            return vm.read(values[offset])
        return _filler(vm, values, len(values))

    return Part(guard, len(values), at, listed=True)


def _walk(vm: Machine, entries: Sequence[Value], index: int) -> tuple[list[tuple[Guard, Value]], Guard, int]:
    """The values at `index`, where the index falls in a gap, and that gap's position."""
    logic = vm.logic
    arms: list[tuple[Guard, Value]] = []
    in_gap, gap_position = NEVER, 0
    wanted = {index: ALWAYS}
    for position, entry in enumerate(entries):
        guard = guard_of(entry)
        size = entry.size if type(entry) is Gap else 1
        following: dict[int, Guard] = {}
        for remaining, where in wanted.items():
            here, elsewhere = logic.both(where, guard), logic.without(where, guard)
            if elsewhere:
                following[remaining] = logic.either(following.get(remaining, NEVER), elsewhere)
            if not here:
                continue
            if isinstance(size, int) and remaining >= size:
                following[remaining - size] = logic.either(following.get(remaining - size, NEVER), here)
            elif type(entry) is Gap:
                in_gap, gap_position = logic.either(in_gap, here), position
            else:
                arms.append((here, entry.value if type(entry) is Guarded else entry))
        wanted = following
        if not wanted:
            break
    return arms, in_gap, gap_position


def element(vm: Machine, items: List, index: Value) -> Value:
    entries = live(vm, items)
    if items.latest is not None and items.latest[0] is index:
        return items.latest[1]
    if isinstance(index, Term) and not items.plain:
        back = difference(index, length(vm, items))
        if back is not None and back < 0 and not any(type(entry) is Gap for entry in entries[back:]):
            index = back
    if not isinstance(index, int):
        return _uncertain(vm, items, entries, index)
    if items.plain:
        if not -len(entries) <= index < len(entries):
            return Unknown()
        return _handed_out(items, vm.read(entries[index]))
    if index < 0:
        # The newest real entry stands for the newest one, although skipped passes came after it.
        arms, _, _ = _walk(vm, [entry for entry in reversed(entries) if type(entry) is not Gap], ~index)
        return vm.merge(arms)
    arms, in_gap, position = _walk(vm, entries, index)
    for _, value in arms:
        _handed_out(items, value)
    if in_gap:
        arms.append((in_gap, _uncertain(vm, items, entries[:position], index)))
    return vm.merge(arms)


def _handed_out(items: List, value: Value) -> Value:
    if items.kind != "tuple" and type(value) not in CONSTANTS:
        if items.claims is None:
            items.claims = {}
        items.claims[(id(value),)] = None
    return value


def _uncertain(vm: Machine, items: List, entries: Sequence[Value], index: Value) -> Value:
    """Different indices must mean different elements, so each claims one of the newest. The rest get shadows."""
    values = [(guard, value) for guard, value in present(entries) if value is not None]
    if not values:
        return shadow(vm, items.latest[1]) if items.latest else Unknown()
    if all(type(value) in CONSTANTS for _, value in values):
        return values[0][1] if items.plain and len({value for _, value in values}) == 1 else datum()
    if type(index) is Unknown and "random" in index.memo:
        return _drawn(vm, [Guarded(guard, value) for guard, value in values])
    if items.claims is None:
        items.claims = {}
    if index not in items.claims:
        free = [(guard, value) for guard, value in values[-_MAX_CLAIMS:] if (id(value),) not in items.claims]
        if free and is_structural(free[-1][1]) and len(values) > 1:
            vm.escape(items)
        if free:
            guard, value = free[-1]
            _handed_out(items, value)
            items.claims[index] = value if guard == ALWAYS else vm.select(guard, value, shadow(vm, value))
        else:
            items.claims[index] = _filler(vm, entries, len(entries))
    return vm.read(items.claims[index])


def _drawn(vm: Machine, values: Sequence[Guarded]) -> Value:
    """One element at random: the oldest or, if some have another graph than that, the oldest of those."""
    oldest = vm.merge(_walk(vm, values, 0)[0])
    reaches = [{source.reach for source in sources_of([entry])} for entry in values[:_MAX_COMPARED]]
    unlike = [entry for entry, reach in zip(values, reaches, strict=False) if reach != reaches[0]]
    if not unlike:
        return oldest
    other = vm.merge(_walk(vm, [*unlike, *values], 0)[0])
    return vm.select(vm.decide(Basis.DATA), other, oldest)


def sample(vm: Machine, items: List, size: Number) -> List:
    """`size` elements drawn at random. The oldest and the newest stand for them."""
    values = [Guarded(guard, value) for guard, value in present(live(vm, items)) if value is not None]
    if all(type(entry.value) in CONSTANTS for entry in values):
        chosen = [datum() if values else Unknown()]
    else:
        chosen = [_drawn(vm, values) if size == 1 else vm.merge(_walk(vm, values, 0)[0])]
        if size != 1 and len(values) > 1:
            chosen.append(vm.merge(_walk(vm, values[::-1], 0)[0]))
    rest = vm.numbers.apply("max", vm.numbers.subtract(size, len(chosen)), 0)
    return List(vm, [*chosen, Gap(ALWAYS, rest)] if rest != 0 else chosen)


def _position(vm: Machine, entries: Sequence[Value], bound: Value, default: int) -> list[Value] | int | None:
    """Where a slice bound falls among the entries, or the entries with a gap split there, or None if uncertain."""
    if bound is None:
        return default
    if isinstance(bound, Term):
        return next((p for p in range(len(entries) + 1) if count(vm, entries[:p]) is bound), None)
    if not isinstance(bound, int):
        return None
    backwards, left = bound < 0, abs(bound)
    order = range(len(entries) - 1, -1, -1) if backwards else range(len(entries))
    for position in order:
        entry = entries[position]
        size = entry.size if type(entry) is Gap else 1
        if not left:
            return position + backwards
        if guard_of(entry) != ALWAYS or not isinstance(size, int):
            return None
        if size > left:
            halves = [Gap(ALWAYS, left), Gap(ALWAYS, size - left)]
            return [*entries[:position], *(reversed(halves) if backwards else halves), *entries[position + 1 :]]
        left -= size
    return 0 if backwards else len(entries)


def _cut(vm: Machine, items: List, key: Slice) -> tuple[list[Value], int | None, int | None]:
    entries = live(vm, items)
    while True:
        start, stop = _position(vm, entries, key.start, 0), _position(vm, entries, key.stop, len(entries))
        if isinstance(start, list):
            entries = start
        elif isinstance(stop, list):
            entries = stop
        else:
            return entries, start, stop


def section(vm: Machine, items: List, key: Slice) -> List:
    values = exact(vm, items)
    if values is not None and all(bound is None or isinstance(bound, int) for bound in key) and key.step != 0:
        return List(vm, values[slice(*key)], items.kind, True)
    if key == (None, None, -1):
        return List(vm, live(vm, items)[::-1], items.kind)
    entries, start, stop = _cut(vm, items, key) if key.step in (None, 1) else (live(vm, items), None, None)
    if start is not None and stop is not None:
        chosen = entries[start:stop]
        if chosen and not present(chosen):
            chosen = _stand_in(vm, _filler(vm, entries, start), count(vm, chosen))
        return List(vm, chosen, items.kind)
    # With an uncertain bound, only the entry at a certain end is sure to be inside.
    real = present(entries[start:stop])
    if not real:
        return List(vm, [], items.kind)
    guard, value = real[0] if start is not None else real[-1]
    certain = guard == ALWAYS and (start is not None or key.stop is None)
    return List(vm, _stand_in(vm, value if certain else shadow(vm, value), vm.numbers.symbol(1)), items.kind)


def _stand_in(vm: Machine, value: Value, size: Number) -> list[Value]:
    rest = vm.numbers.apply("max", vm.numbers.subtract(size, 1), 0)
    return [value] if rest == 0 else [value, Gap(ALWAYS, rest)]


def _condition(vm: Machine, items: List) -> Guard:
    """The guard that a change to the list needs."""
    return ALWAYS if vm.logic.implies(items.born, vm.path) else vm.path


def _set_entries(items: List, entries: list[Value]) -> None:
    items.entries = [entry for entry in entries if guard_of(entry)]
    items.plain = not any(type(entry) in (Guarded, Gap) for entry in items.entries)
    items.claims = items.latest = None


def replace(vm: Machine, items: List, entries: Sequence[Value]) -> None:
    """Give the list these entries on the current path."""
    guard = _condition(vm, items)
    kept = [restrict(vm, entry, guard ^ 1) for entry in items.entries] if guard != ALWAYS else []
    vm.effects += 1
    if not entries:
        vm.emptyings.append((vm.clock, vm.site()))
    items.emptied = items.emptied or len(entries) < len(items.entries)
    _set_entries(items, [*kept, *(restrict(vm, entry, guard) for entry in entries)])
    if vm.journal is not None:
        vm.journal.appended[items] = [NEVER]


def append(vm: Machine, items: List, entry: Value, position: int | None = None, note: bool = True) -> None:
    if items.kind == "set" and entry in items.entries:
        return
    if type(entry) is not Gap:
        if note:
            vm.effects += 1
            vm.note_store(entry.value if type(entry) is Guarded else entry, items)
        if vm.journal is not None:
            vm.journal.appended.setdefault(items, []).append(vm.logic.both(vm.path, guard_of(entry)))
    if len(items.entries) >= MAX_ENTRIES and position is None:
        middle = items.entries[MAX_ENTRIES // 4 : -MAX_ENTRIES // 4]
        items.entries[MAX_ENTRIES // 4 : -MAX_ENTRIES // 4] = [Gap(ALWAYS, count(vm, middle))]
        items.plain = False
    entry = restrict(vm, entry, _condition(vm, items))
    items.entries.insert(len(items.entries) if position is None else position, entry)
    items.plain = items.plain and type(entry) not in (Guarded, Gap)
    items.claims = None
    if type(items.limit) is int and items.limit <= MAX_ENTRIES:
        _evict(vm, items)


def _size_range(entry: Value) -> tuple[float, float]:
    low, high = bounds(entry.size) if type(entry) is Gap else (1, 1)
    return low if guard_of(entry) == ALWAYS else 0, high


def _evict(vm: Machine, items: List) -> None:
    """Drop what a bounded deque has certainly lost. What it may have lost becomes a shadow."""
    entries = live(vm, items)
    if sum(_size_range(entry)[1] for entry in entries) <= items.limit:
        return
    kept: list[Value] = []
    low = high = 0.0
    for entry in reversed(entries):
        if low >= items.limit:
            break
        kept.insert(0, entry if high < items.limit or type(entry) is Gap or items.limit > 8 else shadow(vm, entry))
        least, most = _size_range(entry)
        low, high = low + least, high + most
    if len(kept) != len(entries) or any(a is not b for a, b in zip(kept, entries, strict=True)):
        emptied = items.emptied
        replace(vm, items, kept)
        items.emptied = emptied


def set_element(vm: Machine, items: List, index: Value, value: Value) -> None:
    vm.note_store(value, items)
    if isinstance(index, int):
        entries, start, stop = _cut(vm, items, Slice(index, index + 1 or None))
        if start is not None and stop == start + 1:
            guard = _condition(vm, items)
            if guard == ALWAYS or entries == items.entries or items.plain:
                older = _filler(vm, entries, start) if type(entries[start]) is Gap else entries[start]
                value = value if guard == ALWAYS else Choice(_overlay(vm, guard, value, older))
                _set_entries(items, [*entries[:start], value, *entries[stop:]])
            else:
                kept = [restrict(vm, entry, guard ^ 1) for entry in items.entries]
                changed = [restrict(vm, entry, guard) for entry in (*entries[:start], value, *entries[stop:])]
                _set_entries(items, [*kept, *changed])
            if vm.journal is not None:
                vm.journal.overwritten.setdefault(items, []).append(value)
            return
    items.latest = (index, value)


def _overlay(vm: Machine, guard: Guard, value: Value, older: Value) -> list[tuple[Guard, Value]]:
    return [
        (vm.logic.both(outer, inner), arm)
        for outer, held in ((guard, value), (guard ^ 1, older))
        for inner, arm in (held.arms if type(held) is Choice else ((ALWAYS, held),))
        if vm.logic.both(outer, inner)
    ]


def remove(vm: Machine, items: List, key: Value) -> Value:
    """Take out an element or a slice, and return the element."""
    removed = ABSENT if type(key) is Slice else element(vm, items, key)
    if isinstance(key, int):
        key = Slice(key, key + 1 or None)
    entries, start, stop = _cut(vm, items, key) if type(key) is Slice and key.step is None else ([], None, None)
    if start is not None and stop is not None:
        kept = [*entries[:start], *entries[max(start, stop) :]]
        if removed is not ABSENT and key.start == -1 and any(type(entry) is Gap for entry in entries[start:]):
            kept = [shadow(vm, entry) if entry is removed else entry for entry in kept]
        if kept and not present(kept):
            kept = _stand_in(vm, _filler(vm, entries, start), count(vm, kept))
    else:
        real = present(live(vm, items))
        kept = [shadow(vm, real[-1][1]), Gap(ALWAYS, vm.numbers.symbol(0))] if real else []
    replace(vm, items, kept)
    items.emptied = True
    return removed


def skip_passes(vm: Machine, items: List, guards: list[Guard], passes: Number) -> None:
    """Add what skipped passes would have added, given the guards of one pass's appends."""
    if NEVER in guards:
        return
    size = vm.numbers.apply("mul", passes, len(guards))
    if SOME_MORE in guards:
        size = vm.numbers.symbol(0)
    elif not all(vm.logic.implies(vm.path, guard) for guard in guards):
        size = vm.numbers.symbol(0, bounds(size)[1])
    if size != 0:
        append(vm, items, Gap(ALWAYS, size))


def forget_others(vm: Machine, items: List, written: list[Value]) -> None:
    """Skipped passes may have overwritten any entry, so keep only those that the loop did write."""
    keep = {id(value) for value in written}
    entries: list[Value] = []
    for entry in items.entries:
        value = entry.value if type(entry) is Guarded else entry
        if type(entry) is not Gap and id(value) not in keep:
            entry = Gap(guard_of(entry), 1)
        if type(entry) is Gap and entries and type(entries[-1]) is Gap and entries[-1].guard == entry.guard:
            entry = Gap(entry.guard, vm.numbers.add(entries.pop().size, entry.size))
        entries.append(entry)
    _set_entries(items, entries)
