"""Lists whose entries may be conditional or summarised: their lengths, parts and slices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeGuard

from gradpath.domain.guards import ALWAYS, NEVER, Guard, is_open
from gradpath.domain.integers import Number, SymInt, bounds
from gradpath.domain.objects import UNCERTAIN, Dict, Guarded, Instance, List, Segment
from gradpath.domain.values import (
    CONSTANTS,
    Choice,
    Content,
    Entry,
    Origin,
    Part,
    Slice,
    Truth,
    Unknown,
    Value,
    is_structural,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter import heap
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model

_MAX_FIELDS = 12
_MAX_WINDOW = 256
_SUMMARY_DEPTH = 3
_SCALARS = CONSTANTS - {type(None)} | {Truth, SymInt}


def make_tuple(vm: Machine, values: Sequence[Value]) -> List:
    return List(vm, values, "tuple", True)


def like(vm: Machine, original: List, entries: Sequence[Entry]) -> List:
    copy = List(vm, entries, original.kind)
    copy.cls, copy.limit = original.cls, original.limit
    return copy


def guard_of(entry: Entry) -> Guard:
    return entry.guard if type(entry) is Guarded or type(entry) is Segment else ALWAYS


def restrict(vm: Machine, entry: Entry, guard: Guard) -> Entry:
    """The entry, present only where `guard` holds too."""
    guard = vm.logic.and_(guard, guard_of(entry))
    if type(entry) is Segment:
        return Segment(guard, entry.size)
    value = entry.value if type(entry) is Guarded else entry
    return value if guard == ALWAYS else Guarded(guard, value)


def live(vm: Machine, items: List) -> list[Entry]:
    """The entries as the current path sees them."""
    if items.is_exact:
        return items.entries
    entries = added(vm, items)
    if type(items.limit) is int and items.limit <= _MAX_WINDOW:
        last_segment = max((position for position, entry in enumerate(entries) if type(entry) is Segment), default=0)
        for position, entry in enumerate(entries[:last_segment]):
            if type(entry) is not Segment and is_attached(vm, entry):
                stays = vm.numbers.less(count(vm, entries[position + 1 :]), items.limit)
                entries[position] = _lasting(vm, entry, stays)
    if items.lasting:
        return [
            _lasting(vm, entry, items.lasting.get(id(entry.value if type(entry) is Guarded else entry), ALWAYS))
            for entry in entries
        ]
    return entries


def within_limit(vm: Machine, items: List) -> list[Entry]:
    """`live`, for a copy that has no limit of its own: skipped passes have added no more than there was room for."""
    entries = live(vm, items)
    segments = [position for position, entry in enumerate(entries) if type(entry) is Segment]
    if type(items.limit) is not int or items.limit > _MAX_WINDOW or not segments:
        return entries
    kept = [entry for position, entry in enumerate(entries) if position not in segments[:-1]]
    rest = vm.numbers.subtract(length(vm, items), count(vm, [entry for entry in kept if type(entry) is not Segment]))
    return [Segment(ALWAYS, vm.numbers.apply("max", rest, 0)) if type(entry) is Segment else entry for entry in kept]


def _lasting(vm: Machine, entry: Entry, where: Guard) -> Entry:
    """An entry that skipped passes have pushed out or written over elsewhere. There it is a summary element."""
    if (where := vm.restrict(where)) == ALWAYS:
        return entry
    guard, value = present([entry])[0]
    return restrict(vm, vm.select(where, value, summary_element(vm, value)), guard)


def is_attached(vm: Machine, value: Entry) -> bool:
    return any(source.reach for source in origins(vm, value))


def added(vm: Machine, items: List) -> list[Entry]:
    """Like `live`, but with what skipped passes have displaced. That counts for a length, and stands for its successors
    in a random draw.
    """
    if items.is_exact:
        return items.entries
    entries: list[Entry] = []
    for entry in items.entries:
        if type(entry) is Guarded or type(entry) is Segment:
            guard = vm.restrict(entry.guard)
            if not guard:
                continue
            if guard == ALWAYS:
                entry = entry.value if type(entry) is Guarded else Segment(ALWAYS, entry.size)
        entries.append(entry)
    return entries


def present(entries: Sequence[Entry]) -> list[tuple[Guard, Value]]:
    """The entries that hold a value, each with its guard."""
    return [entry if type(entry) is Guarded else (ALWAYS, entry) for entry in entries if type(entry) is not Segment]


def exact(vm: Machine, items: List) -> list[Value] | None:
    """The elements, if we know exactly which there are."""
    entries = live(vm, items)
    return entries if _are_values(entries, items.is_exact) else None


def _are_values(entries: list[Entry], is_known: bool) -> TypeGuard[list[Value]]:
    return is_known or UNCERTAIN.isdisjoint(map(type, entries))


def count(vm: Machine, entries: Sequence[Entry]) -> Number:
    certain = 0
    total: Number = 0
    for entry in entries:
        if type(entry) is Segment:
            total = vm.numbers.add(total, vm.numbers.pick(entry.guard, entry.size, 0))
        elif type(entry) is Guarded:
            total = vm.numbers.pick(entry.guard, vm.numbers.add(total, 1), total)
        else:
            certain += 1
    return vm.numbers.add(total, certain)


def length(vm: Machine, items: List) -> Number:
    total = len(items.entries) if items.is_exact else count(vm, added(vm, items))
    return vm.numbers.apply("min", total, items.limit) if type(items.limit) is int else total


def occupied(vm: Machine, items: List) -> Guard:
    """Where the list is not empty."""
    return vm.loosely_any(
        vm.logic.and_(entry.guard, vm.numbers.less(0, entry.size)) if type(entry) is Segment else guard_of(entry)
        for entry in added(vm, items)
    )


def summary_element(vm: Machine, value: Value, depth: int = _SUMMARY_DEPTH) -> Value:
    """Another value of the same kind. It stands for an element that the run never made."""
    if isinstance(value, Model):
        return value.summary_element(vm)
    if type(value) is Unknown:
        other = Unknown(value.label, value.basis, is_plain=value.is_plain, sources=value.sources)
        other.scalar, other.is_setting = value.scalar, value.is_setting
        return other
    if type(value) in _SCALARS:
        return some(scalar_of(value))
    if not isinstance(value, (Choice, List, Dict, Instance)) or is_structural(value):
        return value
    if not depth:
        return Unknown()
    if isinstance(value, Choice):
        return vm.merge([(guard, summary_element(vm, arm, depth)) for guard, arm in value.arms])
    if isinstance(value, List):
        return like(vm, value, [summary_entry(vm, entry, depth - 1) for entry in live(vm, value)])

    def field(content: Content) -> Content:
        return summary_element(vm, vm.read(content), depth - 1)

    if isinstance(value, Dict):
        mapping = Dict(vm, {key: field(content) for key, content in value.slots.items()})
        mapping.keys, mapping.open = dict(value.keys), value.open
        return mapping
    attrs = {name: field(content) for name, content in value.attrs.items()}
    instance = Instance(vm, value.cls)
    instance.attrs, instance.state = attrs, value.state
    instance.payload = summary_element(vm, value.payload, depth - 1)
    return instance


def summary_entry(vm: Machine, entry: Entry, depth: int = _SUMMARY_DEPTH) -> Entry:
    if type(entry) is Guarded:
        return Guarded(entry.guard, summary_element(vm, entry.value, depth)) if depth else Unknown()
    return entry if type(entry) is Segment else summary_element(vm, entry, depth)


def segment_element(vm: Machine, entries: Sequence[Entry], position: int, _offset: Number = 0) -> Value:
    """An element of the segment at `position`: like the nearest real one."""
    before, after = present(entries[:position]), present(entries[position:])
    candidates = [value for _, value in (*reversed(before), *after) if value is not None]
    if candidates and is_structural(candidates[0]):
        return Unknown("it is one of several that were made in a long loop")
    return summary_among(vm, candidates[0], candidates) if candidates else Unknown()


def summary_among(vm: Machine, value: Value, peers: Sequence[Value]) -> Value:
    """A summary element that may stand for any of its peers, so it has only the type that they all have."""
    return _among(vm, summary_element(vm, value), peers)


def _among(vm: Machine, summary: Value, peers: Sequence[Value]) -> Value:
    if type(summary) is Unknown and summary.scalar:
        summary.scalar = scalar_of(summary, *peers)
    elif type(summary) is List and summary.is_exact and not is_structural(summary):
        rows = [peer.elements for peer in peers if type(peer) is List]
        columns = zip(summary.elements, zip(*rows, strict=False), strict=False)
        fields = [_among(vm, field, column) for field, column in columns]
        summary.entries[: len(fields)] = fields
    return summary.among(vm, peers) if isinstance(summary, Model) else summary


def parts(vm: Machine, items: List) -> list[Part]:
    entries = list(within_limit(vm, items))
    found: list[Part] = []
    run: list[Value] = []
    for position, entry in enumerate([*entries, Segment(NEVER, 0)]):
        if type(entry) is not Guarded and type(entry) is not Segment:
            run.append(entry)
            continue
        if run:
            found.append(listed(vm, run))
            run = []
        if type(entry) is Guarded:
            found.append(listed(vm, [entry.value], entry.guard))
        elif entry.guard:
            found.append(
                Part(entry.guard, entry.size, partial(segment_element, vm, entries, position), is_summary=True)
            )
    return found


def listed(vm: Machine, values: Sequence[Value], guard: Guard = ALWAYS) -> Part:
    def at(offset: Number) -> Value:
        if isinstance(offset, int) and 0 <= offset < len(values):
            return vm.read(values[offset])
        return segment_element(vm, values, len(values))

    return Part(guard, len(values), at, listed=True)


def origins(vm: Machine, value: Entry) -> list[Origin]:
    """The provenance of a value, or of the fields of a record."""
    inner = value.value if type(value) is Guarded else value
    is_record = type(inner) in (Dict, Instance) and not is_structural(inner)
    fields: Sequence[Entry] = vm.contents(inner) if is_record or type(inner) is List else [inner]
    return [source for field in fields[:_MAX_FIELDS] for source in sources_of([field])]


def _position(vm: Machine, entries: Sequence[Entry], bound: Value, default: int) -> list[Entry] | int | None:
    """Where a slice bound falls among the entries, or the entries with a segment split there, or None if uncertain."""
    if bound is None:
        return default
    if isinstance(bound, SymInt):
        return next((p for p in range(len(entries) + 1) if count(vm, entries[:p]) is bound), None)
    if not isinstance(bound, int):
        return None
    backwards, left = bound < 0, abs(bound)
    order = range(len(entries) - 1, -1, -1) if backwards else range(len(entries))
    for position in order:
        entry = entries[position]
        size = entry.size if type(entry) is Segment else 1
        if not left:
            return position + backwards
        if guard_of(entry) != ALWAYS or not isinstance(size, int):
            return None
        if size > left:
            halves = [Segment(ALWAYS, left), Segment(ALWAYS, size - left)]
            return [*entries[:position], *(reversed(halves) if backwards else halves), *entries[position + 1 :]]
        left -= size
    return 0 if backwards else len(entries)


def cut(vm: Machine, items: List, key: Slice) -> tuple[list[Entry], int | None, int | None]:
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
    known = [bound for bound in key if bound is None or isinstance(bound, int)]
    if values is not None and len(known) == len(key) and key.step != 0:
        return List(vm, values[slice(*known)], items.kind, True)
    if key == (None, None, -1):
        return List(vm, live(vm, items)[::-1], items.kind)
    is_dense = key.step in (None, 1)
    is_forwards = is_dense or (isinstance(key.step, int) and key.step > 0)
    entries, start, stop = cut(vm, items, key) if is_forwards else (live(vm, items), None, None)
    if is_dense and start is not None and stop is not None:
        chosen = entries[start:stop]
        if chosen and not present(chosen):
            chosen = repeated(vm, segment_element(vm, entries, start), count(vm, chosen))
        return List(vm, chosen, items.kind)
    # With an uncertain bound, only the entry at a certain end is sure to be inside.
    real = present(entries[start:stop])
    if not real:
        return List(vm, [], items.kind)
    guard, value = real[0] if start is not None else real[-1]
    is_inside = key.stop is None and is_dense if start is None else is_dense or entries[start] is value
    peers = [each for _, each in real]
    certain = guard == ALWAYS and is_inside and is_typical(value, peers)
    chosen_one = value if certain else summary_among(vm, value, peers)
    if is_dense and key.stop is None and isinstance(key.start, (int, SymInt)) and bounds(key.start)[0] >= 0:
        # What is left after a count of elements may be nothing.
        size = vm.numbers.subtract(length(vm, items), key.start)
        is_left = vm.restrict(vm.numbers.less(0, size))
        if is_open(is_left) and is_attached(vm, value):
            heap.note_kill(vm, items, trims=True)
        kept = [restrict(vm, entry, is_left) for entry in repeated(vm, chosen_one, size)]
        return List(vm, kept if is_left else [], items.kind)
    return List(vm, repeated(vm, chosen_one, vm.numbers.symbol(1)), items.kind)


def is_typical(value: Value, peers: Sequence[Value]) -> bool:
    """Whether an element can stand for the others of its list."""
    return not isinstance(value, Model) or is_structural(value) or all(map(value.is_like, peers))


def coalesced(vm: Machine, entries: Sequence[Entry]) -> list[Entry]:
    """With one value for each run of entries of which every path has exactly one, as `if` and `else` append them."""
    result: list[Entry] = []
    run: list[Guarded] = []
    covered = NEVER
    for entry in entries:
        if type(entry) is not Guarded or vm.restrict(vm.logic.and_(covered, entry.guard)):
            result, run, covered = [*result, *run], [], NEVER
        if type(entry) is not Guarded:
            result.append(entry)
            continue
        run.append(entry)
        covered = vm.logic.or_(covered, entry.guard)
        if vm.restrict(covered) == ALWAYS:
            result, run, covered = [*result, vm.merge(run)], [], NEVER
    return [*result, *run]


def repeated(vm: Machine, value: Value, size: Number) -> list[Entry]:
    """`size` entries that are all like `value`."""
    rest = vm.numbers.apply("max", vm.numbers.subtract(size, 1), 0)
    return [value] if rest == 0 else [value, Segment(ALWAYS, rest)]
