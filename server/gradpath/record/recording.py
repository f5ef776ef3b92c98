"""What the rules read, and what they give back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Fault
from gradpath.domain import solver
from gradpath.domain.guards import Guard
from gradpath.interpreter.machine import Kill, Machine
from gradpath.record.networks import Networks
from gradpath.results import Finding

_MAX_UNSEEN_TESTS = 1


@dataclass(eq=False)
class Diagnosis:
    """A finding, with the evidence from which a fix can be worked out."""

    finding: Finding
    faults: list[Fault] = field(default_factory=list)
    """For a crash: the fault that the finding tells of, then others with the same cause."""
    evidence: dict[str, Any] = field(default_factory=dict)


class Recording:
    """One finished run."""

    def __init__(self, vm: Machine, autograd: Autograd, is_script: bool, is_complete: bool) -> None:
        self.vm, self.autograd = vm, autograd
        self.is_script = is_script
        """It ran a script. Otherwise we chose the calls, and others that we did not make may do anything."""
        self.is_complete = is_complete
        """No budget ran out, and every statement could be read."""
        self.assumption = ""
        """What every crash of this run rests on."""
        self.crashes: list[Diagnosis] = []
        self._reachable: dict[Guard, bool] = {}

    @cached_property
    def networks(self) -> Networks:
        return Networks(self.vm, self.autograd)

    def can_reach(self, path: Guard, time: int) -> bool:
        if path not in self._reachable:
            self._reachable[path] = solver.judge(self.vm.logic, path, path, self.vm.aborted, time).possible
        return self._reachable[path]

    def conditions(
        self, guard: Guard, reached: Guard, since: int, until: int, avoid: Sequence[Kill] = ()
    ) -> tuple[str, ...] | None:
        """What a story that needs `guard` assumes, in words, or None if no real run is known to follow it.

        The story runs from time `since` to `until`, and ends on a line that runs where `reached` holds.
        """
        crossed = [each.assumption for each in self.vm.soundness_gaps if since < each.time < until]
        if "" in crossed:
            return None
        verdict = solver.judge(self.vm.logic, guard, reached, self.vm.aborted, until, avoid)
        if not verdict.possible or verdict.unseen > _MAX_UNSEEN_TESTS:
            return None
        return tuple(dict.fromkeys((*verdict.conditions, *crossed)))
