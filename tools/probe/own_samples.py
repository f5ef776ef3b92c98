"""Samples for the operations and overloads that PyTorch's test database lacks or covers unlike training code."""

from __future__ import annotations

import torch

from tools.probe.calls import Sample, call
from tools.probe.tensors import index, mask, real

F = "nn.functional."

ALIASES = {
    "relu": F + "relu",
    "selu": F + "selu",
    "celu": F + "celu",
    "prelu": F + "prelu",
    "hardshrink": F + "hardshrink",
    "threshold": F + "threshold",
    "cosine_similarity": F + "cosine_similarity",
    "pairwise_distance": F + "pairwise_distance",
    "pixel_shuffle": F + "pixel_shuffle",
    "rand": "randn",
    "inverse": "linalg.inv",
    "det": "linalg.det",
    "slogdet": "linalg.slogdet",
    "matrix_power": "linalg.matrix_power",
    F + "softmax": "softmax",
    F + "log_softmax": "log_softmax",
    F + "sigmoid": "sigmoid",
    F + "tanh": "tanh",
    F + "upsample": F + "interpolate",
    F + "dropout1d": F + "dropout",
    F + "dropout2d": F + "dropout",
    F + "dropout3d": F + "dropout",
    F + "alpha_dropout": F + "dropout",
}

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_LOGICAL = ("and", "or", "xor", "lshift", "rshift")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def _unary(*args: object, **kwargs: object) -> list[Sample]:
    return [call(real(*shape), *args, **kwargs) for shape in ((4, 3), (5,), (2, 4, 3))]


def _binary() -> list[Sample]:
    pairs = (((4, 3), (4, 3)), ((4, 3), (3,)), ((4, 1), (2, 1, 3)), ((5,), ()))
    return [call(real(*left), real(*right)) for left, right in pairs] + _unary(2) + _unary(0.5)[:1]


def _products() -> list[Sample]:
    pairs = (
        ((4, 3), (3, 5)),
        ((4, 3), (3,)),
        ((3,), (3, 5)),
        ((3,), (3,)),
        ((2, 4, 3), (2, 3, 5)),
        ((2, 4, 3), (3, 5)),
    )
    return [call(real(*left), real(*right)) for left, right in pairs]


def _operators() -> dict[str, list[Sample]]:
    bits = [call(mask(4, 3), mask(3)), call(index(4, 1), index(4, 3)), call(index(4, 3), index(3)), call(index(4), 1)]
    samples = {f"__{name}__": _binary() for name in _COMPARISONS}
    samples |= {f"__{side}{name}__": _binary() for name in _ARITHMETIC for side in ("", "r", "i")}
    samples |= {f"__{side}{name}__": bits for name in _LOGICAL for side in ("", "r", "i")}
    samples |= {f"__{name}__": _unary() for name in ("neg", "pos", "abs", "reversed", "len")}
    samples |= {f"__{name}__": [call(real(1))] for name in ("float", "int", "bool")}
    basic = (0, slice(1, 3), (slice(None), 0), None, (Ellipsis, None))
    advanced = (index(2), mask(4), mask(4, 3), (index(2), index(2)), (slice(None), index(2)))
    return samples | {
        "__invert__": [call(mask(4, 3)), call(index(4))],
        "__matmul__": _products(),
        "__rmatmul__": [call(*reversed(sample.args)) for sample in _products()],
        "__getitem__": [call(real(4, 3), key) for key in basic + advanced],
    }


def _conversions() -> dict[str, list[Sample]]:
    names = ("float", "double", "half", "bfloat16", "long", "int", "short", "byte", "char", "bool", "cpu", "detach")
    dtypes = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32, torch.int16)
    inputs = [real(4, 3).to(dtype) for dtype in (*dtypes, torch.uint8, torch.int8, torch.bool)]
    to_integers = [call(real(4, 3), "cpu", torch.int64), call(real(4, 3), dtype=torch.int64)]
    others = [call(real(4, 3), other) for other in (real(2), real(2).double())]
    return {name: [call(each) for each in inputs] for name in names} | {
        "to": [
            *others,
            *_unary(torch.float32),
            *_unary("cpu", torch.float64),
            *_unary(dtype=torch.float32),
            *to_integers,
        ],
        "type": _unary(torch.float32) + _unary(torch.float64),
        "type_as": others,
        "contiguous": _unary(),
    }


def _dropouts() -> dict[str, list[Sample]]:
    inputs = (real(4, 3), real(2, 4, 3), real(2, 3, 4, 5))
    samples = [call(each, 0.3, *mode) for each in inputs for mode in ((), (True,), (False,))]
    names = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
    return {F + name: samples for name in names} | {"dropout": samples}


def replacement_samples() -> dict[str, list[Sample]]:
    """Samples that are used instead of the database's."""
    x = real(4, 3)
    equations = {
        "ij,jk->ik": ((4, 3), (3, 5)),
        "bi,bi->b": ((4, 3), (4, 3)),
        "bi,bj->bij": ((4, 3), (4, 5)),
        "bij,bj->bi": ((2, 4, 3), (2, 3)),
        "bhqd,bhkd->bhqk": ((2, 3, 4, 5), (2, 3, 6, 5)),
        "bqhd,bkhd->bhqk": ((2, 4, 3, 5), (2, 6, 3, 5)),
        "bi,ij,bj->b": ((4, 3), (3, 5), (4, 5)),
        "ijb,kbj,lk->bli": ((4, 3, 2), (5, 2, 3), (6, 5)),
        "abij,jbai,biaj->a": ((2, 3, 4, 5), (5, 3, 2, 4), (3, 4, 2, 5)),
        "ij->ji": ((4, 3),),
        "ij->i": ((4, 3),),
    }
    operands = {equation: [real(*shape) for shape in shapes] for equation, shapes in equations.items()}
    norms = [*_unary(), *_unary(2, -1), *_unary(dim=-1, keepdim=True), *_unary(1, dim=0), call(real(5), torch.inf)]
    return {
        **dict.fromkeys(("norm", "linalg.norm", "linalg.vector_norm"), norms),
        F + "smooth_l1_loss": [call(x, real(4, 3), beta=0.5), call(x, real(3), reduction="none", beta=2.0)],
        F + "embedding": [call(index(5), x), call(index(5, 2), x, padding_idx=0)],
        **_operators(),
        **_conversions(),
        **_dropouts(),
        "matmul": _products(),
        "pow": _binary(),
        "where": [
            call(mask(4, 3), x, real(3)),
            call(mask(3), real(4, 1), real(2, 4, 3)),
            call(mask(2, 4, 3), x, x),
            call(mask(4)),
            call(mask(4, 3)),
        ],
        "einsum": [call(equation, *each) for equation, each in operands.items()]
        + [call(equation, each) for equation, each in operands.items() if len(each) > 1],
        "polygamma": [call(1, x), call(2, real(5))],
        "special.polygamma": [call(1, x), call(2, real(5))],
        F + "gumbel_softmax": [*_unary(), *_unary(0.5, False), *_unary(0.5, True), *_unary(tau=0.5, hard=True, dim=0)],
        F + "one_hot": [call(index(4), 3), call(index(4, 1), num_classes=3)],
        F + "fold": [call(real(1, 12, 12), (4, 5), (2, 2))],
        F + "affine_grid": [call(real(2, 2, 3), (2, 1, 4, 5), False)],
        F + "lp_pool1d": [call(real(2, 3, 8), 2, 2)],
        F + "lp_pool2d": [call(real(2, 3, 4, 6), 2, 2)],
        "copy_": _binary(),
        "fill_": [*_unary(1.0), call(x, real())],
        "fill_diagonal_": [call(real(3, 3), 0.0), call(x, 1.0)],
        "random_": _unary(0, 5),
        "bernoulli_": [*_unary(0.5), call(x, real(4, 3))],
        "normal_": _unary(0.0, 1.0),
        **{name: _unary() for name in ("numel", "nelement", "dim", "ndimension", "size", "stride", "tolist")},
        **{name: _unary() for name in ("is_contiguous", "is_floating_point", "element_size", "data_ptr")},
        "item": [call(real(1)), call(real(1, 1))],
        **{
            f"{F}conv{rank}d": [
                call(real(*batch, 3, *(6,) * rank), real(4, 3, *(3,) * rank), real(4), **options)
                for batch, options in (((2,), {}), ((), {}), ((2,), {"stride": 2, "padding": 1}))
            ]
            for rank in (1, 2, 3)
        },
        "adjoint": _unary(),
        "new_tensor": [call(x, [1.0, 2.0]), call(x, real(5))],
        "randperm": [call(5)],
    }


def added_samples() -> dict[str, list[Sample]]:
    """Samples that are used as well as the database's."""
    x = real(4, 3)
    over_dim = [*_unary(), *_unary(0), *_unary(-1, True), *_unary(dim=-1, keepdim=True)]
    spread = [*_unary(), *_unary(0), *_unary(dim=-1, keepdim=True), *_unary(dim=0, unbiased=False)]
    bounds = [*_unary(0.2, 0.8), *_unary(min=0.2), *_unary(max=0.8), call(x, real(3), real(2, 4, 3) + 1)]
    pairs = [call(x, real(4, 3), reduction=each) for each in ("mean", "sum", "none")] + [call(real(5), real(5))]
    losses = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "binary_cross_entropy")
    lists = [call([x, real(4, 3)]), call([x, real(4, 3), real(4, 3)], 1), call([real(5), real(5)], dim=-1)]
    pieces = [call(real(4, 6), count, dim) for count in (1, 2, 3) for dim in (0, 1)]
    return {
        **dict.fromkeys(("sum", "mean", "max", "min", "amax", "amin", "argmax", "argmin", "median"), over_dim),
        **dict.fromkeys(("logsumexp", "any", "all"), over_dim),
        **dict.fromkeys(("std", "var", "std_mean", "var_mean"), spread),
        **{name: _binary() for name in ("mul", "div", "rsub", "maximum", "minimum", "clamp_min", "clamp_max")},
        **{F + name: pairs for name in (*losses, "binary_cross_entropy_with_logits")},
        **dict.fromkeys(("cat", "stack"), lists),
        **dict.fromkeys(("chunk", "split", "tensor_split"), pieces),
        **{name: [call(real(4, 3, 2), -1), call(x, (3, 4)), call(x, 2, 6)] for name in ("view", "reshape")},
        # The old spellings, which put the factor before the tensors.
        **{name: [*_binary(), call(x, 0.5, real(3)), call(x, real(3), alpha=0.5)] for name in ("add", "sub")},
        **{name: [call(x, 0.5, real(3), real(3))] for name in ("addcmul", "addcdiv")},
        "clamp": [*bounds, call(x, real(3), real(3) + 1)],
        "index_select": [call(x, 0, index(5)), call(x, 1, index(2))],
        "split_with_sizes": [call(x, [1, 3]), call(x, [1, 1, 1], 1)],
        "rot90": [call(x), call(x, 1, (0, 1))],
        **{name: _unary() for name in ("fft.rfft", "fft.ihfft")},
        "linalg.matrix_norm": [call(real(2, 4, 3))],
        "searchsorted": [call(torch.arange(4.0), x)],
        "pinverse": [call(x)],
        "corrcoef": [call(x)],
        "inner": [call(x, real(5, 3))],
        "addr": [call(real(3), real(4), real(3))],
        "repeat": [call(x, 2, 1), call(real(5), 2, 1, 1)],
        "expand": [call(real(4, 1), -1, 3), call(real(3), 2, 4, 3)],
        "permute": [call(real(2, 4, 3), 2, 0, 1)],
        F + "grid_sample": [call(real(2, 3, 4, 5), real(2, 6, 7, 2), align_corners=False)],
        F + "scaled_dot_product_attention": [call(real(2, 4, 3), real(2, 5, 3), real(2, 5, 6))],
        "lerp": [call(x, real(3), 0.5), call(x, real(3), real(3))],
        "flatten": _unary() + _unary(-1) + [call(real(2, 4, 3), 1)],
        "squeeze": [call(real(4, 1)), call(real(4, 1), -1), call(x, 1)],
        "unbind": _unary() + _unary(-1),
        "nonzero": [call(mask(4, 3), as_tuple=True), call(mask(4), as_tuple=True)],
        "multinomial": [call(x, 1), call(x, 2, True), call(real(5), num_samples=1)],
        "normal": [call(x, real(4, 3)), call(real(3), x), call(0.0, 1.0, (4, 3)), call(0.0, 1.0, size=(4, 3))],
        F + "normalize": [*_unary(dim=-1), *_unary(2, -1), call(x)],
        F + "cross_entropy": [call(x, index(4)), call(x, real(4, 3)), call(x, real(4, 3), reduction="none")],
        F + "nll_loss": [call(x, index(4)), call(x, index(4), reduction="none")],
        F + "linear": [call(real(*batch, 3), real(5, 3), real(5)) for batch in ((), (4,), (2, 4))],
    }
