"""Where a target looks: at which state, and whether past the end of an episode."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from gradpath.autograd.graph import Node, Signal
from gradpath.record.backups import LEAST_DISCOUNT, Fit, Part, parts_of
from gradpath.record.calls import Call, call_of, is_same_data, layers_since
from gradpath.record.formulas import Product, addends, as_product, meaning, operands, sources
from gradpath.record.networks import Networks
from gradpath.record.operations import CUTS, ancestors, is_layer, last_layers, operand, operation
from gradpath.record.recording import Recording
from gradpath.record.scores import own_draw
from gradpath.record.signals import Mask, Signals


def is_of_current_state(estimate: Part, fit: Fit, recording: Recording) -> bool:
    """Whether a critic reads the same first input as the fitted one, and beside it only other networks' outputs."""
    if estimate.is_moved or not estimate.is_discounted or estimate.node in fit.predictions:
        return False
    networks = recording.networks
    own = call_of(estimate.node, networks)
    return not recording.history.has_offset_draw and any(
        own.reads(other)
        # With more layers than the fitted network has, it may hold a model that predicts the next state.
        and (own.layers == other.layers or (fit.is_rewarded and len(own.layers) <= len(other.layers)))
        and all(any(is_same_data(node, each) for each in other.inputs) or _is_computed(node) for node in own.inputs)
        for other in (call_of(each, networks) for each in fit.predictions)
    )


def _is_computed(node: Node) -> bool:
    found = ancestors([node], lambda each, _: operation(each) not in CUTS - {"detach", "data"}, 60)
    return any(map(is_layer, found))


def stale_chooser(estimate: Part, fit: Fit, networks: Networks) -> Node | None:
    """A layer that chooses the action for the next state's estimate, and is given the current state."""
    own, fitted = call_of(estimate.node, networks), call_of(fit.predictions[0], networks)
    if estimate.is_moved or not estimate.is_discounted or not (own.inputs and fitted.inputs) or own.reads(fitted):
        return None
    # An action that was chosen before the step is the one that was taken.
    stepped = [each.time for each in ancestors(own.inputs[:1], lambda node, _: not node.signal, 60) if each.signal]
    since = max(stepped, default=min(own.inputs[0].time, fitted.inputs[0].time))

    def foreign(last: Node) -> list[tuple[Node, Call]]:
        calls = ((each, call_of(each, networks)) for each in layers_since([last], since))
        return [(each, call) for each, call in calls if call.network not in (own.network, fitted.network)]

    is_modelled = any(call.reads(fitted) for _, call in foreign(own.inputs[0]))
    if is_modelled or any(call.reads(fitted) for _, call in foreign(fit.predictions[0])):
        return None  # The next state, or a goal that both states share, is computed from the current one.
    selecting = [each for each in _behind_choice(estimate.choosers) if each.time > since]
    choosers = [*foreign(estimate.node), *((each, call_of(each, networks)) for each in selecting)]
    looks_ahead = any(call.reads(own) for _, call in choosers)
    return None if looks_ahead else next((layer for layer, call in choosers if call.reads(fitted)), None)


def _behind_choice(choosers: tuple[Node, ...]) -> list[Node]:
    choices = [each for each in sources(choosers) if meaning(each) in ("argmax", "max", "softmax")]
    return last_layers(node for each in choices for node in operand(each, 0))


def is_of_next_observation(estimate: Part, fit: Fit, networks: Networks) -> bool:
    """Whether it is given what the very steps returned that gave the rewards, and is not of the current state."""
    own = call_of(estimate.node, networks)
    behind = ancestors(own.inputs, lambda node, edge: not node.signal and edge.position >= 0, 120)
    seen = {node.time for node in behind if node.signal is Signal.OBSERVATION}
    rewards = ancestors(fit.target, lambda node, _: not node.signal and not is_layer(node), 120)
    # A step marks its observation just before its reward.
    steps = {node.time - 1 for node in rewards if node.signal is Signal.REWARD}
    is_current = any(own.reads(call_of(each, networks)) for each in fit.predictions)
    return bool(steps) and max(steps) in seen and not is_current


def soft_bonuses(fit: Fit) -> Iterator[tuple[Part, Part]]:
    """Each log-probability of the action that an estimate is of, with that estimate."""
    for bonus in fit.bonuses:
        draw = own_draw(bonus.node)
        if estimate := next((each for each in fit.estimates if draw and _is_given(each.node, draw)), None):
            yield bonus, estimate


def _is_given(layer: Node, action: Node) -> bool:
    return action in ancestors([layer], lambda _, edge: edge.node.time >= action.time)


class Carry(NamedTuple):
    """`now + discount * future`, where `now` rises with the reward."""

    node: Node
    now: list[Node]
    future: list[Node]
    masks: dict[Node, Mask]
    """The factors of the future that tell whether the episode ends."""
    is_bare: bool
    """The future has no other factor than numbers that we know."""


def carries(nodes: list[Node], signals: Signals) -> Iterator[Carry]:
    for node in nodes:
        for now, later in permutations(operands(node)) if meaning(node) == "add" else ():
            product = as_product(later.nodes[-1]) if later.nodes else None
            if product and _is_discounted(product) and signals.reward(now.nodes) == 1:
                masks = {factor: mask for factor in product.factors if (mask := signals.mask([factor]))}
                if future := [factor for factor in product.factors if factor not in masks]:
                    yield Carry(node, now.nodes, future, masks, product.is_exact and len(product.factors) == 1)


def _is_discounted(product: Product) -> bool:
    return LEAST_DISCOUNT <= product.coefficient < 1 or not product.is_exact


def crosses_episodes(carry: Carry, signals: Signals, recording: Recording) -> bool:
    """Whether a running sum of masked errors takes in the rewards of the next episode."""
    if not carry.is_bare or all(each.site.node is not carry.node.site.node for each in sources(carry.future)):
        return False
    is_masked = any(part.is_cut for part in parts_of(carry.now, signals))
    rewards = [part for part in parts_of(carry.future, signals) if part.node.signal is Signal.REWARD]
    if not is_masked or not rewards or any(part.is_cut for part in rewards):
        return False
    return _goes_on_after_end(recording, rewards[0].node) and not _may_restart(carry.node)


def _goes_on_after_end(recording: Recording, reward: Node) -> bool:
    """Whether the second step of a rollout is taken however the first ends."""
    ends = (
        node for node in recording.nodes if node.signal is Signal.TERMINATION and node.site.node is reward.site.node
    )
    first, second = next(ends, None), next(ends, None)
    return bool(first and second and first.guard == second.guard and not first.has_constant)


def _may_restart(addition: Node) -> bool:
    """Whether its loop branches. A sum that is set back to a plain zero leaves no trace in the graph."""
    frame, place = addition.site.frame, addition.site.node
    loops = (each for each in ast.walk(frame.source.tree) if isinstance(each, (ast.For, ast.While)))
    around = [loop for loop in loops if place in ast.walk(loop)]
    return not around or any(isinstance(each, (ast.If, ast.IfExp)) for each in ast.walk(around[-1]))


def is_own_baseline(error: Node, signals: Signals) -> bool:
    """Whether `reward + discount * value - value` has one and the same value in both places."""
    if meaning(error) != "sub":
        return False
    target, baseline = operands(error)
    if len(target.nodes) != 1 or signals.reward(target.nodes) != 1:
        return False
    if not last_layers(baseline.nodes) or not isinstance(error.site.node, ast.BinOp):
        return False
    products = [as_product(each.nodes[-1]) for each, _ in addends(target.nodes[0]) if each.nodes]
    factors = [factor for product in products if _is_discounted(product) for factor in product.factors]
    if error.op != "unknown":
        return len(baseline.nodes) == 1 and any(is_same_data(factor, baseline.nodes[0]) for factor in factors)
    # Plain numbers have no nodes of their own, but one expression has one value within a statement.
    written = ast.dump(error.site.node.right)
    products_written = (each for each in ast.walk(error.site.node.left) if isinstance(each, ast.BinOp))
    return bool(factors) and any(
        isinstance(each.op, ast.Mult) and written in (ast.dump(each.left), ast.dump(each.right))
        for each in products_written
    )
