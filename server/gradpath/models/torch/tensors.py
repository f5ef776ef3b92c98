"""How a tensor behaves as a Python object: its attributes, operators and subscripts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gradpath.autograd.events import GradientRead, GradientWrite
from gradpath.autograd.graph import Edge, Leaf, Node, Storage, Store, Tensor
from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, negate
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Choice,
    Draw,
    Instance,
    List,
    Part,
    Slice,
    Unknown,
    Value,
    boolean,
    datum,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.evaluation import operators
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model, Native
from gradpath.models import tables
from gradpath.models.numpy import arrays
from gradpath.models.registry import autograd_of, flag
from gradpath.models.tables import Behaviour
from gradpath.models.torch import conversions, gradients, operations, shapes
from gradpath.models.torch.operations import Call, operand

_MAX_ARMS = 10
_MAX_STORES = 8
_VIEW_PROPERTIES = frozenset({"T", "mT", "H", "mH", "real"})


class TorchTensor(Tensor, Model):
    __slots__ = ()

    @property
    def type_names(self) -> tuple[str, ...]:  # type: ignore[override]
        leaf = self.node.leaf
        names = ("torch.Tensor", "torch.autograd.Variable")
        return ("torch.nn.Parameter", *names) if leaf is not None and leaf.is_parameter else names

    @property
    def structural(self) -> bool:
        return self.storage.leaf is not None and self.storage.leaf.is_parameter

    def notes(self) -> dict[Any, Any]:
        if self.memo is None:
            self.memo = {}
        return self.memo

    def attribute(self, vm: Machine, name: str) -> Value:
        method = _METHODS.get(name) or conversions.METHODS.get(name)
        if method is not None:
            return Native(lambda vm, arguments: method(vm, self, arguments), whole=True, name=name)
        if name in _PROPERTIES:
            return _PROPERTIES[name](vm, self)
        if self.memo is not None and ("attribute", name) in self.memo:
            return vm.read(self.memo["attribute", name])
        if name in _VIEW_PROPERTIES:
            return operations.apply(vm, name, Arguments([self]))
        operation = tables.operation(f"Tensor.{name}")
        if operation is None:
            return ABSENT
        return Native(lambda vm, arguments: operations.apply(vm, operation.name, arguments.after(self)), whole=True)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name == "requires_grad":
            autograd_of(vm).set_requires_grad(self, operators.truth(vm, value))
        elif name in ("grad", "_grad"):
            operations.in_place(vm, self, lambda real: vm.each(value, partial(_set_gradient, vm, real)))
        elif name == "data":
            operations.in_place(vm, self, lambda real: _set_data(vm, real, value))
        else:
            vm.write(self.notes(), ("attribute", name), value, self.born)

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        if other is ABSENT:
            return operations.apply(vm, "abs" if name == "abs" else f"__{name}__", Arguments([self]))
        if type(other) is arrays.Array:
            return arrays.meet(vm, name, self, other, not reflected, inplace)
        if type(other) in (Instance, List, str) or other is None:
            return ABSENT
        if name in operators.MIRRORED:
            return self._compare(vm, operators.MIRRORED[name] if reflected else name, other)
        if reflected and type(other) is Unknown and not other.is_plain:
            left = operations.unknown_tensor(autograd_of(vm), other)
            return operations.apply(vm, f"__{name}__", Arguments([left, self]))
        prefix = "r" if reflected else "i" if inplace and name != "matmul" else ""
        return operations.apply(vm, f"__{prefix}{name}__", Arguments([self, other]))

    def _compare(self, vm: Machine, name: str, other: Value) -> Value:
        result = operations.apply(vm, f"__{name}__", Arguments([self, other]))
        if isinstance(result, TorchTensor):
            # Should the program branch on it, the same comparison of the same values is the same decision.
            right = other.scalar(vm) if isinstance(other, Tensor) else other
            result.notes()["test"] = (name, self.scalar(vm), right)
        return result

    def scalar(self, vm: Machine) -> Value:
        notes = self.notes()
        if "test" in notes and not self.storage.writes:
            return operators.compare(vm, *notes["test"])
        key = ("scalar", len(self.storage.writes))
        if key not in notes:
            notes[key] = datum(read_out(vm, self, "item"))
            notes[key].is_read_out = True
            if "question" in notes:
                notes[key] = vm.answers.setdefault(("scalar", operations.identity(self)), notes[key])
            if self.node.op in ("randint", "multinomial") or "random" in notes:
                notes[key].draw = Draw.WITH_REPLACEMENT
        return notes[key]

    def length(self, vm: Machine) -> Number:
        return shapes.length(vm, self.shape, self.notes())

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, self.length(vm), lambda position: self.item(vm, position))]

    def item(self, vm: Machine, key: Value) -> Value:
        autograd = autograd_of(vm)
        indices, basic = _indices(vm, key)
        shape = shapes.indexed(self.shape, key)
        if not basic:
            call = Call(autograd, "__getitem__", [autograd.variants(self), indices], partial(_indexing, basic is False))
            return self._passing_on(call.output(0, shape))

        def view(real: Tensor) -> Tensor:
            tensor = autograd.view(autograd.derived("__getitem__", real, True), real, shape)
            tensor.dense = real.dense and (type(key) is not List and (type(key) is not Slice or key.step is None))
            if not tensor.node.attached and isinstance(key, (int, SymInt)):
                operations.note_question(tensor, real, key)
            return self._passing_on(tensor)

        return vm.merge([(guard, view(real)) for guard, real in autograd.variants(self)]) if self.arms else view(self)

    def _passing_on(self, part: Tensor) -> Tensor:
        if self.node.op == "randint" or (self.memo and "random" in self.memo):
            part.memo = {"random": True}
        return part

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        autograd = autograd_of(vm)
        indices, basic = _indices(vm, key)
        if isinstance(value, Tensor) and value.base is (self.base or self) and _is_update(vm, value):
            return
        values = operand(autograd, value)

        def write(real: Tensor) -> None:
            operands = [((ALWAYS, real),), indices, values]
            Call(autograd, "setitem", operands, partial(_index_writing, basic is False)).overwrite(real)

        operations.in_place(vm, self, write)
        vm.note_store(value, self)

    def join(self, vm: Machine, arms: list[tuple[Guard, Any]]) -> Value:
        logic = vm.logic
        merged: dict[Tensor, Guard] = {}
        for outer, tensor in arms:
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
            anywhere = NEVER
            for guard, _ in older.arms:
                anywhere = logic.or_(anywhere, guard)
            flat[_MAX_ARMS // 2 :] = [(anywhere, autograd.tensor(node, older.shape, older.dtype))]
        return autograd.join(flat)

    def summary_element(self, vm: Machine) -> Value:
        autograd = autograd_of(vm)
        node = autograd.node("summary", autograd.edges(self, ALWAYS))
        node.soft, node.opaque, node.site = True, self.node.opaque, self.node.site
        tensor = autograd.tensor(node, self.shape, self.dtype)
        tensor.storage.inference, tensor.device = NEVER, self.device
        return tensor

    def stored(self, vm: Machine, holder: Value) -> None:
        store = Store(vm.site(), holder, vm.clock, vm.path_condition)
        for _, real in self.variants():
            node = real.node
            if len(node.stores) < _MAX_STORES or (holder is not None and len(node.stores) < 2 * _MAX_STORES):
                node.stores += (store,)
            if node.leaf is not None and node.leaf.owner is None and type(holder) is Instance:
                node.leaf.owner, node.leaf.name = holder, getattr(vm.node, "attr", "")

    def escape(self, vm: Machine) -> None:
        autograd_of(vm).escape(self)


def read_out(vm: Machine, tensor: Tensor, op: str) -> tuple[Node, ...]:
    """The provenance of a tensor's values as plain data. For an attached tensor, reading them out is a cut."""
    autograd = autograd_of(vm)
    return (autograd.derived(op, tensor, False),) if autograd.requires(tensor) else tensor.provenance()


def _is_update(vm: Machine, view: Tensor) -> bool:
    """Whether the view was just changed in place, as in `x[i] += y`, so that storing it back changes nothing."""
    writes = view.storage.writes[-1:]
    return any(w.op.startswith("__i") and w.time > view.node.time and w.site.node is not vm.node for w in writes)


def _indices(vm: Machine, key: Value) -> tuple[operations.Operand, bool | None]:
    """The tensors in a subscript, and whether it is basic, which gives a view. None if we cannot tell."""
    autograd = autograd_of(vm)
    tensors: list[tuple[Guard, Tensor]] = []
    basic: bool | None = True
    for part in key.entries if type(key) is List and key.kind == "tuple" else [key]:
        if part is None or part is ... or type(part) in (int, Slice) or isinstance(part, SymInt):
            continue
        if type(part) is Choice and all(type(arm) is int for _, arm in part.arms):
            continue
        if type(part) is Unknown and unknowns.is_counted(part):
            continue
        # A whole number in a tensor of rank 0 selects like an int.
        if isinstance(part, Tensor) and part.shape == () and part.dtype == "int":
            continue
        sure = type(part) in (List, arrays.Array) or (isinstance(part, Tensor) and (part.shape or part.dtype == "bool"))
        basic = False if sure or basic is False else None
        if isinstance(part, Tensor):
            tensors += autograd.variants(part)
    return tensors, basic


def _indexing(advanced: bool, needs: tuple[bool, ...]) -> Behaviour:
    return Behaviour(attached=(needs[0],), flows=(0,), saves=(1,) * advanced, frees=advanced)


def _index_writing(advanced: bool, needs: tuple[bool, ...]) -> Behaviour:
    return Behaviour(
        attached=(needs[0] or needs[2],), flows=(0, 2), saves=(1,) * advanced, frees=advanced, alias="self"
    )


def detached(vm: Machine, tensor: Tensor, op: str = "detach") -> Value:
    """`detach()`, which keeps the version counter, or `.data`, which does not."""
    autograd = autograd_of(vm)

    def cut(real: Tensor) -> Tensor:
        result = autograd.view(autograd.derived(op, real, False), real, real.shape, differentiable=False)
        if op == "data":
            result.storage = Storage(real.storage.made, real.storage.inference)
            result.storage.leaf, result.storage.gradient_of = real.storage.leaf, real.storage.gradient_of
        return result

    return vm.merge([(guard, cut(real)) for guard, real in autograd.variants(tensor)]) if tensor.arms else cut(tensor)


def _detach_in_place(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)

    def cut(real: Tensor) -> None:
        if real.node.leaf is not None:
            autograd.set_requires_grad(real, NEVER)
            return
        elsewhere = (
            NEVER
            if vm.logic.implies(real.born, vm.path_condition)
            else vm.logic.and_not(real.node.attached, vm.path_condition)
        )
        old, real.base = real.node, None
        real.node = autograd.node("detach_", [Edge(old, ALWAYS, elsewhere, 0)])
        real.node.guard, real.node.stores = old.guard, old.stores

    return operations.in_place(vm, tensor, cut)


def _set_data(vm: Machine, real: Tensor, value: Value) -> None:
    sources = tuple(tensor.node for _, tensor in operand(autograd_of(vm), value))
    autograd_of(vm).bump(detached(vm, real, "data"), "data", sources)
    real.shape = shapes.of_data(vm, value)


def _gradient(vm: Machine, real: Tensor) -> Value:
    autograd, leaf = autograd_of(vm), real.node.leaf
    if leaf is None:
        retained = real.node.opaque or (real.memo and "retains_grad" in real.memo)
        return autograd.constant(real.shape, real.dtype, sources=[real.node]) if retained else None
    unsure = leaf.escaped or leaf.bit & autograd.escaped_reach
    present = ALWAYS if unsure and not leaf.presumed else autograd.has_gradient(leaf)
    if not present:
        return None
    node = autograd.node("grad")
    node.gradient_of = leaf
    node.opaque = (
        "it may be the result of a backward with `create_graph`" if autograd.graph_gradients & leaf.bit else ""
    )
    tensor = autograd.tensor(node, real.shape, real.dtype)
    tensor.storage.gradient_of, tensor.storage.inference = leaf, NEVER
    autograd.log(GradientRead, leaf=leaf, node=node)
    return vm.select(present, tensor, None)


def _set_gradient(vm: Machine, real: Tensor, value: Value) -> None:
    autograd, leaf = autograd_of(vm), real.node.leaf
    if leaf is not None and value is None:
        autograd.clear([(ALWAYS, leaf)], ALWAYS, real)
    elif leaf is not None:
        shares: Leaf | None = value.storage.gradient_of if isinstance(value, Tensor) else None
        sources = tuple(tensor.node for _, tensor in operand(autograd, value))
        autograd.log(GradientWrite, leaf=leaf, op="assign", sources=sources, shares=shares)
        autograd.add_gradient(leaf, ALWAYS)


def _each_real(action: Callable[[Machine, Tensor], Value], vm: Machine, tensor: Tensor) -> Value:
    return (
        vm.each(Choice(list(autograd_of(vm).variants(tensor))), partial(action, vm))
        if tensor.arms
        else action(vm, tensor)
    )


def _has_graph(vm: Machine, real: Tensor) -> Guard:
    if real.node.opaque and isinstance(real, TorchTensor):
        if "has graph" not in real.notes():
            real.notes()["has graph"] = vm.decide(Basis.UNSEEN)
        return vm.logic.or_(real.node.attached, real.notes()["has graph"])
    return vm.restrict(autograd_of(vm).variants(real)[0][1].node.attached)


def _size(vm: Machine, tensor: TorchTensor, arguments: Arguments) -> Value:
    shape, dim = shapes.as_value(vm, tensor.shape, tensor.notes()), arguments.get(0, "dim")
    return shape if dim is None else tensor.length(vm) if dim == 0 else operators.subscript(vm, shape, dim)


def _rank(vm: Machine, tensor: TorchTensor, arguments: Arguments | None = None) -> Value:
    shape = shapes.as_value(vm, tensor.shape, tensor.notes())
    return unknowns.length(vm, shape) if tensor.shape is None else len(tensor.shape)


def _requires_grad_in_place(vm: Machine, tensor: Tensor, arguments: Arguments) -> Value:
    autograd_of(vm).set_requires_grad(tensor, flag(vm, arguments, 0, "requires_grad", True))
    return tensor


def _hook(vm: Machine, tensor: TorchTensor, arguments: Arguments) -> Value:
    """A hook can read, change or apply gradients at a time that we do not follow."""
    vm.escape(tensor)
    return Unknown()


_PROPERTIES: dict[str, Callable[[Machine, TorchTensor], Value]] = {
    "data": lambda vm, tensor: detached(vm, tensor, "data"),
    "grad": partial(_each_real, _gradient),
    "_grad": partial(_each_real, _gradient),
    "shape": lambda vm, tensor: shapes.as_value(vm, tensor.shape, tensor.notes()),
    "ndim": _rank,
    "device": lambda vm, tensor: conversions.Device(tensor.device),
    "dtype": lambda vm, tensor: conversions.DataType(tensor.dtype),
    "requires_grad": partial(_each_real, lambda vm, real: boolean(vm.logic.or_(_has_graph(vm, real), real.trainable))),
    "is_leaf": partial(_each_real, lambda vm, real: boolean(negate(_has_graph(vm, real)))),
    "grad_fn": partial(_each_real, lambda vm, real: vm.select(_has_graph(vm, real), conversions.Device(None), None)),
    "is_cuda": lambda vm, tensor: False if tensor.device == "cpu" else Unknown(basis=Basis.UNSEEN, is_plain=True),
    "is_sparse": lambda vm, tensor: False,
}
_METHODS: dict[str, Callable[[Machine, TorchTensor, Arguments], Value]] = {
    "backward": lambda vm, tensor, arguments: gradients.backward(vm, arguments.after(tensor)),
    "detach": lambda vm, tensor, _: detached(vm, tensor),
    "detach_": _detach_in_place,
    "requires_grad_": _requires_grad_in_place,
    "retain_grad": lambda vm, tensor, _: tensor.notes().__setitem__("retains_grad", True),
    "register_hook": _hook,
    "register_post_accumulate_grad_hook": _hook,
    "size": _size,
    "dim": _rank,
    "ndimension": _rank,
    "item": lambda vm, tensor, _: tensor.scalar(vm),
    "tolist": lambda vm, tensor, _: (
        tensor.scalar(vm) if "test" not in tensor.notes() else datum(read_out(vm, tensor, "item"))
    ),
    "numel": lambda vm, tensor, _: tensor.notes().setdefault("numel", vm.numbers.symbol(1)),
    "share_memory_": lambda vm, tensor, _: tensor,
}
