"""Applies the shape table to the calls of a run, and logs what it refuses."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import CPU, UNKNOWN_TYPE, Axis, AxisKind, Crossing, TensorType, join_types
from gradpath.domain.guards import ALWAYS, NEVER, Guard, negate
from gradpath.domain.integers import Number
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import Arguments, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of
from gradpath.models.arguments import Names, describe
from gradpath.models.dtypes import defaults, dtype_of, has_gpu
from gradpath.models.shape_table import creation, table
from gradpath.models.shape_table.calls import Argument, Call, DTypeName, Refused
from gradpath.models.shape_table.sizes import Sizes

_RESIZING = frozenset({"cat", "concat", "concatenate", "vstack", "hstack", "append"})


class Typed(NamedTuple):
    """What the table says of one call."""

    results: Sequence[TensorType]
    along: Axis | None = None
    crossing: Crossing | None = None

    def result(self, index: int = 0) -> TensorType:
        return self.results[min(index, len(self.results) - 1)]

    def noted_on(self, node: Node) -> Typed:
        node.type, node.along, node.crossing = self.results[0], self.along, self.crossing
        return self


@api.per_run
def sizes_of(vm: Machine) -> Sizes:
    return Sizes(vm.numbers)


def make_call(vm: Machine, name: str, arguments: Arguments, extra: Mapping[str, Argument] | None = None) -> Call:
    positional = [describe(vm, value) for value in arguments.positional]
    keywords = {key: describe(vm, value) for key, value in arguments.keywords.items()}
    if type(wanted := arguments.keywords.get("dtype")) is str and dtype_of(wanted):
        keywords["dtype"] = DTypeName(dtype_of(wanted))
    keywords.update(extra or {})
    is_numpy, names = name.startswith("numpy."), Names(vm, arguments)
    return Call(name, positional, keywords, sizes_of(vm), vm.site(), is_numpy, defaults(vm).dtype, names)


def infer(vm: Machine, name: str, arguments: Arguments) -> Typed:
    """The types of a call's results. If the library would refuse it, that is logged and they are unknown."""
    return apply(vm, make_call(vm, name, arguments), is_seen=not arguments.open and arguments.entries is None)


def _undecided(call: Call) -> Typed:
    device = CPU if call.is_numpy else table.device_of(call, table.operands(call))
    return Typed([TensorType(None, None, device, call.is_numpy)])


def apply(vm: Machine, call: Call, is_seen: bool = True) -> Typed:
    """Unless `is_seen`, the call has arguments that we cannot see."""
    row = table.find(call.name)
    if row is None or not is_seen or Problem.SHAPE in _suspensions(vm):
        return _undecided(call)
    is_cast = vm.restrict(autograd_of(vm).autocast) != NEVER and not call.is_numpy
    try:
        results = table.infer(row, call)
    except Refused as refused:
        if not is_cast or refused.refusal.problem is not Problem.DTYPE:
            refuse(vm, refused.refusal)
        return _undecided(call)
    if not call.is_numpy and not row.mixes_devices and not _on_one_device(vm, table.operands(call)):
        results = [each._replace(device=UNKNOWN_TYPE.device) for each in results]
    if is_cast and not row.rearranges:
        results = [each._replace(dtype=each.dtype if each.dtype in ("bool", "int64") else None) for each in results]
    if call.name.rpartition(".")[2] in _RESIZING or call.name.endswith("__getitem__"):
        results = [_widened(vm, call, results[0])]
    return Typed(results, call.along, call.crossings[0] if call.crossings else None)


@api.per_run
def _suspensions(vm: Machine) -> list[Problem]:
    return []


@contextmanager
def unchecked(vm: Machine, problem: Problem = Problem.SHAPE) -> Iterator[None]:
    """For operations that the run applies to other operands than the program does.

    If it is their shapes that differ, the types of the results are unknown.
    """
    _suspensions(vm).append(problem)
    try:
        yield
    finally:
        _suspensions(vm).pop()


def refuse(vm: Machine, refusal: Refusal, guard: Guard = ALWAYS) -> None:
    if vm.restrict(guard) and refusal.problem not in _suspensions(vm):
        autograd = autograd_of(vm)
        autograd.fault(refusal, autograd.node("refused"), guard, assumption=_assumption(vm, refusal))


def _assumption(vm: Machine, refusal: Refusal) -> str:
    if refusal.problem is Problem.SHAPE and not refusal.assumption:
        for size in (axis.size for operand in refusal.operands for axis in operand.axes or ()):
            if isinstance(size, int) and (update := vm.history.overridable.get(size)):
                return f"`{update.user().text}` leaves the size {size} as it is"
    is_of_type = refusal.problem in (Problem.SHAPE, Problem.DTYPE)
    made = (axis.made for operand in refusal.operands for axis in operand.axes or ())
    if is_of_type and not refusal.assumption and not replaceable(vm).isdisjoint(made):
        return "the unseen code that was given the network leaves its layers as they are"
    return refusal.assumption


@api.per_run
def replaceable(vm: Machine) -> set[Site]:
    """Where axes came from layers that unseen code has had, and may have swapped for others."""
    return set()


def refuse_on_gpu(vm: Machine, guard: Guard, error: str, text: str, *operands: TensorType) -> bool:
    """Log a refusal that needs a GPU, and say whether it can happen."""
    guard = vm.restrict(guard if guard <= ALWAYS else vm.logic.and_(guard, has_gpu(vm)))
    if guard:
        refuse(vm, Refusal(Problem.DEVICE, error, text, operands), guard)
    return guard != NEVER


def _on_one_device(vm: Machine, operands: Sequence[TensorType]) -> bool:
    """A tensor with no axes may stay on the CPU, and so may one whose rank is unknown."""
    is_consistent = True
    for away in operands:
        if away.device.on_gpu:
            for home in operands:
                if home.axes and home.device.on_gpu not in (None, away.device.on_gpu) and not home.is_array:
                    apart = vm.logic.and_not(away.device.on_gpu, home.device.on_gpu)
                    text = "Expected all tensors to be on the same device"
                    is_consistent = is_consistent and not refuse_on_gpu(vm, apart, "RuntimeError", text, home, away)
    return is_consistent


def _widened(vm: Machine, call: Call, result: TensorType) -> TensorType:
    """A loop may skip passes, so a size that each pass changes, as in `x = cat([x, y])`, cannot be counted."""
    if not result.axes:
        return result
    is_join = not call.name.endswith("__getitem__")
    own = [each for each in result.axes if each.made is call.site and isinstance(each.size, int)]
    if not own:
        return result
    earlier = (axis.made for operand in table.operands(call) for axis in operand.axes or ())
    grows = any(site is not None and site.node is vm.node for site in earlier)
    if is_join and not grows and own[0].kind is not AxisKind.FEATURES:
        grows = vm.node in _self_assigned(vm.frame.source.tree)
    if is_join and not grows:
        grows = _first_sizes(vm).setdefault(call_string(vm.site()), own[0].size) != own[0].size
    if not grows:
        return result
    axes = tuple(each._replace(size=call.sizes.fresh()) if each in own else each for each in result.axes)
    return result._replace(axes=axes)


@api.per_run
def _first_sizes(vm: Machine) -> dict[tuple[ast.AST, ...], Number]:
    return {}


@lru_cache(maxsize=64)
def _self_assigned(tree: ast.Module) -> frozenset[ast.AST]:
    """The calls whose result goes, perhaps through others, to a variable that is in the list that they are given."""
    return frozenset(
        call
        for statement in ast.walk(tree)
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1
        for call in ast.walk(statement.value)
        if isinstance(call, ast.Call) and call.args and _starts_from(call.args[0], statement.targets[0])
    )


def _starts_from(argument: ast.expr, target: ast.expr) -> bool:
    parts = argument.elts if isinstance(argument, (ast.List, ast.Tuple)) else [argument]
    return any(type(part) is type(target) and ast.unparse(part) == ast.unparse(target) for part in parts)


def of_data(vm: Machine, value: Value) -> TensorType:
    """The type of a tensor, an array, a number, or nested lists of them as NumPy would read them."""
    call = make_call(vm, "numpy.array", Arguments([value]))
    return creation.of_data(call, call.get(0))


def retype(vm: Machine, real: Tensor, new: TensorType) -> None:
    """Change a tensor's type in place, on the current path."""
    if not vm.logic.implies(real.born, vm.path_condition):
        here = vm.logic.restrict(real.born, vm.path_condition)
        new = join_types(vm.logic, sizes_of(vm).fresh, [(here, new), (negate(here), real.type)])
    real.type, real.is_retyped = new, True


def typical(vm: Machine, types: Sequence[TensorType]) -> TensorType:
    """What holds of each of several results."""
    joined = join_types(vm.logic, sizes_of(vm).fresh, [(ALWAYS, each) for each in types])
    is_placed = all(each.device.on_gpu == types[0].device.on_gpu for each in types)
    return joined if is_placed else joined._replace(device=joined.device._replace(on_gpu=None))


def forget_axes(tensor: Tensor) -> None:
    tensor.type = tensor.node.type = tensor.type._replace(axes=None)


def _type_of(vm: Machine, array: Tensor | NumpyArray) -> TensorType:
    return autograd_of(vm).type_of(array) if isinstance(array, Tensor) else array.type


@api.per_run
def _unseen_shape(vm: Machine, array: Tensor | NumpyArray) -> Unknown:
    return datum()


def as_value(vm: Machine, array: Tensor | NumpyArray) -> Value:
    """`array.shape`. What is unknown stays the same at each read."""
    shape = _type_of(vm, array).shape
    return _unseen_shape(vm, array) if shape is None else api.make_tuple(vm, shape)


def size(vm: Machine, array: Tensor | NumpyArray, dim: int = 0) -> Number:
    shape = _type_of(vm, array).shape
    if shape is not None:
        return shape[dim] if -len(shape) <= dim < len(shape) else 1 if not dim else sizes_of(vm).fresh()
    unseen = api.derive(_unseen_shape(vm, array), ("item", dim))
    if unseen.number is None:
        unseen.number = vm.numbers.symbol(1)
    return unseen.number


def count(vm: Machine, array: Tensor | NumpyArray) -> Number:
    shape = _type_of(vm, array).shape
    return sizes_of(vm).answer("count", array) if shape is None else sizes_of(vm).product(shape)
