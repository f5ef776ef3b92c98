"""Where the numbers go that were cut from their graph, and whether a loss is computed from them."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.fixes.case import origin
from gradpath.fixes.proofs.uses import Index, Relation, Uses
from gradpath.record.operations import ARITHMETIC, DISTANCES, ancestors, carries_value, is_layer, operation
from gradpath.record.recording import Recording
from gradpath.record.training import Training

WITHOUT_DERIVATIVE = frozenset({"argmax", "argmin", "argsort", "multinomial", "eq", "ne", "lt", "le", "gt", "ge"})


def descendants(recording: Recording, nodes: Iterable[Node], *, by_value: bool = False) -> set[Node]:
    found = set(nodes)
    for node in recording.nodes:
        if operation(node) not in WITHOUT_DERIVATIVE and any(
            edge.node in found and (carries_value(node, edge) or not by_value) for edge in node.inputs
        ):
            found.add(node)
    return found


def losses_of(recording: Recording) -> list[Node]:
    return [root for event in recording.view(Training).events(Backward) for root in event.roots]


class Onward(NamedTuple):
    """Where the numbers go that some expressions give."""

    uses: Uses
    nodes: set[Node]
    returns_to_a_loss: bool


def onward(recording: Recording, expressions: Iterable[ast.AST]) -> Onward:
    index = recording.view(Index)
    values = [value for each in expressions for value in index.results(each)]
    # A value that was joined with another, or stands for many, is known only by the cut that it came from.
    sites = set(expressions)
    nodes = {node for node in recording.nodes if node.site.node in sites and not node.attached}
    while True:
        uses = Uses(recording, [*values, *index.computed_from(nodes)], Relation.VALUE)
        found = descendants(recording, [*nodes, *(each.node for each in uses.tensors)], by_value=True)
        is_in_loss = not found.isdisjoint(losses_of(recording))
        if is_in_loss or found <= nodes:
            return Onward(uses, found, is_in_loss)
        nodes = found


def is_prediction(recording: Recording, expression: ast.AST, source: Node) -> bool:
    """Whether what was cut from `source` goes on into a prediction, as a skip connection does.

    A target or a weight meets the prediction in a difference or a product, and is meant to have no graph. So is the
    next observation, which goes back into the layers that `source` came from.
    """
    _, nodes, returns_to_a_loss = onward(recording, [expression])
    cut = {node for node in nodes if not node.attached}
    users = [node for node in nodes - cut if any(edge.node in cut for edge in node.inputs)]
    behind = {origin(node) for node in ancestors([source]) if is_layer(node)}
    if not returns_to_a_loss or any(origin(node) in behind for node in users):
        return False
    return any(operation(node) == "add" or operation(node) not in DISTANCES | ARITHMETIC for node in users)
