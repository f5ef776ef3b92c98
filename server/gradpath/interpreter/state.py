"""The parts of the machine's state, one for each job."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gradpath.domain.guards import Guard
from gradpath.domain.integers import Symbol
from gradpath.domain.sites import Frame, Module
from gradpath.domain.values import Content, Dict, Function, List, Unknown, Value
from gradpath.workspace import ModuleLocation, Workspace

MAX_WORK = 160_000
"""Statements, calls, loop passes and library operations for one entry point."""


class Limits(NamedTuple):
    work: int
    logic: int


@dataclass(eq=False, slots=True)
class Budget:
    """How much work a run has done, and what it has given up to stay within its limit."""

    cancelled: Callable[[], bool] | None
    steps: int = 0
    limit: int = MAX_WORK
    checkpoint: Callable[[], None] | None = None
    """Called every few steps. It may raise to end the run."""
    defaults_only: bool = False
    """Settings have their defaults, and tests of them go that way only."""
    outer_limits: list[Limits] = field(default_factory=list)
    """For each bounded inlining that is running, the limits to go back to."""
    abandoned: set[Function] = field(default_factory=set)
    """The bystanders for which the bound was too small."""
    cut_off: set[ast.AST] = field(default_factory=set)
    """The functions whose recursion has reached its limit."""
    left_out: dict[ast.AST, Unknown | None] = field(default_factory=dict)
    """The functions that took too long in an earlier attempt, each with what stands for it once it has been called."""
    closed_tests: frozenset[ast.AST] = frozenset()
    """The comparisons that went only one way in an earlier attempt, and are now followed both ways."""
    is_wary: bool = False
    """Unseen code is taken to change the values that it is given, where an earlier attempt took it to leave them."""


@dataclass(eq=False, slots=True)
class Imports:
    workspace: Workspace
    modules: dict[Path, Module] = field(default_factory=dict)
    """The entry point's own is the first."""
    search: list[Path] = field(default_factory=list)
    lookups: dict[tuple[str, Path, int, tuple[Path, ...]], ModuleLocation | None] = field(default_factory=dict)
    """What each import resolved to."""
    left_out: tuple[Path, ...] = ()
    """The packages and modules that are not to be followed."""


@dataclass(eq=False, slots=True)
class Counts:
    """Counts that only grow. Code that leaves one as it was has done nothing of that kind."""

    built: int = 0
    """Parts of the program's structure that were created."""
    effects: int = 0
    """Changes to objects, containers and outer scopes."""
    outer_reads: int = 0
    """Reads of data from outer scopes."""


@dataclass(eq=False, slots=True)
class Passes:
    """The loop passes that are running."""

    write_set: WriteSet | None = None
    """That of the innermost."""
    accelerated: list[AcceleratedPass] = field(default_factory=list)


class AcceleratedPass(NamedTuple):
    """A pass that follows `skipped` passes which were not run."""

    skipped: Symbol
    start: int
    path_condition: Guard


class NumberSlot(NamedTuple):
    """A variable, attribute or dictionary slot that a pass wrote a number to, or a value of another size."""

    before: Content
    content: Callable[[], Content]
    write: Callable[[Value], None]


@dataclass(slots=True)
class Growth:
    """How a pass changed the length of a list."""

    appends: list[Guard] = field(default_factory=list)
    nested: int = 0
    """How many of those its inner loops made."""
    is_unbounded: bool = False
    """An inner loop added a segment to it."""
    is_replaced: bool = False
    """Entries were taken out, so the appends do not give its pace."""

    def extend(self, other: Growth) -> None:
        self.appends += other.appends
        self.nested += len(other.appends)
        self.is_unbounded |= other.is_unbounded
        self.is_replaced |= other.is_replaced


class Test(NamedTuple):
    """A point at which numbers decide what happens: a comparison, an index or a rounding."""

    operands: tuple[Value, ...]
    outcome: Guard
    opening: tuple[Value, ...]
    """Its first operands in the pass. It runs once for each arm of a choice, and the last arm may not have moved."""
    is_comparison: bool


@dataclass(slots=True)
class WriteSet:
    """What one pass of a loop did to numbers and lists, and which tests of numbers it made."""

    numbers: dict[tuple[int, Hashable], NumberSlot] = field(default_factory=dict)
    """By the id of the table of slots, and the key."""
    growth: defaultdict[List, Growth] = field(default_factory=lambda: defaultdict(Growth))
    overwritten: dict[List, list[tuple[Value, Value]]] = field(default_factory=dict)
    """The index and the value of each write."""
    extended: list[Dict] = field(default_factory=list)
    """The dictionaries that it gave a new key."""
    successors: dict[List, List] = field(default_factory=dict)
    """Each new list that it put in the place of another on some paths, with that one."""
    replacements: dict[List, List] = field(default_factory=dict)
    """The same, on all paths."""
    taken: dict[List, int] = field(default_factory=dict)
    """How many more elements it took out of each list than it put in."""
    tests: dict[ast.AST, Test] = field(default_factory=dict)
    lookups: dict[ast.AST, Value] = field(default_factory=dict)
    """The part of the program's structure that each subscript gave."""
    open_indices: dict[ast.AST, int] = field(default_factory=dict)
    """The index of each of those subscripts whose list has more such parts, which the run never made."""

    def include(self, inner: WriteSet) -> None:
        """Add the changes of numbers and lengths that a pass of an inner loop made."""
        for key, change in inner.numbers.items():
            self.numbers.setdefault(key, change)
        for items, count in inner.taken.items():
            self.taken[items] = self.taken.get(items, 0) + count
        for items, growth in inner.growth.items():
            self.growth[items].extend(growth)


@dataclass(eq=False)
class Handler:
    """An active `try`, with what has been raised into each of its clauses."""

    node: ast.Try
    frame: Frame
    types: list[Value]
    caught: list[tuple[int, Guard, Value]] = field(default_factory=list)


Split: TypeAlias = tuple[ast.AST, Frame, Guard]
"""An operation that is running on a part of its paths, and all of those paths."""


class Position(NamedTuple):
    """The control state, to go back to if a call is given up."""

    frame: Frame
    node: ast.AST
    path_condition: Guard
    unwinding: Guard
    handlers: list[Handler]
    passes: Passes
    split: Split | None
    activations: dict[ast.AST, int]
    restore_modes: Callable[[], None]
