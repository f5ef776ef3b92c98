"""Applies a row of the operation table: makes the node, saves what PyTorch saves, and builds the results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

from gradpath.autograd.engine import Autograd
from gradpath.autograd.graph import Edge, Node, Shape, Tensor
from gradpath.domain.guards import ALWAYS, NEVER, Guard, is_open, literal
from gradpath.domain.integers import Number
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Choice,
    Class,
    Instance,
    List,
    Part,
    Unknown,
    Value,
    datum,
)
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import classes, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.models import tables
from gradpath.models.registry import autograd_of, flag
from gradpath.models.tables import Behaviour
from gradpath.models.torch import shapes

Operand = Sequence[tuple[Guard, Tensor]]
"""The real tensors in one argument, each with where it is there."""
Lookup = Callable[[tuple[bool, ...]], Behaviour]
"""The behaviour, given whether each operand requires grad."""

_MAX_UNCERTAIN = 3
_OPTIONS = frozenset({"dim", "axis", "keepdim", "device", "dtype", "reduction", "size", "shape", "generator", "p"})
_KEEPS_LAYOUT = frozenset({"view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "unflatten", "Flatten"})
_CAST_BY_AUTOCAST = ("linear", "conv", "mm", "matmul", "lstm", "gru", "rnn", "attention", "transformer", "loss")
_QUESTIONS = frozenset({"any", "all", "sum", "mean", "max", "min", *(f"__{name}__" for name in operators.MIRRORED)})
_ZEROED_BY_ZERO = frozenset({"mul_", "__imul__", "fill_"})
_AFTERWARDS = frozenset({"inplace", "out", "requires_grad"})
_ATTACHED = {"t": "g", "T": "G"}
_FLOATS = ("double", "float", "half")


def unknown_tensor(autograd: Autograd, value: Unknown) -> Tensor:
    """An unknown that the program uses as a tensor. Unless it is plain data, it may carry the graph of its sources."""
    tensor: Tensor | None = value.proxy
    if tensor is None:
        edges = [Edge(source, ALWAYS, NEVER, 0) for source in value.sources]
        node = autograd.node("unknown", edges)
        if not value.is_plain:
            node.opaque, node.soft = value.label or "it comes from code that cannot be seen", True
            for source in value.sources:
                autograd.escaped_reach |= source.reach
        node.guard = ALWAYS
        tensor = value.proxy = autograd.tensor(node)
        tensor.storage.inference, tensor.dense, tensor.device = NEVER, False, None
    return tensor


def operand(autograd: Autograd, value: Value, guard: Guard = ALWAYS, depth: int = 2) -> Operand:
    """The tensors in an argument, which may be a list of them."""
    kind = type(value)
    if isinstance(value, Tensor):
        found = autograd.variants(value)
    elif kind is Unknown:
        found = ((ALWAYS, unknown_tensor(autograd, value)),) if not value.is_plain or value.sources else ()
    elif kind is Choice:
        found = [pair for inner, arm in value.arms for pair in operand(autograd, arm, inner, depth)]
    elif kind is List and depth:
        entries = lists.present(lists.live(autograd.vm, value))
        found = [pair for inner, entry in entries for pair in operand(autograd, entry, inner, depth - 1)]
    else:
        return ()
    if guard == ALWAYS:
        return found
    and_, restrict = autograd.vm.logic.and_, autograd.vm.restrict
    return [(here, tensor) for inner, tensor in found if (here := restrict(and_(guard, inner)))]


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
        guard = NEVER
        for present, tensor in tensors:
            guard = logic.or_(guard, logic.and_(present, autograd.requires(tensor)))
        return autograd.vm.restrict(guard)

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
                guard = and_(and_(enabled, present), autograd.requires(tensor)) if flows else NEVER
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
        for outcomes in product((0, 1), repeat=len(uncertain)):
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
        cast = (
            autograd.autocast
            if autograd.autocast and any(part in self._name.lower() for part in _CAST_BY_AUTOCAST)
            else NEVER
        )
        for guard, behaviour in self._cases:
            if behaviour.frees:
                node.frees = logic.or_(node.frees, guard)
            positions = behaviour.saves
            if behaviour.saves_state and self._state:
                own = [self._arguments + i for i, name in enumerate(self._state) if name in behaviour.saves_state]
                positions = (*positions, *own)
            for position in positions:
                for present, tensor in self._operands[position] if position < len(self._operands) else ():
                    autograd.save(node, tensor, logic.and_not(logic.and_(guard, present), cast))

    def save_output(self, index: int, tensor: Tensor) -> None:
        for guard, behaviour in self._cases:
            if index in behaviour.saves_outputs:
                self._autograd.save(self.node, tensor, self._autograd.vm.logic.and_not(guard, self._autograd.autocast))

    def output(self, index: int, shape: Shape) -> Tensor:
        """The result at `index`, as a new tensor or a view. An in-place operation calls `overwrite` instead."""
        autograd, behaviour = self._autograd, self.behaviour
        node = self.node
        column = min(index, len(behaviour.attached) - 1)
        if behaviour.outputs != 1:
            flows = behaviour.attached[column] or not any(behaviour.attached)
            node = autograd.node("output", [Edge(node, ALWAYS, node.attached if flows else NEVER, index)])
            floating = behaviour.dtype[min(column, len(behaviour.dtype) - 1)] not in ("int", "bool")
            node.site, node.guard = self.node.site, self.node.guard
            node.opaque, node.cut = self.node.opaque if floating else "", self.node.cut
        first = self._operands[0] if self._operands else ()
        if behaviour.alias != "fresh" and len(first) == 1:
            source = first[0][1]
            if behaviour.alias == "view" or (source.dense and self._name in _KEEPS_LAYOUT):
                tensor = autograd.view(node, source, shape)
                tensor.dense = source.dense and self._name in _KEEPS_LAYOUT
                return tensor
        tensor = autograd.tensor(node, shape, behaviour.dtype[min(column, len(behaviour.dtype) - 1)])
        self._inherit(tensor)
        self.save_output(index, tensor)
        return tensor

    def _inherit(self, result: Tensor) -> None:
        dtypes = set()
        for tensors in self._operands:
            for _, tensor in tensors:
                dtypes.add(tensor.dtype)
                if tensor.device != "cpu" and result.device in ("cpu", None):
                    result.device = tensor.device
                if not tensor.dense and self.behaviour.shape != "other":
                    result.dense = False
        if result.dtype in ("same", "float"):
            floating = next((dtype for dtype in _FLOATS if dtype in dtypes), None)
            if self._autograd.autocast or (None in dtypes and not self._state):
                result.dtype = None
            else:
                result.dtype = floating or ("float" if result.dtype == "float" else None)

    def overwrite(self, target: Tensor) -> Tensor:
        self._autograd.overwrite(target, self.node)
        self.save_output(0, target)
        return target


def in_place(vm: Machine, target: Tensor, action: Callable[[Tensor], Value]) -> Tensor:
    """Run an in-place operation on each real tensor that `target` can be."""
    for guard, real in autograd_of(vm).variants(target):
        vm.under(guard, partial(action, real))
    return target


def _kind(value: Value, tensors: Operand) -> str:
    if not tensors:
        return "n" if value is None else "s"
    return "T" if type(value) is List else "t"


def _takes_tensor(operation: tables.Operation, kinds: list[str], keywords: tuple[str, ...], position: int) -> bool:
    """Whether an unknown argument is more likely a tensor than an option such as `dim`."""
    keyword = position - len(kinds) + len(keywords)
    if keyword >= 0 and keywords[keyword] in _OPTIONS:
        return False
    behaviour = operation.behaviour((*kinds[:position], "g", *kinds[position + 1 :]), keywords)
    return position in behaviour.flows and behaviour.alias in ("fresh", "self")


def apply(vm: Machine, name: str, arguments: Arguments) -> Value:
    """Call an operation of the table. For a method, the tensor is the first argument."""
    if not _AFTERWARDS.isdisjoint(arguments.keywords):
        return _with_destination(vm, name, arguments)
    operation = tables.operation(name)
    if operation is None:
        return ABSENT
    autograd = autograd_of(vm)
    values = arguments.values()
    keywords = tuple(arguments.keywords)
    if values and type(values[0]) in (iteration.Generator, iteration.Stream, Instance):
        values[0] = iteration.collect(vm, values[0])
    operands = [() if type(value) in CONSTANTS else operand(autograd, value) for value in values]
    kinds = [_kind(value, tensors) for value, tensors in zip(values, operands, strict=True)]
    for position, value in enumerate(values):
        if type(value) is Unknown and not position:
            operands[0] = ((ALWAYS, unknown_tensor(autograd, value)),)
            kinds[0] = "T" if _joins(name) else "t"
        elif type(value) is Unknown and operands[position]:
            if value.is_plain or not _takes_tensor(operation, kinds, keywords, position):
                kinds[position] = "s"
                operands[position] = operands[position] if value.is_plain else ()
        elif type(value) is List and not position and _joins(name):
            kinds[0] = "T"
        elif kinds[position] == "T" and not any(isinstance(entry, Tensor) for entry in vm.contents(value)):
            kinds[position], operands[position] = "s", ()

    def lookup(needs: tuple[bool, ...]) -> Behaviour:
        letters = (_ATTACHED.get(kind, kind) if need else kind for kind, need in zip(kinds, needs, strict=True))
        return operation.behaviour(tuple(letters), keywords)

    target = values[0] if values else None
    if lookup((False,) * len(kinds)).alias == "self":
        if not isinstance(target, Tensor):
            vm.escape(List(vm, values))
            return target

        if target.storage.gradient_of and name in _ZEROED_BY_ZERO and values[1:] == [0]:
            return apply(vm, "zero_", Arguments([target]))

        def write(real: Tensor) -> None:
            Call(autograd, name, [((ALWAYS, real),), *operands[1:]], lookup).overwrite(real)
            if name in ("squeeze_", "unsqueeze_", "t_", "transpose_", "resize_"):
                real.shape = None

        return in_place(vm, target, write)
    if isinstance(target, Tensor) and len(operands[0]) > 1 and lookup((False,) * len(kinds)).alias == "view":
        rest = arguments.positional[1:]
        return vm.each(Choice(list(operands[0])), lambda real: apply(vm, name, arguments.replace([real, *rest])))
    call = Call(autograd, name, operands, lookup)
    shape = _shape(vm, name, call.behaviour, arguments, values)
    result = results(vm, call, shape, partial(_count, vm, name, arguments))
    if name in _QUESTIONS and CONSTANTS.issuperset(map(type, values[1:])):
        note_question(result, target, (name, keywords, *values[1:]))
    return result


def note_question(answer: Value, subject: Value, question: object) -> None:
    """Say how a tensor with no graph was read off another, so that a test of it goes the same way each time."""
    if isinstance(answer, Tensor) and isinstance(subject, Tensor) and not answer.node.attached:
        answer.memo = answer.memo or {}
        answer.memo["question"] = (len(answer.storage.writes), (identity(subject), question))


def identity(tensor: Tensor) -> object:
    """A key that is equal for tensors which are known to hold the same values."""
    version = len(tensor.storage.writes)
    asked = tensor.memo.get("question") if tensor.memo else None
    return asked[1] if asked and asked[0] == version else (tensor, version)


def _joins(name: str) -> bool:
    return name.endswith(("cat", "stack", "concatenate"))


def _with_destination(vm: Machine, name: str, arguments: Arguments) -> Value:
    inplace, destination = flag(vm, arguments, None, "inplace"), arguments.get(None, "out")
    rest = Arguments(arguments.positional, {k: v for k, v in arguments.keywords.items() if k not in _AFTERWARDS})
    result = apply(vm, f"{name}_" if inplace == ALWAYS and tables.operation(f"{name}_") else name, rest)
    if isinstance(result, Tensor) and (wanted := flag(vm, arguments, None, "requires_grad")):
        autograd_of(vm).set_requires_grad(result, wanted)
    return apply(vm, "copy_", Arguments([destination, result])) if isinstance(destination, Tensor) else result


def _shape(vm: Machine, name: str, behaviour: Behaviour, arguments: Arguments, values: list[Value]) -> Shape:
    if behaviour.shape == "other":
        return shapes.of_result(vm, name.removeprefix("Tensor."), arguments)
    first = shapes.of_data(vm, values[0]) if values else None
    if behaviour.shape == "same":
        return first
    if behaviour.shape == "broadcast":
        return shapes.broadcast(
            shapes.of_data(vm, value) for value in values if value is not None and type(value) is not str
        )
    if "reduction" in arguments.keywords or "loss" in name or "entropy" in name:
        return (
            ()
            if arguments.get(None, "reduction", "mean") in ("mean", "sum") and len(arguments.positional) < 3
            else None
        )
    dim = arguments.get(1, "dim", arguments.get(None, "axis"))
    return shapes.reduced(first, dim, arguments.get(2, "keepdim", arguments.get(None, "keepdims", False)))


def _count(vm: Machine, name: str, arguments: Arguments) -> Number:
    """How many tensors an operation such as `chunk` gives."""
    how = arguments.get(1, "chunks", arguments.get(None, "split_size_or_sections"))
    if name == "chunk" and isinstance(how, int):
        return how
    if name.startswith("split") and type(how) is List:
        return lists.length(vm, how)
    if name in ("broadcast_tensors", "meshgrid"):
        return len(arguments.positional) if len(arguments.positional) > 1 else vm.numbers.symbol(1)
    shape, dim = shapes.of_data(vm, arguments.get(0)), arguments.get(1 if name == "unbind" else 2, "dim", 0)
    size = shape[dim] if shape and type(dim) is int and -len(shape) <= dim < len(shape) else None
    if isinstance(size, int) and (name == "unbind" or (name == "split" and isinstance(how, int) and how > 0)):
        return size if name == "unbind" else -(-size // how)
    return vm.numbers.symbol(1)


def results(vm: Machine, call: Call, shape: Shape, count: Callable[[], Number]) -> Value:
    behaviour = call.behaviour
    if behaviour.outputs == 1:
        return call.output(0, shape)
    if behaviour.outputs == 0:
        return datum((call.node,))
    size = behaviour.outputs if behaviour.outputs > 0 else count()
    if not isinstance(size, int) or size > 12:
        return iteration.Stream([Part(ALWAYS, size, lambda _: call.output(0, shape))], "builtins.tuple")
    alike = behaviour.outputs < 0 or behaviour.fields
    entries = [call.output(index, shape if alike or not index else None) for index in range(size)]
    if behaviour.fields:
        return classes.make_named_tuple(vm, _result_class(vm, behaviour.fields), Arguments(entries))
    return lists.make_tuple(vm, entries)


def _result_class(vm: Machine, fields: tuple[str, ...]) -> Class:
    if ("fields", fields) not in vm.answers:
        cls = vm.answers["fields", fields] = Class("torch.return_types")
        cls.fields = fields
    found: Class = vm.answers["fields", fields]
    return found
