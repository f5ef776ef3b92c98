"""`torch.autograd`: grad modes, backward, `grad`, custom functions, checkpoints and gradient utilities."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from gradpath.autograd.backward import run_backward
from gradpath.autograd.derivatives import derivative
from gradpath.autograd.events import Backward, Clip
from gradpath.autograd.faults import PlainInput, UnusedInput
from gradpath.autograd.graph import Edge, Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import ALWAYS, NEVER, Guard, negate
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Class,
    Consumer,
    Descriptor,
    Dict,
    Function,
    Instance,
    List,
    Unknown,
    Value,
    boolean,
    sources_of,
)
from gradpath.interpreter.containers import dicts, lists
from gradpath.interpreter.evaluation import builtins, calls, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model, Native
from gradpath.models.registry import (
    alias,
    autograd_of,
    define,
    define_class,
    flag,
    function,
    methods,
    nothing,
    resolve_with,
)
from gradpath.models.tables import Behaviour
from gradpath.models.torch import operations, shapes
from gradpath.models.torch.operations import Call, operand

_MAX_DERIVATIVES = 16


class Mode(Model):
    """A context manager or decorator that sets some of the autograd state, such as `no_grad`."""

    def __init__(self, vm: Machine, **settings: Guard) -> None:
        self._settings = settings
        self._site = vm.site()
        self._outside: dict[str, Value] | None = None

    def enter(self, vm: Machine) -> None:
        autograd = autograd_of(vm)
        if self._outside is None:
            self._outside = {name: getattr(autograd, name) for name in (*self._settings, "mode_site")}
        for name, guard in self._settings.items():
            setattr(autograd, name, vm.logic.select(vm.path_condition, guard, getattr(autograd, name)))
        if self._settings.get("enabled", ALWAYS) != ALWAYS:
            autograd.mode_site = self._site

    def leave(self, vm: Machine) -> None:
        for name, value in (self._outside or {}).items():
            setattr(autograd_of(vm), name, value)
        self._outside = None

    def within(self, vm: Machine, body: Consumer) -> None:
        self.enter(vm)
        outside, self._outside = self._outside, None
        body(None)
        self._outside = outside
        self.leave(vm)

    def run(self, vm: Machine, action: Callable[[], Value]) -> Value:
        results = []
        self.within(vm, lambda _: results.append(action()))
        return results[0]

    def attribute(self, vm: Machine, name: str) -> Value:
        action = {"__enter__": self.enter, "__exit__": self.leave}.get(name)
        return ABSENT if action is None else Native(lambda vm, _: action(vm), whole=True)

    def call(self, vm: Machine, arguments: Arguments) -> Value:
        self.leave(vm)
        return Native(partial(self._call_decorated, arguments.get(0)), method=True, whole=True)

    def _call_decorated(self, decorated: Value, vm: Machine, arguments: Arguments) -> Value:
        result = self.run(vm, lambda: calls.call(vm, decorated, arguments))
        if type(result) is not iteration.Generator or type(decorated) is not Function or not calls.yields(decorated):
            return result

        def produce(consumer: Consumer) -> None:
            # PyTorch restores the caller's mode around each `yield`.
            outside = Mode(vm, **{name: getattr(autograd_of(vm), name) for name in self._settings})
            self.run(vm, lambda: result.produce(lambda value: outside.run(vm, lambda: consumer(value))))

        return iteration.Generator(produce)


def _mode(vm: Machine, arguments: Arguments, **settings: Guard) -> Value:
    mode = Mode(vm, **settings)
    return mode.call(vm, arguments) if type(arguments.get(0)) in (Function, Native) else mode


def no_grad(vm: Machine) -> Mode:
    return Mode(vm, enabled=NEVER)


@function("torch", "enable_grad")
def _enable_grad(vm: Machine, arguments: Arguments) -> Value:
    return _EnableGrad(vm).call(vm, arguments) if arguments.positional else _EnableGrad(vm)


class _EnableGrad(Mode):
    """Inference mode records no graph, whatever the grad mode."""

    def __init__(self, vm: Machine, wanted: Guard = ALWAYS) -> None:
        super().__init__(vm, enabled=wanted)
        self._wanted = wanted

    def enter(self, vm: Machine) -> None:
        self._settings["enabled"] = vm.logic.and_not(self._wanted, autograd_of(vm).inference)
        super().enter(vm)


class _Unchecked(Model):
    """Inside it, operations keep no tensors whose versions a backward would check."""

    def within(self, vm: Machine, body: Consumer) -> None:
        _unchecked(vm, lambda: body(None))


def _unchecked(vm: Machine, action: Callable[[], Value]) -> Value:
    autograd = autograd_of(vm)
    before, autograd.recomputes = autograd.recomputes, True
    result = action()
    autograd.recomputes = before
    return result


@function("torch", "set_grad_enabled", whole=True)
def _set_grad_enabled(vm: Machine, arguments: Arguments) -> Value:
    mode = _EnableGrad(vm, flag(vm, arguments, 0, "mode"))
    mode.enter(vm)
    return mode


@function("torch", "inference_mode", whole=True)
def _inference_mode(vm: Machine, arguments: Arguments) -> Value:
    wanted = flag(vm, arguments, 0, "mode", True)
    return _mode(vm, arguments, enabled=negate(wanted), inference=wanted)


def _flatten(vm: Machine, value: Value) -> list[Value]:
    """The tensors of an argument that is one tensor or any iterable of them."""
    if isinstance(value, Tensor) or type(value) is Unknown:
        return [value]
    if type(value) is Dict:
        return [element for _, _, element in dicts.entries(vm, value)]
    return iteration.collect(vm, value).entries


def leaves_in(vm: Machine, value: Value) -> list[tuple[Guard, Leaf]]:
    tensors = operand(autograd_of(vm), List(vm, _flatten(vm, value)))
    return [(guard, tensor.node.leaf) for guard, tensor in tensors if tensor.node.leaf is not None]


def _differentiate(
    vm: Machine, arguments: Arguments, roots: Value, wanted: Value, offset: int, functional: bool
) -> tuple[Backward, Guard, list[Value], operations.Operand]:
    autograd = autograd_of(vm)
    creates = flag(vm, arguments, offset + 1, "create_graph")
    retain = arguments.get(offset, "retain_graph", arguments.get(None, "retain_variables"))
    retains = operators.truth(vm, vm.each(retain, lambda value: boolean(creates) if value is None else value))
    if arguments.open and "retain_graph" not in arguments.keywords:
        retains = ALWAYS
    inputs = [] if wanted is None else _flatten(vm, wanted)
    found = operand(autograd, List(vm, inputs))
    seen = all(tensor.node.op != "unknown" for _, tensor in found)
    starts = operand(autograd, List(vm, _flatten(vm, roots)))
    if not starts and type(roots) is Unknown:
        starts = operand(autograd, Unknown(roots.label))
    targets = [tensor.node for _, tensor in found] if wanted is not None and seen else None
    event = run_backward(
        autograd, starts, retains, targets, creates_graph=bool(creates), functional=functional, provable=seen
    )
    if creates and not functional:
        autograd.graph_gradients |= LeafSet.of(event.reached)
    return event, creates, inputs, starts


@function("torch.autograd", "backward", whole=True)
def backward(vm: Machine, arguments: Arguments) -> None:
    _differentiate(vm, arguments, arguments.get(0, "tensors"), arguments.get(4, "inputs"), 2, functional=False)


@function("torch.autograd", "grad", whole=True)
def _grad(vm: Machine, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    wanted = arguments.get(1, "inputs")
    event, creates, inputs, roots = _differentiate(
        vm, arguments, arguments.get(0, "outputs"), wanted, 3, functional=True
    )
    _check_inputs(vm, event, inputs, arguments)
    node = autograd.node(
        "autograd.grad", [edge for guard, root in roots for edge in autograd.edges(root, creates, 0, guard)]
    )
    node.soft, node.frees = True, creates
    node.opaque = next((root.node.opaque for _, root in roots if root.node.opaque and creates), "")

    def result(value: Value) -> Value:
        is_known = creates and isinstance(value, Tensor) and not value.arms and len(inputs) <= _MAX_DERIVATIVES
        certain = derivative(autograd, event, value.node, node.attached) if is_known else None
        output = autograd.node("output", [Edge(each, ALWAYS, node.attached, 0) for each in (node, certain) if each])
        output.opaque = node.opaque
        return autograd.tensor(output, shapes.of_data(vm, value), getattr(value, "dtype", None))

    if type(wanted) is Unknown:
        return Unknown(wanted.label, sources=(node,))
    return List(vm, [lists.restrict(vm, result(value), guard) for guard, value in lists.present(inputs)], "tuple")


def _check_inputs(vm: Machine, event: Backward, inputs: list[Value], arguments: Arguments) -> None:
    """`autograd.grad` refuses an input that needs no gradient, and inputs that the outputs do not depend on."""
    autograd, logic = autograd_of(vm), vm.logic
    found = operand(autograd, List(vm, inputs))
    if not found or not all(root.attached for root in event.roots) or any(node.opaque for node in event.nodes):
        return
    # One of many outputs is made anew at each read, and so forgets a `requires_grad_()`.
    if any(node.opaque or node.soft or node.escaped or node.op == "output" for node in (t.node for _, t in found)):
        return
    if plain := next((pair for pair in found if logic.and_not(pair[0], autograd.requires(pair[1]))), None):
        where = logic.and_(logic.and_not(plain[0], autograd.requires(plain[1])), plain[1].node.guard)
        autograd.fault(PlainInput(), plain[1].node, where, event)
        return
    is_strict = not (
        arguments.open or flag(vm, arguments, 6, "allow_unused") or flag(vm, arguments, 8, "materialize_grads")
    )
    wanted = LeafSet.of(tensor.node.leaf for _, tensor in found)
    are_leaves = all(tensor.node.leaf and not tensor.node.leaf.presumed for _, tensor in found)
    # A loss that was computed from the inputs, but not through a graph, has lost them at a cut.
    influenced = [root for root in event.roots if root.influence & wanted]
    if is_strict and are_leaves and influenced and not any(root.reach & wanted for root in event.roots):
        autograd.fault(UnusedInput(wanted), influenced[0], influenced[0].guard, event)


def _rewrap(vm: Machine, value: Value, change: Callable[[Tensor], Value]) -> Value:
    if type(value) is List:
        return lists.like(vm, value, [_rewrap(vm, entry, change) for entry in value.entries])
    return vm.each(value, lambda arm: change(arm) if isinstance(arm, Tensor) else arm)


def _apply_function(vm: Machine, arguments: Arguments) -> Value:
    """`Function.apply`: `forward` runs without grad, and one node stands for it."""
    autograd = autograd_of(vm)
    cls, inputs = arguments.get(0), arguments.positional[1:]
    saved: list[Value] = []
    context = Instance(vm, Class("torch.autograd.function.FunctionCtx", attrs=methods(_CONTEXT_METHODS)))
    context.state = saved
    separate = cls.find("setup_context") is not ABSENT

    def forward() -> Value:
        result = calls.call_method(vm, cls, "forward", *([] if separate else [context]), *inputs)
        if separate:
            calls.call_method(vm, cls, "setup_context", context, lists.make_tuple(vm, inputs), result)
        return result

    result = no_grad(vm).run(vm, forward)
    method = getattr(cls.find("backward"), "function", cls.find("backward"))
    reads = type(method) is Function and any(
        getattr(node, "attr", "") == "saved_tensors" for node in ast.walk(method.node)
    )
    flows = tuple(range(len(inputs)))
    operands = [operand(autograd, value, depth=0) for value in inputs]
    behaviour = Behaviour(outputs=2, attached=(True,), flows=flows, frees=reads and bool(saved))
    call = Call(autograd, f"{cls.name}.apply", operands, lambda _: behaviour)
    outputs: dict[int, Tensor] = {}

    def output(tensor: Tensor) -> Tensor:
        if tensor.dtype in ("int", "bool") or id(tensor) in context.attrs.get("constant", ()):
            return tensor
        return outputs.setdefault(id(tensor), call.output(0, tensor.shape))

    if type(result) is Unknown:
        result = operations.unknown_tensor(autograd, result)
    result = _rewrap(vm, result, output)
    for value in saved if reads else ():
        if isinstance(value, Tensor):
            autograd.save(call.node, outputs.get(id(value), value), call.node.attached)
    return result


_CONTEXT_METHODS: dict[str, Callable[[Machine, Arguments], Value]] = {
    "save_for_backward": lambda vm, given: given.get(0).state.extend(given.positional[1:]),
    "mark_non_differentiable": lambda vm, given: given.get(0).attrs.update(constant=tuple(map(id, given.positional))),
    "mark_dirty": nothing,
    "set_materialize_grads": nothing,
}


@function("torch.utils.checkpoint", "checkpoint", whole=True)
def _checkpoint(vm: Machine, arguments: Arguments) -> Value:
    """The function runs again during backward, so only its inputs are saved."""
    autograd = autograd_of(vm)
    keywords = {
        key: value for key, value in arguments.keywords.items() if key not in ("use_reentrant", "preserve_rng_state")
    }
    inputs = [pair for value in arguments.positional[1:] for pair in operand(autograd, value, depth=0)]
    reentrant = arguments.get(None, "use_reentrant")
    # The re-entrant kind is one custom function, which has a graph only if a tensor argument requires grad.
    connected = NEVER if reentrant is None else negate(operators.truth(vm, reentrant))
    for guard, tensor in inputs:
        connected = vm.logic.or_(
            connected, ALWAYS if tensor.node.opaque else vm.logic.and_(guard, autograd.requires(tensor))
        )
    run = partial(calls.call, vm, arguments.get(0), Arguments(arguments.positional[1:], keywords))
    result = Mode(vm, enabled=vm.logic.and_(autograd.enabled, connected)).run(vm, partial(_unchecked, vm, run))

    def output(tensor: Tensor) -> Tensor:
        node = autograd.derived("checkpoint", tensor, True)
        if reentrant is not False:
            node.frees = node.attached
            for guard, source in inputs:
                autograd.save(node, source, vm.logic.and_(guard, node.attached))
        return autograd.tensor(node, tensor.shape, tensor.dtype)

    return _rewrap(vm, result, output)


@function("torch.utils.checkpoint", "checkpoint_sequential", whole=True)
def _checkpoint_sequential(vm: Machine, arguments: Arguments) -> Value:
    def apply(value: Value, layer: Value) -> Value:
        return calls.call(vm, layer, Arguments([value]))

    return _unchecked(vm, lambda: builtins.fold(vm, arguments.get(0, "functions"), arguments.get(2, "input"), apply))


@function("torch.nn.utils", "clip_grad_norm_ clip_grad_norm clip_grad_value_", whole=True)
def clip(vm: Machine, arguments: Arguments) -> Value:
    autograd = autograd_of(vm)
    norm = autograd.constant((), "float", "gradient_norm")
    given, limit = arguments.get(0, "parameters"), arguments.get(1, "max_norm", arguments.get(None, "clip_value"))
    leaves = tuple(leaf for _, leaf in leaves_in(vm, given))
    used_up = autograd.generators.get(given) if type(given) is List and given in autograd.used_up else None
    autograd.log(Clip, leaves=leaves, limit=limit, used_up=used_up)
    return norm


@function("torch.nn.utils", "parameters_to_vector", whole=True)
def _to_vector(vm: Machine, arguments: Arguments) -> Value:
    vector = operations.apply(vm, "cat", Arguments([iteration.collect(vm, arguments.get(0, "parameters"))]))
    vector.shape = (None,)
    return vector


@function("torch.nn.utils", "vector_to_parameters", whole=True)
def _from_vector(vm: Machine, arguments: Arguments) -> None:
    for _, leaf in leaves_in(vm, arguments.get(1, "parameters")):
        leaf.tensor.set_attribute(vm, "data", arguments.get(0, "vec"))


def _initialise(name: str, vm: Machine, arguments: Arguments) -> Value:
    tensor = arguments.get(0, "tensor")
    if isinstance(tensor, Tensor):
        is_zero = name == "zeros_" or (name == "constant_" and arguments.get(1, "val") == 0)
        op = "zero_" if is_zero and tensor.storage.gradient_of else "init"
        operations.in_place(vm, tensor, lambda real: autograd_of(vm).bump(real, op))
    return tensor


def for_each_tensor(name: str, vm: Machine, arguments: Arguments) -> Value:
    """`torch._foreach_NAME`: the operation on each position of some lists."""
    columns = [iteration.parts(vm, value) for value in arguments.positional if type(value) is List]

    def one(row: Value, consumer: Consumer) -> None:
        cells = iter(row.entries)
        given = [next(cells) if type(value) is List else value for value in arguments.positional]
        consumer(operations.apply(vm, name, arguments.replace(given)))

    if not columns:
        return Unknown(sources=sources_of(arguments.positional))
    return iteration.collect(vm, iteration.mapped(vm, iteration.Stream(iteration.zipped(vm, columns)), one))


define("torch", "no_grad", lambda vm, given: _mode(vm, given, enabled=NEVER), whole=True)
define("torch", "is_grad_enabled", lambda vm, given: boolean(vm.restrict(autograd_of(vm).enabled)))
define("torch", "is_inference_mode_enabled", lambda vm, given: boolean(vm.restrict(autograd_of(vm).inference)))
for _module in ("torch", "torch.amp"):
    define(_module, "autocast", lambda vm, given: Mode(vm, autocast=flag(vm, given, 2, "enabled", True)), whole=True)
for _module in ("torch.cuda.amp", "torch.cpu.amp"):
    define(_module, "autocast", lambda vm, given: Mode(vm, autocast=flag(vm, given, 0, "enabled", True)), whole=True)
define("torch.autograd", "detect_anomaly set_detect_anomaly", lambda vm, given: Mode(vm))
# Hooks that pack saved tensors turn off the version check.
define(
    "torch.autograd.graph",
    "save_on_cpu saved_tensors_hooks allow_mutation_on_saved_tensors",
    lambda vm, given: _Unchecked(),
)
define_class("torch.autograd.Function", apply=Descriptor("classmethod", Native(_apply_function, whole=True)))
resolve_with(
    "torch.nn.init",
    lambda name, _: Native(builtins.reads if name.startswith(("calc", "_calc")) else partial(_initialise, name)),
)
alias("torch._C._set_grad_enabled", "torch.set_grad_enabled")
