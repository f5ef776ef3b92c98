"""A quantised layer passes gradient on to its input, and gives its weight none."""

import torch

from gradpath.intrinsics import tensor


class Linear4bit(torch.nn.Module):
    _is_trained = False

    def __init__(self, input_features, output_features, bias=True, *args, **options):
        super().__init__()
        self.weight = torch.nn.Parameter(tensor(), requires_grad=options.get("has_fp16_weights", self._is_trained))
        self.bias = torch.nn.Parameter(tensor()) if bias else None

    def forward(self, x):
        return tensor(tensor(tensor(x), self.weight, saves=True), self.bias)


class Linear8bitLt(Linear4bit):
    _is_trained = True


LinearNF4 = LinearFP4 = Linear4bit
Embedding = StableEmbedding = torch.nn.Embedding
