"""What the interpreter notes about a run, beside the values that it computes."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gradpath.domain.guards import Guard
from gradpath.domain.integers import Symbol
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance, Origin, Unknown, Value


class SoundnessGap(NamedTuple):
    """A point across which the run may differ from a real one."""

    time: int
    assumption: str
    """Empty if nothing may be concluded across it."""


class Kill(NamedTuple):
    """A pass after an acceleration emptied a list, reset a count or dropped an attached value, as skipped ones may."""

    skipped: Symbol
    """How many passes were skipped."""
    since: int
    """When the acceleration was."""
    guard: Guard
    """Where, within its pass."""
    value: Value
    at_once: Callable[[], Guard]
    """Where the very first of the skipped passes would have made it."""
    trims: bool = False
    """It took a list's tail. Had a skipped pass done so too, the list would be shorter than the run has it."""


class Acceleration(NamedTuple):
    """One run of a loop that had more passes than we followed."""

    start: int
    end: int
    most_passes: float
    has_large_count: bool
    """The number of its passes is unknown, but seldom small."""


class Handing(NamedTuple):
    """A call of unseen code that was given a container or an object whose values it could change."""

    time: int
    site: Site
    unknowns: list[Unknown]
    """What a wary run put in the place of those values."""


class ModeSwitch(NamedTuple):
    """A call of `train` or `eval`, with the modules that it switched."""

    time: int
    site: Site
    modules: list[Instance]


class Observation(NamedTuple):
    """One evaluation of an expression or assignment target of the user's."""

    site: Site
    value: Value
    provenance: tuple[Origin, ...]
    time: int
    guard: Guard


@dataclass(eq=False, slots=True)
class History:
    aborted: list[Guard] = field(default_factory=list)
    """Paths that ended in an uncaught exception. They run on, which keeps guards small, and are never reported."""
    unfinished: list[tuple[int, Guard]] = field(default_factory=list)
    """When we stopped following an endless loop, with the paths that were still in it.

    They run on as aborted ones do. What they met until then is real, since a later pass may leave.
    """
    soundness_gaps: list[SoundnessGap] = field(default_factory=list)
    exhaustions: dict[ast.AST, tuple[Site, str]] = field(default_factory=dict)
    """Where a budget ran out, and which."""
    kills: list[Kill] = field(default_factory=list)
    accelerations: list[Acceleration] = field(default_factory=list)
    emptyings: list[tuple[int, Site]] = field(default_factory=list)
    """When and where a list was emptied in place."""
    has_offset_draw: bool = False
    """A list was indexed beside a random position, as in `states[i + 1]`. One entry stands for both elements."""
    passed_over: dict[Value, None] = field(default_factory=dict)
    """The networks and graphs that a random draw or an unknown index could have given, in place of the one it did."""
    undefined: set[str] = field(default_factory=set)
    """The names that were read where nothing had bound them."""
    mode_switches: list[ModeSwitch] = field(default_factory=list)
    settings: list[Site] = field(default_factory=list)
    """Where each decision on a setting was made."""
    overridable: dict[int, Site] = field(default_factory=dict)
    """The numbers in a dictionary that was updated from one that cannot be seen, each with that update."""
    handings: list[Handing] = field(default_factory=list)
    """Only the first, unless the run is wary."""
    structures: list[Instance] = field(default_factory=list)
    """Every instance of a structural class."""
    activations: dict[ast.AST, int] = field(default_factory=dict)
    """For each function that has been called: how many calls of it are running."""
    executed: set[ast.stmt] = field(default_factory=set)
    """The statements that have run on some path."""
    discarded: set[ast.AST] = field(default_factory=set)
    """The expressions among those, whose values nothing uses."""
    ran_ahead: list[range] = field(default_factory=list)
    """The times at which a generator was run to its end, where the program takes one element at a time."""
    moving_tests: set[ast.AST] = field(default_factory=set)
    """The tests of numbers whose operands were not the same in every pass of a loop."""
    outcomes: defaultdict[ast.AST, set[Guard]] = field(default_factory=lambda: defaultdict(set))
    """What each comparison of numbers gave."""
    opened: dict[ast.AST, tuple[Site, Guard]] = field(default_factory=dict)
    """The comparisons that were also followed the way that they never go, each with the guard of that way."""
    observed: dict[ast.AST, list[Observation]] | None = None
    """If kept: a sample of what each expression of the user's evaluated to."""
    kinds: dict[ast.AST, set[type]] = field(default_factory=dict)
    """Kept with `observed`: the types of all the values of each expression."""

    def is_out_of_order(self, time: int) -> bool:
        return any(time in each for each in self.ran_ahead)
