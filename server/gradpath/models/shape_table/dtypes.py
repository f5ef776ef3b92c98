"""Type promotion in PyTorch and NumPy, and the dtype functions that many rows share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from gradpath.autograd.types import FLOATS, INTEGERS, DType, TensorType
from gradpath.autograd.types import is_exact as is_exact
from gradpath.models.shape_table.calls import Argument, Call, DTypeName, Opaque, scalar_kind
from gradpath.models.shape_table.table import DTypeFunction

_WIDTHS: dict[DType, int] = {
    "bool": 1,
    "uint8": 8,
    "int8": 8,
    "int16": 16,
    "int32": 32,
    "int64": 64,
    "float16": 16,
    "bfloat16": 16,
    "float32": 32,
    "float64": 64,
}
TITLES: dict[DType | None, str] = {
    "bool": "Bool",
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
}
"""As most of PyTorch's messages spell them."""
C_NAMES: dict[DType | None, str] = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int8": "signed char",
    "int16": "short int",
    "int32": "int",
    "int64": "long int",
    "float16": "c10::Half",
    "bfloat16": "c10::BFloat16",
    "float32": "float",
    "float64": "double",
}


def category(dtype: DType) -> int:
    return 2 if dtype in FLOATS else 1 if dtype in INTEGERS else 0


def differ(a: TensorType, b: TensorType) -> bool:
    return a.dtype != b.dtype and a.dtype is not None and b.dtype is not None


def promote(a: DType, b: DType) -> DType:
    if category(a) != category(b):
        return max(a, b, key=category)
    if a != b and _WIDTHS[a] == _WIDTHS[b]:
        return "float32" if a in FLOATS else "int16"
    return max(a, b, key=_WIDTHS.__getitem__)


def promote_arrays(a: DType, b: DType) -> DType:
    """NumPy widens a float until it can hold the integer."""
    low, high = sorted((a, b), key=category)
    if low in INTEGERS and high in FLOATS:
        return promote(high, "float16" if _WIDTHS[low] == 8 else "float32" if _WIDTHS[low] == 16 else "float64")
    return promote(a, b)


def common(call: Call, dtypes: Iterable[DType | None]) -> DType | None:
    """The dtype that holds them all, whatever the ranks."""
    found = set(dtypes)
    known = [dtype for dtype in found if dtype is not None]
    if "float64" in found:
        return "float64"
    return reduce(promote_arrays if call.is_numpy else promote, known) if known and None not in found else None


def result_type(call: Call, arguments: Sequence[Argument]) -> DType | None:
    """Tensors with axes decide. Those with none, and then Python's numbers, count only if of a higher category."""
    tensors = [argument for argument in arguments if isinstance(argument, TensorType)]
    if any(tensor.dtype == "float64" and (tensor.axes or call.is_numpy) for tensor in tensors):
        return "float64"
    dtypes = {tensor.dtype for tensor in tensors}
    if len(dtypes) > 1 and not call.is_numpy:
        result = _by_rank(call, tensors)
    else:
        result = common(call, dtypes) if dtypes else "bool"
    for argument in arguments:
        if result is not None and argument is not None and not isinstance(argument, TensorType):
            result = _with_number(call, result, argument)
    return result


def _by_rank(call: Call, tensors: Sequence[TensorType]) -> DType | None:
    if any(tensor.dtype is None for tensor in tensors):
        return None
    outcomes = set()
    unranked = [tensor for tensor in tensors if tensor.axes is None]
    for chosen in ([], unranked, *([tensor] for tensor in unranked)):
        has_axes = [bool(tensor.axes) or any(tensor is each for each in chosen) for tensor in tensors]
        strong = common(call, (tensor.dtype for tensor, has in zip(tensors, has_axes, strict=True) if has))
        weak = common(call, (tensor.dtype for tensor, has in zip(tensors, has_axes, strict=True) if not has))
        outcomes.add(strong or weak if not strong or not weak or category(weak) <= category(strong) else weak)
    return outcomes.pop() if len(outcomes) == 1 else None


def _with_number(call: Call, dtype: DType, number: Argument) -> DType | None:
    kind = scalar_kind(number)
    is_setting = isinstance(number, Opaque) and number.is_setting
    if (
        call.is_numpy
        and isinstance(number, Opaque)
        and kind in ("int", "float64")
        and dtype not in ("int64", "float64")
    ):
        return None  # What one of NumPy's own scalars does to a narrower array depends on the version.
    kind = "float" if kind == "float64" else kind
    if kind == "bool" or (dtype in FLOATS and (kind in ("int", "float") or is_setting)):
        return dtype
    if kind == "int":
        return "int64" if dtype == "bool" else dtype
    if kind == "float":
        return "float64" if call.is_numpy else call.default_float
    return dtype if kind == "number" and dtype in FLOATS and not call.is_numpy else None


def floating(call: Call, dtype: DType | None) -> DType | None:
    """What a function such as `exp` makes of a dtype."""
    if dtype is None or dtype in FLOATS:
        return dtype
    return promote_arrays("int8" if dtype == "bool" else dtype, "float16") if call.is_numpy else call.default_float


def chosen(call: Call, otherwise: DType | None, position: int | None = None) -> DType | None:
    """The call's `dtype` argument, if it has one."""
    given = call.get(position, "dtype")
    return otherwise if given is None else given.dtype if isinstance(given, DTypeName) else None


def same(call: Call) -> DType | None:
    return call.tensor().dtype


def to_float(call: Call) -> DType | None:
    return floating(call, same(call))


def only_float(call: Call) -> DType | None:
    """For an operation that has no kernel for other dtypes. What it then says differs from one to the next."""
    return chosen(call, same(call) if same(call) in FLOATS else None)


def with_indices(call: Call) -> list[DType | None]:
    return [same(call), "int64"]


def always(dtype: DType | None) -> DTypeFunction:
    return lambda _: dtype


def needs_integers(call: Call, index: TensorType, text: str) -> None:
    if index.dtype is not None and index.dtype not in ("int32", "int64"):
        call.refuse_dtype(text, index, "int64")
