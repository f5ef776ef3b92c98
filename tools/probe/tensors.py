"""Small seeded inputs."""

import random

import numpy as np
import torch
from torch import Tensor


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


def real(*shape: int) -> Tensor:
    """Values inside (0, 1), where nearly every function is defined."""
    return torch.rand(shape) * 0.8 + 0.1


def index(*shape: int) -> Tensor:
    return torch.randint(2, shape)


def mask(*shape: int) -> Tensor:
    return (torch.arange(torch.Size(shape).numel()) % 2 == 0).reshape(shape)
