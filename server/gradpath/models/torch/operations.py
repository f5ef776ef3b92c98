"""Applies a row of the operation table to the arguments of a call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import Axes
from gradpath.domain.guards import ALWAYS, NEVER, is_open, negate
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
)
from gradpath.interpreter.containers import lists
from gradpath.models import api, shapes, tables
from gradpath.models.api import Machine, autograd_of, flag
from gradpath.models.dtypes import untold
from gradpath.models.operands import Operand, in_place, operand, unknown_tensor
from gradpath.models.tables import Behaviour
from gradpath.models.torch import constancy, readings
from gradpath.models.torch.call import Call

_OPTIONS = frozenset({"dim", "axis", "keepdim", "device", "dtype", "reduction", "size", "shape", "generator", "p"})
_QUESTIONS = frozenset({"any", "all", "sum", "mean", "max", "min", *(f"__{name}__" for name in api.MIRRORED)})
_ZEROED_BY_ZERO = frozenset({"mul_", "__imul__", "fill_"})
_AFTERWARDS = frozenset({"inplace", "out", "requires_grad"})
_RESHAPING_IN_PLACE = frozenset({"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "as_strided_"})
_ITERABLES = (api.Generator, api.Stream, Instance)
_ABOUT_TYPES = frozenset({"element_size", "stride", "is_contiguous"})
_ATTACHED = {"t": "g", "T": "G"}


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
        return _with_options(vm, name, arguments)
    operation = tables.operation(name)
    if operation is None:
        return ABSENT
    autograd = autograd_of(vm)
    values = arguments.values()
    keywords = tuple(arguments.keywords)
    if values and type(values[0]) in (*_ITERABLES, Choice):
        values[0] = vm.each(values[0], lambda arm: api.collect(vm, arm) if type(arm) in _ITERABLES else arm)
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
            _refuse_empty(vm, value)
        elif kinds[position] == "T" and not any(isinstance(entry, Tensor) for entry in vm.contents(value)):
            kinds[position], operands[position] = "s", ()

    def lookup(needs: tuple[bool, ...]) -> Behaviour:
        letters = (_ATTACHED.get(kind, kind) if need else kind for kind, need in zip(kinds, needs, strict=True))
        return operation.behaviour(tuple(letters), keywords)

    target = values[0] if values else None
    has_constant = any(type(value) in (int, float) for value in values)
    alias = operation.behaviour(tuple(kinds), keywords).alias
    if alias == "self":
        if not isinstance(target, Tensor):
            vm.escape(List(vm, values))
            return target

        if target.storage.gradient_of and name in _ZEROED_BY_ZERO and values[1:] == [0]:
            return apply(vm, "zero_", Arguments([target]))

        def write(real: Tensor) -> None:
            typed = shapes.infer(vm, name, arguments.replace([real, *arguments.positional[1:]]))
            call = Call(autograd, name, [((ALWAYS, real),), *operands[1:]], lookup)
            call.node.arguments = arguments
            call.node.has_constant = has_constant
            if name in _RESHAPING_IN_PLACE:
                shapes.retype(vm, real, real.type._replace(axes=typed.result().axes))
            call.overwrite(real).node.type = call.node.type = real.type

        return in_place(vm, target, write)
    if isinstance(target, Tensor) and len(operands[0]) > 1 and alias == "view":
        rest = arguments.positional[1:]
        return vm.each(Choice(list(operands[0])), lambda real: apply(vm, name, arguments.replace([real, *rest])))
    if arguments.positional and target is not arguments.positional[0]:
        arguments = arguments.replace([target, *arguments.positional[1:]])
    typed = shapes.infer(vm, name, arguments)
    call = Call(autograd, name, operands, lookup)
    call.node.arguments = arguments
    call.node.has_constant = has_constant
    result = _results(vm, call, typed.noted_on(call.node), partial(_count, vm, name, arguments))
    if name in _QUESTIONS and CONSTANTS.issuperset(map(type, values[1:])):
        readings.note_question(result, target, (name, keywords, *values[1:]))
    return result


def _refuse_empty(vm: Machine, tensors: List) -> None:
    """Joining an empty list raises, so nothing that follows on those paths is reported."""
    empty = NEVER if tensors.is_exact else negate(vm.restrict(lists.occupied(vm, tensors)))
    if is_open(empty):
        vm.history.aborted.append(vm.logic.and_(vm.path_condition, empty))


def _joins(name: str) -> bool:
    return name.endswith(("cat", "stack", "concatenate"))


def _with_options(vm: Machine, name: str, arguments: Arguments) -> Value:
    """A call with keywords that the table does not know, because they say what becomes of the result."""
    inplace, destination = flag(vm, arguments, None, "inplace"), arguments.get(None, "out")
    rest = Arguments(arguments.positional, {k: v for k, v in arguments.keywords.items() if k not in _AFTERWARDS})
    result = apply(vm, f"{name}_" if inplace == ALWAYS and tables.operation(f"{name}_") else name, rest)
    if isinstance(result, Tensor):
        require_grad_if_asked(vm, result, arguments)
    return write_out(vm, result, destination)


def write_out(vm: Machine, result: Value, destination: Value) -> Value:
    """`out=`, which resizes the destination."""
    if not isinstance(destination, Tensor):
        return result
    resize(vm, destination, result.type.axes if isinstance(result, Tensor) else None)
    return apply(vm, "copy_", Arguments([destination, result]))


def resize(vm: Machine, tensor: Tensor, axes: Axes | None) -> Tensor:
    return in_place(vm, tensor, lambda real: shapes.retype(vm, real, real.type._replace(axes=axes)))


def require_grad_if_asked(vm: Machine, result: Tensor, arguments: Arguments) -> bool:
    wanted = flag(vm, arguments, None, "requires_grad")
    if wanted:
        autograd_of(vm).set_requires_grad(result, wanted)
    return bool(wanted)


def reshaped(result: Value, axes: Axes | None) -> Value:
    """The result of an operation, whose shape its caller knows better."""
    if isinstance(result, Tensor):
        result.type = result.node.type = result.type._replace(axes=axes)
    return result


def _count(vm: Machine, name: str, arguments: Arguments) -> Number:
    """How many tensors an operation such as `chunk` gives."""
    how = arguments.get(1, "chunks", arguments.get(None, "split_size_or_sections"))
    if name.startswith("split") and type(how) is List:
        return api.length(vm, how)
    if name in ("broadcast_tensors", "meshgrid"):
        return len(arguments.positional) if len(arguments.positional) > 1 else vm.numbers.symbol(1)
    shape, dim = shapes.of_data(vm, arguments.get(0)).shape, arguments.get(1 if name == "unbind" else 2, "dim", 0)
    size = shape[dim] if shape and type(dim) is int and -len(shape) <= dim < len(shape) else None
    if size is not None and name == "unbind":
        return size
    if name == "chunk" and isinstance(how, int):
        return -(-size // -(-size // how)) if isinstance(size, int) and size > 0 and how > 0 else how
    if isinstance(size, int) and name == "split" and isinstance(how, int) and how > 0:
        return -(-size // how)
    return vm.numbers.symbol(1)


def _results(vm: Machine, call: Call, typed: shapes.Typed, count: Callable[[], Number]) -> Value:
    behaviour = call.behaviour
    if behaviour.outputs == 1:
        return call.output(0, typed.result())
    if behaviour.outputs == 0:
        if call.node.op in _ABOUT_TYPES:
            return untold()
        return Unknown(basis=constancy.basis_of(vm, call.node), is_plain=True, sources=(call.node,))
    size = behaviour.outputs if behaviour.outputs > 0 else count()
    if not isinstance(size, int) or size > 12:
        typical = shapes.typical(vm, typed.results)
        return api.Stream([Part(ALWAYS, size, lambda _: call.output(0, typical))], "builtins.tuple")
    entries = [call.output(index, typed.result(index)) for index in range(size)]
    if behaviour.fields:
        return api.make_named_tuple(vm, _result_class(vm, behaviour.fields), Arguments(entries))
    return api.make_tuple(vm, entries)


@api.per_run
def _result_class(vm: Machine, fields: tuple[str, ...]) -> Class:
    cls = Class("torch.return_types")
    cls.fields = fields
    return cls
