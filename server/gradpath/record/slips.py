"""What the rules on objectives hand to their fix builders."""

from __future__ import annotations

from typing import Literal, NamedTuple

from gradpath.autograd.events import OptimizerStep
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.record.networks import Network


class Misdirected(NamedTuple):
    loss: Node
    place: Node
    pushed: list[Node]
    """The values that one negation would set right."""


class IdleStep(NamedTuple):
    step: OptimizerStep
    loss: Node
    """What no backward goes through."""


class WrongMode(NamedTuple):
    site: Site
    """The switch to turn around, or the pass that needs one before it."""
    wanted: Literal["train", "eval"]


class Unread(NamedTuple):
    call: Site
    """Where the copy should be read."""
    online: Network
    copy: Network
