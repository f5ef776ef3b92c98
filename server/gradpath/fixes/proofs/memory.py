"""Which tensors may share memory, and whether a run can tell that they do."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from gradpath.autograd.events import Backward, OptimizerStep, Write
from gradpath.autograd.graph import Edge, Node, Storage, Tensor
from gradpath.domain.values import Value
from gradpath.fixes.code import called_name
from gradpath.fixes.proofs.onward import WITHOUT_DERIVATIVE
from gradpath.fixes.proofs.uses import Index, Relation, Uses
from gradpath.record.operations import (
    ARITHMETIC,
    CHOICES,
    CLAMPS,
    DISTANCES,
    JOINS,
    REDUCTIONS,
    SELECTIONS,
    is_layer,
    operation,
)
from gradpath.record.recording import Recording
from gradpath.record.training import Training

_FRESH = (ARITHMETIC | REDUCTIONS | CHOICES | CLAMPS | DISTANCES | WITHOUT_DERIVATIVE | JOINS) | frozenset(
    {
        *(
            "abs",
            "addcdiv",
            "addcmul",
            "clone",
            "cos",
            "cumsum",
            "deepcopy",
            "elu",
            "exp",
            "floordiv",
            "gather",
            "gelu",
        ),
        *("index_add", "index_fill", "index_select", "item", "leaky_relu", "leakyrelu", "lerp", "linear", "log", "mod"),
        *("log_softmax", "logsoftmax", "norm", "one_hot", "pow", "relu", "repeat", "scatter", "scatter_add", "sigmoid"),
        *("silu", "sin", "softmax", "softplus", "sqrt", "square", "std", "tanh", "tensor", "var", "flip", "roll"),
        *("entropy", "log_prob", "rsample", "sample", "cross_entropy", "nll_loss", "binary_cross_entropy"),
    }
)
"""Their result is certainly new memory. Any other may be an operand's, on some device or for some layout."""
_COPYING = frozenset({"tensor", "new_tensor", "scalar_tensor"})


class _Graph:
    """The run's nodes, joined where they may be the same memory."""

    def __init__(self, recording: Recording) -> None:
        self.links: defaultdict[Node | Storage, list[Node | Storage]] = defaultdict(list)
        self.users: defaultdict[Node, list[Node]] = defaultdict(list)
        self.tensors = [each for each in recording.view(Index).values.values() if isinstance(each, Tensor)]
        written = {(write.site.node, write.op) for each in self.tensors for write in each.storage.writes}
        for node in recording.nodes:
            is_in_place = (node.site.node, node.op) in written or (node.op.endswith("_") and node.op[-2:] != "__")
            for edge in node.inputs:
                self.users[edge.node].append(node)
                if edge.position == 0 if is_in_place else _may_alias(node, edge):
                    self._link(node, edge.node)
            for saved in node.saved:
                self._link(saved.node, saved.storage)
        for tensor in self.tensors:
            self._link(tensor.node, tensor.storage)

    def _link(self, first: Node | Storage, second: Node | Storage) -> None:
        self.links[first].append(second)
        self.links[second].append(first)


def _may_alias(node: Node, edge: Edge) -> bool:
    kind = operation(node)
    is_index = kind in SELECTIONS and edge.position != 0
    return not (kind in _FRESH or is_layer(node) or is_index or kind.endswith(("loss", "_like")))


class Memory:
    """One piece of memory: every tensor and array that may be it, and what happens to them from a time on."""

    def __init__(
        self,
        recording: Recording,
        nodes: Iterable[Node],
        since: int,
        arrays: Iterable[Value] = (),
        but: ast.AST | None = None,
    ) -> None:
        """The results of the expression `but` count as other memory."""
        self._recording, self._graph, self._since = recording, recording.view(_Graph), since
        self.nodes: set[Node] = set()
        self._storages: set[Storage] = set()
        values, pending = list(arrays), list(nodes)
        while True:
            self._add(pending)
            values += [each for each in self._graph.tensors if each.storage in self._storages]
            self.uses = Uses(recording, values, Relation.MEMORY, since, but)
            pending = [each.node for each in self.uses.tensors if each.node not in self.nodes]
            if not pending:
                break

    def _add(self, nodes: Iterable[Node]) -> None:
        pending: list[Node | Storage] = list(nodes)
        while pending:
            each = pending.pop()
            if each not in self.nodes and each not in self._storages:
                self.nodes.add(each) if isinstance(each, Node) else self._storages.add(each)
                pending += self._graph.links.get(each, ())

    @cached_property
    def is_lost(self) -> bool:
        """Code that we cannot see may have it."""
        # What an optimizer does with a weight is in the log.
        is_lost = self.uses.is_lost or (self.uses.is_kept_by_library and not self.is_weight)
        return is_lost or any(node.escaped or (node.leaf and node.leaf.escaped) for node in self.nodes)

    @property
    def is_borrowed(self) -> bool:
        """It may belong to an array, or to something that we did not see being made."""
        return any(
            node.op in ("unknown", "forward") or (node.op == "tensor" and called_name(node.site.node) not in _COPYING)
            for node in self.nodes
        )

    @property
    def is_weight(self) -> bool:
        return any(each.leaf or each.gradient_of for each in self._storages) or any(each.leaf for each in self.nodes)

    @cached_property
    def write_times(self) -> list[int]:
        leaves = {each.leaf for each in self._storages} | {each.leaf for each in self.nodes}
        times = [write.time for each in self._storages for write in each.writes]
        times += [use.time for use in self.uses.writes]
        # With `max_norm`, a lookup rescales the rows that it reads.
        users = (user for node in self.nodes for user in self._graph.users.get(node, ()))
        times += [user.time for user in users if operation(user).startswith("embedding")]
        for event in self._recording.events:
            changed = event.leaves if isinstance(event, OptimizerStep) else ()
            if (isinstance(event, Write) and event.leaf in leaves) or not leaves.isdisjoint(changed):
                times.append(event.time)
        return [time for time in times if time >= self._since]

    @cached_property
    def read_times(self) -> list[float]:
        """When the forward computation or the program's own code reads it."""
        users = (user for node in self.nodes for user in self._graph.users.get(node, ()) if user.op != "rebase")
        # An expression does not move the clock, so it comes after whatever has its time.
        times = [*(user.time for user in users), *(use.time + 0.5 for use in self.uses.reads)]
        return [time for time in times if time > self._since]

    @property
    def is_saved(self) -> bool:
        """A backward that is still to come needs it."""
        backwards = (each for each in self._recording.view(Training).events(Backward) if each.time > self._since)
        return any(saved.node in self.nodes for each in backwards for node in each.nodes for saved in node.saved)

    def is_read_after(self, time: int) -> bool:
        return self.is_lost or any(each > time for each in self.read_times)

    def shows_writes_to(self, other: Memory) -> bool:
        """Whether this would be read differently if the two were one."""
        first = self._since if other.is_lost else min(other.write_times, default=None)
        return first is not None and self.is_read_after(first)
