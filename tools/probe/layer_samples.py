"""The sample instances and inputs of each layer: those of PyTorch's own test database, and ours."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.testing._internal.common_modules import module_db

from tools.probe.calls import Sample, call
from tools.probe.observe import tensors_in
from tools.probe.tensors import index, real, seed

MAX_SAMPLES = 6
# The first has 184 parameters to try one by one. The backward of the second cannot run twice, even when retained.
_LEFT_OUT = ("Transformer", "LinearCrossEntropyLoss")


@dataclass(frozen=True)
class LayerSample:
    constructor: Sample
    inputs: tuple[Any, ...]


def layer_samples() -> dict[str, list[LayerSample]]:
    seed()
    samples = _own_samples()
    for info in module_db:
        name = info.module_cls.__name__
        if name not in samples and name not in _LEFT_OUT:
            samples[name] = _database_samples(info)
    return samples


def _database_samples(info: Any) -> list[LayerSample]:
    seed()
    found: dict[str, LayerSample] = {}
    for each in info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=True):
        constructor = Sample(each.constructor_input.args, each.constructor_input.kwargs)
        inputs = Sample(each.forward_input.args).converted(Tensor.contiguous)
        # `inplace` is a mode of its own, so a sample must not set it.
        sets_inplace = getattr(info.module_cls(*constructor.args, **constructor.kwargs), "inplace", False)
        if not (each.forward_input.kwargs or inputs.degenerate or sets_inplace or "inplace" in constructor.kwargs):
            ranks = [tensor.ndim for tensor in tensors_in(inputs.args)]
            options = {key: value for key, value in constructor.kwargs.items() if not isinstance(value, Tensor)}
            found.setdefault(repr((ranks, len(constructor.args), options)), LayerSample(constructor, inputs.args))
    samples = list(found.values())
    if "reduction" in inspect.signature(info.module_cls).parameters:
        samples.insert(1, LayerSample(call(reduction="none"), samples[0].inputs))
    return samples[:2] + samples[2 :: len(samples) // MAX_SAMPLES + 1]


def _each(constructors: list[Sample], *inputs: Any) -> list[LayerSample]:
    return [
        LayerSample(constructor, each if isinstance(each, tuple) else (each,))
        for constructor in constructors
        for each in inputs
    ]


def _recurrent() -> dict[str, list[LayerSample]]:
    """A sequence of one step saves less than a longer one, and is what an agent feeds while it acts."""
    samples = {}
    for name in ("RNN", "GRU", "LSTM"):
        found = []
        for steps, depth, options in ((1, 1, {}), (3, 1, {}), (3, 2, {"num_layers": 2})):
            hidden = (real(depth, 2, 5), real(depth, 2, 5)) if name == "LSTM" else real(depth, 2, 5)
            found += _each([call(3, 5, **options)], real(steps, 2, 3), (real(steps, 2, 3), hidden))
        hidden = (real(1, 2, 5), real(1, 2, 5)) if name == "LSTM" else real(1, 2, 5)
        samples[name] = found + _each([call(3, 5, batch_first=True)], real(2, 4, 3), (real(2, 4, 3), hidden))
        hidden = (real(2, 5), real(2, 5)) if name == "LSTM" else real(2, 5)
        samples[f"{name}Cell"] = _each([call(3, 5), call(3, 5, bias=False)], real(2, 3), (real(2, 3), hidden))
    return samples


def _spatial() -> dict[str, list[LayerSample]]:
    samples = {}
    for rank in (1, 2, 3):
        image = real(2, 3, *(6,) * rank)
        for kind in ("Conv", "ConvTranspose"):
            options: list[dict[str, Any]] = [{}, {"stride": 2, "padding": 1}, {"bias": False}]
            samples[f"{kind}{rank}d"] = _each([call(3, 4, 3, **each) for each in options], image, image[0])
            samples[f"Lazy{kind}{rank}d"] = _each([call(4, 3, **each) for each in options], image)
        for kind in ("MaxPool", "AdaptiveMaxPool"):
            samples[f"{kind}{rank}d"] = _each([call(2), call(3)], image, image[0])
        batches = (image, real(4, 3)) if rank == 1 else (image,)
        samples[f"BatchNorm{rank}d"] = _each([call(3), call(3, affine=False), call(3, momentum=None)], *batches)
        samples[f"LazyBatchNorm{rank}d"] = _each([call()], *batches)
        samples[f"InstanceNorm{rank}d"] = _each([call(3), call(3, affine=True)], image)
        samples[f"Dropout{rank}d"] = _each([call(0.3)], image)
    return samples


def _attention() -> dict[str, list[LayerSample]]:
    source, target = real(3, 2, 4), real(5, 2, 4)
    layouts = [call(4, 2, 8), call(4, 2, 8, norm_first=True)]
    return {
        "MultiheadAttention": _each([call(4, 2)], (target, source, source))
        + _each([call(4, 2, batch_first=True)], (source, source, source)),
        "TransformerEncoderLayer": _each([*layouts, call(4, 2, 8, batch_first=True)], source),
        "TransformerDecoderLayer": _each(layouts, (target, source)),
        "TransformerEncoder": _each([call(nn.TransformerEncoderLayer(4, 2, 8), 1)], source),
        "TransformerDecoder": _each([call(nn.TransformerDecoderLayer(4, 2, 8), 1)], (target, source)),
    }


def _own_samples() -> dict[str, list[LayerSample]]:
    """These are used instead of the database's."""
    batches = (real(4, 3), real(3), real(2, 4, 3))
    image = real(2, 4, 6, 6)
    reductions = [call(), call(reduction="sum"), call(reduction="none")]
    regressions = ("MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss")
    return {
        **_recurrent(),
        **_spatial(),
        **_attention(),
        **{name: _each(reductions, (real(4, 3), real(4, 3)), (real(5), real(5))) for name in regressions},
        **{name: _each([call()], *batches) for name in ("Identity", "Hardsigmoid", "RReLU")},
        **{name: _each([call(0.3)], *batches) for name in ("Dropout", "AlphaDropout")},
        **{name: _each([call()], (real(4, 3), real(4, 3))) for name in ("CosineSimilarity", "PairwiseDistance")},
        **{name: _each([call(2)], image) for name in ("PixelShuffle", "PixelUnshuffle", "Unfold", "ChannelShuffle")},
        **{name: _each([call(scale_factor=2)], image) for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d")},
        "Linear": _each([call(3, 5), call(3, 5, bias=False)], *batches),
        "LazyLinear": _each([call(5), call(5, bias=False)], *batches),
        "LayerNorm": _each([call(3), call(3, elementwise_affine=False)], *batches),
        "Embedding": _each([call(5, 3), call(5, 3, padding_idx=0)], index(4), index(4, 2)),
        "EmbeddingBag": _each([call(5, 3)], index(4, 2), (index(4), torch.tensor([0, 2]))),
        "CrossEntropyLoss": _each(reductions, (real(4, 3), index(4)), (real(4, 3), real(4, 3))),
        "NLLLoss": _each(reductions, (real(4, 3), index(4))),
        "TripletMarginLoss": _each(reductions, (real(4, 3), real(4, 3), real(4, 3))),
        "FeatureAlphaDropout": _each([call(0.3)], image),
        "Flatten": _each([call(), call(0)], image, real(4, 3)),
        "Unflatten": _each([call(1, (2, 2))], image, real(3, 4)),
        "Upsample": _each([call(scale_factor=2), call(scale_factor=2, mode="bilinear")], image),
        "FractionalMaxPool2d": _each([call(2, output_ratio=0.5)], image),
        "FractionalMaxPool3d": _each([call(2, output_ratio=0.5)], real(2, 3, 6, 6, 6)),
        "Fold": _each([call((4, 5), (2, 2))], real(1, 12, 12)),
    }
