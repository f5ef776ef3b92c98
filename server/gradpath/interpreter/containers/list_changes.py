"""Changes to lists, on the current path and for the passes that a loop skips."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import reduce
from itertools import takewhile
from operator import or_

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, negate
from gradpath.domain.integers import INFINITY, Number, SymInt, bounds
from gradpath.domain.objects import UNCERTAIN, Guarded, List, Segment
from gradpath.domain.values import ABSENT, Choice, Entry, Reach, Slice, Unknown, Value, is_structural, sources_of
from gradpath.interpreter import heap
from gradpath.interpreter.containers import lists
from gradpath.interpreter.containers.elements import element
from gradpath.interpreter.containers.lists import added, count, cut, guard_of, present, restrict, segment_element
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.merging import NUMBERS
from gradpath.interpreter.state import Growth

MAX_ENTRIES = 256
_SMALL_DEQUE = 8


def _condition(vm: Machine, items: List) -> Guard:
    """The guard that a change to the list needs."""
    return ALWAYS if vm.logic.implies(items.born, vm.path_condition) else vm.path_condition


def _set_entries(items: List, entries: list[Entry]) -> None:
    items.entries = [entry for entry in entries if guard_of(entry)]
    items.is_exact = UNCERTAIN.isdisjoint(map(type, items.entries))
    items.claims = items.latest = items.lasting = None


def _is_tangled_data(vm: Machine, entries: Sequence[Entry]) -> bool:
    """Whether they are mere data, under guards that another change on some paths only could double."""
    return any(vm.logic.is_unwieldy(guard_of(entry)) for entry in entries) and all(
        type(value) in NUMBERS or (type(value) is Unknown and not value.sources) for _, value in present(entries)
    )


def replace(vm: Machine, items: List, entries: Sequence[Entry]) -> None:
    """Give the list these entries on the current path."""
    guard = _condition(vm, items)
    if guard != ALWAYS and entries and _is_tangled_data(vm, [*items.entries, *entries]):
        guard, entries = ALWAYS, [Segment(ALWAYS, vm.numbers.symbol(0))]
    kept = [restrict(vm, entry, negate(guard)) for entry in items.entries] if guard != ALWAYS else []
    vm.counts.effects += 1
    if not entries:
        vm.history.emptyings.append((vm.clock, vm.site()))
        heap.note_kill(vm, items)
    items.emptied = items.emptied or len(entries) < len(items.entries)
    _set_entries(items, [*kept, *(restrict(vm, entry, guard) for entry in entries)])
    if vm.passes.write_set is not None:
        vm.passes.write_set.growth[items].is_replaced = True


def append(vm: Machine, items: List, entry: Entry, position: int | None = None, note: bool = True) -> None:
    if items.kind == "set" and entry in items.entries:
        return
    if type(entry) is not Segment:
        if note:
            vm.counts.effects += 1
            vm.note_store(entry.value if type(entry) is Guarded else entry, items)
        if write_set := vm.passes.write_set:
            growth, guard = write_set.growth[items], vm.logic.and_(vm.path_condition, guard_of(entry))
            growth.appends.append(guard)
            growth.is_replaced |= guard == NEVER
            write_set.taken[items] = write_set.taken.get(items, 0) - 1
    if len(items.entries) >= MAX_ENTRIES and position is None:
        items.entries[:] = shortened(vm, items.entries)
        items.is_exact = False
    entry = restrict(vm, entry, _condition(vm, items))
    items.entries.insert(len(items.entries) if position is None else position, entry)
    items.is_exact = items.is_exact and type(entry) not in UNCERTAIN
    items.claims = None
    if type(items.limit) is int and items.limit <= MAX_ENTRIES:
        _evict(vm, items, items.limit, -1 if position == 0 and len(items.entries) > 1 else 1)


def shortened(vm: Machine, entries: Sequence[Entry]) -> list[Entry]:
    """Both ends of a long list, and of its middle a few entries that reach state which the others do not."""
    end = MAX_ENTRIES // 4
    kept = list(entries[:end])
    dropped: list[Entry] = []
    known = _reaches((*kept, *entries[-end:]))
    for entry in entries[end:-end]:
        reaches = _reaches([entry])
        is_covered = all(known and reach <= reduce(or_, known) for reach in reaches - known)
        if not is_covered and len(kept) < 2 * end:
            kept += [Segment(ALWAYS, count(vm, dropped)), entry] if dropped else [entry]
            known, dropped = known | reaches, []
        else:
            dropped.append(entry)
    return [*kept, Segment(ALWAYS, count(vm, dropped)), *entries[-end:]]


def _reaches(entries: Sequence[Entry]) -> set[Reach]:
    return {origin.reach for _, value in present(entries) for origin in sources_of([value]) if origin.reach}


def _size_range(entry: Entry) -> tuple[float, float]:
    low, high = bounds(entry.size) if type(entry) is Segment else (1, 1)
    return low if guard_of(entry) == ALWAYS else 0, high


def _evict(vm: Machine, items: List, limit: int, direction: int) -> None:
    """Drop what a bounded deque has certainly lost. What a small one may have lost becomes a summary element."""
    entries = added(vm, items)[::direction]
    if sum(_size_range(entry)[1] for entry in entries) <= limit:
        return
    kept: list[Entry] = []
    low = high = 0.0
    for entry in reversed(entries):
        if low >= limit:
            break
        kept.insert(0, lists.summary_entry(vm, entry) if limit <= min(high, _SMALL_DEQUE) else entry)
        least, most = _size_range(entry)
        low, high = low + least, high + most
    if len(kept) != len(entries) or any(a is not b for a, b in zip(kept, entries, strict=True)):
        emptied = items.emptied
        replace(vm, items, _with_example(vm, entries, kept)[::direction])
        items.emptied = emptied
        if write_set := vm.passes.write_set:
            write_set.taken[items] = min(write_set.taken.get(items, 0) + 1, 0)


def set_element(vm: Machine, items: List, index: Value, value: Value) -> None:
    vm.note_store(value, items, index)
    # Skipped passes cannot move an index that is written out.
    is_field = isinstance(vm.node, ast.Subscript) and isinstance(vm.node.slice, ast.Constant)
    if vm.passes.write_set is not None and not is_field:
        vm.passes.write_set.overwritten.setdefault(items, []).append((index, value))
    if isinstance(index, int):
        entries, start, stop = cut(vm, items, Slice(index, index + 1 or None))
        if start is not None and stop == start + 1:
            guard = _condition(vm, items)
            if guard == ALWAYS or entries == items.entries or items.is_exact:
                real = present(entries[start:stop])
                older = real[0][1] if real else segment_element(vm, entries, start)
                value = value if guard == ALWAYS else Choice(_overlay(vm, guard, value, older))
                _set_entries(items, [*entries[:start], value, *entries[stop:]])
            else:
                kept = [restrict(vm, entry, negate(guard)) for entry in items.entries]
                changed = [restrict(vm, entry, guard) for entry in (*entries[:start], value, *entries[stop:])]
                _set_entries(items, [*kept, *changed])
            return
    items.latest = (index, value)
    _weaken(vm, items, index)


def _weaken(vm: Machine, items: List, index: Value) -> None:
    """A write at an uncertain index may have replaced any entry in its interval, unless a loop knows better."""
    low, high = bounds(index) if isinstance(index, (int, SymInt)) else (-INFINITY, INFINITY)
    lasting = items.lasting or {}
    # What a loop knew holds for the pass that it skipped to, and not for later writes.
    known = dict(lasting) if vm.passes.accelerated else {}
    least = most = 0.0
    for entry in items.entries:
        if type(entry) is not Segment and (low < 0 or (low <= most and least <= high)) and lists.origins(vm, entry):
            key = id(present([entry])[0][1])
            lasting[key] = known.get(key, NEVER)
        shortest, longest = _size_range(entry)
        least, most = least + shortest, most + longest
    if lasting:
        items.lasting, items.claims, items.is_exact = lasting, None, False


def _overlay(vm: Machine, guard: Guard, value: Value, older: Value) -> list[tuple[Guard, Value]]:
    return [
        (vm.logic.and_(outer, inner), arm)
        for outer, held in ((guard, value), (negate(guard), older))
        for inner, arm in (held.arms if type(held) is Choice else ((ALWAYS, held),))
        if vm.logic.and_(outer, inner)
    ]


def remove(vm: Machine, items: List, key: Value) -> Value:
    """Take out an element or a slice, and return the element."""
    removed = ABSENT if type(key) is Slice else element(vm, items, key)
    is_last = removed is not ABSENT and key == -1
    if isinstance(key, int):
        key = Slice(key, key + 1 or None)
    entries, start, stop = cut(vm, items, key) if type(key) is Slice and key.step is None else ([], None, None)
    if start is not None and stop is not None:
        kept = [*entries[:start], *entries[max(start, stop) :]]
        if is_last and any(type(entry) is Segment for entry in entries[start:]):
            kept = [lists.summary_entry(vm, entry) if entry is removed else entry for entry in kept]
        kept = _with_example(vm, entries, kept) if start == 0 else kept
        if kept and not present(kept):
            kept = lists.repeated(vm, segment_element(vm, entries, start), count(vm, kept))
    elif start == 0 and removed is ABSENT and type(key) is Slice and isinstance(key.stop, (int, SymInt)):
        kept = lists.section(vm, items, Slice(key.stop, None)).entries
    else:
        kept = _remnant(vm, items)
    replace(vm, items, kept)
    items.emptied = True
    if vm.passes.write_set is not None:
        vm.passes.write_set.taken[items] = vm.passes.write_set.taken.get(items, 0) + 1
    return removed


def _remnant(vm: Machine, items: List) -> list[Entry]:
    """What stands for a list after it lost elements, when we cannot tell which."""
    real = present(lists.live(vm, items))
    return [lists.summary_element(vm, real[-1][1]), Segment(ALWAYS, vm.numbers.symbol(0))] if real else []


def take_some(vm: Machine, items: List) -> None:
    """Skipped passes have taken out more elements, and perhaps all."""
    kept = _remnant(vm, items)
    still_there = vm.decide(Basis.UNSEEN, "the loop leaves something in the list") if kept else NEVER
    replace(vm, items, [restrict(vm, entry, still_there) for entry in kept])


def padding(vm: Machine, queue: List) -> list[Entry]:
    """The entries with no graph that a queue starts with, if its newest has one."""
    is_fed = bool(queue.entries) and lists.is_attached(vm, queue.entries[-1])
    return list(takewhile(lambda entry: not lists.is_attached(vm, entry), queue.entries)) if is_fed else []


def move_up(vm: Machine, queue: List, passes: Number) -> None:
    """Skipped passes may have pushed the padding out of a queue, unless they are too few."""
    start = padding(vm, queue)
    counted = takewhile(lambda entry: type(entry) is not Segment or isinstance(entry.size, int), start)
    if bounds(passes)[1] >= sum(_size_range(entry)[0] for entry in counted):
        _set_entries(queue, [Segment(ALWAYS, count(vm, start)), *queue.entries[len(start) :]])


def _with_example(vm: Machine, before: Sequence[Entry], kept: list[Entry]) -> list[Entry]:
    """A segment is like its neighbour. If that was the last of the padding and has gone, it takes a place in it."""
    first, gone = kept[0] if kept else None, before[0] if before else None
    if type(first) is not Segment or first.guard != ALWAYS or not isinstance(first.size, int) or first.size < 1:
        return kept
    if type(gone) in UNCERTAIN or lists.is_attached(vm, gone) or not any(lists.is_attached(vm, each) for each in kept):
        return kept
    return [gone, *[Segment(ALWAYS, first.size - 1)] * (first.size > 1), *kept[1:]]


def accelerate(vm: Machine, items: List, growth: Growth, passes: Number) -> None:
    """Add what skipped passes would have added, given what one pass did."""
    size = vm.numbers.apply("mul", passes, len(growth.appends))
    if growth.is_unbounded:
        size = vm.havoc()
    elif items.kind == "set" or not all(vm.logic.implies(vm.path_condition, guard) for guard in growth.appends):
        size = vm.havoc(0, bounds(size)[1])
    if size != 0:
        append(vm, items, Segment(ALWAYS, size))


def forget_others(vm: Machine, items: List, written: list[Value]) -> None:
    """Skipped passes may have overwritten any entry, so keep only those that the loop did write."""
    keep = {id(value) for value in written}
    entries: list[Entry] = []
    for entry in items.entries:
        value = entry.value if type(entry) is Guarded else entry
        # A write on some paths only leaves a choice between the new element and the old.
        arms = [arm for _, arm in value.arms] if type(value) is Choice else []
        if type(entry) is not Segment and keep.isdisjoint(map(id, (value, *arms))):
            entry = Segment(guard_of(entry), 1)
        last = entries[-1] if entries else None
        if type(entry) is Segment and type(last) is Segment and last.guard == entry.guard:
            entries[-1] = Segment(entry.guard, vm.numbers.add(last.size, entry.size))
        else:
            entries.append(entry)
    _set_entries(items, entries)
    if not present(live := added(vm, items)):
        # The writes could not be located, and the segments need an element to be like.
        replace(vm, items, lists.repeated(vm, written[-1], count(vm, live)))


def hand_to_unseen_code(vm: Machine, items: List) -> None:
    """It may have emptied the list or replaced its elements, so each stays only on an assumption."""
    attached = [value for value in items.elements if lists.is_attached(vm, value) and not is_structural(value)]
    if attached and items.kind != "tuple":
        stays = vm.decide(Basis.ASSUMED, f"`{vm.site().text}` leaves the list as it is")
        stays = vm.logic.or_(stays, negate(_condition(vm, items)))
        earlier = items.lasting or {}
        lasting = {id(value): vm.logic.and_(earlier.get(id(value), ALWAYS), stays) for value in attached}
        items.lasting, items.claims, items.is_exact = earlier | lasting, None, False
