"""Dictionaries whose keys may be unknown and whose entries may be conditional."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, negate
from gradpath.domain.integers import SymInt
from gradpath.domain.objects import Dict, Guarded, List, Segment
from gradpath.domain.values import (
    ABSENT,
    Choice,
    Class,
    Content,
    Entry,
    Function,
    Layered,
    Truth,
    Unknown,
    Value,
    is_structural,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import registries
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Native

_MAX_REGISTERED = 6


def _is_vague(key: Hashable) -> bool:
    return any(map(_is_vague, key)) if type(key) is tuple else isinstance(key, (Unknown, SymInt, Truth))


def _split(vm: Machine, content: Content) -> tuple[Guard, Value]:
    """Where a slot is filled, and with what."""
    value = vm.read(content)
    if value is ABSENT:
        return NEVER, ABSENT
    if type(value) is Choice:
        for guard, arm in value.arms:
            if arm is ABSENT:
                return negate(guard), vm.merge([pair for pair in value.arms if pair[1] is not ABSENT])
    return ALWAYS, value


def find(vm: Machine, mapping: Dict, key: Value) -> tuple[Guard, Value]:
    """Where the key is present, and its value there."""
    hashed = unknowns.key_of(key)
    if isinstance(key, str) and key not in mapping.slots:
        registries.complete(vm, mapping, key)
    guard, value = _split(vm, mapping.slots.get(hashed, ABSENT))
    if guard == ALWAYS or not (mapping.open or (not guard and _is_vague(hashed) and mapping.slots)):
        return guard, value
    unseen, other = _unseen_lookup(vm, mapping, hashed)
    return vm.logic.or_(guard, unseen), vm.select(guard, value, other) if guard else other


@per_run
def _unseen_lookup(vm: Machine, mapping: Dict, hashed: Hashable) -> tuple[Guard, Value]:
    return vm.decide(Basis.UNSEEN), _any_value(vm, mapping, _is_vague(hashed))


def from_registry(vm: Machine, mapping: Dict, key: Unknown) -> Value:
    """Whichever of a few classes or functions unseen configuration names, or ABSENT if the dictionary is not such."""
    if key.basis is not Basis.UNSEEN or mapping.open or not 0 < len(mapping.slots) <= _MAX_REGISTERED:
        return ABSENT
    rows = entries(vm, mapping)
    if not rows or not all(type(name) is str and type(value) in (Class, Function, Native) for _, name, value in rows):
        return ABSENT
    arms, rest = [], ALWAYS
    for _, name, value in rows[:-1]:
        arms.append((unknowns.equals(vm, key, name), value))
        rest = vm.logic.and_not(rest, arms[-1][0])
    return vm.merge([*arms, (rest, rows[-1][2])])


def _holds_structure(vm: Machine, value: Value, depth: int = 2) -> bool:
    """A network or an optimizer cannot stand for another, so neither can a choice or a container of them."""
    inner = vm.contents(value) if depth and type(value) in (Choice, Dict, List) else []
    return is_structural(value) or any(_holds_structure(vm, each, depth - 1) for each in inner)


def _any_value(vm: Machine, mapping: Dict, any_key: bool) -> Value:
    values = [value for _, key, value in entries(vm, mapping) if any_key or _is_vague(unknowns.key_of(key))]
    if any(is_structural(value) for value in values) or sum(_holds_structure(vm, each) for each in values) > 1:
        vm.escape(mapping)
    elif values and len({type(value) for value in values}) == 1:
        similar = lists.summary_element(vm, values[-1])
        if similar is not values[-1] or len(values) == 1:
            return similar
    return Unknown("it is looked up by a key that cannot be seen", Basis.UNSEEN)


def put(vm: Machine, mapping: Dict, key: Value, value: Value) -> None:
    hashed = unknowns.key_of(key)
    if hashed is not key:
        mapping.keys[hashed] = key
    mapping.open = mapping.open or _is_vague(hashed)
    if value is not ABSENT:
        vm.note_store(value, mapping, hashed)
    if hashed in mapping.slots:
        vm.write(mapping.slots, hashed, value, mapping.born)
    else:
        if vm.passes.write_set is not None:
            vm.passes.write_set.extended.append(mapping)
        mapping.slots[hashed] = (
            value if vm.logic.implies(mapping.born, vm.path_condition) else Layered(vm.path_condition, value, ABSENT)
        )


def entries(vm: Machine, mapping: Dict) -> list[tuple[Guard, Value, Value]]:
    found = []
    for hashed, content in mapping.slots.items():
        guard, value = _split(vm, content)
        if guard:
            found.append((guard, mapping.key(hashed), value))
    return found


def view(vm: Machine, mapping: Dict, which: str) -> list[Entry]:
    """The keys, values or items, as list entries."""
    rows = entries(vm, mapping)
    if mapping.open and not rows:
        rows = [(ALWAYS, Unknown(), Unknown())]
    found: list[Entry] = []
    for guard, key, value in rows:
        entry = key if which == "keys" else value if which == "values" else lists.make_tuple(vm, (key, value))
        found.append(entry if guard == ALWAYS else Guarded(guard, entry))
    return [*found, Segment(ALWAYS, mapping.skipped)] if mapping.skipped != 0 else found


def update_unseen(vm: Machine, mapping: Dict) -> None:
    """Entries that we cannot see are added. Those that are there stand, like the defaults of settings."""
    mapping.open = True
    for value in vm.contents(mapping):
        if type(value) is int and value > 1:
            vm.history.overridable.setdefault(value, vm.site())


def update(vm: Machine, mapping: Dict, other: Dict) -> None:
    if other.open:
        update_unseen(vm, mapping)
    for guard, key, value in entries(vm, other):
        vm.under(guard, partial(put, vm, mapping, key, value))


def copy(vm: Machine, mapping: Dict) -> Dict:
    other = Dict(vm, mapping.slots)
    other.keys, other.open, other.factory = dict(mapping.keys), mapping.open, mapping.factory
    other.skipped = mapping.skipped
    return other
