"""What code that we cannot see has in its hands each time that it runs.

It has its arguments. An object that it made, or whose method it is, also has all that the object was given before. An
imported name keeps nothing: a library that is handed a network once is not taken to change it in every later call.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gradpath.autograd.events import Escape, SchedulerStep
from gradpath.autograd.graph import Tensor
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import is_optimizer, presumed_weights
from gradpath.domain.guards import Basis
from gradpath.domain.sites import Site
from gradpath.domain.values import CONSTANTS, Arguments, Holder, Instance, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of

_MAX_DEPTH = 8
_CHANGES_GRADIENTS = frozenset({"zero_grad", "backward"})


@dataclass(frozen=True, slots=True)
class _Held:
    leaves: LeafSet = NO_LEAVES
    """Those that it has other than through an optimizer."""
    optimized: LeafSet = NO_LEAVES
    optimizers: tuple[Instance, ...] = ()
    reach: LeafSet = NO_LEAVES
    since: Site | None = None

    def __or__(self, other: _Held) -> _Held:
        if other is _NOTHING or self is _NOTHING:
            return self if other is _NOTHING else other
        return _Held(
            self.leaves | other.leaves,
            self.optimized | other.optimized,
            tuple(dict.fromkeys(self.optimizers + other.optimizers)),
            self.reach | other.reach,
            self.since or other.since,
        )


_NOTHING = _Held()


@api.per_run
def _keepers(vm: Machine) -> dict[Value, _Held]:
    return {}


@api.per_run
def _parts(vm: Machine) -> set[Value]:
    """The keepers that are layers or methods of a network."""
    return set()


def _owner(value: Unknown) -> Value:
    """The object of which an unknown is an attribute or an item, at any depth."""
    while type(value.parent) is Unknown:
        value = value.parent
    return value.parent if type(value.parent) is Instance and value.parent.cls.opaque else value


def _held_in(vm: Machine, values: Iterable[Value], seen: set[Holder], depth: int = _MAX_DEPTH) -> _Held:
    held = _NOTHING
    for value in values:
        if type(value) in CONSTANTS:
            continue
        if isinstance(value, Tensor):
            for _, real in value.variants():
                leaves = LeafSet.of((real.node.leaf, real.storage.leaf, real.storage.gradient_of))
                if leaves or real.node.reach:
                    held |= _Held(leaves, reach=real.node.reach - leaves)
        elif type(value) is Unknown:
            held |= _keepers(vm).get(_owner(value), _NOTHING)
            if weights := presumed_weights(value):
                held |= _Held(LeafSet.of([weights]))
        elif depth and not (isinstance(value, Holder) and value in seen):
            if isinstance(value, Holder):
                seen.add(value)
            if is_optimizer(value):
                held |= _Held(optimized=_held_in(vm, vm.contents(value), set(), 4).leaves, optimizers=(value,))
            else:
                held |= _held_in(vm, vm.contents(value), seen, depth - 1)
    return held


def take_out(vm: Machine, part: Unknown, weights: Value) -> None:
    """The program has a part of a network, through which it may freeze or write any of the weights at any time."""
    events = autograd_of(vm).events
    logged = len(events)
    vm.escape(weights)
    for event in events[logged:]:
        if isinstance(event, Escape):
            event.clears = False
    _keepers(vm)[part] = _held_in(vm, [weights], set())
    _parts(vm).add(part)


def _kept_by(vm: Machine, owner: Value, callee: Unknown) -> _Held:
    if owner in _parts(vm) and callee.name not in _CHANGES_GRADIENTS:
        return _NOTHING
    kept = _keepers(vm).get(owner, _NOTHING)
    return kept | _held_in(vm, [owner], set()) if type(owner) is Instance else kept


def as_scheduler(vm: Machine, callee: Unknown) -> bool:
    """Run a method of an object that has only optimizers which the program steps itself. False for any other."""
    autograd, kept = autograd_of(vm), _keepers(vm).get(_owner(callee), _NOTHING)
    has_only_optimizers = bool(kept.optimizers) and not kept.leaves
    if not has_only_optimizers or callee.name in _CHANGES_GRADIENTS or not autograd.stepped.issuperset(kept.optimizers):
        return False
    if callee.name == "step":
        for optimizer in kept.optimizers:
            autograd.log(SchedulerStep, optimizer=optimizer)
    return True


def wake(vm: Machine, callee: Unknown) -> None:
    """A method whose meaning we presume runs with what its object keeps."""
    _log(vm, callee, _kept_by(vm, _owner(callee), callee))


def give_up(vm: Machine, part: Unknown) -> None:
    """The parameters of an unseen object may be the weights that it keeps. The program can use them from now on."""
    kept = _keepers(vm).get(_owner(part), _NOTHING).leaves
    for leaf in (each for each in autograd_of(vm).leaves if each in kept) if kept else ():
        vm.escape(leaf.tensor)


def call(vm: Machine, callee: Unknown, arguments: Arguments) -> Unknown:
    """A call about which nothing is known."""
    owner, keepers = _owner(callee), _keepers(vm)
    given = _held_in(vm, arguments.values(), set())
    held = _kept_by(vm, owner, callee) | given
    _log(vm, callee, held)
    result = api.call_unseen(vm, callee, arguments)
    if owner in _parts(vm) and not arguments.values() and result.parent is None:
        keepers[result] = keepers[owner]
        _parts(vm).add(result)
    elif held.leaves or held.optimizers:
        # A graph that it keeps is of no use once it is freed, so only what lasts is remembered.
        lasting = _Held(held.leaves, held.optimized, held.optimizers, since=held.since or vm.site())
        is_imported = type(owner) is Unknown and owner.basis is Basis.UNSEEN
        if not is_imported:
            keepers[owner] = lasting
        if result.parent is None:
            keepers[result] = lasting
    return result


def _log(vm: Machine, callee: Unknown, held: _Held) -> None:
    if held is _NOTHING or not vm.path_condition:
        return
    event = Escape(vm.site(), vm.tick(), vm.path_condition, held.leaves | held.optimized, held.reach, callee=callee)
    event.optimizers, event.kept_since = held.optimizers, held.since
    autograd = autograd_of(vm)
    autograd.events.append(event)
    autograd.doubts.hand_over(event, held.leaves)
    if callee.name == "step":
        autograd.doubts.trains(event.leaves)
