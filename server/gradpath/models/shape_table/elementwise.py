"""Operators and other functions of corresponding elements, in PyTorch and in NumPy."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.autograd.types import FLOATS, Axes, DType, TensorType
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Argument, Call, Items, Undecided
from gradpath.models.shape_table.creation import of_data
from gradpath.models.shape_table.dtypes import TITLES, always, only_float, same, to_float
from gradpath.models.shape_table.table import DTypeFunction, define, row

_OPERAND_KEYWORDS = ("input", "condition", "other", "exponent", "min", "max", "a_min", "a_max", "end", "weight", "mask")
_INVERT_INSTEAD = "If you are trying to invert a mask, use the `~` or `logical_not()` operator instead."


def _operands(call: Call) -> Sequence[Argument]:
    given = [*call.positional, *(call.keywords[name] for name in _OPERAND_KEYWORDS if name in call.keywords)]
    return [of_data(call, each) if isinstance(each, Items) else each for each in given] if call.is_numpy else given


def unchanged(call: Call) -> Axes:
    return call.axes()


def _broadcast(call: Call) -> Axes:
    is_swapped = call.name.startswith("__r") and call.name not in ("__radd__", "__rmul__")
    return broadcasting.broadcast(call, _operands(call)[:: -1 if is_swapped else 1])


def _in_place(call: Call) -> Axes:
    return broadcasting.into(call, call.tensor(), _operands(call)[1:])


def _promoted(call: Call) -> DType | None:
    return dtypes.result_type(call, _operands(call))


def _quotient(call: Call) -> DType | None:
    dtype = _promoted(call)
    if call.get(None, "rounding_mode") is not None:
        return dtype if isinstance(call.get(None, "rounding_mode"), str) else None
    return "float64" if call.is_numpy and dtypes.is_exact(dtype) else dtypes.floating(call, dtype)


def _not_bool(call: Call) -> DType | None:
    """What these make of two booleans differs between the libraries and their versions."""
    return None if (dtype := _promoted(call)) == "bool" else dtype


def _difference(call: Call) -> DType | None:
    given = _operands(call)
    masks = [each for each in given if isinstance(each, TensorType) and each.dtype == "bool"]
    is_both = len(masks) + sum(isinstance(each, bool) for each in given) > 1
    if is_both and masks and call.is_numpy:
        call.refuse_dtype(
            "numpy boolean subtract, the `-` operator, is not supported", masks[0], "float32", "TypeError"
        )
    if masks and not call.is_numpy:
        what = "two bool tensors is not supported" if is_both else f"a bool tensor is not supported. {_INVERT_INSTEAD}"
        call.refuse_dtype(f"Subtraction, the `-` operator, with {what}", masks[0], "float32")
    return _promoted(call)


def _negation(call: Call) -> DType | None:
    if same(call) == "bool" and call.is_numpy:
        call.refuse_dtype(
            "The numpy boolean negative, the `-` operator, is not supported", call.tensor(), "float32", "TypeError"
        )
    if same(call) == "bool":
        text = f"Negation, the `-` operator, on a bool tensor is not supported. {_INVERT_INSTEAD}"
        call.refuse_dtype(text, call.tensor(), "float32")
    return same(call)


def _inversion(call: Call) -> DType | None:
    if same(call) in FLOATS:
        text = "~ (operator.invert) is only implemented on integer and Boolean-type tensors"
        text = "ufunc 'invert' not supported for the input types" if call.is_numpy else text
        call.refuse_dtype(text, call.tensor(), "bool", "TypeError")
    return same(call)


def _bitwise(call: Call) -> DType | None:
    for each in _operands(call):
        if isinstance(each, TensorType) and each.dtype in FLOATS and not call.is_numpy:
            call.refuse_dtype(f"not implemented for '{TITLES[_promoted(call) or each.dtype]}'", each, "bool")
    return None if (dtype := _promoted(call)) in FLOATS else dtype


def _written_back(computed: DTypeFunction) -> DTypeFunction:
    def dtype(call: Call) -> DType | None:
        result, own = computed(call), same(call)
        if own and isinstance(result, str) and dtypes.category(result) > dtypes.category(own):
            if call.is_numpy:
                text = f"output from dtype('{result}') to dtype('{own}') with casting rule 'same_kind'"
                call.refuse_dtype(text, call.tensor(), result, "TypeError")
            text = f"result type {TITLES[result]} can't be cast to the desired output type {TITLES[own]}"
            call.refuse_dtype(text, call.tensor(), result)
        return own

    return dtype


def _selected(call: Call) -> DType | None:
    """`where(condition, a, b)`, or the method `a.where(condition, b)`."""
    given = list(_operands(call))
    if len(given) != 3 or call.keywords:
        return None
    condition = given.pop(int(call.name == "Tensor.where"))
    if isinstance(condition, TensorType) and condition.dtype not in (None, "bool", "uint8") and not call.is_numpy:
        text = f"where expected condition to be a boolean tensor, but got a tensor with dtype {TITLES[condition.dtype]}"
        call.refuse_dtype(text, condition, "bool")
    return dtypes.result_type(call, given)


@row("where Tensor.where np.where", _selected)
def _where(call: Call) -> Axes:
    if len(_operands(call)) != 3:
        raise Undecided
    return _broadcast(call)


def _masked(call: Call) -> DType | None:
    mask = call.tensor(1, "mask")
    if mask.dtype not in (None, "bool"):
        text = f"masked_fill_ only supports boolean masks, but got mask with dtype {dtypes.C_NAMES[mask.dtype]}"
        call.refuse_dtype(text, mask, "bool")
    return same(call)


@row("copy_", same, mixes_devices=True)
def _copy(call: Call) -> Axes:
    source, target = call.tensor(1, "src"), call.tensor()
    if source.axes and target.axes is not None and len(source.axes) <= len(target.axes):
        return broadcasting.into(call, target, [source])
    return call.axes()


_ARITHMETIC: dict[str, DTypeFunction] = {
    "add mul": _promoted,
    "sub": _difference,
    "truediv": _quotient,
    "floordiv mod pow": _not_bool,
    "and or xor": _bitwise,
}
for _names, _dtype in _ARITHMETIC.items():
    for _name in _names.split():
        define(f"__{_name}__ __r{_name}__ np.__{_name}__", _broadcast, _dtype)
        define(f"__i{_name}__ np.__i{_name}__", _in_place, _written_back(_dtype))
_METHODS: dict[str, DTypeFunction] = {
    "add mul multiply": _promoted,
    "sub subtract": _difference,
    "div divide true_divide": _quotient,
    "pow remainder fmod floor_divide clamp clip clamp_min clamp_max": _not_bool,
    "bitwise_and bitwise_or bitwise_xor": _bitwise,
    "lerp addcmul addcdiv": lambda call: _promoted(call) if same(call) in FLOATS else None,
    "atan2 xlogy": lambda call: dtypes.floating(call, _promoted(call)),
}
for _names, _dtype in _METHODS.items():
    define(_names, _broadcast, _dtype)
    define(" ".join(f"{name}_" for name in _names.split()), _in_place, _written_back(_dtype))
define("maximum minimum fmax fmin logaddexp np.maximum np.minimum np.add np.multiply", _broadcast, _promoted)
define("np.clip np.power np.mod", _broadcast, _not_bool)
define("np.subtract", _broadcast, _difference)
define("np.divide np.true_divide", _broadcast, _quotient)
define("masked_fill", lambda call: broadcasting.broadcast(call, [call.tensor(1, "mask"), call.tensor()]), _masked)
define("masked_fill_", lambda call: broadcasting.into(call, call.tensor(), [call.tensor(1, "mask")]), _masked)
define(
    """eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ logical_and logical_or logical_xor
    np.__lt__ np.__le__ np.__gt__ np.__ge__ np.__eq__ np.__ne__ np.logical_and np.logical_or np.logical_xor""",
    _broadcast,
    always("bool"),
)
define(
    "isnan isinf isfinite logical_not np.isnan np.isinf np.isfinite np.logical_not",
    unchanged,
    always("bool"),
)
define("neg negative __neg__ np.__neg__ np.negative", unchanged, _negation)
define("__invert__ np.__invert__ np.invert", unchanged, _inversion)
define(
    """exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid logit tanh atanh arctanh sin cos tan sinh cosh
    asin acos atan erf erfinv lgamma digamma F.tanh F.sigmoid Tanh Sigmoid
    np.exp np.expm1 np.log np.log2 np.log10 np.log1p np.sqrt np.tanh np.arctanh np.sin np.cos np.tan""",
    unchanged,
    to_float,
)
define(
    """clone contiguous detach abs __abs__ __pos__ sign floor ceil round trunc nan_to_num relu F.relu F.relu6 ReLU ReLU6
    F.hardtanh Hardtanh Identity dropout F.dropout F.dropout2d F.alpha_dropout Dropout Dropout1d Dropout2d Dropout3d
    AlphaDropout tril triu flip fliplr flipud roll np.abs np.absolute np.__abs__ np.__pos__ np.sign np.copy
    np.nan_to_num np.flip np.flipud np.fliplr np.roll""",
    unchanged,
    same,
)
define("square np.square", unchanged, lambda call: None if same(call) == "bool" else same(call))
define(
    """F.elu F.selu F.celu F.gelu F.silu F.mish F.leaky_relu F.softplus F.softsign F.logsigmoid F.hardswish
    F.hardsigmoid F.normalize selu bernoulli ELU SELU CELU GELU SiLU Mish LeakyReLU PReLU RReLU Softplus Softsign
    LogSigmoid Hardswish Hardsigmoid np.floor np.ceil np.round np.around np.rint""",
    unchanged,
    only_float,
)


@row("normal", lambda call: dtypes.chosen(call, only_float(call) if call.tensor().dtype else None))
def _normal(call: Call) -> Axes:
    if call.get(2, "size") is not None:
        return tuple(map(call.named_axis, call.spread(2, "size")))
    return broadcasting.broadcast(call, [call.get(0, "mean"), call.get(1, "std")])
