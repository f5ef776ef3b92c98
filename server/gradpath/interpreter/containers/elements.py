"""Which element of a list an index or a random draw means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.integers import INFINITY, Number, SymInt, difference, symbols_in
from gradpath.domain.objects import Claims, Guarded, List, Segment
from gradpath.domain.sites import call_string
from gradpath.domain.values import (
    CONSTANTS,
    Arm,
    Draw,
    Entry,
    Unknown,
    Value,
    is_structural,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter.containers import lists
from gradpath.interpreter.containers.lists import (
    added,
    origins,
    present,
    segment_element,
    summary_element,
)
from gradpath.interpreter.machine import Machine

_MAX_CLAIMS = 3
_MAX_COMPARED = 12
_MAX_KINDS = 4


def _walk(vm: Machine, entries: Sequence[Entry], index: int) -> tuple[list[Arm], Guard, int]:
    """The values at `index`, where the index falls in a segment, and that segment's position."""
    logic = vm.logic
    arms: list[Arm] = []
    in_segment, segment_position = NEVER, 0
    wanted = {index: ALWAYS}
    for position, entry in enumerate(entries):
        guard = lists.guard_of(entry)
        size = entry.size if type(entry) is Segment else 1
        following: dict[int, Guard] = {}
        for remaining, where in wanted.items():
            there = vm.beside(where, guard)
            here, elsewhere = logic.and_(where, there), logic.and_not(where, there)
            if elsewhere:
                following[remaining] = logic.or_(following.get(remaining, NEVER), elsewhere)
            if not here:
                continue
            if isinstance(size, int) and remaining >= size:
                following[remaining - size] = logic.or_(following.get(remaining - size, NEVER), here)
            elif type(entry) is Segment:
                in_segment, segment_position = logic.or_(in_segment, here), position
            else:
                arms.append((here, entry.value if type(entry) is Guarded else entry))
        wanted = following
        if not wanted:
            break
    return arms, in_segment, segment_position


def element(vm: Machine, items: List, index: Value) -> Value:
    entries = added(vm, items) if type(index) is Unknown and index.draw is not None else lists.live(vm, items)
    if items.latest is not None and items.latest[0] is index:
        return items.latest[1]
    if isinstance(index, SymInt) and not items.is_exact:
        back = difference(index, lists.length(vm, items))
        if back is not None and back < 0 and not any(type(entry) is Segment for entry in entries[back:]):
            index = back
    if not isinstance(index, int):
        return _uncertain(vm, items, entries, index)
    if items.is_exact:
        if not -len(entries) <= index < len(entries):
            return Unknown()
        return _handed_out(items, vm.read(items.elements[index]))
    if index < -1 and any(type(entry) is Segment for entry in entries[index:]) and is_varied(vm, items):
        return _uncertain(vm, items, entries, index)
    if index < 0:
        # The newest real entry stands for the newest one, although skipped passes came after it.
        arms, _, _ = _walk(vm, [entry for entry in reversed(entries) if type(entry) is not Segment], ~index)
        for _, value in arms:
            _handed_out(items, value)
        return vm.merge(arms)
    arms, in_segment, position = _walk(vm, entries, index)
    for _, value in arms:
        _handed_out(items, value)
    if in_segment:
        is_first, is_alike = not present(entries[:position]), not is_varied(vm, items)
        if is_first and is_alike and len(present(entries)) > 1:
            # At the front of a queue it is older than all that the run made, and those have their turn to come.
            arms.append((in_segment, segment_element(vm, entries, position)))
        else:
            like = entries[:position] if is_alike and not is_first else entries
            arms.append((in_segment, _uncertain(vm, items, like, index)))
    return vm.merge(arms)


def _handed_out(items: List, value: Value) -> Value:
    if items.kind != "tuple" and type(value) not in CONSTANTS:
        _claims(items).handed_out.add(id(value))
    return value


def _claims(items: List) -> Claims:
    items.claims = items.claims or Claims()
    return items.claims


def _uncertain(vm: Machine, items: List, entries: Sequence[Entry], index: Value) -> Value:
    values = [(guard, value) for guard, value in present(entries) if value is not None]
    if not values:
        return summary_element(vm, items.latest[1]) if items.latest else Unknown()
    if all(type(value) in CONSTANTS for _, value in values):
        constants = {value for _, value in values}
        chosen = some(scalar_of(*(value for _, value in values)))
        chosen.draw = Draw.WITH_REPLACEMENT if type(index) is Unknown and index.draw is not None else None
        return values[0][1] if items.is_exact and len(constants) == 1 else chosen
    if type(index) is Unknown and index.draw is not None:
        vm.history.has_offset_draw |= index.formula is not None
        return _drawn(vm, items, _population(vm, values))
    claims = _claims(items)
    if index not in claims.by_index:
        claims.by_index[index] = _join(vm, items, entries, index)
    return vm.read(claims.by_index[index])


def _kind(vm: Machine, entry: Entry) -> Hashable:
    """Equal for elements that lead to the same state."""
    return frozenset(origin.reach for origin in origins(vm, entry) if origin.reach)


def is_varied(vm: Machine, items: List) -> bool:
    """Whether it can matter which element an index means."""
    if items.is_exact and len(items.entries) <= _MAX_KINDS:
        return True
    claims = _claims(items)
    if claims.is_varied is None:
        claims.is_varied = len({_kind(vm, value) for value in items.elements if value is not None}) > 1
    return claims.is_varied


def _join(vm: Machine, items: List, entries: Sequence[Entry], index: Value) -> Value:
    """The entries in an index's interval, each stretch of one kind under the test that the index falls in it."""
    kinds = [None if type(entry) is Segment or entry is None else _kind(vm, entry) for entry in entries]
    counts = Counter(kind for kind in kinds if kind is not None)
    size = lists.count(vm, entries) if len(counts) > 1 else None
    if size is None or not isinstance(index, (int, SymInt)) or not _is_tied(index, size):
        # An index that we cannot bound is taken to fall among the commonest kind.
        ((commonest, _),) = counts.most_common(1)
        kinded = [*zip(entries, kinds, strict=True)]
        others = present([entry for entry, kind in kinded if kind and kind != commonest])
        vm.history.passed_over.update(dict.fromkeys(value for _, value in others))
        return _claim(vm, items, [entry for entry, kind in kinded if kind == commonest])
    position = vm.numbers.pick(vm.numbers.less(index, 0), vm.numbers.add(index, size), index)
    arms: list[Arm] = []
    rest, stop = ALWAYS, 0
    for kind, stretch in groupby(kinds):
        start, stop = stop, stop + len(list(stretch))
        is_crowded = len(arms) == _MAX_KINDS
        is_last = is_crowded or stop == len(entries)
        inside = ALWAYS if is_last else vm.numbers.less(position, lists.count(vm, entries[:stop]))
        if here := vm.restrict(vm.logic.and_(rest, inside)):
            is_unmade = kind is None or is_crowded
            arms.append((here, _unmade(vm, entries, start) if is_unmade else _claim(vm, items, entries[start:stop])))
            rest = vm.logic.and_not(rest, here)
        if is_last or not rest:
            break
    return vm.merge(arms)


def _unmade(vm: Machine, entries: Sequence[Entry], position: int) -> Value:
    """An element that skipped passes made. It is like its neighbour, unless the passes that ran disagree."""
    end = max((at for at, entry in enumerate(entries) if type(entry) is Segment), default=len(entries))
    # A list often starts with a value from before its loop.
    made = [value for _, value in present(entries[1:end])]
    if len({lists.is_attached(vm, value) for value in made}) <= 1:
        return segment_element(vm, entries, position)
    return Unknown("it is one of several kinds of element of a list", sources=sources_of(made))


def _is_tied(index: Number, size: Number) -> bool:
    """Whether every unseen quantity that an index is computed from or bounded by also goes into a list's size."""
    own = set(symbols_in([size]))
    return all(
        symbol in own or symbol.high < INFINITY or (symbol.limit is not None and _is_tied(symbol.limit, size))
        for symbol in symbols_in([index])
    )


def _claim(vm: Machine, items: List, entries: Sequence[Entry]) -> Value:
    """Different indices must mean different elements, so each claims one of the newest. The rest get summaries."""
    values = [(guard, value) for guard, value in present(entries) if value is not None]
    free = [(guard, value) for guard, value in values[-_MAX_CLAIMS:] if id(value) not in _claims(items).handed_out]
    if not free:
        return segment_element(vm, entries, len(entries))
    guard, value = free[-1]
    if is_structural(value) and len(values) > 1:
        vm.escape(items)
    if not lists.is_typical(value, peers := [each for _, each in values]):
        return lists.summary_among(vm, value, peers)
    _handed_out(items, value)
    return value if guard == ALWAYS else vm.select(guard, value, summary_element(vm, value))


def may_contain(vm: Machine, items: List, key: Hashable) -> Guard:
    """Where `in` finds a key that we cannot compare with the entries."""
    members = _claims(items).members
    if key not in members:
        members[key] = vm.decide(Basis.UNSEEN)
    return vm.restrict(members[key])


def _population(vm: Machine, values: Sequence[Arm]) -> list[Guarded]:
    if values and is_structural(values[0][1]):
        vm.history.passed_over.update(dict.fromkeys(value for _, value in values[1:]))
    return [Guarded(guard, value) for guard, value in values if value is not None]


def _drawn(vm: Machine, items: List, values: Sequence[Guarded]) -> Value:
    """One element at random: the oldest, or the oldest of those that were attached in another way."""
    kinds: dict[frozenset[Hashable], list[Guarded]] = {}
    for entry in values[:_MAX_COMPARED]:
        attachments = frozenset((each.reach, call_string(each.site)) for each in origins(vm, entry) if each.reach)
        kinds.setdefault(attachments, []).append(entry)
    for alike in list(kinds.values())[:_MAX_KINDS]:
        _handed_out(items, alike[0].value)
    drawn = vm.merge(_walk(vm, values, 0)[0])
    for alike in list(kinds.values())[1:_MAX_KINDS]:
        drawn = vm.select(vm.decide(Basis.DATA), vm.merge(_walk(vm, [*alike, *values], 0)[0]), drawn)
    return drawn


def sample(vm: Machine, items: List, size: Number) -> List:
    """`size` elements drawn at random. The oldest and the newest stand for them."""
    values = _population(vm, present(added(vm, items)))
    if all(type(entry.value) in CONSTANTS for entry in values):
        chosen: list[Value] = [some(scalar_of(*(entry.value for entry in values))) if values else Unknown()]
    else:
        chosen = [_drawn(vm, items, values) if size == 1 else vm.merge(_walk(vm, values, 0)[0])]
        if size != 1 and len(values) > 1:
            chosen.append(vm.merge(_walk(vm, values[::-1], 0)[0]))
    rest = vm.numbers.apply("max", vm.numbers.subtract(size, len(chosen)), 0)
    return List(vm, [*chosen, Segment(ALWAYS, rest)] if rest != 0 else chosen)
