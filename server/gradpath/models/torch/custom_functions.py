"""Code that runs without a graph and is recorded as one node: `autograd.Function` and checkpoints."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import is_exact
from gradpath.domain.guards import ALWAYS, NEVER, negate
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Descriptor,
    Function,
    Guarded,
    Instance,
    List,
    Segment,
    Unknown,
    Value,
)
from gradpath.models import api
from gradpath.models.api import Machine, Native, autograd_of
from gradpath.models.operands import operand, unknown_tensor
from gradpath.models.tables import Behaviour
from gradpath.models.torch.call import Call
from gradpath.models.torch.containers import in_sequence
from gradpath.models.torch.modes import Mode, no_grad, unchecked

_CHECKPOINT_OPTIONS = frozenset(
    {"use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "early_stop"}
)


@dataclass
class _Context:
    """What `forward` has told its `ctx`."""

    saved: list[Value] = field(default_factory=list)
    non_differentiable: list[Value] = field(default_factory=list)

    def methods(self) -> dict[str, api.Method]:
        return {
            "save_for_backward": lambda vm, _, given: self.saved.extend(given.positional),
            "mark_non_differentiable": self._mark,
            "mark_dirty set_materialize_grads": api.nothing,
        }

    def _mark(self, vm: Machine, context: Instance, arguments: Arguments) -> None:
        self.non_differentiable = arguments.positional


def _rewrap(vm: Machine, value: Value, change: Callable[[Tensor], Value]) -> Value:
    if type(value) is List:
        entries = [
            each if isinstance(each, (Guarded, Segment)) else _rewrap(vm, each, change) for each in value.entries
        ]
        return api.list_like(vm, value, entries)
    return vm.each(value, lambda arm: change(arm) if isinstance(arm, Tensor) else arm)


def _reads_saved_tensors(cls: Class) -> bool:
    backward = cls.find("backward")
    function = backward.function if type(backward) is Descriptor else backward
    nodes = ast.walk(function.node) if type(function) is Function else ()
    return any(isinstance(node, ast.Attribute) and node.attr == "saved_tensors" for node in nodes)


def _apply_function(vm: Machine, arguments: Arguments) -> Value:
    """`Function.apply`: `forward` runs without grad, and one node stands for it."""
    autograd = autograd_of(vm)
    cls, inputs = arguments.get(0), arguments.positional[1:]
    if type(cls) is not Class:
        return Unknown()
    told = _Context()
    context = Instance(vm, api.make_class("torch.autograd.function.FunctionCtx", told.methods()))
    separate = cls.find("setup_context") is not ABSENT

    def forward() -> Value:
        result = api.call_method(vm, cls, "forward", *([] if separate else [context]), *inputs)
        if separate:
            api.call_method(vm, cls, "setup_context", context, api.make_tuple(vm, inputs), result)
        return result

    result = no_grad(vm).run(vm, forward)
    saved = told.saved if _reads_saved_tensors(cls) else []
    flows = tuple(range(len(inputs)))
    operands = [operand(autograd, value, depth=0) for value in inputs]
    behaviour = Behaviour(outputs=2, attached=(True,), flows=flows, frees=bool(saved))
    call = Call(autograd, f"{cls.name}.apply", operands, lambda _: behaviour)
    outputs: dict[int, Tensor] = {}

    def output(tensor: Tensor) -> Tensor:
        if is_exact(tensor.dtype) or any(tensor is each for each in told.non_differentiable):
            return tensor
        return outputs.setdefault(id(tensor), call.output(0, tensor.type))

    if type(result) is Unknown:
        result = unknown_tensor(autograd, result)
    result = _rewrap(vm, result, output)
    for value in saved:
        if isinstance(value, Tensor):
            autograd.save(call.node, outputs.get(id(value), value), call.node.attached)
    return result


@api.function("torch.utils.checkpoint", "checkpoint", whole=True)
def _checkpoint(vm: Machine, arguments: Arguments) -> Value:
    """The function runs again during backward, so only its inputs are saved."""
    autograd = autograd_of(vm)
    keywords = {key: value for key, value in arguments.keywords.items() if key not in _CHECKPOINT_OPTIONS}
    inputs = [pair for value in arguments.positional[1:] for pair in operand(autograd, value, depth=0)]
    reentrant = arguments.get(None, "use_reentrant")
    # The re-entrant kind is one custom function, which has a graph only if a tensor argument requires grad.
    connected = NEVER if reentrant is None else negate(api.truth(vm, reentrant))
    for guard, tensor in inputs:
        connected = vm.logic.or_(
            connected, ALWAYS if tensor.node.opaque else vm.logic.and_(guard, autograd.requires(tensor))
        )
    run = partial(api.call, vm, arguments.get(0), Arguments(arguments.positional[1:], keywords))
    first = len(autograd.nodes)
    enabled = vm.logic.and_(autograd.enabled, connected)
    result = Mode(vm, enabled=None if enabled == autograd.enabled else enabled).run(vm, partial(unchecked, vm, run))
    has_one_result = reentrant is False and isinstance(result, Tensor)
    saves_inside = vm.logic.any_of(node.frees for node in autograd.nodes[first:]) if has_one_result else NEVER

    def output(tensor: Tensor) -> Tensor:
        node = autograd.derived("checkpoint", tensor, True)
        node.is_reentrant = reentrant is True
        # The other kind reads its inputs back only if some operation inside asks for a saved tensor.
        needs_inputs = node.attached if reentrant is not False else vm.logic.and_(node.attached, saves_inside)
        node.frees = node.attached if reentrant is not False else NEVER
        for guard, source in inputs:
            autograd.save(node, source, vm.logic.and_(guard, needs_inputs))
        return autograd.tensor(node, tensor.type)

    return _rewrap(vm, result, output)


@api.function("torch.utils.checkpoint", "checkpoint_sequential", whole=True)
def _checkpoint_sequential(vm: Machine, arguments: Arguments) -> Value:
    """Each segment but the last is a checkpoint."""
    functions, count, value = arguments.get(0, "functions"), arguments.get(1, "segments"), arguments.get(2, "input")
    layers = api.collect(vm, functions)
    if not layers.is_exact or type(count) is not int or not 0 < count <= len(layers.entries):
        return unchecked(vm, partial(in_sequence, vm, layers, value))
    size, options = len(layers.entries) // count, {"use_reentrant": arguments.get(3, "use_reentrant")}
    for start in range(0, size * (count - 1), size):
        segment = Native(partial(_run_segment, List(vm, layers.entries[start : start + size])), whole=True)
        value = _checkpoint(vm, Arguments([segment, value], options))
    return in_sequence(vm, List(vm, layers.entries[size * (count - 1) :]), value)


def _run_segment(layers: List, vm: Machine, arguments: Arguments) -> Value:
    return in_sequence(vm, layers, arguments.get(0))


api.define_class("torch.autograd.Function", {}, apply=Descriptor("classmethod", Native(_apply_function, whole=True)))
api.alias("torch.autograd.function", "torch.autograd")
