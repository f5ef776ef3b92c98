"""Libraries built on PyTorch that run part of the training loop, or hold its tensors."""

from gradpath.libraries.frameworks import (  # noqa: F401  Importing a module registers its models.
    accelerators,
    lightning,
    pretrained,
    stable_baselines,
    tensordict,
)
