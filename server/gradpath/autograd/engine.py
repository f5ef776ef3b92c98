"""The autograd state of one run, and the changes that operations make to it."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Concatenate, ParamSpec, TypeVar

from gradpath.autograd.doubts import Doubts
from gradpath.autograd.events import (
    Backward,
    Clear,
    Clip,
    Escape,
    Event,
    GradientWrite,
    OptimizerStep,
    Write,
)
from gradpath.autograd.faults import (
    Cause,
    Fault,
    InferenceTensor,
    InferenceUse,
    LeafWritten,
)
from gradpath.autograd.graph import Edge, Leaf, Node, Saved, Storage, Tensor
from gradpath.autograd.handlers import Handlers
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.types import SOME_DEVICE, UNKNOWN_TYPE, TensorType, join_types
from gradpath.domain.guards import ALWAYS, NEVER, Guard, is_open, negate
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import List, Value
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run

_Event = TypeVar("_Event", bound=Event)
_Fields = ParamSpec("_Fields")
_MAX_FAULTS_PER_LINE = 96
_MIN_FAULTS_PER_PATH = 6
_SLICING = frozenset({"__getitem__", "select", "narrow"})
"""These always make a view. Others, such as `flatten`, may give the tensor itself."""


@per_run
def _as_called_from(vm: Machine, line: ast.AST, caller: ast.AST) -> ast.AST:
    """A library's line is another place for each call in the program, as two of `accelerator.backward` are."""
    return copy.copy(line)


class Autograd:
    def __init__(self, vm: Machine, tensor_type: type[Tensor]) -> None:
        self.vm = vm
        self._tensor_type = tensor_type
        self.enabled: Guard = ALWAYS
        self.inference: Guard = NEVER
        self.autocast: Guard = NEVER
        self.recomputes = False
        """Inside a checkpoint, where operations keep no tensors."""
        self.mode_site: Site | None = None
        """Where the grad mode was last switched."""
        self.wrappers: tuple[Site, ...] = ()
        """The unseen decorators and context managers that were entered since then."""
        self.leaves: list[Leaf] = []
        self.nodes: list[Node] = []
        self.events: list[Event] = []
        self.faults: list[Fault[Cause]] = []
        self.doubts = Doubts(self.faults)
        self.stepped: set[Value] = set()
        """The optimizers whose steps we have seen."""
        self.escaped_reach = NO_LEAVES
        """The leaves to which unseen code could send gradient."""
        self.graph_gradients = NO_LEAVES
        """The leaves whose gradients carry a graph of their own."""
        self.generators: dict[List, Site] = {}
        """Where each result of `parameters()` was made. It can be read once."""
        self.used_up: set[List] = set()
        self.handlers = Handlers(vm)
        self.activity = 0
        self.writes = 0
        self._fault_counts: Counter[object] = Counter()

    def log(
        self,
        kind: Callable[Concatenate[Site, int, Guard, _Fields], _Event],
        /,
        *values: _Fields.args,
        **fields: _Fields.kwargs,
    ) -> _Event:
        """Note that an event of this kind happens here and now."""
        vm = self.vm
        event = kind(vm.site(), vm.tick(), vm.path_condition, *values, **fields)
        if not vm.frame.module.is_user_code and type(event) in (Backward, OptimizerStep, Clear, Clip):
            event.site.node = _as_called_from(vm, vm.node, event.site.user().node)
        self.activity += 1
        if vm.path_condition:
            self.events.append(event)
        return event

    def fault(
        self,
        cause: Cause,
        node: Node,
        guard: Guard,
        backward: Backward | None = None,
        route: tuple[Node, ...] = (),
        assumption: str = "",
    ) -> None:
        """Log that PyTorch raises here where `guard` holds, unless the program expects it to."""
        vm = self.vm
        guard = vm.logic.and_(vm.path_condition, guard)
        if not guard:
            return
        time = vm.tick()
        assumed = self.handlers.escapes(cause, backward)
        if assumed is None:
            return
        assumption = assumption or assumed
        fault = Fault(vm.site(), time, guard, vm.reached, cause, node, backward, route, assumption, self.wrappers)
        key = (type(cause), call_string(fault.site))
        self._fault_counts.update((key, (key, vm.path_condition)))
        # The first passes can be on paths that no run takes, so each later path gets a few too.
        most = _MAX_FAULTS_PER_LINE * (4 if self._fault_counts[key, vm.path_condition] <= _MIN_FAULTS_PER_PATH else 1)
        if self._fault_counts[key] <= most:
            self.doubts.report(fault)

    def node(self, op: str, inputs: Sequence[Edge] = ()) -> Node:
        vm = self.vm
        vm.clock += 1
        node = Node(op, Site(vm.node, vm.frame), vm.clock, vm.path_condition, tuple(inputs), self.wrappers)
        for source, _, flows, _ in inputs:
            # Most nodes have one input with leaves behind it. They share its sets, and pay for no union.
            if source.influence is not NO_LEAVES:
                node.influence = source.influence if node.influence is NO_LEAVES else node.influence | source.influence
            if flows:
                node.reach = source.reach if node.reach is NO_LEAVES else node.reach | source.reach
                node.attached = flows if flows == ALWAYS else vm.logic.or_(node.attached, flows)
                if source.assumption:
                    node.assumption = node.assumption or source.assumption
                if source.leaf is not None:
                    self.activity += 1
        if node.assumption and any(edge.flows and not edge.node.assumption for edge in inputs):
            node.assumption = ""
        self.nodes.append(node)
        return node

    def tensor(self, node: Node, typed: TensorType = UNKNOWN_TYPE) -> Tensor:
        """A tensor with memory of its own."""
        storage = Storage(self.mode_site, self.vm.restrict(self.inference)) if self.inference else Storage()
        node.type = typed
        return self._tensor_type(node, storage, typed, node.guard)

    def view(self, node: Node, of: Tensor, typed: TensorType, differentiable: bool = True) -> Tensor:
        tensor = self._tensor_type(node, of.storage, typed, node.guard)
        node.type, tensor.dense = typed, of.dense
        if differentiable:
            tensor.base = of.base or of
            tensor.follows = tensor.base.node
        return tensor

    def constant(self, typed: TensorType = UNKNOWN_TYPE, op: str = "constant", sources: Iterable[Node] = ()) -> Tensor:
        """A tensor with no graph, whose values may come from `sources`."""
        return self.tensor(self.node(op, [Edge(source, ALWAYS, NEVER, 0) for source in sources]), typed)

    def join(self, arms: Sequence[tuple[Guard, Tensor]]) -> Tensor:
        """One value for a tensor that differs by path."""
        first = arms[0][1]
        tensor = self._tensor_type(first.node, first.storage, self._common_type(arms), first.node.guard)
        tensor.arms, tensor.dense = tuple(arms), all(arm.dense for _, arm in arms)
        return tensor

    def _common_type(self, arms: Sequence[tuple[Guard, Tensor]]) -> TensorType:
        types = [(guard, self.type_of(arm)) for guard, arm in arms]
        return join_types(self.vm.logic, lambda: self.vm.numbers.symbol(1), types)

    def type_of(self, tensor: Tensor) -> TensorType:
        """On the current path. Unseen code that holds a weight may have moved it, or cast it."""
        if tensor.arms:
            arms = [(guard, arm) for guard, arm in tensor.arms if self.vm.restrict(guard)]
            may_have_changed = any(arm.storage.leaf or arm.is_retyped for _, arm in arms)
            is_as_joined = len(arms) == len(tensor.arms) and not may_have_changed
            return tensor.type if is_as_joined or not arms else self._common_type(arms)
        leaf = tensor.node.leaf
        return tensor.type._replace(dtype=None, device=SOME_DEVICE) if leaf and leaf.escaped else tensor.type

    def variants(self, tensor: Tensor) -> Sequence[tuple[Guard, Tensor]]:
        """The real tensors that a value can be on the current path, brought up to date with their bases."""
        if not tensor.arms:
            if tensor.base is not None and tensor.follows is not tensor.base.node:
                self._catch_up(tensor, tensor.base)
            return ((ALWAYS, tensor),)
        restrict = self.vm.restrict
        return [(here, self.variants(arm)[0][1]) for guard, arm in tensor.arms if (here := restrict(guard))]

    def _catch_up(self, view: Tensor, base: Tensor) -> None:
        # The new node replaces the old on every path, so it must not take the current path as its guard.
        old = view.node
        flows = self.vm.logic.or_(base.node.attached, base.trainable) if old.cut is None else NEVER
        node = view.node = self.node("rebase", [Edge(base.node, ALWAYS, flows, 0)])
        node.site, node.guard, node.opaque, node.cut = old.site, old.guard, base.node.opaque, old.cut
        node.stores, view.follows = old.stores, base.node

    def requires(self, tensor: Tensor) -> Guard:
        """Where `tensor.requires_grad` is known to be true."""
        if not tensor.arms and tensor.base is None and tensor.node.attached <= ALWAYS and tensor.trainable <= ALWAYS:
            return tensor.node.attached or tensor.trainable
        logic = self.vm.logic
        guard = NEVER
        for present, real in self.variants(tensor):
            own = real.node.attached if not real.trainable else logic.or_(real.node.attached, real.trainable)
            guard = own if present == ALWAYS else logic.or_(guard, logic.and_(present, own))
        return self.vm.restrict(guard) if is_open(guard) else guard

    def edges(self, tensor: Tensor, flows: Guard, position: int = 0, present: Guard = ALWAYS) -> list[Edge]:
        and_ = self.vm.logic.and_
        found = []
        for guard, real in self.variants(tensor):
            guard = and_(guard, present)
            found.append(
                Edge(real.node, guard, and_(and_(guard, flows), self.requires(real)) if flows else NEVER, position)
            )
        return found

    def derived(self, op: str, tensor: Tensor, flows: bool) -> Node:
        """A node with one input, which saves nothing."""
        enabled = self.vm.restrict(self.enabled)
        node = self.node(op, self.edges(tensor, enabled if flows else NEVER))
        if flows and enabled:
            node.opaque = next((edge.node.opaque for edge in node.inputs if edge.node.opaque), "")
        elif flows and self.requires(tensor):
            self.mark_cut(node)
        return node

    def mark_cut(self, node: Node) -> None:
        node.cut = self.mode_site or node.site

    def make_leaf(self, tensor: Tensor) -> Leaf:
        if tensor.node.leaf is not None:
            return tensor.node.leaf
        old = tensor.node
        node = tensor.node = self.node("leaf", [Edge(old, ALWAYS, NEVER, 0)] if old.inputs else ())
        node.guard, node.stores, node.type = old.guard, old.stores, tensor.type
        leaf = node.leaf = Leaf(len(self.leaves), tensor, node)
        node.reach = LeafSet.of([leaf])
        node.influence |= node.reach
        tensor.base = None
        tensor.storage.leaf = tensor.storage.leaf or leaf
        self.leaves.append(leaf)
        return leaf

    def set_requires_grad(self, tensor: Tensor, wanted: Guard) -> None:
        logic, path = self.vm.logic, self.vm.path_condition
        for guard, real in self.variants(tensor):
            if self.vm.restrict(real.node.attached) or (real.node.opaque and real.node.leaf is None and not wanted):
                continue
            if wanted and real.storage.inference:
                outside = logic.and_not(logic.and_(wanted, real.storage.inference), self.inference)
                self.fault(InferenceTensor(InferenceUse.TRAINED, real.storage.made), real.node, outside)
            if wanted:
                opaque = real.node.opaque
                self.make_leaf(real).node.opaque = opaque
            here = guard if logic.implies(real.born, path) else logic.and_(path, guard)
            real.trainable = logic.select(here, wanted, real.trainable)
            self.doubts.settle(LeafSet.of([real.node.leaf]))

    def save(self, node: Node, tensor: Tensor, guard: Guard) -> None:
        and_ = self.vm.logic.and_
        for present, real in self.variants(tensor):
            storage = real.storage
            where = and_(guard, present)
            if storage.inference:
                self.fault(InferenceTensor(InferenceUse.SAVED, storage.made), real.node, and_(where, storage.inference))
            elif where and not self.recomputes:
                node.saved += (Saved(storage, len(storage.writes), where, real.node),)

    def may_save(self, node: Node, tensor: Tensor, guard: Guard) -> None:
        for present, real in () if self.recomputes else self.variants(tensor):
            where = self.vm.logic.and_(guard, present)
            node.perhaps_saved += (Saved(real.storage, len(real.storage.writes), where, real.node),)

    def bump(self, tensor: Tensor, op: str, sources: tuple[Node, ...] = (), guard: Guard = ALWAYS) -> None:
        """Count a write to a real tensor's memory."""
        vm = self.vm
        storage = tensor.storage
        write = Write(vm.site(), vm.tick(), vm.logic.and_(vm.path_condition, guard), op, storage.leaf, sources)
        if not write.guard:
            return
        storage.writes.append(write)
        self.writes += 1
        if storage.leaf is not None:
            self.activity += 1
            self.events.append(write)
        elif storage.gradient_of is not None and op == "zero_":
            self.log(Clear, leaves=(storage.gradient_of,), drops=False)
        elif storage.gradient_of is not None:
            self.log(GradientWrite, leaf=storage.gradient_of, op=op, sources=sources)

    def overwrite(self, tensor: Tensor, node: Node) -> None:
        """Make `node`, an in-place operation on a real tensor, its new state."""
        vm = self.vm
        root = tensor.base or tensor
        enabled = vm.restrict(self.enabled)
        if root.trainable and enabled:
            self.fault(LeafWritten(through_view=root is not tensor), root.node, vm.logic.and_(enabled, root.trainable))
        # `detach()` gives an inference tensor a version counter, and with that it may be written.
        if tensor.storage.inference and root.node.op not in ("detach", "data"):
            self.fault(
                InferenceTensor(InferenceUse.WRITTEN, tensor.storage.made),
                tensor.node,
                vm.logic.and_not(tensor.storage.inference, self.inference),
            )
        self.bump(tensor, node.op, tuple(edge.node for edge in node.inputs if edge.position != 0))
        if root.node.leaf is not None and (root.trainable or not node.attached):
            return
        old = root.node
        if enabled != ALWAYS or root is not tensor:
            # Without grad mode a write leaves the history as it was. A write to a view leaves the rest of the base.
            kept = Edge(old, ALWAYS, old.attached, 0)
            inner, node = node, self.node("rebase", [Edge(node, ALWAYS, node.attached, 1), kept])
            node.opaque, node.single = inner.opaque or old.opaque, False
            if root is not tensor and inner.attached:
                # PyTorch wraps the write in `CopySlices`, which runs only once.
                node.frees = inner.attached if tensor.node.op in _SLICING else NEVER
                inner.inputs = tuple(
                    edge._replace(node=old) if edge.node is tensor.node else edge for edge in inner.inputs
                )
        if not vm.logic.implies(root.born, vm.path_condition):
            and_ = vm.logic.and_
            arms = [
                Edge(arm, guard, and_(guard, arm.attached), 0)
                for guard, arm in ((vm.path_condition, node), (negate(vm.path_condition), old))
            ]
            opaque = node.opaque or old.opaque
            node = self.node("pick", arms)
            node.guard, node.opaque = old.guard, opaque
        node.stores = old.stores
        root.node = node

    def escape(self, tensor: Tensor) -> None:
        for _, real in tensor.variants():
            real.node.escaped = True
            self.escaped_reach |= real.node.reach
            held = [leaf for leaf in (real.node.leaf, real.storage.leaf, real.storage.gradient_of) if leaf]
            for leaf in held:
                leaf.escaped = True
            if (held or real.node.reach) and self.vm.path_condition:
                event = self._escape_here()
                event.leaves |= LeafSet.of(held)
                event.reach |= real.node.reach - event.leaves

    def _escape_here(self) -> Escape:
        """All that one call gives up is one event."""
        vm, last = self.vm, self.events[-1] if self.events else None
        if type(last) is Escape and (last.site.node, last.time, last.guard) == (vm.node, vm.clock, vm.path_condition):
            return last
        self.events.append(event := Escape(vm.site(), vm.tick(), vm.path_condition))
        return event
