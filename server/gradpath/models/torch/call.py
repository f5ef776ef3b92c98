"""One call of an operation: makes the node, saves what PyTorch saves, and builds the results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from gradpath.autograd.engine import Autograd
from gradpath.autograd.graph import Edge, Node, Tensor
from gradpath.autograd.types import UNKNOWN_TYPE, TensorType
from gradpath.domain.guards import ALWAYS, NEVER, Guard, is_open, literal
from gradpath.models.operands import Operand
from gradpath.models.tables import Behaviour

Lookup = Callable[[tuple[bool, ...]], Behaviour]
"""The behaviour, given whether each operand requires grad."""


_MAX_UNCERTAIN = 3
_KEEPS_LAYOUT = frozenset({"view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "unflatten", "Flatten"})
_CAST_BY_AUTOCAST = ("linear", "conv", "mm", "matmul", "lstm", "gru", "rnn", "attention", "transformer", "loss")


class Call:
    """One operation on some operands. The last `len(state)` of them are a layer's parameters and buffers."""

    def __init__(
        self, autograd: Autograd, name: str, operands: Sequence[Operand], lookup: Lookup, state: Sequence[str] = ()
    ) -> None:
        self._autograd, self._name, self._operands, self._state = autograd, name, operands, state
        self._arguments = len(operands) - len(state)
        vm = autograd.vm
        enabled = self._enabled = vm.restrict(autograd.enabled)
        self._needs = [self._requires(tensors) for tensors in operands]
        self.behaviour = lookup(tuple(map(bool, self._needs)))
        self.node = self._make_node(lookup)
        self._cases: list[tuple[Guard, Behaviour]] = []
        if self.node.attached:
            self._cases = self._enumerate(lookup) if max(self._needs) > ALWAYS else [(enabled, self.behaviour)]
            self._save_inputs()

    def _requires(self, tensors: Operand) -> Guard:
        autograd = self._autograd
        if len(tensors) == 1 and tensors[0][0] == ALWAYS:
            return autograd.requires(tensors[0][1])
        logic = autograd.vm.logic
        return autograd.vm.restrict(logic.any_of(logic.and_(here, autograd.requires(each)) for here, each in tensors))

    def _make_node(self, lookup: Lookup) -> Node:
        autograd, enabled = self._autograd, self._enabled
        and_ = autograd.vm.logic.and_
        differentiable = any(self.behaviour.attached)
        edges = []
        opaque = ""
        blocked = False
        for position, tensors in enumerate(self._operands):
            own = position >= self._arguments
            flows = differentiable and self._needs[position] and (own or position in self.behaviour.flows)
            blocked = blocked or bool(flows and enabled != ALWAYS)
            for present, tensor in tensors:
                guard = self._needs[position] if flows else NEVER
                if flows and not (enabled == present == ALWAYS and len(tensors) == 1):
                    guard = and_(and_(enabled, present), autograd.requires(tensor))
                edges.append(Edge(tensor.node, present, guard, -1 if own else position))
                if tensor.node.opaque and enabled and not opaque:
                    needs = tuple(bool(need) or index == position for index, need in enumerate(self._needs))
                    if own or position in lookup(needs).flows:
                        opaque = tensor.node.opaque
        node = autograd.node(self._name, edges)
        node.opaque, node.single = opaque, self.behaviour.single_node
        if not node.single:
            count = len(self._operands)
            node.frees_towards = lambda wanted: lookup(tuple(each == wanted for each in range(count))).frees
        if blocked:
            autograd.mark_cut(node)
        return node

    def _enumerate(self, lookup: Lookup) -> list[tuple[Guard, Behaviour]]:
        """What is saved depends on which inputs require grad, and that can depend on the path."""
        and_ = self._autograd.vm.logic.and_
        uncertain = list(dict.fromkeys(need for need in self._needs if is_open(need)))[:_MAX_UNCERTAIN]
        cases = []
        for outcomes in product((False, True), repeat=len(uncertain)):
            guard = self._enabled
            for need, outcome in zip(uncertain, outcomes, strict=True):
                guard = and_(guard, literal(need, outcome))
            holds = {ALWAYS, *(need for need, outcome in zip(uncertain, outcomes, strict=True) if outcome)}
            if guard and holds.intersection(self._needs):
                cases.append((guard, lookup(tuple(need in holds for need in self._needs))))
        return cases

    def _save_inputs(self) -> None:
        autograd, node = self._autograd, self.node
        logic = autograd.vm.logic
        is_cast = autograd.autocast and any(part in self._name.lower() for part in _CAST_BY_AUTOCAST)
        autocast = autograd.autocast if is_cast else NEVER
        for guard, behaviour in self._cases:
            if behaviour.frees:
                node.frees = logic.or_(node.frees, guard)
            positions = behaviour.saves
            if behaviour.saves_state and self._state:
                own = [self._arguments + i for i, name in enumerate(self._state) if name in behaviour.saves_state]
                positions = (*positions, *own)
            for position in positions:
                for present, tensor in self._operands[position] if position < len(self._operands) else ():
                    autograd.save(node, tensor, logic.and_not(logic.and_(guard, present), autocast))
            if behaviour.may_save:
                # The table has only the weights that a layer always saves.
                for position, tensors in enumerate(self._operands):
                    if position not in positions and (position in behaviour.may_save or position >= self._arguments):
                        for present, tensor in tensors:
                            autograd.may_save(node, tensor, logic.and_(guard, present))

    def save_output(self, index: int, tensor: Tensor) -> None:
        for guard, behaviour in self._cases:
            if index in behaviour.saves_outputs:
                self._autograd.save(self.node, tensor, self._autograd.vm.logic.and_not(guard, self._autograd.autocast))

    def output(self, index: int, typed: TensorType = UNKNOWN_TYPE) -> Tensor:
        """The result at `index`, as a new tensor or a view. An in-place operation calls `overwrite` instead."""
        autograd, behaviour = self._autograd, self.behaviour
        node = self.node
        column = min(index, len(behaviour.attached) - 1)
        dtype = behaviour.dtype[min(column, len(behaviour.dtype) - 1)]
        if behaviour.outputs != 1:
            flows = behaviour.attached[column] or not any(behaviour.attached)
            node = autograd.node("output", [Edge(node, ALWAYS, node.attached if flows else NEVER, index)])
            floating = dtype not in ("int", "bool")
            node.site, node.guard = self.node.site, self.node.guard
            node.opaque, node.cut = self.node.opaque if floating else "", self.node.cut
        first = self._operands[0] if self._operands else ()
        if behaviour.alias != "fresh" and len(first) == 1:
            source = first[0][1]
            if behaviour.alias == "view" or (source.dense and self._name in _KEEPS_LAYOUT):
                tensor = autograd.view(node, source, typed)
                tensor.dense = source.dense and self._name in _KEEPS_LAYOUT
                return tensor
        tensor = autograd.tensor(node, typed)
        tensor.dense = behaviour.shape == "other" or all(each.dense for found in self._operands for _, each in found)
        self.save_output(index, tensor)
        return tensor

    def overwrite(self, target: Tensor) -> Tensor:
        self._autograd.overwrite(target, self.node)
        self.save_output(0, target)
        return target
