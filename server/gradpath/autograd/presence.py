"""On which paths a leaf has a stored gradient, and the step and the clear, which depend on that."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Backward, Clear, Escape, OptimizerStep, UnseenCall, Write
from gradpath.autograd.graph import Leaf, Presence
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import Value
from gradpath.interpreter import heap


def step(
    autograd: Autograd,
    optimizer: Value,
    leaves: Sequence[tuple[Guard, Leaf]],
    unnoticed: str = "",
    assumption: str = "",
) -> None:
    vm = autograd.vm
    event = autograd.log(
        OptimizerStep, optimizer=optimizer, leaves=tuple(leaf for _, leaf in leaves), assumption=assumption
    )
    autograd.stepped.add(optimizer)
    for guard, leaf in leaves:
        guard = vm.restrict(vm.logic.and_(guard, has_gradient(autograd, leaf)))
        if guard:
            event.updated[leaf] = guard
            write = Write(event.site, event.time, vm.logic.and_(vm.path_condition, guard), "step", leaf, (), assumption)
            write.unnoticed = unnoticed
            leaf.tensor.storage.writes.append(write)


def clear(autograd: Autograd, leaves: Sequence[tuple[Guard, Leaf]], drops: Guard, owner: Value) -> None:
    logic = autograd.vm.logic
    kills = heap.kills_here(autograd.vm, owner) if drops else ()
    autograd.log(Clear, leaves=tuple(leaf for _, leaf in leaves), drops=drops != NEVER, owner=owner, kills=kills)
    for guard, leaf in leaves:
        if leaf.gradient is not None:
            # Where the leaf does not exist it has no gradient to keep.
            cleared = logic.and_(drops, logic.restrict(leaf.node.guard, guard))
            _set_gradient(
                autograd, leaf, NEVER if cleared == ALWAYS else logic.and_not(has_gradient(autograd, leaf), cleared)
            )


def has_gradient(autograd: Autograd, leaf: Leaf) -> Guard:
    """Where, on the current path, a leaf's `.grad` is set."""
    logic, path = autograd.vm.logic, autograd.vm.path_condition
    layers = []
    layer = leaf.gradient
    while layer is not None and not logic.implies(path, layer.path):
        layers.append(layer)
        layer = layer.earlier
    present = NEVER if layer is None else logic.restrict(path, layer.present)
    for layer in reversed(layers):
        present = logic.select(logic.restrict(path, layer.path), logic.restrict(path, layer.present), present)
    return logic.restrict(path, present)


def is_cleared_in_sight(autograd: Autograd, leaf: Leaf) -> bool:
    """Whether its gradient was dropped on this path, and no unseen code can have given it one since."""
    for event in reversed(autograd.events):
        is_partly_unseen = isinstance(event, Backward) and any(node.opaque for node in event.nodes)
        if is_partly_unseen or isinstance(event, (Escape, UnseenCall)):
            return False
        if isinstance(event, Clear) and event.drops and leaf in event.leaves:
            return autograd.vm.logic.implies(autograd.vm.path_condition, event.guard)
    return False


def add_gradient(autograd: Autograd, leaf: Leaf, guard: Guard) -> None:
    _set_gradient(
        autograd, leaf, guard if guard == ALWAYS else autograd.vm.logic.or_(has_gradient(autograd, leaf), guard)
    )


def _set_gradient(autograd: Autograd, leaf: Leaf, present: Guard) -> None:
    earlier, path = leaf.gradient, autograd.vm.path_condition
    while earlier is not None and autograd.vm.logic.implies(earlier.path, path):
        earlier = earlier.earlier
    leaf.gradient = Presence(path, present, earlier)
