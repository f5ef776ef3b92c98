"""Reading and writing a tensor through a subscript."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import ALWAYS, Guard
from gradpath.domain.integers import SymInt
from gradpath.domain.values import Arguments, Choice, List, Slice, Unknown, Value
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import Operand, each_real, in_place, operand
from gradpath.models.tables import Behaviour
from gradpath.models.torch import readings
from gradpath.models.torch.call import Call


def item(vm: Machine, tensor: Tensor, key: Value) -> Value:
    autograd = autograd_of(vm)
    indices, basic = _indices(vm, key)
    if not basic:
        typed = shapes.infer(vm, "__getitem__", arguments := Arguments([tensor, key])).result()
        _check_devices(vm, tensor, indices)
        call = Call(autograd, "__getitem__", [autograd.variants(tensor), indices], partial(_indexing, basic is False))
        call.node.arguments = arguments
        return _passing_on(tensor, call.output(0, typed))

    def view(real: Tensor) -> Tensor:
        typed = shapes.infer(vm, "__getitem__", arguments := Arguments([real, key])).result()
        part = autograd.view(autograd.derived("__getitem__", real, True), real, typed)
        part.node.arguments = arguments
        part.dense = real.dense and (type(key) is not List and (type(key) is not Slice or key.step is None))
        if not part.node.attached and isinstance(key, (int, SymInt)):
            readings.note_question(part, real, key)
        return _passing_on(tensor, part)

    return each_real(vm, tensor, view)


def _check_devices(vm: Machine, tensor: Tensor, indices: Operand) -> None:
    own = autograd_of(vm).type_of(tensor)
    for guard, index in indices:
        if index.shape and index.device.on_gpu and own.device.on_gpu is not None:
            apart = vm.logic.and_(guard, vm.logic.and_not(index.device.on_gpu, own.device.on_gpu))
            text = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"
            shapes.refuse_on_gpu(vm, apart, "RuntimeError", text, own, index.type)


def _passing_on(tensor: Tensor, part: Tensor) -> Tensor:
    if tensor.node.op == "randint" or tensor.is_random:
        part.is_random, part.question = True, None
    return part


def set_item(vm: Machine, tensor: Tensor, key: Value, value: Value) -> None:
    autograd = autograd_of(vm)
    indices, basic = _indices(vm, key)
    if isinstance(value, Tensor) and value.base is (tensor.base or tensor) and _is_update(vm, value):
        return
    values = operand(autograd, value)

    def write(real: Tensor) -> None:
        filled = shapes.infer(vm, "__setitem__", Arguments([real, key, value])).result()
        real.type = real.type._replace(axes=filled.axes or real.type.axes)
        operands = [((ALWAYS, real),), indices, values]
        call = Call(autograd, "setitem", operands, partial(_index_writing, basic is False))
        call.node.arguments = Arguments([real, key, value])
        call.overwrite(real)

    in_place(vm, tensor, write)
    vm.note_store(value, tensor)


def _is_update(vm: Machine, view: Tensor) -> bool:
    """Whether the view was just changed in place, as in `x[i] += y`, so that storing it back changes nothing."""
    writes = view.storage.writes[-1:]
    return any(w.op.startswith("__i") and w.time > view.node.time and w.site.node is not vm.node for w in writes)


def _indices(vm: Machine, key: Value) -> tuple[Operand, bool | None]:
    """The tensors in a subscript, and whether it is basic, which gives a view. None if we cannot tell."""
    autograd = autograd_of(vm)
    tensors: list[tuple[Guard, Tensor]] = []
    basic: bool | None = True
    for part in key.entries if type(key) is List and key.kind == "tuple" else [key]:
        if part is None or part is ... or type(part) in (int, Slice) or isinstance(part, SymInt):
            continue
        if type(part) is Choice and all(type(arm) is int for _, arm in part.arms):
            continue
        if type(part) is Unknown and (api.is_counted(part) or part.scalar == "int"):
            continue
        # A whole number in a tensor of rank 0 selects like an int.
        if isinstance(part, Tensor) and part.shape == () and part.dtype in ("int32", "int64"):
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
