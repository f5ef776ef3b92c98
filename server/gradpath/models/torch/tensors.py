"""How a tensor behaves as a Python object: its attributes, operators and joins."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from functools import partial

from gradpath.autograd.faults import MeetsArray
from gradpath.autograd.graph import Store, Tensor
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import SOME_DEVICE, UNKNOWN_TYPE, shapes_differ
from gradpath.domain.guards import ALWAYS, NEVER, Guard, negate
from gradpath.domain.integers import Number
from gradpath.domain.values import ABSENT, Arguments, Arm, Instance, List, Part, Unknown, Value
from gradpath.models import api, shapes, tables
from gradpath.models.api import Machine, Model, Native, autograd_of
from gradpath.models.dtypes import classes_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import in_place, nodes_of, unknown_tensor
from gradpath.models.torch import indexing, operations, readings, tensor_members

_MAX_ARMS = 10
_MAX_STORES = 8
_VIEW_PROPERTIES = frozenset({"T", "mT", "H", "mH", "real"})


class TorchTensor(Tensor, Model):
    __slots__ = ()

    @property
    def type_names(self) -> tuple[str, ...]:
        leaf = self.node.leaf
        names = ("torch.Tensor", "torch.autograd.Variable", *classes_of(self.type))
        return ("torch.nn.Parameter", *names) if leaf is not None and leaf.is_parameter else names

    @property
    def structural(self) -> bool:
        return self.storage.leaf is not None and self.storage.leaf.is_parameter

    def attribute(self, vm: Machine, name: str) -> Value:
        method = tensor_members.METHODS.get(name)
        if method is not None:
            return Native(lambda vm, arguments: method(vm, self, arguments), whole=True, name=name)
        if name in tensor_members.PROPERTIES:
            return tensor_members.PROPERTIES[name](vm, self)
        if self.attrs is not None and name in self.attrs:
            return vm.read(self.attrs[name])
        if name in _VIEW_PROPERTIES:
            return operations.apply(vm, name, Arguments([self]))
        operation = tables.operation(f"Tensor.{name}")
        if operation is None:
            # We took what an unseen network gave for a tensor. It may be a distribution.
            network = self.node.owner
            return Unknown(network.label, sources=(self.node,)) if type(network) is Unknown else ABSENT
        return Native(lambda vm, arguments: operations.apply(vm, operation.name, arguments.after(self)), whole=True)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name == "requires_grad":
            autograd_of(vm).set_requires_grad(self, api.truth(vm, value))
        elif name in ("grad", "_grad"):
            in_place(vm, self, lambda real: vm.each(value, partial(tensor_members.set_gradient, vm, real)))
        elif name == "data":
            in_place(vm, self, lambda real: tensor_members.set_data(vm, real, value))
        else:
            self.attrs = self.attrs or {}
            vm.write(self.attrs, name, value, self.born)

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        if other is ABSENT:
            return operations.apply(vm, "abs" if name == "abs" else f"__{name}__", Arguments([self]))
        if type(other) is arrays.Array:
            return _meet(vm, name, self, other, not reflected, inplace)
        if type(other) in (Instance, List, str) or other is None:
            return ABSENT
        if name in api.MIRRORED:
            return self._compare(vm, api.MIRRORED[name] if reflected else name, other)
        if reflected and inplace:
            result = self.operate(vm, name, other, reflected)
            if isinstance(result, Tensor):
                result.type = result.node.type = result.type._replace(dtype=None)
            return result
        if reflected and type(other) is Unknown and not other.is_plain:
            left = unknown_tensor(autograd_of(vm), other)
            return operations.apply(vm, f"__{name}__", Arguments([left, self]))
        prefix = "r" if reflected else "i" if inplace and name != "matmul" else ""
        return operations.apply(vm, f"__{prefix}{name}__", Arguments([self, other]))

    def _compare(self, vm: Machine, name: str, other: Value) -> Value:
        result = operations.apply(vm, f"__{name}__", Arguments([self, other]))
        if isinstance(result, TorchTensor):
            # Should the program branch on it, the same comparison of the same values is the same decision.
            right = readings.scalar(vm, other) if isinstance(other, Tensor) else other
            result.comparison = (name, self.scalar(vm), right)
        return result

    def scalar(self, vm: Machine) -> Value:
        return readings.scalar(vm, self)

    def needs_scalar(self, vm: Machine, kind: type) -> None:
        shapes.infer(vm, f"__{kind.__name__}__", Arguments([self]))

    def length(self, vm: Machine) -> Number:
        return shapes.size(vm, self)

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, self.length(vm), partial(self._row, vm))]

    def _row(self, vm: Machine, position: Number) -> Value:
        if self.shape != ():
            return self.item(vm, position)
        shapes.refuse(vm, Refusal(Problem.SHAPE, "TypeError", "iteration over a 0-d tensor", (self.type,)))
        return Unknown(sources=self.provenance())

    def item(self, vm: Machine, key: Value) -> Value:
        return indexing.item(vm, self, key)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        indexing.set_item(vm, self, key, value)

    def join(self, vm: Machine, arms: Sequence[Arm]) -> Value:
        logic = vm.logic
        merged: dict[Tensor, Guard] = {}
        for outer, tensor in arms:
            assert isinstance(tensor, Tensor)
            for inner, real in tensor.variants():
                guard = logic.and_(outer, inner)
                if logic.and_(guard, vm.path_condition):
                    merged[real] = logic.or_(merged.get(real, NEVER), guard)
        flat = [(guard, real) for real, guard in merged.items()]
        if len(flat) <= 1:
            return flat[0][1] if flat else arms[0][1]
        autograd = autograd_of(vm)
        if len(flat) > _MAX_ARMS:
            # The older ones share one node. Only what would be learnt from writing to them in place is lost.
            flat.sort(key=lambda arm: -arm[1].node.time)
            older = autograd.join(flat[_MAX_ARMS // 2 :])
            node = autograd.node("pick", autograd.edges(older, ALWAYS))
            node.opaque = next((edge.node.opaque for edge in node.inputs if edge.node.opaque), "")
            anywhere = logic.any_of(guard for guard, _ in older.arms)
            flat[_MAX_ARMS // 2 :] = [(anywhere, autograd.tensor(node, older.type))]
        return autograd.join(flat)

    def joined(self) -> Sequence[Arm]:
        return self.arms

    def summary_element(self, vm: Machine) -> Value:
        autograd = autograd_of(vm)
        node = autograd.node("summary", autograd.edges(self, ALWAYS))
        node.soft, node.opaque, node.site = True, self.node.opaque, self.node.site
        tensor = autograd.tensor(node, self.type)
        tensor.storage.inference = NEVER
        return tensor

    def is_like(self, other: Value) -> bool:
        return not isinstance(other, Tensor) or not shapes_differ(self.type, other.type)

    def among(self, vm: Machine, peers: Sequence[Value]) -> Value:
        self.type = self.node.type = shapes.typical(
            vm, [self.type, *(each.type for each in peers if isinstance(each, Tensor))]
        )
        return self

    def stored(self, vm: Machine, holder: Value, key: Hashable) -> None:
        store = Store(vm.site(), holder, vm.clock, vm.path_condition, key)
        for _, real in self.variants():
            node = real.node
            if len(node.stores) < _MAX_STORES or (holder is not None and len(node.stores) < 2 * _MAX_STORES):
                node.stores += (store,)
            if node.leaf is not None and node.leaf.owner is None and type(holder) is Instance:
                node.leaf.owner, node.leaf.name = holder, vm.node.attr if isinstance(vm.node, ast.Attribute) else ""

    def escape(self, vm: Machine) -> None:
        autograd_of(vm).escape(self)


def _meet(vm: Machine, name: str, tensor: Tensor, array: arrays.Array, tensor_left: bool, inplace: bool) -> Value:
    """An operator between a tensor and an array."""
    autograd = autograd_of(vm)
    array_rank, tensor_rank = (None if shape is None else len(shape) for shape in (array.shape, tensor.shape))
    # With gradients off, NumPy may read an attached tensor.
    attached = vm.logic.and_(autograd.requires(tensor), vm.restrict(autograd.enabled))
    outcomes = set()
    for guard, has_graph in ((attached, True), (negate(attached), False)):
        case = (name, tensor_left, has_graph, array_rank)
        outcome = tables.array_operation(*case, tensor_rank, inplace) if guard else ""
        if tensor_rank is None and outcome != tables.array_operation(*case, 0, inplace):
            outcome = outcome and "unknown"
        if outcome.startswith("raises") and (has_graph or not tensor.node.opaque) and not tensor.node.assumption:
            node = next((real.node for _, real in autograd.variants(tensor) if autograd.requires(real)), tensor.node)
            message = tables.array_error(*case, tensor_rank, inplace)
            autograd.fault(MeetsArray(array, message), node, guard)
        outcomes.add(outcome)
    if outcomes - {""} == {"array"}:
        return arrays.make(vm, UNKNOWN_TYPE, nodes_of(array, tensor), certain=name != "matmul")
    # What may go wrong here is the array's doing, and has been logged as that.
    converted = autograd.constant(
        array.type._replace(dtype=None, device=SOME_DEVICE, is_array=False), "tensor", array.sources
    )
    left, right = (tensor, converted) if tensor_left else (converted, tensor)
    assert isinstance(left, TorchTensor)
    return left.operate(vm, name, right, inplace=inplace and tensor_left)
