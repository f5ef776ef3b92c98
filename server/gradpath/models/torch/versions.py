"""The release of torch in the user's environment, and the behaviour that depends on it."""

from __future__ import annotations

import re

from gradpath.models import api
from gradpath.models.api import Machine

_NEWEST = (2, 13)
"""The release that the models were tested against, which holds where none is installed."""


@api.per_run
def _installed(vm: Machine) -> tuple[int, int]:
    found = (location for (name, *_), location in vm.imports.lookups.items() if name.partition(".")[0] == "torch")
    release = next((re.match(r"(\d+)\.(\d+)", each.version) for each in found if each is not None), None)
    return (int(release[1]), int(release[2])) if release else _NEWEST


def zero_grad_drops(vm: Machine) -> bool:
    """Whether `set_to_none` is on by default. Otherwise a cleared gradient is zeros, and a step still uses it."""
    return _installed(vm) >= (2, 0)


def step_counts_as_write(vm: Machine) -> bool:
    """The optimizers once wrote through `.data`, which no backward notices."""
    return _installed(vm) >= (1, 5)
