"""What code that we cannot see has in its hands each time that it runs.

It has its arguments. An object that it made, or whose method it is, also has all that the object was given before. An
imported name keeps nothing: a library that is handed a network once is not taken to change it in every later call.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gradpath.autograd.events import Escape, SchedulerStep
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import is_module, is_optimizer, is_standard, presumed_weights
from gradpath.domain.guards import Basis
from gradpath.domain.sites import Site
from gradpath.domain.values import CONSTANTS, Arguments, Holder, Instance, Unknown, Value
from gradpath.interpreter.evaluation import unseen_calls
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
    has_network: bool = False
    """It has more than bare tensors and optimizers."""

    def __or__(self, other: _Held) -> _Held:
        if other is _NOTHING or self is _NOTHING:
            return self if other is _NOTHING else other
        return _Held(
            self.leaves | other.leaves,
            self.optimized | other.optimized,
            tuple(dict.fromkeys(self.optimizers + other.optimizers)),
            self.reach | other.reach,
            self.since or other.since,
            self.has_network or other.has_network,
        )


_NOTHING = _Held()


@api.per_run
def _keepers(vm: Machine) -> dict[Value, _Held]:
    return {}


@api.per_run
def _parts(vm: Machine) -> set[Value]:
    """The keepers that are layers or methods of a network."""
    return set()


@api.per_run
def _made_from(vm: Machine) -> dict[Value, LeafSet]:
    """The objects that unseen code made from bare weights."""
    return {}


def _has_keeper(vm: Machine, arguments: Arguments) -> bool:
    return any(type(value) is Unknown and _owner(value) in _keepers(vm) for value in arguments.values())


def optimized_by(vm: Machine, receiver: Unknown) -> tuple[Leaf, ...]:
    """The weights that an unseen object would step if it were an optimizer."""
    leaves = _made_from(vm).get(receiver)
    return tuple(leaf for leaf in autograd_of(vm).leaves if leaf in leaves) if leaves else ()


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
                held |= _Held(LeafSet.of([weights]), has_network=True)
        elif depth and not (isinstance(value, Holder) and value in seen):
            if isinstance(value, Holder):
                seen.add(value)
            if is_optimizer(value):
                held |= _Held(optimized=_held_in(vm, vm.contents(value), set(), 4).leaves, optimizers=(value,))
            elif (inner := _held_in(vm, vm.contents(value), seen, depth - 1)) is not _NOTHING:
                held |= inner if type(value) is not Instance else replace(inner, has_network=True)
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


def wake(vm: Machine, callee: Unknown, arguments: Arguments) -> None:
    """A method whose meaning we presume runs with what its object keeps."""
    kept = _kept_by(vm, _owner(callee), callee)
    _log(vm, callee, kept, _may_clear(callee, kept, arguments))


def _may_clear(callee: Unknown, kept: _Held, arguments: Arguments) -> bool:
    """Gradients could not be accumulated if a wrapper's forward pass cleared them, and an optimizer's step does not."""
    is_step = callee.name == "step" and not (kept.optimizers or kept.has_network or arguments.values())
    return not is_step and not _is_forward(callee, kept, arguments)


def _only_looks(callee: Unknown, arguments: Arguments) -> bool:
    """A function of torch's or Python's that is given none of the program's to call."""
    are_inert = (type(each) in CONSTANTS or isinstance(each, Tensor) or is_module(each) for each in arguments.values())
    return unseen_calls.is_imported(callee) and is_standard(callee) and all(are_inert)


def _is_forward(callee: Unknown, kept: _Held, arguments: Arguments) -> bool:
    """An object that was made around a network is called on some input."""
    return kept.has_network and not kept.optimizers and callee.name in ("", "forward") and bool(arguments.values())


def give_up(vm: Machine, part: Unknown) -> None:
    """The parameters of an unseen object may be the weights that it keeps. The program can use them from now on."""
    kept = _keepers(vm).get(_owner(part), _NOTHING).leaves
    for leaf in (each for each in autograd_of(vm).leaves if each in kept) if kept else ():
        vm.escape(leaf.tensor)


def call(vm: Machine, callee: Unknown, arguments: Arguments) -> Unknown:
    """A call about which nothing is known."""
    owner, keepers = _owner(callee), _keepers(vm)
    given = _held_in(vm, arguments.values(), set())
    kept = _kept_by(vm, owner, callee)
    held = kept | given
    may_clear = bool(given.leaves or given.optimizers) or _may_clear(callee, kept, arguments)
    _log(vm, callee, held, may_clear and not _only_looks(callee, arguments))
    result = api.call_unseen(vm, callee, arguments)
    if _is_forward(callee, kept, arguments) and not given.leaves:
        if vm.restrict((autograd := autograd_of(vm)).enabled):
            result.sources += tuple(leaf.node for leaf in autograd.leaves if leaf in kept.leaves and leaf.is_parameter)
    elif owner in _parts(vm) and not arguments.values() and result.parent is None:
        keepers[result] = keepers[owner]
        _parts(vm).add(result)
    elif held.leaves or held.optimizers:
        # A graph that it keeps is of no use once it is freed, so only what lasts is remembered.
        lasting = replace(held, reach=NO_LEAVES, since=held.since or vm.site())
        is_imported = type(owner) is Unknown and owner.basis is Basis.UNSEEN
        if not is_imported:
            keepers[owner] = lasting
        if result.parent is None:
            keepers[result] = lasting
            if kept is _NOTHING and not held.has_network and not held.optimizers and not _has_keeper(vm, arguments):
                _made_from(vm)[result] = held.leaves
    return result


def _log(vm: Machine, callee: Unknown, held: _Held, clears: bool) -> None:
    if held is _NOTHING or not vm.path_condition:
        return
    event = Escape(vm.site(), vm.tick(), vm.path_condition, held.leaves | held.optimized, held.reach, callee=callee)
    event.optimizers, event.kept_since, event.clears = held.optimizers, held.since, clears
    autograd = autograd_of(vm)
    autograd.events.append(event)
    autograd.doubts.hand_over(event, held.leaves)
    if callee.name == "step":
        autograd.doubts.trains(event.leaves)
