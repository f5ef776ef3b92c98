"""Reductions, and the other operations that work along one axis."""

from __future__ import annotations

from gradpath.autograd.refusals import HAS_SEVERAL
from gradpath.autograd.types import Axes, AxisKind, DType, TensorType
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Argument, Call, Items, Undecided, replaced, scalar_kind
from gradpath.models.shape_table.creation import NOT_A_NUMBER, needs_one_element
from gradpath.models.shape_table.dtypes import TITLES, always, chosen, only_float, same, to_float, with_indices
from gradpath.models.shape_table.table import define, row


def reduced(call: Call, axes: Axes, dim: Argument, keep: bool) -> Axes:
    dims = list(range(len(axes))) if dim is None else call.dims(len(axes), dim)
    if dim is not None and not dims:
        raise Undecided
    if dim is not None and len(dims) == 1 and axes:
        call.along = axes[dims[0]]
    if keep:
        return tuple(call.axis(1) if position in dims else axis for position, axis in enumerate(axes))
    return tuple(axis for position, axis in enumerate(axes) if position not in dims)


def _over(call: Call, dim: Argument, keep_at: int | None) -> Axes:
    keep = call.flag(None if call.is_numpy else keep_at, "keepdim")
    return () if dim is None and not keep else reduced(call, call.axes(), dim, keep)


def _reduce(call: Call) -> Axes:
    return _over(call, call.get(1, "dim"), 2)


def _total(call: Call) -> DType | None:
    if call.is_numpy and same(call) == "uint8":
        return None
    return chosen(call, "int64" if dtypes.is_exact(same(call)) else same(call))


def _mean(call: Call) -> DType | None:
    if call.is_numpy:
        return chosen(call, "float64" if dtypes.is_exact(same(call)) else same(call))
    if dtypes.is_exact(same(call)) and call.get(None, "dtype") is None:
        text = "mean(): could not infer output dtype. Input dtype must be either a floating point or complex dtype."
        call.refuse_dtype(f"{text} Got: {TITLES[same(call)]}", call.tensor(), "float32")
    return only_float(call)


def _spread(call: Call) -> DType | None:
    if dtypes.is_exact(same(call)):
        call.refuse_dtype("std and var only support floating point and complex dtypes", call.tensor(), "float32")
    return same(call)


@row("std var", _spread)
def _deviation(call: Call) -> Axes:
    dim = call.get(1, "dim")
    return _over(call, None if isinstance(dim, bool) else dim, 3)


def _other_operand(call: Call) -> TensorType | None:
    other = call.get(1, "other")
    return other if isinstance(other, TensorType) else None


def _extreme_dtype(call: Call) -> DType | list[DType | None] | None:
    other, dim = _other_operand(call), call.get(1, "dim")
    if other is not None:
        return dtypes.result_type(call, [call.tensor(), other])
    return same(call) if dim is None else with_indices(call) if scalar_kind(dim) else None


@row("max min median", _extreme_dtype)
def _extreme(call: Call) -> Axes:
    other = _other_operand(call)
    return _reduce(call) if other is None else broadcasting.broadcast(call, [call.tensor(), other])


define("sum nansum prod np.sum np.prod np.nansum", _reduce, _total)
define("mean np.mean np.nanmean np.std np.var np.median", _reduce, _mean)
define("nanmean", _reduce, only_float)
define("amax amin np.max np.min np.amax np.amin", _reduce, same)
define("logsumexp", _reduce, to_float)
define("argmax argmin count_nonzero np.argmax np.argmin", _reduce, always("int64"))
define("all any", _reduce, lambda call: None if same(call) in (None, "uint8") else "bool")
define("np.all np.any", _reduce, always("bool"))
define("norm linalg.norm linalg.vector_norm", lambda call: _over(call, call.get(2, "dim"), 3), only_float)
define("np.linalg.norm", lambda call: _over(call, call.get(2, "dim"), 3), _mean)


def _along(call: Call) -> Axes:
    axes, dim = call.axes(), call.get(1, "dim")
    if isinstance(dim, int) and (position := call.dim(len(axes), dim)) < len(axes):
        call.along = axes[position]
    return axes


def _normalised(call: Call) -> DType | None:
    if dtypes.is_exact(same(call)) and len(call.positional) < 3 and call.get(None, "dtype") is None:
        call.refuse_dtype(f"not implemented for '{TITLES[same(call)]}'", call.tensor(), "float32")
    return only_float(call) if len(call.positional) < 3 else None


define("softmax log_softmax F.softmax F.log_softmax F.softmin Softmax LogSoftmax Softmin", _along, _normalised)
define("cumsum cumprod", _along, _total)
define("logcumsumexp", _along, only_float)
define("sort cummax cummin", _along, with_indices)
define("argsort", _along, always("int64"))
define("F.gumbel_softmax", lambda call: call.axes(0, "logits"), only_float)


def _along_or_flat(call: Call, default: int | None) -> Axes:
    axes, dim = call.axes(), call.get(1, "axis", default)
    if dim is None and len(axes) != 1:
        return (call.axis(call.sizes.product(axis.size for axis in axes)),)
    call.dim(len(axes), dim or 0)
    return axes


define("np.cumsum np.cumprod", lambda call: _along_or_flat(call, None), _total)
define("np.sort", lambda call: _along_or_flat(call, -1), same)
define("np.argsort", lambda call: _along_or_flat(call, -1), always("int64"))


@row("topk", with_indices)
def _topk(call: Call) -> Axes:
    axes, count = call.axes(), call.get(1, "k")
    if not axes:
        raise Undecided
    position = call.dim(len(axes), call.get(2, "dim", -1))
    if isinstance(count, int) and isinstance(size := axes[position].size, int) and count > size:
        call.refuse("selected index k out of range")
    return replaced(axes, position, call.named_axis(count, axes[position].kind))


@row("multinomial", always("int64"))
def _multinomial(call: Call) -> Axes:
    axes = call.axes()
    if len(axes) not in (1, 2):
        call.refuse("prob_dist must be 1 or 2 dim")
    return (*axes[:-1], call.named_axis(call.get(1, "num_samples")))


@row("F.cosine_similarity cosine_similarity", lambda call: same(call) if same(call) == call.tensor(1).dtype else None)
def _cosine(call: Call) -> Axes:
    return reduced(call, broadcasting.broadcast(call, call.positional[:2]), call.get(2, "dim", 1), False)


@row("F.glu GLU", only_float)
def _glu(call: Call) -> Axes:
    axes = call.axes()
    position = call.dim(len(axes), call.get(1, "dim", -1))
    if not axes or not isinstance(size := axes[position].size, int) or size % 2:
        raise Undecided
    return replaced(axes, position, call.axis(size // 2, AxisKind.FEATURES))


@row("item np.item", same)
def _item(call: Call) -> Axes:
    if call.is_numpy and len(call.positional) == 1:
        needs_one_element(call, call.tensor(), "can only convert an array of size 1 to a Python scalar", "ValueError")
    elif not call.is_numpy:
        needs_one_element(call, call.tensor(), "a Tensor with {} elements cannot be converted to Scalar")
    return ()


@row("__bool__ np.__bool__", always(None))
def _truth(call: Call) -> Axes:
    if call.is_numpy:
        text = "The truth value of an array with more than one element is ambiguous"
        needs_one_element(call, call.tensor(), text, "ValueError")
    needs_one_element(call, call.tensor(), "Boolean value of Tensor with more than one value is ambiguous")
    return ()


@row("__float__ __int__", always(None))
def _number(call: Call) -> Axes:
    needs_one_element(call, call.tensor(), NOT_A_NUMBER, "ValueError")
    return ()


@row("backward", same)
def _backward(call: Call) -> Axes:
    if call.get(1, "gradient") is None and not isinstance(call.get(0), Items):
        text = "grad can be implicitly created only for scalar outputs"
        needs_one_element(call, call.tensor(), text)
        if any(map(call.sizes.is_collected, call.tensor().shape or ())):
            call.refuse(text, assumption=HAS_SEVERAL)
    return ()
