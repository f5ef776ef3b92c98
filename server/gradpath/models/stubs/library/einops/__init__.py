"""einops. `rearrange`, `reduce` and `repeat` have shapes, and are in `models/frameworks/einops.py`."""

import torch

from gradpath.intrinsics import data, is_known, tensor


def _is_array(value):
    return is_known(value) and not isinstance(value, torch.Tensor)


def einsum(*tensors_and_pattern):
    *tensors, _ = tensors_and_pattern
    # Whether it saves an operand or a rearranged copy depends on the pattern.
    return data() if _is_array(tensors[0]) else tensor([tensor(each) for each in tensors], saves=len(tensors) > 1)


def pack(tensors, pattern):
    return data() if _is_array(tensors[0]) else tensor(tensors), [data() for _ in tensors]


def unpack(packed, packed_shapes, pattern):
    return [data() if _is_array(packed) else tensor(packed) for _ in packed_shapes]


def parse_shape(x, pattern):
    return data()
