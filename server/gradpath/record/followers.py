"""Copies of weights from one network into another during training, and how much each takes over."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from gradpath.autograd.events import Write
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.solver import Answer
from gradpath.domain.values import Instance
from gradpath.record.formulas import addends, carried, is_copy, meaning, number, operands, option
from gradpath.record.networks import Network
from gradpath.record.operations import ARITHMETIC, operand
from gradpath.record.recording import Recording
from gradpath.record.training import Training, copied_from

_MAX_DEPTH = 12
_BLENDS = ARITHMETIC - {"matmul", "dot", "mm", "bmm"} | {"lerp"}


class Refresh(NamedTuple):
    write: Write
    share: float | None
    """The weight of the giver in the new value."""
    kept: float | None
    """That of the old value, if the write says so."""


class Following(NamedTuple):
    """All the writes into one parameter, which stands for its network, from another."""

    taker: Network
    giver: Network
    taking: Leaf
    giving: Leaf
    refreshes: list[Refresh]

    def may_happen(self, recording: Recording) -> bool:
        """The arithmetic of a periodic copy is often left undecided."""
        return any(
            recording.reach(write.guard, write.time).answer is Answer.UNDECIDED
            or recording.view(Training).occurs(write)
            for write in (self.refreshes[0].write, self.refreshes[-1].write)
        )


def followings(recording: Recording) -> list[Following]:
    """Those after the first update, one for each pair of networks. Use it through `recording.view`."""
    training, network_of = recording.view(Training), recording.networks.of_leaf
    if not training.updates:
        return []
    by_leaf: dict[Leaf, list[Write]] = defaultdict(list)
    for write in training.events(Write, after=training.updates[0].time):
        if write.leaf and write.leaf.is_parameter:
            by_leaf[write.leaf].append(write)
    found: dict[tuple[Network, Network], Following] = {}
    for network in recording.networks.all:
        leaf = next((each for each in network.leaves if any(write.sources for write in by_leaf[each])), None)
        writes = by_leaf[leaf] if leaf else []
        for earlier, write in zip([None, *writes], writes, strict=False):
            giver = copied_from(write)
            if leaf and giver and giver.is_parameter and network_of[giver] is not network:
                new = Following(network, network_of[giver], leaf, giver, [])
                refresh = _refresh(recording, write, earlier, leaf, giver)
                found.setdefault((network, new.giver), new).refreshes.append(refresh)
    return list(found.values())


def evaluated(recording: Recording) -> LeafSet:
    """The leaves that something is computed from, other than a copy or a blend. Use it through `recording.view`."""
    uses = (
        node for node in recording.nodes if node.leaf is None and meaning(node) not in _BLENDS and not is_copy(node)
    )
    return LeafSet.union({node.influence for node in uses})


def uncalled_refresh(recording: Recording, copy: Network) -> ast.FunctionDef | None:
    """A method that writes weights in place and never runs, of the object that made a copy and is no network."""
    maker = copy.site.frame.receiver
    if type(maker) is not Instance or is_module(maker) or maker.cls.node is None:
        return None
    trees = (each.source.tree for each in recording.modules.values() if each.is_user_code and each.source)
    helpers = {each.name: each for tree in trees for each in tree.body if isinstance(each, ast.FunctionDef)}
    own = (each for each in maker.cls.node.body if isinstance(each, ast.FunctionDef))
    methods = [each for each in own if _writes_weights(each, helpers)]
    has_run = any(each in recording.history.activations for each in methods)
    return None if has_run else next(iter(methods), None)


def _writes_weights(method: ast.FunctionDef, helpers: dict[str, ast.FunctionDef]) -> bool:
    """By itself, or in the functions that it names."""
    functions, used = [method], set[str]()
    for function in functions:
        names = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(function)} - used
        functions += (helpers[name] for name in names if name in helpers)
        used |= names
    return bool(used & {"parameters", "named_parameters", "state_dict"} and used & {"lerp_", "mul_", "add_", "copy_"})


def _refresh(recording: Recording, write: Write, earlier: Write | None, taker: Leaf, giver: Leaf) -> Refresh:
    replaces = write.op in ("load_state_dict", "data", "copy_")
    nodes = list(write.sources) if replaces else _operation_of(recording, write)
    if not nodes:
        return Refresh(write, None, None)
    kept = _share(nodes, taker)
    if meaning(nodes[0]) == "add" and not replaces and all(meaning(each) != "mul" for each in operand(nodes[0], 0)):
        # The old value was scaled by a statement of its own.
        scaling = _operation_of(recording, earlier) if earlier and earlier.op == "mul_" else []
        kept = operands(scaling[0])[1].number if scaling else None
    is_blend = meaning(nodes[0]) in ("add", "lerp") or bool(kept)
    return Refresh(write, _share(nodes, giver), kept if is_blend else None)


def _operation_of(recording: Recording, write: Write) -> list[Node]:
    node = recording.nodes[bisect_left(recording.nodes, write.time, key=lambda node: node.time) - 1]
    return [node] if node.op == write.op else []


def _share(nodes: list[Node], giver: Leaf, depth: int = _MAX_DEPTH) -> float | None:
    """The coefficient of a leaf in a linear expression."""
    if not any(giver in node.influence for node in nodes):
        return 0.0
    node = nodes[0]
    if len(nodes) > 1 or not depth:
        return None
    if node.leaf is not None:
        return float(node.leaf is giver)
    if is_copy(node):
        return _share(carried(node), giver, depth - 1)
    parts = [(part.nodes, coefficient) for part, coefficient in addends(node)]
    if meaning(node) == "mul":
        scaled, factor = sorted(operands(node), key=lambda part: not part.nodes)
        parts = [(scaled.nodes, factor.number)]
    elif meaning(node) == "lerp":
        weight = number(option(node, "weight", 2))
        parts = [(operand(node, 0), None if weight is None else 1 - weight), (operand(node, 1), weight)]
    total = 0.0
    for inner, coefficient in parts:
        share = _share(inner, giver, depth - 1)
        if share is None or coefficient is None:
            return None
        total += share * coefficient
    return total if parts else None
