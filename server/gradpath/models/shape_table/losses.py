"""The losses, as functions and as layers."""

from __future__ import annotations

from gradpath.autograd.types import FLOATS, Axes, AxisKind, DType, TensorType, sizes_differ
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Call, Undecided, axes_of, bracketed, replaced
from gradpath.models.shape_table.dtypes import TITLES, only_float
from gradpath.models.shape_table.table import ShapeFunction, define


def _reduced(per_element: ShapeFunction) -> ShapeFunction:
    """A loss is one number unless its `reduction` is "none". Its operands are checked in either case."""

    def shape(call: Call) -> Axes | list[Axes]:
        reduction = call.get(None, "reduction", "mean")
        has_old_options = len(call.positional) > 2 or any(
            call.get(None, name) is not None for name in ("reduce", "size_average")
        )
        is_number = reduction in ("mean", "sum", "batchmean") and not has_old_options
        try:
            axes = per_element(call)
        except Undecided:
            if not is_number:
                raise
            return ()
        if not is_number and (reduction != "none" or has_old_options):
            raise Undecided
        return () if is_number else axes

    return shape


def _pair(call: Call) -> tuple[TensorType, TensorType]:
    return call.tensor(), call.tensor(1, "target")


def _pointwise(call: Call) -> Axes:
    """To a loss, a column and a vector of one length hold samples, whatever made them."""
    pair = _pair(call)
    column, flat = sorted((each.shape or () for each in pair), key=len, reverse=True)
    if len(flat) == 1 and column == (*flat, 1):
        pair = _as_samples(pair[0]), _as_samples(pair[1])
    return broadcasting.broadcast(call, pair[:: -1 if "kl" in call.name.lower() else 1])


def _as_samples(operand: TensorType) -> TensorType:
    first, *rest = axes_of(operand)
    return operand._replace(axes=(first._replace(kind=AxisKind.BATCH), *rest))


def _promoted(call: Call) -> DType | None:
    dtype = dtypes.common(call, (each.dtype for each in _pair(call)))
    return dtype if dtype in FLOATS else None


def _alike(call: Call) -> DType | None:
    given, target = _pair(call)
    return given.dtype if given.dtype == target.dtype else None


def _same_shape(call: Call) -> Axes:
    given, target = _pair(call)
    a, b = axes_of(given), axes_of(target)
    if len(a) != len(b) or any(sizes_differ(x.size, y.size) for x, y in zip(a, b, strict=True)):
        wanted, found = f"torch.Size({bracketed(a)})", f"torch.Size({bracketed(b)})"
        if "logits" in call.name.lower():
            text = f"Target size ({found}) must be the same as input size ({wanted})"
        else:
            text = f"Using a target size ({found}) that is different to the input size ({wanted}) is deprecated"
        call.refuse(text, target, given, error="ValueError")
    return tuple(map(broadcasting.unify, a, b))


def _binary_dtype(call: Call) -> DType | None:
    given, target = _pair(call)
    if dtypes.differ(given, target) and given.dtype in FLOATS:
        call.refuse_dtype(f"Found dtype {TITLES[target.dtype]} but expected {TITLES[given.dtype]}", target, given.dtype)
    return only_float(call)


def _logits_dtype(call: Call) -> DType | None:
    given, target = _pair(call)
    if dtypes.is_exact(target.dtype) and given.dtype in FLOATS:
        text = f"result type {TITLES[given.dtype]} can't be cast to the desired output type {TITLES[target.dtype]}"
        call.refuse_dtype(text * (target.dtype != "bool"), target, given.dtype)
    return _alike(call)


def _holds_probabilities(call: Call) -> bool:
    """Whether the target of a cross entropy has the input's shape, and not one class for each sample."""
    a, b = map(axes_of, _pair(call))
    is_alike = len(a) == len(b) and not any(sizes_differ(x.size, y.size) for x, y in zip(a, b, strict=True))
    return is_alike and "entropy" in call.name.lower()


def _classes(call: Call) -> Axes:
    given, target = _pair(call)
    a, b = axes_of(given), axes_of(target)
    if not a or len(a) == 1:
        raise Undecided
    per_sample = replaced(a, 1)
    if _holds_probabilities(call):
        return per_sample
    if b and sizes_differ(a[0].size, b[0].size):
        text = f"Expected input batch_size ({a[0].number}) to match target batch_size ({b[0].number})."
        call.refuse(text * (len(a) == 2), target, given, error="ValueError")
    if len(a) == 2 and len(b) > 1:
        call.refuse("0D or 1D target tensor expected, multi-target not supported", target, given, expected=per_sample)
    if len(a) == 2 and not b:
        raise Undecided
    if len(b) != len(per_sample) or any(sizes_differ(x.size, y.size) for x, y in zip(per_sample, b, strict=True)):
        text = f"Expected target size {bracketed(per_sample)}, got {bracketed(b)}" * (len(a) == 3 and len(b) > 1)
        if len(b) == len(per_sample):
            call.refuse(text, given, target, expected=(b[0], a[-1], *b[1:]))
        call.refuse(text, target, given, expected=per_sample)
    return tuple(map(broadcasting.unify, per_sample, b))


def _classes_dtype(call: Call) -> DType | None:
    given, target = _pair(call)
    if given.axes is None or target.axes is None:
        return None if target.dtype != "int64" else only_float(call)
    if len(target.axes) == len(given.axes) - 1 and target.dtype not in (None, "int64", "uint8"):
        text = f"expected target dtype to be Long or Byte, but got {TITLES[target.dtype]}"
        call.refuse_dtype(text * (len(given.axes) == 2), target, "int64")
    return _alike(call) if _holds_probabilities(call) else only_float(call)


define("F.mse_loss F.smooth_l1_loss MSELoss SmoothL1Loss", _reduced(_pointwise), _promoted)
define("F.l1_loss F.huber_loss F.kl_div L1Loss HuberLoss KLDivLoss", _reduced(_pointwise), _alike)
define("F.binary_cross_entropy BCELoss", _reduced(_same_shape), _binary_dtype)
define("F.binary_cross_entropy_with_logits BCEWithLogitsLoss", _reduced(_same_shape), _logits_dtype)
define("F.cross_entropy F.nll_loss CrossEntropyLoss NLLLoss", _reduced(_classes), _classes_dtype)
