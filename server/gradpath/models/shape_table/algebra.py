"""Products of matrices, `einsum`, diagonals, and einops."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gradpath.autograd.types import Axes, Axis, DType, TensorType, sizes_differ
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Call, Items, Undecided, axes_of
from gradpath.models.shape_table.dtypes import same
from gradpath.models.shape_table.layout import merged
from gradpath.models.shape_table.table import define, row

_EINOPS_GROUP = re.compile(r"\(([^()]*)\)|(\S+)")


def _factors(call: Call) -> tuple[TensorType, TensorType]:
    a, b = call.tensor(), call.tensor(1, "other" if "other" in call.keywords else "mat2")
    return (b, a) if call.name == "__rmatmul__" else (a, b)


def odd_one(a: TensorType, b: TensorType) -> tuple[TensorType, DType | None]:
    """Of two operands whose dtypes must agree: the one to cast, and to what."""
    return (b, a.dtype) if a.dtype == "float32" else (a, b.dtype)


def _product_dtype(call: Call) -> DType | None:
    a, b = _factors(call)
    if call.is_numpy:
        return dtypes.common(call, (a.dtype, b.dtype))
    if dtypes.differ(a, b):
        names = f"{dtypes.C_NAMES[a.dtype]} != {dtypes.C_NAMES[b.dtype]}"
        is_plain = [len(each.axes or ()) for each in (a, b)] == [2, 2]
        text = f"expected m1 and m2 to have the same dtype, but got: {names}" if is_plain else ""
        call.refuse_dtype(text, *odd_one(a, b))
    return a.dtype or b.dtype


@row("matmul __matmul__ __rmatmul__ np.matmul np.__matmul__", _product_dtype)
def _matmul(call: Call) -> Axes:
    left, right = _factors(call)
    a, b = axes_of(left), axes_of(right)
    if not a or not b:
        raise Undecided
    if sizes_differ(a[-1].size, b[-2 if len(b) > 1 else 0].size):
        if call.is_numpy:
            call.refuse("", left, right, error="ValueError")
        shapes = " and ".join("x".join(axis.number for axis in each) for each in (a, b))
        call.refuse(f"mat1 and mat2 shapes cannot be multiplied ({shapes})" * (len(a) == len(b) == 2), left, right)
    batch = broadcasting.pair(call, left._replace(axes=a[:-2]), right._replace(axes=b[:-2]))
    call.crossings.clear()
    return (*batch, *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _of_ranks(ranks: tuple[int, int], texts: tuple[str, str]) -> None:
    def shape(call: Call) -> Axes:
        factors = _factors(call)
        for factor, rank, text in zip(factors, ranks, texts, strict=True):
            if factor.axes is not None and len(factor.axes) != rank:
                call.refuse(text, factor)
        if ranks == (3, 3) and sizes_differ(axes_of(factors[0])[0].size, axes_of(factors[1])[0].size):
            call.refuse("Expected size for first two dimensions of batch2 tensor to be", *factors)
        return _matmul(call)

    define({(2, 2): "mm", (3, 3): "bmm", (2, 1): "mv", (1, 1): "dot"}[ranks], shape, _product_dtype)


_of_ranks((2, 2), ("self must be a matrix", "mat2 must be a matrix"))
_of_ranks((3, 3), ("batch1 must be a 3D tensor", "batch2 must be a 3D tensor"))
_of_ranks((2, 1), ("vector + matrix @ vector expected",) * 2)
_of_ranks((1, 1), ("1D tensors expected",) * 2)


@row("np.dot", _product_dtype)
def _dot(call: Call) -> Axes:
    if any(len(axes_of(factor)) > 2 for factor in _factors(call)):
        raise Undecided
    return _matmul(call)


@row("outer", lambda call: dtypes.common(call, (factor.dtype for factor in _factors(call))))
def _outer(call: Call) -> Axes:
    return (*call.axes()[:1], *call.axes(1, "vec2")[:1])


@row("cdist", dtypes.only_float)
def _cdist(call: Call) -> Axes:
    a, b = call.axes(), call.axes(1, "x2")
    batch = broadcasting.pair(call, TensorType(a[:-2]), TensorType(b[:-2]))
    return (*batch, *a[-2:-1], *b[-2:-1])


def _shorter(call: Call, a: Axis, b: Axis) -> Axis:
    if isinstance(a.size, int) and isinstance(b.size, int):
        return (a if a.size <= b.size else b)._replace(crossing=None)
    return a._replace(crossing=None) if a.size is b.size else call.axis(call.sizes.fresh())


@row("diag np.diag", same)
def _diag(call: Call) -> Axes:
    axes = call.axes()
    if len(axes) not in (1, 2) or call.get(1, "k" if call.is_numpy else "diagonal", 0) != 0:
        raise Undecided
    return axes * 2 if len(axes) == 1 else (_shorter(call, *axes),)


@row("diagonal", same)
def _diagonal(call: Call) -> Axes:
    axes = call.axes()
    dims = call.dim(len(axes), call.get(2, "dim1", 0)), call.dim(len(axes), call.get(3, "dim2", 1))
    if call.get(1, "offset", 0) != 0 or dims[0] == dims[1]:
        raise Undecided
    rest = (axis for position, axis in enumerate(axes) if position not in dims)
    return (*rest, _shorter(call, axes[dims[0]], axes[dims[1]]))


@row("diag_embed", same)
def _diag_embed(call: Call) -> Axes:
    if len(call.positional) > 1 or call.keywords:
        raise Undecided
    return (*call.axes(), *call.axes()[-1:])


def _einsum_operands(call: Call) -> list[TensorType]:
    given = call.positional[1:]
    given = given[0].elements if len(given) == 1 and isinstance(given[0], Items) else given
    return [each if isinstance(each, TensorType) else TensorType() for each in given]


def _einsum_dtype(call: Call) -> DType | None:
    found = {operand.dtype for operand in _einsum_operands(call)}
    return found.pop() if len(found) == 1 and not dtypes.is_exact(next(iter(found))) else None


@row("einsum np.einsum", _einsum_dtype)
def _einsum(call: Call) -> Axes:
    equation, operands = call.get(0), _einsum_operands(call)
    if not isinstance(equation, str) or "->" not in equation:
        raise Undecided
    inputs, _, output = equation.replace(" ", "").replace("...", "*").partition("->")
    if len(inputs.split(",")) != len(operands):
        raise Undecided
    bound: dict[str, TensorType] = {}
    for letters, operand in zip(inputs.split(","), operands, strict=True):
        if operand.axes is None and "*" in letters:
            raise Undecided
        axes = tuple(call.axis(call.sizes.fresh()) for _ in letters) if operand.axes is None else operand.axes
        for letter, own in zip(letters, _dealt(call, operand, axes, list(letters), "*"), strict=True):
            part = operand._replace(axes=own)
            if letter in bound and any(map(broadcasting.clash, axes_of(bound[letter])[::-1], own[::-1])):
                call.refuse("", part._replace(axes=axes), *operands[:1])
            bound[letter] = part._replace(axes=broadcasting.pair(call, bound.get(letter, part), part))
    if not bound.keys() >= set(output):
        raise Undecided
    return tuple(axis for letter in output for axis in axes_of(bound[letter]))


def _dealt(call: Call, operand: TensorType, axes: Axes, names: Sequence[str], rest: str) -> list[Axes]:
    """The axes that each name of a pattern stands for. `rest` takes any number."""
    spare = len(axes) - len(names) + 1
    if spare < 0 or (rest not in names and spare != 1):
        call.refuse(f"Wrong shape: expected {len(names)} dims" * (rest == "..." and rest not in names), operand)
    dealt, position = [], 0
    for name in names:
        count = spare if name == rest else 1
        dealt.append(axes[position : position + count])
        position += count
    return dealt


def _groups(side: str) -> list[list[str]]:
    """An ellipsis in parentheses is marked with a leading empty name."""
    found = _EINOPS_GROUP.findall(side)
    return [[name] if name else ["", *inner.split()] for inner, name in found]


def _split_group(call: Call, axis: Axis, names: list[str]) -> dict[str, Axes]:
    given = {name: call.get(None, name, int(name) if name.isdigit() else None) for name in names}
    sizes = {name: call.size(size) for name, size in given.items() if size is not None}
    whole, part = call.sizes.factorise([axis.size]), call.sizes.factorise(sizes.values())
    rest = call.sizes.quotient(whole, part)
    is_counted = not whole.factors and not part.factors
    if is_counted and (rest is None or (len(sizes) == len(names) and rest != 1)):
        call.refuse("Shape mismatch")
    if len(names) == 1:
        return {names[0]: (axis._replace(name=axis.name or names[0]),)}
    return {name: (call.axis(sizes.get(name, rest or call.sizes.fresh()))._replace(name=name),) for name in names}


def _einops_dtype(call: Call) -> DType | None:
    return dtypes.only_float(call) if call.name.endswith("reduce") else same(call)


@row("einops.rearrange einops.reduce einops.repeat", _einops_dtype)
def _einops(call: Call) -> Axes:
    pattern, source = call.get(1, "pattern"), call.tensor(0, "tensor")
    if not isinstance(pattern, str) or pattern.count("->") != 1 or isinstance(call.get(0), Items):
        raise Undecided
    before, after = map(_groups, pattern.split("->"))
    heads = [group[0] for group in before]
    if source.axes is None and "..." in heads:
        raise Undecided
    axes = tuple(call.axis(call.sizes.fresh()) for _ in before) if source.axes is None else source.axes
    bound: dict[str, Axes] = {}
    for group, own in zip(before, _dealt(call, source, axes, heads, "..."), strict=True):
        bound |= {"...": own} if group == ["..."] else _split_group(call, own[0], [name for name in group if name])
    result: list[Axis] = []
    for group in after:
        parts = [axis for name in group if name for axis in _einops_axes(call, bound, name)]
        result += parts if group[0] else [merged(call, parts)]
    return tuple(result)


def _einops_axes(call: Call, bound: dict[str, Axes], name: str) -> Axes:
    if name.isdigit():
        return (call.axis(int(name)),)
    if name not in bound and name not in call.keywords:
        raise Undecided
    return bound[name] if name in bound else (call.axis(call.size(call.keywords[name]))._replace(name=name),)


@row("F.scaled_dot_product_attention", dtypes.only_float)
def _attention(call: Call) -> Axes:
    query, key, value = call.axes(0, "query"), call.axes(1, "key"), call.axes(2, "value")
    if len({tuple(axis.size for axis in each[:-2]) for each in (query, key, value)}) > 1:
        raise Undecided
    return (*query[:-1], *value[-1:])
