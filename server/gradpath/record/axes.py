"""What a run did with the batch axis: where it crossed it with itself, and where it worked along it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.types import Axes, Axis, AxisKind, Crossing, TensorType, find_axis, same_size, sizes_differ
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record.operations import (
    BOOKKEEPING,
    CUTS,
    DISTANCES,
    JOINS,
    REDUCTIONS,
    RESHAPES,
    SUMS,
    ancestors,
    is_layer,
    operation,
)
from gradpath.record.recording import Recording

_LINEAR = SUMS | RESHAPES | CUTS | REDUCTIONS | {"neg", "getitem"}
_SCALINGS = frozenset({"mul", "div"})
_OF_MATRICES = frozenset(
    ["softmax", "log_softmax", "logsoftmax", "triu", "tril", "cross_entropy", "crossentropyloss", "matmul", "mm", "bmm"]
)
_OF_MARGINS = frozenset(["relu", "softplus", "sigmoid", "logsigmoid", "clamp", "clamp_min"])
_SQUARES = frozenset({"pow", "square", "abs"})
_SOFTMAXES = frozenset({"softmax", "log_softmax", "logsoftmax"})
_PICKS = frozenset({"categorical", "onehotcategorical", "gather", "multinomial", "nll_loss", "nllloss"})
_DIVERGENCES = frozenset({"kl_div", "kldivloss"})
_COLLAPSES = frozenset({"sum", "prod", "max", "min", "amax", "amin", "argmax", "argmin", "logsumexp"})
_MAX_STEPS = 12


class CrossedBatch(NamedTuple):
    crossing: Crossing
    first: Node
    """The first operation whose result is crossed."""
    collapse: Node
    """The one that averages the pairs."""
    backward: Backward

    @property
    def operands(self) -> tuple[TensorType, TensorType]:
        """The one that has an axis of size 1 after its batch, and the other."""
        left, right = self.crossing.left, self.crossing.right
        return (left, right) if _trailing_ones(left) > _trailing_ones(right) else (right, left)


class WrongAxis(NamedTuple):
    node: Node
    """It works along the batch."""
    operand: TensorType
    use: Node
    """It treats the result as one for each sample."""
    backward: Backward

    @property
    def chosen_at(self) -> Site:
        """Where its axis is chosen: for a layer, in the constructor."""
        return (self.node.owner.site if type(self.node.owner) is Instance else None) or self.node.site


def _trailing_ones(operand: TensorType) -> int:
    sizes = (operand.shape or ())[::-1]
    return next((count for count, size in enumerate(sizes) if size != 1), len(sizes))


def _crossed_places(axes: Axes | None) -> list[int]:
    """Counted from the end, as broadcasting does."""
    return [position - len(axes or ()) for position, axis in enumerate(axes or ()) if axis.crossing]


@dataclass
class _Pairs:
    """What has become of some crossings in a value."""

    crossings: frozenset[Crossing]
    places: Sequence[int]
    steps: tuple[str, ...] = ()
    """The operations since then that are not linear in the pairs. With none, a mean undoes the crossing."""


@dataclass
class _Flow:
    held: dict[Node, _Pairs] = field(default_factory=dict)
    first: dict[Crossing, Node] = field(default_factory=dict)
    meant: set[Crossing] = field(default_factory=set)
    collapses: list[tuple[Node, _Pairs]] = field(default_factory=list)

    def visit(self, node: Node) -> None:
        earlier = [self.held[edge.node] for edge in node.inputs if edge.node in self.held]
        places = _crossed_places(node.type.axes)
        made = node.crossing or (None if earlier or len(places) < 2 else (node.type.axes or ())[places[0]].crossing)
        if made is None and not earlier:
            return
        if made is not None:
            self.first.setdefault(made, node)
        crossings = frozenset([made] if made else []).union(*(each.crossings for each in earlier))
        steps = max((each.steps for each in earlier), key=len, default=())
        if not self._is_linear(node):
            steps = (*steps, operation(node))[:_MAX_STEPS]
        pairs = _Pairs(crossings, places if len(places) > 1 or not earlier else earlier[0].places, steps)
        if self._treats_as_matrix(node, pairs, is_new=made is not None) or len(places) == 1:
            self.meant |= crossings
        elif places or operation(node) in BOOKKEEPING:
            self.held[node] = pairs
        elif operation(node) in REDUCTIONS | DISTANCES and node.type.axes is not None:
            self.collapses.append((node, pairs))

    def _is_linear(self, node: Node) -> bool:
        if operation(node) not in _SCALINGS:
            return operation(node) in _LINEAR
        varying = [edge for edge in node.inputs if any(size != 1 for size in edge.node.type.shape or ())]
        return len({edge.position for edge in varying}) == 1

    def _treats_as_matrix(self, node: Node, pairs: _Pairs, is_new: bool) -> bool:
        """Whether the program knows that it has pairs: it scores them, or has another value for each."""
        others = (edge.node.type.axes or () for edge in node.inputs if edge.node not in self.held)
        has_partner = (
            not is_new
            and len(pairs.places) > 1
            and any(all(-place <= len(axes) and axes[place].size != 1 for place in pairs.places) for axes in others)
        )
        is_kernel = pairs.steps[1:] == ("exp",) and pairs.steps[0] in _SQUARES
        is_ranking = len(pairs.steps) == 1 and pairs.steps[0] in _OF_MARGINS and all(map(_is_prepared, pairs.crossings))
        is_mask = node.crossing is not None and node.type.dtype == "bool"
        return has_partner or is_kernel or is_ranking or is_mask or operation(node) in _OF_MATRICES or is_layer(node)


def _units(operand: TensorType) -> list[Axis]:
    return [axis for axis in operand.axes or () if axis.size == 1]


def _is_output(operand: TensorType) -> bool:
    """Whether its axis of size 1 is there because a layer has one output."""
    return any(axis.kind is AxisKind.FEATURES for axis in _units(operand))


def _is_prepared(crossing: Crossing) -> bool:
    """Whether the program gave an operand an axis to make the pairs with."""
    left, right = crossing.left, crossing.right
    return len(left.axes or ()) == len(right.axes or ()) or not (_is_output(left) or _is_output(right))


def _is_laid_out(crossing: Crossing) -> bool:
    """Whether the operands were given their places, as in `a[:, None] - b[None, :]` and `a - b.T`."""
    left, right = crossing.left, crossing.right
    is_even = len(left.axes or ()) == len(right.axes or ()) and _is_output(left) == _is_output(right)
    return is_even or _is_opened(crossing, left) or _is_opened(crossing, right)


def _is_opened(crossing: Crossing, operand: TensorType) -> bool:
    """Whether the broadcast's own expression puts an axis between the samples and their features."""
    axes, site = operand.axes or (), crossing.site
    made = {axis.made.node for axis in axes[1:-1] if axis.size == 1 and axis.made}
    has_features = bool(made) and axes[-1].kind is AxisKind.FEATURES and axes[-1].size != 1
    return has_features and site is not None and not made.isdisjoint(ast.walk(site.node))


def crossed_batches(recording: Recording) -> list[CrossedBatch]:
    """The crossings that change a gradient, and of which nothing shows that they are meant."""
    flow = _Flow()
    for node in recording.nodes:
        if flow.held or node.crossing or any(axis.crossing for axis in node.type.axes or ()):
            flow.visit(node)
    with_itself = {each.left.computed for each in flow.first if each.left.computed is each.right.computed} - {None}
    meant = {
        each.site and each.site.node
        for each in flow.first
        if each in flow.meant or _is_laid_out(each) or with_itself & {each.left.computed, each.right.computed}
    }
    backwards = _backwards(recording) if flow.collapses else {}
    return [
        CrossedBatch(crossing, flow.first[crossing], node, backwards[node])
        for node, pairs in flow.collapses
        if pairs.steps and node in backwards
        for crossing in sorted(pairs.crossings, key=lambda each: flow.first[each].time)
        if crossing.site and crossing.site.node not in meant
    ]


def _backwards(recording: Recording) -> dict[Node, Backward]:
    return {node: event for event in recording.events if isinstance(event, Backward) for node in event.nodes}


def _works_along_batch(node: Node) -> TensorType | None:
    """The operand, if it is a batch of a network's outputs and the node works along its first axis."""
    operand = node.inputs[0].node.type if node.inputs else TensorType()
    axes = operand.axes or ()
    if len(axes) < 2 or not node.influence or axes[-1].kind is not AxisKind.FEATURES:
        return None
    is_batch = len(axes) == 2 and axes[0].kind is AxisKind.BATCH and axes[0].size != 1
    if node.along is None:
        return operand if is_batch and axes[1].size != 1 and _is_meant_per_sample(node) else None
    if operation(node) in _SOFTMAXES:
        is_other = node.along is not axes[-1] and (node.along.kind is AxisKind.BATCH or node.along.size == 1)
        return operand if is_other and axes[-1].size != 1 else None
    is_batch = is_batch and node.along is axes[0]
    if operation(node) == "gather":
        # One column of positions can then only ever read the first feature.
        return operand if is_batch and axes[1].size != 1 and (node.type.shape or ())[1:] == (1,) else None
    return operand if is_batch and operation(node) in _COLLAPSES else None


def _is_meant_per_sample(total: Node) -> bool:
    """Whether a reduction of all the axes adds up log-probabilities, or takes the best of a network's values."""
    source = total.inputs[0].node
    if operation(total) == "sum":
        return operation(source) == "log_prob"
    while operation(source) in CUTS and source.inputs:
        source = source.inputs[0].node
    return operation(total) in ("max", "amax") and not total.attached and is_layer(source)


def wrong_axes(recording: Recording) -> Iterator[WrongAxis]:
    reductions = (node for node in recording.nodes if node.along or node.type.axes == ())
    suspects = {node: operand for node in reductions if (operand := _works_along_batch(node))}
    if not suspects:
        return
    readers: dict[Node, list[Node]] = {}
    for node in recording.nodes:
        for edge in node.inputs:
            readers.setdefault(edge.node, []).append(node)
    reaching = _value_reaches(recording)
    for node, operand in suspects.items():
        later = [node] if operation(node) == "gather" else _uses(node, readers)
        uses = (use for use in later if use in reaching and (use is node or _is_per_sample(node, operand, use)))
        if (use := next(uses, None)) is not None:
            yield WrongAxis(node, operand, use, reaching[use])


def _value_reaches(recording: Recording) -> dict[Node, Backward]:
    """The nodes that a loss was computed from, with or without gradient."""
    found: dict[Node, Backward] = {}

    def is_new(_: Node, edge: Edge) -> bool:
        return edge.node not in found

    for event in recording.events:
        if isinstance(event, Backward):
            found.update(dict.fromkeys(ancestors(event.roots, is_new), event))
    return found


def _uses(start: Node, readers: dict[Node, list[Node]]) -> Iterator[Node]:
    """The first operations after `start` that do more than rescale or rearrange its result."""
    pending, seen = [start], {start}
    while pending and len(seen) < 4 * _MAX_STEPS:
        for reader in readers.get(pending.pop(), ()):
            if reader not in seen:
                seen.add(reader)
                others = (edge.node.type.axes for edge in reader.inputs if edge.node not in seen)
                is_passing = operation(
                    reader
                ) not in _PICKS | _DIVERGENCES | REDUCTIONS | JOINS and not _picks_by_index(reader)
                is_passing = is_passing and (_keeps_shape(start, reader) or not any(map(_is_long, others)))
                if is_passing and not is_layer(reader):
                    pending.append(reader)
                else:
                    yield reader


def _picks_by_index(node: Node) -> bool:
    """Whether it is a subscript that takes one entry of each row, as `rows[arange(n), actions]` does."""
    if operation(node) != "getitem" or node.type.axes is None or not any(edge.position == 1 for edge in node.inputs):
        return False
    return len(node.type.axes) < len(node.inputs[0].node.type.axes or ())


def _keeps_shape(start: Node, reader: Node) -> bool:
    """Whether a softmax's result is only weighed or shifted, entry by entry."""
    is_entrywise = operation(reader) in SUMS | _SCALINGS and reader.type.shape == start.type.shape
    return operation(start) in _SOFTMAXES and is_entrywise


def _is_long(axes: Axes | None) -> bool:
    return axes is None or any(axis.size != 1 for axis in axes)


def _is_per_sample(node: Node, operand: TensorType, use: Node) -> bool:
    axes = operand.axes or ()
    if operation(node) in _SOFTMAXES:
        return _reads_distributions(use)
    if operation(use) == "gather":
        return operation(node).startswith("arg") and use.along is not None and use.along.kind is AxisKind.FEATURES
    if node.along is None and operation(use) not in (("mul",) if operation(node) == "sum" else ("add", "mul")):
        return False
    if operation(use) == "div" or is_layer(use) or operation(use) in JOINS | REDUCTIONS:
        return False
    # To take a column's maximum or total off that column, or off what it was computed from, is to normalise it.
    own = ancestors([node], lambda later, _: not is_layer(later), limit=_MAX_STEPS)
    partners = [edge.node for edge in use.inputs if node not in ancestors([edge.node], lambda *_: True, _MAX_STEPS)]
    if any(partner in own or partner.type.computed is operand.computed for partner in partners):
        return False
    is_joined = bool(node.inputs) and operation(node.inputs[0].node) in JOINS
    batches = [
        each.type.axes[i] for each in partners if each.type.axes and (i := _batch_of(each.type.axes)) is not None
    ]
    if node.along is None:
        return any(same_size(batch.size, axes[0].size) for batch in batches)
    return any(is_joined or not sizes_differ(batch.size, axes[0].size) for batch in batches)


def _reads_distributions(use: Node) -> bool:
    """Whether it takes each row for a distribution: it draws from it, picks from it or takes an expectation."""
    if use.along is None:
        return operation(use) in _PICKS | _DIVERGENCES or _picks_by_index(use)
    is_expectation = operation(use) == "sum" and operation(use.inputs[0].node) == "mul"
    return use.along.kind is AxisKind.FEATURES and (operation(use) in _PICKS or is_expectation)


def _batch_of(axes: Axes) -> int | None:
    """The batch axis of a tensor that has one number for each sample."""
    long = [position for position, axis in enumerate(axes) if axis.size != 1]
    if len(long) != 1 or axes[long[0]].kind is AxisKind.FEATURES:
        return None
    return long[0] if find_axis(axes, AxisKind.BATCH) in (None, long[0]) else None
