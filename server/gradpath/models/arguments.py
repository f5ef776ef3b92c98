"""Abstract values as the shape functions see them."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Sequence

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.types import TensorType, join_types, same_size
from gradpath.domain.guards import Basis
from gradpath.domain.integers import SymInt
from gradpath.domain.values import (
    Arguments,
    Choice,
    Class,
    Dict,
    Instance,
    List,
    Slice,
    Unknown,
    Value,
    is_constant,
    scalar_of,
)
from gradpath.models import api
from gradpath.models.api import Machine, autograd_of
from gradpath.models.dtypes import DataType, dtype_of
from gradpath.models.shape_table.calls import Argument, DTypeName, Items, Opaque, Range, scalar_kind

_MAX_DEPTH = 5
_MAX_ELEMENTS = 16


def describe(vm: Machine, value: Value, depth: int = _MAX_DEPTH) -> Argument:
    if isinstance(value, Tensor):
        return autograd_of(vm).type_of(value)
    if is_constant(value):
        return Opaque(value) if isinstance(value, (complex, bytes)) else value
    if isinstance(value, SymInt):
        return value
    if isinstance(value, NumpyArray):
        return value.type
    if type(value) is Unknown:
        is_size = value.number is not None and value.is_plain and value.draw is None
        scalar = value.scalar or ("number" if is_size else None)
        is_computed = value.is_plain and value.basis is Basis.DATA and value.parent is None
        return Opaque(value, scalar, value.is_setting, not value.is_plain, is_computed)
    if type(value) is List and depth and value.kind != "set" and not _is_record(value):
        return _items(vm, value, depth - 1)
    if type(value) is Slice:
        return Range(*(describe(vm, bound, 0) for bound in value))
    if type(value) is Choice:
        return _either(vm, value, depth)
    if type(value) is DataType or (type(value) is Class and dtype_of(value)):
        return DTypeName(dtype_of(value))
    if type(value) is api.Stream and "builtins.range" in value.type_names:
        return Items([Opaque(value, "int")], api.length(vm, value), is_exact=False)
    return Opaque(value, scalar_of(value), may_be_tensor=type(value) is Instance)


def _is_record(row: List) -> bool:
    """Whether it has a mapping in it, as the pair that Gym's `reset` gives has, and so is no row of numbers."""
    fields = row.entries[:_MAX_ELEMENTS]
    return any(type(each) is Dict or (type(each) is Unknown and each.is_mapping) for each in fields)


def _items(vm: Machine, items: List, depth: int) -> Items:
    exact, is_unseen = api.exact(vm, items), items.escaped and items.kind != "tuple"
    values = [value for _, value in api.elements(vm, items) if value is not None] if exact is None else exact
    is_exact = exact is not None and len(exact) <= _MAX_ELEMENTS and not is_unseen
    if not is_exact and len(values) > 6:
        values = [*values[:4], *values[-2:]]
    length = vm.numbers.symbol(1) if is_unseen else api.length(vm, items)
    return Items([describe(vm, vm.read(value), depth) for value in values], length, is_exact, items.kind == "tuple")


def _either(vm: Machine, choice: Choice, depth: int) -> Argument:
    arms = [(guard, describe(vm, arm, depth)) for guard, arm in choice.arms if vm.restrict(guard)]
    if len(arms) == 1:
        return arms[0][1]
    types = [(guard, arm) for guard, arm in arms if isinstance(arm, TensorType)]
    if types and len(types) == len(arms):
        return join_types(vm.logic, lambda: vm.numbers.symbol(1), types)
    lists = [arm for _, arm in arms if isinstance(arm, Items)]
    if lists and len(lists) == len(arms):
        is_alike = all(same_size(each.length, lists[0].length) for each in lists)
        length = lists[0].length if is_alike else vm.numbers.symbol(1)
        return Items([element for each in lists for element in each.elements], length, False, lists[0].is_tuple)
    is_number = all(scalar_kind(arm) or (isinstance(arm, Opaque) and arm.is_setting) for _, arm in arms)
    is_computed = any(isinstance(arm, Opaque) and arm.is_computed for _, arm in arms)
    return Opaque(choice, scalar_of(choice), is_number, not is_number, is_computed)


class Names:
    """What the text of a call calls the sizes among its arguments. Equal sizes get their names in order."""

    def __init__(self, vm: Machine, arguments: Arguments, backwards: bool = False) -> None:
        self._node, self._arguments, self._backwards = vm.node, arguments, backwards
        self._names: dict[Hashable, list[str]] | None = None

    def __call__(self, size: Hashable) -> str:
        if self._names is None:
            self._names = {}
            for value, name in self._pairs():
                self._names.setdefault(value, []).append(name)
        names = self._names.get(size, [""])
        position = -self._backwards
        return names.pop(position) if len(names) > 1 else names[0]

    def _pairs(self) -> Iterator[tuple[Value, str]]:
        if isinstance(self._node, ast.Call):
            yield from _named(self._node.args, self._arguments.positional)
            for keyword in self._node.keywords:
                yield from _named([keyword.value], [self._arguments.get(None, keyword.arg or "")])


def _named(nodes: Sequence[ast.expr], values: Sequence[Value]) -> Iterator[tuple[Value, str]]:
    """The values may begin with a receiver. After a starred expression, nothing can be matched."""
    star = next((position for position, node in enumerate(nodes) if isinstance(node, ast.Starred)), None)
    skipped = max(len(values) - len(nodes), 0) if star is None else int(isinstance(next(iter(values), None), Tensor))
    for node, value in zip(nodes[:star], values[skipped:], strict=False):
        if isinstance(node, (ast.Tuple, ast.List)) and type(value) is List and value.is_exact:
            yield from _named(node.elts, value.elements)
        elif isinstance(value, (int, SymInt, Unknown)):
            yield value, _name(node)


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return "" if name == "n" and isinstance(node, ast.Attribute) else name
    return ""
