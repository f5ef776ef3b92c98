"""Layers with weights, and their functional forms. A layer's options and tensors come as keywords."""

from __future__ import annotations

from collections.abc import Sequence

from gradpath.autograd.types import Axes, Axis, AxisKind, DType, TensorType, find_axis, sizes_differ
from gradpath.domain.integers import Number
from gradpath.models.shape_table import broadcasting, dtypes
from gradpath.models.shape_table.calls import Argument, Call, Items, Undecided, bracketed, integer, listed, replaced
from gradpath.models.shape_table.dtypes import C_NAMES, TITLES, only_float
from gradpath.models.shape_table.table import define, row

_GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def weight_axes(call: Call, name: str) -> Axes | None:
    """The shape of a parameter or buffer of the layer that `call` constructs."""
    try:
        sizes = _weight_sizes(call, name)
        return None if sizes is None else tuple(call.named_axis(size, AxisKind.FEATURES) for size in sizes)
    except Undecided:
        return None


def _weight_sizes(call: Call, name: str) -> Sequence[Argument] | None:
    layer, option = call.name, call.keywords.get
    if layer == "Linear":
        return [option("out_features"), option("in_features")] if name == "weight" else [option("out_features")]
    if layer == "Embedding":
        return [option("num_embeddings"), option("embedding_dim")]
    if layer.startswith("Conv"):
        wide, narrow = ("in_channels", "out_channels") if "Transpose" in layer else ("out_channels", "in_channels")
        groups = integer(option("groups"))
        per_group = option(narrow) if groups == 1 else integer(option(narrow)) // max(groups, 1)
        kernel = _each_side(option("kernel_size"), int(layer[-2]))
        return [option(wide), per_group, *kernel] if name == "weight" else [option("out_channels")]
    if layer.startswith(("BatchNorm", "InstanceNorm")):
        return [] if name == "num_batches_tracked" else [option("num_features")]
    if layer == "GroupNorm":
        return [option("num_channels")]
    if layer in ("LayerNorm", "RMSNorm"):
        return _trailing(call.get(None, "normalized_shape"))
    gates = _GATES.get(layer.removesuffix("Cell"))
    if gates and not option("proj_size") and name.removesuffix("_l0")[-3:] in ("_ih", "_hh"):
        rows = call.sizes.product([gates, call.size(option("hidden_size"))])
        columns = option("input_size" if "_ih" in name else "hidden_size")
        return [rows, columns] if name.startswith("weight") else [rows]
    return None


def _trailing(given: Argument) -> Sequence[Argument]:
    if not isinstance(given, (Items, int)):
        raise Undecided
    return listed(given)


def _each_side(given: Argument, count: int) -> Sequence[Argument]:
    sides = listed(given)
    if len(sides) not in (1, count):
        raise Undecided
    return [*sides] * (count // len(sides))


def as_batch(axes: Axes) -> Axes:
    """What a layer is applied along is the batch, unless another axis is known to be."""
    first = next((position for position, axis in enumerate(axes) if axis.size != 1), None)
    if first is None or axes[first].kind is not AxisKind.OTHER or find_axis(axes, AxisKind.BATCH) is not None:
        return axes
    return replaced(axes, first, axes[first]._replace(kind=AxisKind.BATCH))


def _features(call: Call, axis: Axis) -> Axis:
    return Axis(axis.size, AxisKind.FEATURES, axis.name, call.site)


def _like_weight(call: Call, weight: TensorType, text: str, error: str = "RuntimeError") -> DType | None:
    given = call.tensor()
    if dtypes.differ(given, weight):
        call.refuse_dtype(text, given, weight.dtype, error)
    return weight.dtype


def _linear_dtype(call: Call) -> DType | None:
    given, weight = call.tensor(), call.tensor(1, "weight")
    names = f"{TITLES.get(given.dtype)} and {TITLES.get(weight.dtype)}"
    has_bias = call.get(2, "bias") is not None
    return _like_weight(call, weight, f"mat1 and mat2 must have the same dtype, but got {names}" * has_bias)


@row("Linear F.linear", _linear_dtype)
def _linear(call: Call) -> Axes:
    axes, weight = call.axes(), call.tensor(1, "weight")
    if not axes:
        call.refuse("both arguments to linear need to be at least 1D")
    if weight.axes is None and call.name == "Linear":
        return (*as_batch(axes[:-1]), call.axis(call.sizes.fresh(), AxisKind.FEATURES))
    if weight.axes is None or len(weight.axes) != 2:
        raise Undecided
    outputs, inputs = weight.axes
    if sizes_differ(axes[-1].size, inputs.size):
        rows = call.axis(call.sizes.product(axis.size for axis in axes[:-1]))
        shapes = f"{rows.number}x{axes[-1].number} and {inputs.number}x{outputs.number}"
        call.refuse(
            f"mat1 and mat2 shapes cannot be multiplied ({shapes})", call.tensor(), weight, expected=(axes[0], inputs)
        )
    return (*as_batch(axes[:-1]), _features(call, outputs))


@row("LazyLinear", only_float)
def _lazy_linear(call: Call) -> Axes:
    return (*as_batch(call.axes()[:-1]), call.named_axis(call.get(None, "out_features"), AxisKind.FEATURES))


def _embedding_dtype(call: Call) -> DType | None:
    text = "Expected tensor for argument #1 'indices' to have one of the following scalar types: Long, Int"
    dtypes.needs_integers(call, call.tensor(), text)
    return call.tensor(1, "weight").dtype


@row("Embedding F.embedding", _embedding_dtype)
def _embedding(call: Call) -> Axes:
    return (*as_batch(call.axes()), *(_features(call, axis) for axis in call.axes(1, "weight")[1:]))


def _slid(call: Call, size: Number, options: Sequence[Argument], ceil: bool = False) -> Number:
    """The length that is left after a window has slid along: by its kernel, stride, padding and dilation."""
    if not isinstance(size, int) or not all(isinstance(each, int) for each in options):
        return call.sizes.answer("window", size, ceil, *map(call.size, options))
    kernel, stride, padding, dilation = map(integer, options)
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    if stride <= 0 or (room < 0 and ceil):
        raise Undecided
    if room < 0:
        is_pool = "pool" in call.name.lower()
        call.refuse("" if is_pool else "Kernel size can't be greater than actual input size")
    count = (-(-room // stride) if ceil else room // stride) + 1
    return count - 1 if ceil and (count - 1) * stride >= size + padding else count


def _grid(call: Call, count: int, refusal: str = "") -> tuple[Axes, Axis, Axes]:
    """The input of a convolution or a pool, as its batch if it has one, its channels and its sides."""
    axes = call.axes()
    if len(axes) not in (count + 1, count + 2):
        call.refuse(refusal)
    return axes[: -count - 1], axes[-count - 1], axes[-count:]


def _conv_dtype(call: Call) -> DType | None:
    given, bias = call.tensor(), call.tensor(2, "bias")
    text = f"Input type ({C_NAMES.get(given.dtype)}) and bias type ({C_NAMES.get(bias.dtype)}) should be the same"
    return _like_weight(call, call.tensor(1, "weight"), text if bias.dtype else "")


@row("Conv1d Conv2d Conv3d F.conv1d F.conv2d F.conv3d conv1d conv2d conv3d", _conv_dtype)
def _conv(call: Call) -> Axes:
    count, weight = int(call.name[-2]), call.axes(1, "weight")
    refusal = f"Expected {count + 1}D (unbatched) or {count + 2}D (batched) input to conv{count}d"
    batch, channels, sides = _grid(call, count, refusal)
    if len(weight) != count + 2:
        raise Undecided
    wanted = call.axis(call.sizes.product([weight[1].size, call.size(call.get(6, "groups", 1))]))
    if sizes_differ(channels.size, wanted.size):
        given = bracketed((*(batch or [call.axis(1)]), channels, *sides))
        text = f"expected input{given} to have {wanted.number} channels, but got {channels.number} channels instead"
        # Its channels may be last, or it may be a batch with none.
        expected = (*batch, wanted, channels, *sides[:-1]) if batch or wanted.size != 1 else (channels, wanted, *sides)
        call.refuse(text, call.tensor(), call.tensor(1, "weight"), expected=expected)
    padding = call.get(4, "padding", 0)
    if padding != "same":
        options = (call.get(3, "stride", 1), 0 if padding == "valid" else padding, call.get(5, "dilation", 1))
        columns = zip(sides, weight[2:], *(_each_side(each, count) for each in options), strict=True)
        sides = tuple(call.axis(_slid(call, side.size, [kernel.size, *rest])) for side, kernel, *rest in columns)
    return (*as_batch(batch), _features(call, weight[0]), *(_features(call, side) for side in sides))


@row("ConvTranspose1d ConvTranspose2d ConvTranspose3d", only_float)
def _conv_transpose(call: Call) -> Axes:
    count = int(call.name[-2])
    batch, _, sides = _grid(call, count)
    names = ("kernel_size", "stride", "padding", "dilation", "output_padding")
    options = zip(*(_each_side(call.get(None, name), count) for name in names), strict=True)
    sizes: list[Number] = []
    for side, own in zip(sides, options, strict=True):
        if isinstance(side.size, int) and all(isinstance(each, int) for each in own) and len(call.positional) == 1:
            kernel, stride, padding, dilation, extra = map(integer, own)
            sizes.append((side.size - 1) * stride - 2 * padding + dilation * (kernel - 1) + extra + 1)
        else:
            sizes.append(call.sizes.fresh())
    channels = call.named_axis(call.get(None, "out_channels"), AxisKind.FEATURES)
    return (*as_batch(batch), channels, *(call.axis(size, AxisKind.FEATURES) for size in sizes))


def _pool(call: Call) -> Axes:
    count, is_max = int(call.name[-2]), "max" in call.name.lower()
    batch, channels, sides = _grid(call, count)
    kernel = call.get(1, "kernel_size")
    given = (
        kernel,
        call.get(2, "stride") or kernel,
        call.get(3, "padding", 0),
        call.get(4, "dilation", 1) if is_max else 1,
    )
    ceil = call.flag(5 if is_max else 4, "ceil_mode")
    columns = zip(sides, *(_each_side(each, count) for each in given), strict=True)
    return (
        *batch,
        channels,
        *(call.resized(side, _slid(call, side.size, options, ceil)) for side, *options in columns),
    )


def _adaptive_pool(call: Call) -> Axes:
    count, axes = int(call.name[-2]), call.axes()
    if len(axes) <= count:
        raise Undecided
    wanted = zip(axes[-count:], _each_side(call.get(1, "output_size"), count), strict=True)
    return (*axes[:-count], *(side if size is None else call.resized(side, call.size(size)) for side, size in wanted))


for _count in "123":
    define(f"MaxPool{_count}d AvgPool{_count}d F.max_pool{_count}d F.avg_pool{_count}d", _pool, only_float)
    define(
        f"AdaptiveAvgPool{_count}d AdaptiveMaxPool{_count}d F.adaptive_avg_pool{_count}d", _adaptive_pool, only_float
    )


@row("LayerNorm RMSNorm F.layer_norm F.rms_norm", only_float)
def _layer_norm(call: Call) -> Axes:
    axes, given = call.axes(), call.get(1, "normalized_shape")
    if isinstance(given, int) or (isinstance(given, Items) and given.is_exact):
        wanted = tuple(call.axis(call.size(size)) for size in listed(given))
        pairs = zip(reversed(axes), reversed(wanted), strict=False)
        if len(axes) < len(wanted) or any(sizes_differ(a.size, b.size) for a, b in pairs):
            call.refuse(
                f"Given normalized_shape={bracketed(wanted)}, expected input with shape" * (len(axes) >= len(wanted))
            )
    return axes


@row("BatchNorm1d BatchNorm2d BatchNorm3d", only_float)
def _batch_norm(call: Call) -> Axes:
    axes, count = call.axes(), int(call.name[-2])
    if len(axes) not in ((2, 3) if count == 1 else (count + 2,)):
        wanted = "2D or 3D" if count == 1 else f"{count + 2}D"
        call.refuse(f"expected {wanted} input (got {len(axes)}D input)", error="ValueError")
    if call.get(None, "training") is True and all(axis.size == 1 for axis in replaced(axes, 1)):
        call.refuse("Expected more than 1 value per channel when training", error="ValueError")
    means = call.tensor(None, "running_mean")
    if means.axes and sizes_differ(means.axes[0].size, axes[1].size):
        text = f"running_mean should contain {axes[1].number} elements not {means.axes[0].number}"
        call.refuse(text, call.tensor(), means)
    return axes


define(
    """GroupNorm InstanceNorm1d InstanceNorm2d InstanceNorm3d F.group_norm F.batch_norm TransformerEncoderLayer
    TransformerDecoderLayer TransformerEncoder TransformerDecoder""",
    lambda call: call.axes(),
    only_float,
)


@row("MultiheadAttention", only_float)
def _multihead_attention(call: Call) -> list[Axes]:
    query, key = call.axes(0, "query"), call.axes(1, "key")
    if len(query) != 3 or len(key) != 3:
        raise Undecided
    batch, steps = (0, 1) if call.flag(None, "batch_first") else (1, 0)
    is_plain = call.get(None, "average_attn_weights", True) is True and len(call.positional) <= 3
    if not is_plain or call.flag(None, "add_bias_kv") or call.flag(None, "add_zero_attn"):
        raise Undecided
    return [query, (query[batch], query[steps], key[steps])]


def _states(call: Call) -> list[TensorType]:
    return [state for state in call.positional[1:] if isinstance(state, TensorType) and state.axes is not None]


def _recurrent_dtype(call: Call) -> DType | None:
    if call.name.endswith("Cell"):
        return _like_weight(call, call.tensor(None, "weight_ih"), "")
    weight = call.tensor(None, "weight_ih_l0")
    text = f"RNN input dtype (torch.{call.tensor().dtype}) does not match weight dtype (torch.{weight.dtype})"
    return _like_weight(call, weight, text, "ValueError")


def _rank_of_states(call: Call, rank: int) -> str:
    ranks = ", ".join(f"{len(state.axes or ())}-D" for state in _states(call))
    start = f"For {'batched' if rank == 3 else 'unbatched'} {rank}-D input, hx"
    if call.name == "LSTM":
        return f"{start} and cx should also be {rank}-D but got ({ranks}) tensors"
    return "" if call.name.endswith("Cell") else f"{start} should also be {rank}-D but got {ranks} tensor"


def _check_state(call: Call, wanted: Axes) -> Axes:
    """The state that the layer gives back, with what the one that it was given says of the batch."""
    for position, state in enumerate(_states(call)):
        own = state.axes or ()
        if call.name.endswith("Cell") and len(own) not in (1, 2):
            call.refuse(f"to be 1D or 2D, got {len(own)}D", state, call.tensor(), error="ValueError", expected=wanted)
        if len(own) != len(wanted):
            call.refuse(_rank_of_states(call, len(wanted)), state, call.tensor(), expected=wanted)
        if any(sizes_differ(a.size, b.size) for a, b in zip(own, wanted, strict=True)):
            which = f"[{position}]" * (call.name == "LSTM")
            text = f"Expected hidden{which} size ({bracketed(wanted)[1:-1]}), got {bracketed(own)}"
            call.refuse(text * (len(own) == 3), state, call.tensor(), expected=wanted)
        wanted = tuple(map(broadcasting.unify, wanted, own))
    return wanted


@row("LSTM GRU RNN", _recurrent_dtype)
def _recurrent(call: Call) -> list[Axes]:
    axes, width = call.axes(), call.size(call.get(None, "input_size"))
    if len(axes) not in (2, 3):
        call.refuse(f"Expected input to be 2D or 3D, got {len(axes)}D" * (call.name != "RNN"), error="ValueError")
    if call.get(None, "proj_size"):
        raise Undecided
    if sizes_differ(axes[-1].size, width):
        text = f"input.size(-1) must be equal to input_size. Expected {width}, got {axes[-1].number}"
        call.refuse(text, call.tensor(), call.tensor(None, "weight_ih_l0"))
    directions = 2 if call.flag(None, "bidirectional") else 1
    hidden = call.named_axis(call.get(None, "hidden_size"), AxisKind.FEATURES)
    layers = call.axis(call.sizes.product([directions, call.size(call.get(None, "num_layers", 1))]), AxisKind.FEATURES)
    batch = () if len(axes) == 2 else (axes[0 if call.flag(None, "batch_first") else 1],)
    state = _check_state(call, (layers, *batch, hidden))
    output = call.resized(hidden, call.sizes.product([directions, hidden.size]))
    return [(*as_batch(axes[:-1]), output), state]


@row("LSTMCell GRUCell RNNCell", _recurrent_dtype)
def _cell(call: Call) -> Axes:
    axes, width = call.axes(), call.size(call.get(None, "input_size"))
    if len(axes) not in (1, 2):
        call.refuse(f"Expected input to be 1D or 2D, got {len(axes)}D", error="ValueError")
    if sizes_differ(axes[-1].size, width):
        call.refuse("", call.tensor(), call.tensor(None, "weight_ih"))
    hidden = call.named_axis(call.get(None, "hidden_size"), AxisKind.FEATURES)
    return _check_state(call, (*as_batch(axes[:-1]), hidden))
