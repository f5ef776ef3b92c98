"""The shapes of results. A size is known only where it is certain, since a wrong one would settle tests wrongly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from gradpath.autograd.graph import Shape, Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.integers import Number, SymInt
from gradpath.domain.values import Arguments, List, Slice, Truth, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine

Sizes = tuple[int | SymInt | None, ...]


def _size(value: Value) -> Number | None:
    return value if isinstance(value, SymInt) or (type(value) is int and value >= 0) else None


def given(vm: Machine, values: Sequence[Value], spread: bool = False) -> Shape:
    """A shape written as `(2, 3)` or as `2, 3`."""
    if len(values) == 1 and type(values[0]) is List:
        exact = api.exact(vm, values[0])
        return None if exact is None else tuple(map(_size, exact))
    if spread or not values or (len(values) == 1 and not isinstance(values[0], (int, SymInt))):
        return None
    return tuple(map(_size, values))


@api.per_run
def as_value(vm: Machine, array: Tensor | NumpyArray) -> List | Unknown:
    """`array.shape`. What is unknown stays the same at each read."""
    if array.shape is None:
        return datum()
    return api.make_tuple(vm, [vm.numbers.symbol(1) if size is None else size for size in array.shape])


def length(vm: Machine, array: Tensor | NumpyArray) -> Number:
    shape = as_value(vm, array)
    if type(shape) is List:
        return api.as_number(vm, shape.elements[0]) if shape.elements else 1
    size = api.derive(shape, ("item", 0))
    if size.number is None:
        size.number = vm.numbers.symbol(1)
    return size.number


def of_data(vm: Machine, value: Value, depth: int = 4) -> Shape:
    """The shape of a number, an array or nested lists of them."""
    if isinstance(value, (int, float, SymInt, Truth)):
        return ()
    if type(value) is List and depth:
        inner = [of_data(vm, element, depth - 1) for _, element in api.elements(vm, value)[:3]]
        known = next((shape for shape in inner if shape is not None), None if inner else ())
        return None if known is None else (api.length(vm, value), *known)
    return value.shape if isinstance(value, (Tensor, NumpyArray)) else None


def broadcast(shapes: Iterable[Shape]) -> Shape:
    result: Sizes = ()
    for shape in shapes:
        if shape is None:
            return None
        if shape != result:
            rank = max(len(shape), len(result))
            a, b = ((1,) * (rank - len(sizes)) + sizes for sizes in (result, shape))
            result = tuple(map(_broadcast_size, a, b))
    return result


def _broadcast_size(a: Number | None, b: Number | None) -> Number | None:
    if a == 1 or a is b:
        return b
    if b == 1 or isinstance(a, int):
        return a
    return b if isinstance(b, int) else None


def _axes(shape: Sizes, dim: Value) -> set[int] | None:
    values = dim.entries if type(dim) is List else [dim]
    axes = [value % len(shape) for value in values if type(value) is int and -len(shape) <= value < len(shape)]
    return set(axes) if shape and len(axes) == len(values) else None


def reduced(shape: Shape, dim: Value, keep: Value) -> Shape:
    if type(keep) is not bool:
        return None
    if dim is None:
        return () if not keep else shape and (1,) * len(shape)
    axes = shape and _axes(shape, dim)
    if not shape or not axes:
        return None
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def indexed(shape: Shape, key: Value) -> Shape:
    keys = key.entries if type(key) is List and key.kind == "tuple" else [key]
    if shape is None:
        return None
    used = sum(part is not None and part is not ... for part in keys)
    rest = list(shape)
    result: list[Number | None] = []
    for part in keys:
        if part is None:
            result.append(1)
        elif part is ...:
            result += [rest.pop(0) for _ in range(min(len(rest), len(shape) - used))]
        elif not rest:
            return None
        elif type(part) is Slice:
            result.append(_sliced(rest.pop(0), part))
        elif type(part) is int or isinstance(part, SymInt):
            rest.pop(0)
        else:
            if not isinstance(part, (Tensor, NumpyArray)) or part.dtype != "int" or len(keys) > 1 or part.shape is None:
                return None
            rest.pop(0)
            result += part.shape
    return (*result, *rest)


def _sliced(size: Number | None, key: Slice) -> Number | None:
    if key == Slice():
        return size
    bounds = [bound for bound in key if bound is None or type(bound) is int]
    is_known = key.step != 0 and len(bounds) == len(key)
    return len(range(size)[slice(*bounds)]) if isinstance(size, int) and is_known else None


def _unsqueeze(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    axes = _axes((*shape, 1), arguments.get(1, "dim", arguments.get(None, "axis")))
    return (*shape[: min(axes)], 1, *shape[min(axes) :]) if axes and len(axes) == 1 else None


def _squeeze(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    dim = arguments.get(1, "dim", arguments.get(None, "axis"))
    axes = set(range(len(shape))) if dim is None else _axes(shape, dim)
    if axes is None or not all(isinstance(shape[axis], int) for axis in axes):
        return None
    return tuple(size for axis, size in enumerate(shape) if size != 1 or axis not in axes)


def _flatten(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    start = arguments.get(1, "start_dim", 0)
    if type(start) is not int or start < 0 or arguments.get(2, "end_dim", -1) != -1:
        return None
    return (*shape[:start], shape[-1] if len(shape) == start + 1 else None)


def _transpose(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    return shape[::-1] if len(shape) == 2 and len(arguments.positional) == 1 else (None,) * len(shape)


def _same_rank(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    return (None,) * len(shape)


def _along(vm: Machine, shape: Sizes, arguments: Arguments, position: int = 2) -> Shape:
    axes = _axes(shape, arguments.get(position, "dim", arguments.get(None, "axis", 0)))
    return tuple(None if axes is None or axis in axes else size for axis, size in enumerate(shape))


def _matmul(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    right = arguments.get(1)
    other = right.shape if isinstance(right, (Tensor, NumpyArray)) else None
    return (*shape[:-1], *other[1:]) if shape and other and len(other) <= 2 else None


def _stack(vm: Machine, shape: Sizes, arguments: Arguments) -> Shape:
    axes = _axes(shape, arguments.get(1, "dim", arguments.get(None, "axis", 0)))
    return (*shape[1 : min(axes) + 1], shape[0], *shape[min(axes) + 1 :]) if axes else None


_RULES: dict[str, Callable[[Machine, Sizes, Arguments], Shape]] = {
    **dict.fromkeys(("unsqueeze", "expand_dims"), _unsqueeze),
    "squeeze": _squeeze,
    **dict.fromkeys(("flatten", "ravel"), _flatten),
    **dict.fromkeys(("t", "T", "transpose"), _transpose),
    **dict.fromkeys(("permute", "swapaxes", "narrow", "topk", "multinomial", "index_select"), _same_rank),
    **dict.fromkeys(("chunk", "split", "tensor_split"), _along),
    **dict.fromkeys(("cat", "concat", "concatenate"), lambda vm, shape, given: _along(vm, shape[1:], given, 1)),
    **dict.fromkeys(("matmul", "mm", "__matmul__"), _matmul),
    "stack": _stack,
    "unbind": lambda vm, shape, given: reduced(shape, given.get(1, "dim", 0), False),
    "nn.functional.linear": lambda vm, shape, given: (*shape[:-1], None),
}


def of_result(vm: Machine, name: str, arguments: Arguments) -> Shape:
    """The shape that an operation gives, for those that the table cannot describe."""
    if name in ("view", "reshape", "expand"):
        return given(vm, arguments.positional[1:], arguments.open)
    if name in ("gather", "view_as", "reshape_as", "expand_as"):
        return of_data(vm, arguments.get(2, "index") if name == "gather" else arguments.get(1, "other"))
    rule = _RULES.get(name)
    shape = of_data(vm, arguments.get(0)) if rule else None
    return rule(vm, shape, arguments) if rule and shape is not None else None
