"""What the rules, the fixes and the explanations read."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from gradpath.autograd.events import Event
from gradpath.autograd.faults import Cause, Fault
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.objects import is_module, presumed_weights
from gradpath.domain import solver
from gradpath.domain.guards import Guard, Logic
from gradpath.domain.history import Acceleration, History, Kill
from gradpath.domain.sites import Module
from gradpath.domain.solver import Answer, Doubt, Verdict
from gradpath.domain.values import Instance, Value
from gradpath.record import holdings
from gradpath.record.networks import Networks

_View = TypeVar("_View")
_MAX_UNSEEN_TESTS = 1


@dataclass(eq=False, kw_only=True)
class Recording:
    """One finished run. Only its decision diagram still grows, as guards are combined."""

    path: Path
    definition: str
    """The top-level function or class of `path` that we called ourselves. Empty if the file ran as a script."""
    is_complete: bool
    """No budget ran out, and every statement could be read."""
    defaults_only: bool
    source_clears: bool
    """False if none of the program's source can clear a gradient, whether or not the run followed it."""
    assumption: str
    """What every crash of this run rests on."""
    steps: int
    logic: Logic
    history: History
    modules: Mapping[Path, Module]
    nodes: Sequence[Node]
    events: Sequence[Event]
    faults: Sequence[Fault[Cause]]
    leaves: Sequence[Leaf]
    members: Mapping[Instance, Sequence[tuple[str, Value]]]
    """What each `nn.Module` holds directly, under the names that `named_parameters` would use."""
    _reachable: dict[tuple[Guard, int], Verdict] = field(default_factory=dict, init=False)
    _views: dict[object, object] = field(default_factory=dict, init=False)

    @property
    def is_script(self) -> bool:
        """Otherwise we chose the calls, and others that we did not make may do anything."""
        return not self.definition

    def view(self, build: Callable[[Recording], _View]) -> _View:
        """Something that is worked out from the run, once."""
        if build not in self._views:
            self._views[build] = build(self)
        return cast("_View", self._views[build])

    @cached_property
    def networks(self) -> Networks:
        return Networks(self)

    def parameters_of(self, module: Instance) -> list[Leaf]:
        """The leaves that `module.parameters()` gives on some path."""
        found: dict[Leaf, None] = {}
        seen = [module]
        for each in seen:
            for _, value in self.members.get(each, ()):
                if is_module(value) and value not in seen:
                    seen.append(value)
                reals = [real.node.leaf for real in holdings.tensors([value])]
                found.update((leaf, None) for leaf in (*reals, presumed_weights(value)) if leaf and leaf.is_parameter)
        return list(found)

    def reach(self, path: Guard, time: int) -> Verdict:
        """Whether a real run gets to a line that runs at `time`, where `path` holds."""
        key = (path, bisect_left(self.history.unfinished, (time,)))
        if key not in self._reachable:
            self._reachable[key] = solver.judge(self.logic, path, path, self._aborted_by(time), time)
        return self._reachable[key]

    def _aborted_by(self, time: int) -> list[Guard]:
        return [*self.history.aborted, *(paths for since, paths in self.history.unfinished if since < time)]

    def can_reach(self, path: Guard, time: int) -> bool:
        return self.reach(path, time).answer is Answer.PROVED

    def is_refuted(self, path: Guard, time: int) -> bool:
        return self.reach(path, time).answer is Answer.REFUTED

    def loops_around(self, time: int) -> list[Acceleration]:
        """Those with passes that were not followed."""
        return [each for each in self.history.accelerations if each.start < time < each.end]

    def judge(self, guard: Guard, reached: Guard, since: int, until: int, avoid: Sequence[Kill] = ()) -> Verdict:
        """Whether a real run follows a story that needs `guard`, and on what assumptions.

        The story runs from time `since` to `until`, and ends on a line that runs where `reached` holds.
        """
        verdict = solver.judge(self.logic, guard, reached, self._aborted_by(until), until, avoid)
        if verdict.answer is Answer.REFUTED or verdict.doubt is Doubt.SKIPPED_PASSES:
            return verdict
        crossed = [each.assumption for each in self.history.soundness_gaps if since < each.time < until]
        if "" in crossed:
            return Verdict(Answer.UNDECIDED, doubt=Doubt.SOUNDNESS_GAP)
        if verdict.unseen > _MAX_UNSEEN_TESTS:
            return Verdict(Answer.UNDECIDED, doubt=Doubt.UNSEEN_TESTS)
        return replace(verdict, conditions=tuple(dict.fromkeys((*verdict.conditions, *crossed))))

    def conditions(
        self, guard: Guard, reached: Guard, since: int, until: int, avoid: Sequence[Kill] = ()
    ) -> tuple[str, ...] | None:
        """What a story assumes, in words, or None unless it is proved."""
        return self.judge(guard, reached, since, until, avoid).if_proved

    def manifest_conditions(self, line: Guard, since: int, until: int) -> tuple[str, ...] | None:
        """The same for a fault that is certain whenever a line runs."""
        return self.judge(line, line, since, until).if_manifest
