"""For each row of the table, a way to draw arguments, and the real call that they are for."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import distributions, nn

from gradpath.models.shape_table import elementwise, table
from tests.shapes.operands import Draw

Arguments = Callable[[Draw], list[Any]]
"""Positional arguments. A dictionary at the end holds the keywords."""
ARGUMENTS: dict[str, Arguments] = {}
OPTIONS: dict[str, Arguments] = {}
"""For a layer: the arguments of its constructor."""


def sample(names: str, arguments: Arguments, options: Arguments | None = None) -> None:
    for name in names.replace("F.", "nn.functional.").replace("np.", "numpy.").split():
        ARGUMENTS[name] = arguments
        OPTIONS.update({name: options} if options else {})


def _named(*shapes: object) -> str:
    return " ".join(name for name, row in table.ROWS.items() if row.shape in shapes)


def _maybe(d: Draw, **keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if d.flag()}


def _dtype(d: Draw) -> dict[str, Any]:
    return _maybe(d, dtype=np.dtype(d.dtype) if d.is_numpy else getattr(torch, d.dtype))


def _several(d: Draw) -> list[Any]:
    return [d.tensor(), *(d.other() for _ in range(d.pick([0, 1, 1, 2])))]


def _data(d: Draw) -> Any:
    array = np.ones(d.shape, d.dtype)
    return d.pick([array, array.tolist(), [array, array], [[2.5], [1]], [True, False], [1, 2], []])


def _window(d: Draw) -> dict[str, Any]:
    return _maybe(d, stride=d.pick([1, 2, 3]), padding=d.pick([0, 1]))


def _reduction(d: Draw) -> dict[str, Any]:
    return _maybe(d, reduction=d.pick(["none", "none", "sum", "mean"]))


def _rnn_options(d: Draw) -> list[Any]:
    d.options = _maybe(d, num_layers=2, batch_first=True, bidirectional=True)
    return [3, 4, d.options]


def _rnn_inputs(d: Draw, states: int) -> list[Any]:
    layers = d.options.get("num_layers", 1) * (1 + d.options.get("bidirectional", 0))
    state = d.near([layers, 2 if d.options.get("batch_first") else 5, 4])
    return [d.floats([2, 5, 3]), *(d.tensor(state, "float32") for _ in range(states * d.flag()))]


sample(_named(elementwise.unchanged), lambda d: [d.tensor()], lambda d: [])
sample(_named(elementwise._broadcast, elementwise._in_place), lambda d: [d.tensor(), d.operand()])
sample("lerp lerp_ addcmul addcmul_ addcdiv addcdiv_", lambda d: [d.tensor(d.near(), "float32") for _ in range(3)])
sample("np.clip", lambda d: [d.tensor(), d.other(), d.other()])
sample("np.__iand__ np.__ior__ np.__ixor__", lambda d: [d.tensor(d.near(), d.pick(["bool", "int64"])) for _ in "ab"])
sample("__radd__ __rmul__", lambda d: [d.tensor(), d.pick([2, 0.5, True])])
sample("maximum minimum fmax fmin logaddexp copy_ view_as reshape_as expand_as", lambda d: [d.tensor(), d.other()])
sample("normal cdist outer np.append", lambda d: [d.floats(), d.floats()])
sample("flip", lambda d: [d.tensor(), [d.inner_dim()]])
sample("roll np.roll", lambda d: [d.tensor(), 1])
sample("dropout", lambda d: [d.tensor(), 0.5, True])
sample("where np.where", lambda d: [d.mask(), d.other(), d.operand()])
sample("Tensor.where", lambda d: [d.tensor(), d.mask(), d.other()])
sample("masked_fill masked_fill_", lambda d: [d.tensor(), d.mask(), 0])
sample("masked_select", lambda d: [d.tensor(), d.mask()])
sample(
    """sum nansum prod mean nanmean amax amin logsumexp argmax argmin all any std var max min median norm linalg.norm
    linalg.vector_norm""",
    lambda d: [d.tensor(), d.pick([{}, {"dim": d.dim()}, {"dim": d.dim(), "keepdim": d.flag()}])],
)
sample("max min", lambda d: [d.tensor(), *d.pick([[], [d.dim()], [d.dim(), d.flag()], [d.other()]])])
sample("sum mean", lambda d: [d.tensor(), *d.pick([[], [d.dim(), d.flag()], [(0, -1)], [{"axis": d.dim()}]])])
sample(
    """np.sum np.prod np.nansum np.mean np.nanmean np.std np.var np.median np.max np.min np.amax np.amin np.argmax
    np.argmin np.all np.any np.linalg.norm""",
    lambda d: [d.tensor(), _maybe(d, axis=d.dim(), keepdims=True)],
)
sample(
    """softmax log_softmax F.softmax F.log_softmax F.softmin cumsum cumprod logcumsumexp sort cummax cummin argsort
    count_nonzero unsqueeze unsqueeze_ np.expand_dims unbind F.glu""",
    lambda d: [d.tensor(), d.dim()],
)
sample("Softmax LogSoftmax Softmin GLU", lambda d: [d.tensor()], lambda d: [d.dim()])
sample(
    "np.cumsum np.cumprod np.sort np.argsort squeeze squeeze_ np.squeeze", lambda d: [d.tensor(), *[d.dim()] * d.flag()]
)
sample(
    """__bool__ np.__bool__ __float__ __int__ F.gumbel_softmax item np.item
    ravel np.ravel np.flatten t t_ T np.T mT atleast_1d atleast_2d nonzero
    np.atleast_1d np.atleast_2d diag np.diag diagonal diag_embed from_numpy""",
    lambda d: [d.tensor()],
)
sample("from_numpy", lambda d: [np.ones(d.shape, d.dtype)])
sample("backward", lambda d: [d.tensor(dtype="float32").requires_grad_()])
sample("topk chunk repeat_interleave np.repeat", lambda d: [d.tensor(), d.size(), d.dim()])
sample("split", lambda d: [d.tensor(), d.pick([d.size(), [1, 1], [1, 2]]), d.dim()])
sample("split_with_sizes", lambda d: [d.tensor(), d.pick([[1, 1], [1, 2]]), d.dim()])
sample("multinomial", lambda d: [d.floats(), 1])
sample("F.cosine_similarity cosine_similarity", lambda d: [d.floats(), d.floats(), d.dim()])
sample("tensor as_tensor np.array np.asarray", lambda d: [_data(d), _dtype(d)])
sample("scalar_tensor", lambda d: [2.0])
sample("Tensor", lambda d: d.pick([[_data(d)], [2, 3], [4]]))
sample("zeros ones empty rand randn", lambda d: [*d.pick([[d.shape], [2, 3], [4]]), _dtype(d)])
sample("np.zeros np.ones np.empty np.ndarray", lambda d: [d.pick([tuple(d.shape), 3]), _dtype(d)])
sample("new_zeros new_ones new_empty", lambda d: [d.tensor(), d.near(), _dtype(d)])
sample("np.resize", lambda d: [d.tensor(), d.pick([tuple(d.near()), 3])])
sample("new_full", lambda d: [d.tensor(), d.near(), 1])
sample("new_tensor", lambda d: [d.tensor(), _data(d)])
sample("randint", lambda d: [*d.pick([[5], [1, 5]]), tuple(d.shape)])
sample("randperm eye np.eye np.random.permutation", lambda d: [d.size()])
sample("full np.full", lambda d: [d.shape, d.pick([1, 0.5, True]), _dtype(d)])
sample(
    "zeros_like ones_like empty_like rand_like randn_like np.zeros_like np.ones_like np.empty_like",
    lambda d: [d.tensor(), _dtype(d)],
)
sample("full_like np.full_like randint_like", lambda d: [d.tensor(), 1])
sample("np.astype", lambda d: [d.tensor(), np.dtype(d.dtype)])
sample("arange np.arange", lambda d: d.pick([[d.size()], [1, d.size()], [0, d.size(), d.pick([2, 0.5])]]))
sample("linspace logspace np.linspace", lambda d: [0, 1, d.size()])
sample("np.random.rand np.random.randn", lambda d: [*d.shape])
sample("np.random.random np.random.random_sample np.random.standard_normal", lambda d: [tuple(d.shape)] * d.flag())
sample("np.random.exponential np.random.choice", lambda d: [3, _maybe(d, size=d.pick([4, (2, 3)]))])
sample(
    "np.random.normal np.random.uniform np.random.beta np.random.gamma np.random.laplace",
    lambda d: [d.pick([1, d.tensor()]), 2, *[tuple(d.shape)] * d.flag()],
)
sample("np.random.randint np.random.integers", lambda d: [0, 5, _maybe(d, size=d.pick([4, (2, 3)]))])
sample("view reshape np.reshape", lambda d: [d.tensor(), *d.pick([d.sizes(), [tuple(d.sizes())]])])
sample("flatten", lambda d: [d.tensor(), *[d.dim(), d.dim()][: d.pick([0, 1, 1, 2])]])
sample("Flatten", lambda d: [d.tensor()], lambda d: [d.dim()] * d.flag())
sample("unflatten", lambda d: [d.tensor(), d.dim(), d.pick([(1, -1), (2, -1), (2, 2)])])
sample("Unflatten", lambda d: [d.tensor()], lambda d: [d.dim(), d.pick([(1, -1), (2, -1)])])
sample(
    "transpose transpose_ swapaxes swapdims np.swapaxes movedim moveaxis np.moveaxis",
    lambda d: [d.tensor(), d.dim(), d.dim()],
)
sample("permute np.transpose", lambda d: [d.other(), d.random.sample(range(len(d.shape)), len(d.shape))])
sample("expand broadcast_to", lambda d: [d.other(), [d.pick([size, size, -1]) for size in d.shape]])
sample("repeat tile np.tile", lambda d: [d.tensor(), d.near()])
sample("select", lambda d: [d.tensor(), d.dim(), 0])
sample("narrow", lambda d: [d.tensor(), d.dim(), 0, 1])
sample("F.pad", lambda d: [d.tensor(), d.pick([(1, 2), (0, 1, 2, 0)])])
sample("stack np.stack cat concat concatenate np.concatenate", lambda d: [_several(d), *[d.dim()] * d.flag()])
sample("vstack hstack np.vstack np.hstack", lambda d: [_several(d)])
sample("__getitem__ np.__getitem__", lambda d: [d.tensor(), d.key()])
sample("__setitem__ np.__setitem__", lambda d: [d.tensor(), d.pick([0, slice(None), d.key()]), d.other(d.shape[1:])])
sample("gather", lambda d: [d.tensor(), d.dim(), d.index()])
sample("scatter scatter_ scatter_add scatter_add_", lambda d: [d.tensor(), d.dim(), d.index(), d.tensor()])
sample("take_along_dim np.take_along_axis", lambda d: [d.tensor(), d.tensor(d.near(), "int64", 0), d.dim()])
sample("index_select", lambda d: [d.tensor(), d.dim(), d.index([2])])
sample("index_fill index_fill_", lambda d: [d.tensor(), d.dim(), d.index([2]), 1])
sample("index_add index_add_ index_copy index_copy_", lambda d: [d.tensor(), 0, d.index(d.shape[:1]), d.tensor()])
sample("F.one_hot", lambda d: [d.index(), *[3] * d.flag()])
sample("matmul __matmul__ np.matmul np.__matmul__ np.dot", lambda d: [d.tensor(), d.other([*d.shape[-1:], 3])])
sample("__rmatmul__", lambda d: [d.other([*d.shape[-1:], 3]), d.tensor()])
sample("mm", lambda d: [d.other([2, 3]), d.other([3, 4])])
sample("bmm", lambda d: [d.other([5, 2, 3]), d.other([5, 3, 4])])
sample("mv", lambda d: [d.other([2, 3]), d.other([3])])
sample("dot", lambda d: [d.other([3]), d.other([3])])
sample(
    "einsum np.einsum",
    lambda d: [d.pick(["bi,io->bo", "...i,io->...o", "bi, ij -> b"]), d.other([2, 3]), d.other([3, 4])],
)
sample(
    "einops.rearrange",
    lambda d: [
        d.other([2, 6, 4]),
        *d.pick([
            *(["b t d -> (b t) d"], ["b (h w) d -> b h w d", {"h": 2}], ["... d -> d ..."], ["b ... -> b (...)"]),
            *(["b t d -> b 1 d t"], ["b t (h k) -> h b t k", {"k": 2}], ["b t 1 -> b t"], ["b t d -> b t d ()"]),
        ]),
    ],
)  # fmt: skip
sample("einops.reduce", lambda d: [d.floats([2, 6, 4]), d.pick(["b t d -> b d", "b (t 2) d -> b t 1"]), "mean"])
sample("einops.repeat", lambda d: [d.other([2, 3]), d.pick(["b d -> b n d", "b d -> (b n) d"]), {"n": d.size()}])
sample("F.scaled_dot_product_attention", lambda d: [d.floats([2, 3, 4]), d.floats([2, 5, 4]), d.floats([2, 5, 6])])
sample("Linear", lambda d: [d.floats()], lambda d: [d.pick([*d.shape[-1:], 2]), 5, _maybe(d, bias=False)])
sample("LazyLinear", lambda d: [d.floats()], lambda d: [5])
sample("F.linear", lambda d: [d.floats(), d.floats([5, *d.shape[-1:]])])
sample("Embedding", lambda d: [d.index()], lambda d: [5, 3])
sample("F.embedding", lambda d: [d.index(), d.tensor([5, 3])])
for _n in (1, 2, 3):

    def _image(d: Draw, n: int = _n) -> list[Any]:
        return [d.floats([2, 4, *[d.pick([2, 5, 6])] * n])]

    def _kernel(d: Draw, n: int = _n) -> Any:
        return d.tensor([6, 4, *[d.pick([1, 3])] * n], "float32")

    sample(f"Conv{_n}d", _image, lambda d: [4, 6, d.pick([1, 3]), _window(d) | _maybe(d, groups=2, dilation=2)])
    sample(f"ConvTranspose{_n}d", _image, lambda d: [4, 6, 3, _window(d)])
    sample(f"F.conv{_n}d conv{_n}d", lambda d, i=_image, k=_kernel: [*i(d), k(d), _window(d)])
    sample(f"MaxPool{_n}d AvgPool{_n}d", _image, lambda d: [d.pick([2, 3]), _window(d) | _maybe(d, ceil_mode=True)])
    sample(f"F.max_pool{_n}d F.avg_pool{_n}d", lambda d, i=_image: [*i(d), 2, _window(d)])
    sample(f"AdaptiveAvgPool{_n}d AdaptiveMaxPool{_n}d", _image, lambda d: [2])
    sample(f"F.adaptive_avg_pool{_n}d", lambda d, i=_image: [*i(d), 2])
    sample(f"BatchNorm{_n}d InstanceNorm{_n}d", _image, lambda d: [4])
sample("BatchNorm1d", lambda d: [d.floats([3, 4])], lambda d: [4])
sample("GroupNorm", lambda d: [d.floats([3, 4, 2])], lambda d: [2, 4])
sample("F.group_norm", lambda d: [d.floats([3, 4, 2]), 2])
sample("F.batch_norm", lambda d: [d.floats([3, 4]), torch.ones(4), torch.ones(4)])
sample("LayerNorm RMSNorm", lambda d: [d.floats([2, 3, 4])], lambda d: [d.pick([4, (3, 4)])])
sample("F.layer_norm F.rms_norm", lambda d: [d.floats([2, 3, 4]), d.pick([[4], (3, 4)])])
sample("TransformerEncoderLayer", lambda d: [d.floats([2, 3, 4])], lambda d: [4, 2, 4])
sample("TransformerDecoderLayer", lambda d: [d.floats([2, 3, 4]), d.floats([5, 3, 4])], lambda d: [4, 2, 4])
sample("TransformerEncoder", ARGUMENTS["TransformerEncoderLayer"], lambda d: [nn.TransformerEncoderLayer(4, 2, 4), 1])
sample("TransformerDecoder", ARGUMENTS["TransformerDecoderLayer"], lambda d: [nn.TransformerDecoderLayer(4, 2, 4), 1])
sample(
    "MultiheadAttention",
    lambda d: [d.floats([3, 3, 4]), *[d.floats(d.pick([[5, 3, 4], [3, 5, 4]]))] * 2],
    lambda d: [4, 2, _maybe(d, batch_first=True)],
)
sample("GRU RNN", lambda d: _rnn_inputs(d, 1), _rnn_options)
sample("LSTM", lambda d: _rnn_inputs(d, 2), _rnn_options)
sample("GRUCell RNNCell", lambda d: [d.floats([2, 3]), *[d.floats([2, 4])] * d.flag()], lambda d: [3, 4])
sample("LSTMCell", lambda d: [d.floats([2, 3]), *[d.floats([2, 4])] * 2 * d.flag()], lambda d: [3, 4])
sample(
    """F.mse_loss F.smooth_l1_loss F.l1_loss F.huber_loss F.kl_div F.binary_cross_entropy
    F.binary_cross_entropy_with_logits""",
    lambda d: [d.tensor(dtype="float32"), d.floats(), _reduction(d)],
)
sample(
    "MSELoss SmoothL1Loss L1Loss HuberLoss KLDivLoss BCELoss BCEWithLogitsLoss",
    lambda d: [d.tensor(dtype="float32"), d.floats()],
    lambda d: [_reduction(d)],
)


def _classified(d: Draw) -> list[Any]:
    return [d.tensor(dtype="float32"), d.pick([d.index([*d.shape[:1], *d.shape[2:]])] * 3 + [d.floats()])]


sample("F.cross_entropy F.nll_loss", lambda d: [*_classified(d), _reduction(d)])
sample("CrossEntropyLoss NLLLoss", _classified, lambda d: [_reduction(d)])


def real_function(name: str) -> Callable[..., Any]:
    """What a row stands for. Operators go through Python, which turns `NotImplemented` into an error."""
    own = name.removeprefix("numpy.").removeprefix("Tensor.")
    if name.startswith("einops."):
        import einops

        return getattr(einops, name.removeprefix("einops."))
    if own in ("T", "mT"):
        return operator.attrgetter(own)
    if own == "__setitem__":
        return lambda target, key, value: (operator.setitem(target, key, value), target)[1]
    if own in ("__bool__", "__float__", "__int__"):
        return getattr(builtins, own.strip("_"))
    if own.startswith("__"):
        reflected = not hasattr(operator, own)
        function = getattr(operator, own.replace("__r", "__") if reflected else own)
        return (lambda a, b: function(b, a)) if reflected else function
    if name == "numpy.random.integers":
        return np.random.default_rng(0).integers
    if name in ("numpy.reshape", "numpy.flatten", "numpy.item", "numpy.astype"):
        return getattr(np.ndarray, own)
    is_function = own in ("where", "normal", "Tensor") and not name.startswith("Tensor.")
    if hasattr(torch.Tensor, own) and not name.startswith("numpy.") and not is_function:
        return getattr(torch.Tensor, own)
    return functools.reduce(getattr, own.split("."), np if name.startswith("numpy.") else torch)


def is_layer(name: str) -> bool:
    return name != "Tensor" and isinstance(getattr(nn, name, None), type)


def is_distribution(name: str) -> bool:
    return name.startswith("distribution.") or isinstance(getattr(distributions, name, None), type)
