"""Copying values, and sending them to other threads and processes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.interpreter import calls, dicts, lists
from gradpath.interpreter.imports import Library
from gradpath.interpreter.machine import Break, Machine
from gradpath.interpreter.values import (
    ABSENT,
    Arguments,
    Bound,
    Choice,
    Dict,
    Gap,
    Guarded,
    Instance,
    List,
    Unknown,
    Value,
)
from gradpath.libraries import distributions, modules, unseen
from gradpath.libraries.modules import on_instance
from gradpath.libraries.registry import alias, autograd_of, define, define_class, function, nothing

_MAX_DEPTH = 24


def _refuse_attached(vm: Machine, tensor: Tensor, how: str) -> None:
    node = tensor.node
    if not node.assumption:
        autograd_of(vm).fault("graph-copied", vm.logic.both(node.attached, node.guard), node=node, detail=how)


class _Copier:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._copies: dict[int, tuple[Value, Value]] = {}

    def copy(self, value: Value, depth: int = _MAX_DEPTH) -> Value:
        vm = self._vm
        value = vm.read(value)
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        kind = type(value)
        inner = partial(self.copy, depth=depth - 1)
        if not depth:
            return Unknown()
        if kind is Choice or (isinstance(value, Tensor) and value.arms):
            return vm.each(Choice(list(value.arms)), inner)
        if kind is Guarded:
            copied = vm.under(value.guard, lambda: inner(value.value))
            return value if copied is ABSENT else Guarded(value.guard, copied)
        if kind is Bound:
            return Bound(value.function, inner(value.receiver))
        if isinstance(value, Tensor):
            return self._keep(value, self._tensor(value))
        if kind is List:
            items = self._keep(value, lists.like(vm, value, []))
            entries = [entry if type(entry) is Gap else inner(entry) for entry in lists.live(vm, value)]
            items.entries, items.plain = entries, value.plain
            return items
        if kind is Dict:
            mapping = self._keep(value, dicts.copy(vm, value))
            mapping.slots = {key: inner(content) for key, content in value.slots.items()}
            return mapping
        if kind is Instance:
            return self._instance(value, inner)
        if kind is Unknown and not unseen.is_data(value):
            other = self._keep(value, Unknown(value.label, value.basis, sources=value.sources))
            if value.role is not None:
                unseen.network(vm, other).copy_of = value.role
            return other
        return value

    def _keep(self, original: Value, copy: Value) -> Value:
        self._copies[id(original)] = (original, copy)
        return copy

    def _instance(self, original: Instance, inner: partial[Value]) -> Value:
        vm = self._vm
        if original.cls.find("__deepcopy__") is not ABSENT:
            return calls.call_method(vm, original, "__deepcopy__", Dict(vm))
        if original.cls.inherits("enum.Enum"):
            return original
        copy = self._keep(original, Instance(vm, original.cls))
        attrs = original.attrs
        if original.cls.find("__getstate__") is not ABSENT:
            state = calls.call_method(vm, original, "__getstate__")
            attrs = state.slots if type(state) is Dict else {}
        copy.attrs = {name: inner(content) for name, content in attrs.items()}
        copy.payload, copy.structural, copy.state = inner(original.payload), original.structural, original.state
        if isinstance(original.state, modules.ModuleState):
            copy.state = replace(original.state, buffers=set(original.state.buffers))
        elif isinstance(original.state, distributions.Parameters):
            copy.state = replace(original.state, stored=[inner(value) for value in original.state.stored])
        return copy

    def _tensor(self, original: Tensor) -> Tensor:
        autograd = autograd_of(self._vm)
        _refuse_attached(self._vm, autograd.variants(original)[0][1], "deepcopy")
        source = original.node.leaf
        copy = autograd.constant(original.shape, original.dtype, "deepcopy", [] if source else [original.node])
        copy.device = original.device
        if source is not None:
            leaf = autograd.make_leaf(copy)
            leaf.is_parameter, leaf.name, leaf.copy_of, leaf.presumed = (
                source.is_parameter,
                source.name,
                source,
                source.presumed,
            )
            leaf.owner = self._copies.get(id(source.owner), (None, None))[1]
            copy.trainable = original.trainable
            self._vm.built += 1
        return copy


@function("copy", "deepcopy", whole=True)
def deep_copy(vm: Machine, arguments: Arguments) -> Value:
    return _Copier(vm).copy(arguments.get(0, "x"))


@function("copy", "copy")
def _shallow_copy(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(0)
    if type(value) is List:
        return lists.like(vm, value, list(lists.live(vm, value)))
    if type(value) is Dict:
        return dicts.copy(vm, value)
    if isinstance(value, Tensor):
        return Unknown("it is a shallow copy of a tensor", sources=value.provenance())
    if type(value) is not Instance:
        return value
    copy = Instance(vm, value.cls)
    copy.attrs, copy.payload, copy.state, copy.structural = (
        dict(value.attrs),
        value.payload,
        value.state,
        value.structural,
    )
    return copy


def _send(vm: Machine, value: Value, depth: int = 4) -> None:
    """Pickle a value for another process, which refuses tensors that have a graph."""
    if isinstance(value, Tensor):
        for guard, real in autograd_of(vm).variants(value):
            vm.under(guard, partial(_refuse_attached, vm, real, "process"))
    elif depth and type(value) in (List, Choice):
        pairs = value.arms if type(value) is Choice else lists.present(lists.live(vm, value))
        for guard, inner in pairs:
            vm.under(guard, partial(_send, vm, inner, depth - 1))
    elif depth:
        for inner in vm.contents(value):
            _send(vm, inner, depth - 1)


def _put(vm: Machine, arguments: Arguments) -> None:
    _send(vm, arguments.get(1, "obj"))
    vm.escape(arguments.get(1, "obj"))


def _received(vm: Machine, arguments: Arguments) -> Value:
    return Unknown("it comes from another process or thread")


def _start_worker(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    worker.attrs.update(
        _target=arguments.get(1, "target"), _args=arguments.get(3, "args"), _kwargs=arguments.get(4, "kwargs")
    )


def _run_target(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    target, given, keywords = (worker.attrs.get(name) for name in ("_target", "_args", "_kwargs"))
    if target is not None:
        call = Arguments() if given is None else calls.spread(vm, given)
        call.keywords = {key: value for _, key, value in dicts.entries(vm, keywords)} if type(keywords) is Dict else {}
        calls.call(vm, target, call)


def _start(vm: Machine, worker: Instance, arguments: Arguments) -> None:
    """A worker runs to its end at once. Grad mode is local to a thread, so it starts with the default."""
    vm.host.isolated(lambda: calls.call_method(vm, worker, "run"))
    vm.breaks.append(Break(vm.tick(), ""))


@function("multiprocessing", "spawn")
def _spawn(vm: Machine, arguments: Arguments) -> None:
    given = arguments.get(1, "args")
    calls.call(vm, arguments.get(0, "fn"), (Arguments() if given is None else calls.spread(vm, given)).after(0))


def _pool_call(spread: bool, vm: Machine, arguments: Arguments) -> Value:
    """`Pool.map` and its like run the function once here, on an element that stands for all."""
    given = arguments.get(2, "args", arguments.get(None, "iterable"))
    _send(vm, given)
    target = arguments.get(1, "func")
    calls.call(vm, target, calls.spread(vm, given) if spread and given is not None else Arguments([Unknown()]))
    return _received(vm, arguments)


_WORKER = {
    "__init__": on_instance(_start_worker),
    "run": on_instance(_run_target),
    "start": on_instance(_start),
    **dict.fromkeys(("join", "terminate", "close", "setDaemon"), nothing),
}
define_class("threading.Thread", _WORKER)
define_class("multiprocessing.Process", _WORKER)
for _name in ("Queue", "SimpleQueue", "JoinableQueue", "Connection"):
    define_class(
        f"multiprocessing.{_name}",
        {
            "__init__": nothing,
            **dict.fromkeys(("put", "put_nowait", "send"), _put),
            **dict.fromkeys(("get", "get_nowait", "recv"), _received),
        },
    )
define_class(
    "multiprocessing.Pool",
    {
        "__init__": nothing,
        "__enter__": lambda vm, given: given.get(0),
        "__exit__": nothing,
        **dict.fromkeys(("map", "imap", "starmap", "imap_unordered"), partial(_pool_call, False)),
        **dict.fromkeys(("apply", "apply_async"), partial(_pool_call, True)),
    },
)
define(
    "multiprocessing",
    "Pipe",
    lambda vm, _: lists.make_tuple(vm, [Instance(vm, vm.host.library("multiprocessing.Connection")) for _ in range(2)]),
)
define("multiprocessing", "get_context", lambda vm, _: Library("multiprocessing"))
alias("torch.multiprocessing", "multiprocessing")
