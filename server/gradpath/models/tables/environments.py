"""The spaces of Gymnasium's own environments, as far as they are the same in every version."""

from __future__ import annotations

import re
from typing import NamedTuple

from gradpath.autograd.types import DType


class Spaces(NamedTuple):
    observations: int | None
    """The length of the observation vector. None if it depends on the version."""
    actions: int
    is_discrete: bool = False
    dtype: DType = "float32"
    """That of an observation."""


ENVIRONMENTS = {
    "CartPole": Spaces(4, 2, is_discrete=True),
    "Acrobot": Spaces(6, 3, is_discrete=True),
    "MountainCar": Spaces(2, 3, is_discrete=True),
    "LunarLander": Spaces(8, 4, is_discrete=True),
    "MountainCarContinuous": Spaces(2, 1),
    "Pendulum": Spaces(3, 1),
    "LunarLanderContinuous": Spaces(8, 2),
    "BipedalWalker": Spaces(24, 4),
    "BipedalWalkerHardcore": Spaces(24, 4),
    "HalfCheetah": Spaces(17, 6, dtype="float64"),
    "Hopper": Spaces(11, 3, dtype="float64"),
    "Walker2d": Spaces(17, 6, dtype="float64"),
    "Swimmer": Spaces(8, 2, dtype="float64"),
    "InvertedPendulum": Spaces(4, 1, dtype="float64"),
    "InvertedDoublePendulum": Spaces(None, 1, dtype="float64"),
    "Reacher": Spaces(None, 2, dtype="float64"),
    "Ant": Spaces(None, 8, dtype="float64"),
    "Humanoid": Spaces(None, 17, dtype="float64"),
}
_ATARI = re.compile(r"ALE/\w+-v\d|\w+(NoFrameskip|Deterministic)-v\d")


def spaces_of(identifier: str) -> Spaces | None:
    return ENVIRONMENTS.get(re.sub(r"-v\d+$", "", identifier))


def has_one_agent(identifier: str) -> bool:
    """Whether its rewards and flags are certainly single numbers."""
    return spaces_of(identifier) is not None or _ATARI.fullmatch(identifier) is not None
