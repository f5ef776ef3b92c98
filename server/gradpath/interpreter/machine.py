"""The state of one run: the current path, guarded reads and writes, and the budgets."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Decision, Guard, Logic, OutOfBudget
from gradpath.domain.integers import INFINITY, Arithmetic, Symbol, SymInt
from gradpath.domain.sites import Frame, Module, Site
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    MAX_NAMES,
    Arguments,
    Bound,
    Choice,
    Dict,
    Function,
    Guarded,
    Holder,
    Instance,
    List,
    Model,
    Native,
    Truth,
    Unknown,
    Value,
    sources_of,
)
from gradpath.interpreter import merging
from gradpath.results import Cancelled
from gradpath.workspace import ModuleLocation, Workspace

MAX_WORK = 160_000
"""Statements, calls, loop passes and tensor operations for one entry point."""
MAX_OBSERVATIONS = 48
_MAX_KILLS = 2_000
_UNREMARKABLE = CONSTANTS | {SymInt, Truth, Native, Bound, Function, Module}


class Host(Protocol):
    """What the libraries give the interpreter."""

    def library(self, dotted: str, guess: bool = True) -> Value:
        """The model of a module or of something in one, or ABSENT. With `guess`, a module's default applies."""

    def isolated(self, action: Callable[[], None]) -> None:
        """Run an action with the libraries' modes as they are when a program starts."""

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value: ...

    def reached_back(self, start: int, end: int) -> bool:
        """Whether something since `end` has walked a graph that was built between these times."""

    def did_more(self, start: int, end: int) -> bool:
        """Whether something since `end` has built a graph at a place that did not run between these times."""

    @property
    def operations(self) -> int:
        """How many operations the libraries have recorded."""

    @property
    def faults(self) -> int:
        """How many times a library has found that it would raise."""

    @property
    def changes(self) -> int:
        """A count that grows with `activity`, and with each write to a tensor and each fault."""

    @property
    def activity(self) -> int:
        """A count that grows whenever something happens whose timing matters."""


class Layered:
    """The content of a slot that was written under a guard. Reads turn it into a value."""

    __slots__ = ("guard", "older", "seen", "seen_on", "value")

    def __init__(self, guard: Guard, value: Value, older: Value) -> None:
        self.guard, self.value, self.older = guard, value, older
        self.seen_on: Guard = NEVER
        self.seen: Value = None


@dataclass(slots=True)
class WriteSet:
    """What one pass of a loop did to numbers and lists, and which tests of numbers it made."""

    numbers: dict[tuple[int, Any], tuple[dict[Any, Value], Any, Value]] = field(default_factory=dict)
    appended: dict[List, list[Guard]] = field(default_factory=dict)
    overwritten: dict[List, list[Value]] = field(default_factory=dict)
    emptied: set[List] = field(default_factory=set)
    taken: dict[List, int] = field(default_factory=dict)
    """How many more elements it took out of each list than it put in."""
    tests: dict[ast.AST, tuple[Any, ...] | None] = field(default_factory=dict)
    """The operands of each test that was settled, or None if it went both ways."""
    lookups: dict[ast.AST, Value] = field(default_factory=dict)
    """The part of the program's structure that each subscript gave."""


class SoundnessGap(NamedTuple):
    """A point across which the run may differ from a real one."""

    time: int
    assumption: str
    """Empty if nothing may be concluded across it."""


class Kill(NamedTuple):
    """A pass that follows skipped ones let go of a list's entries, or of a graph. Those passes may have done so too."""

    gap: Symbol
    since: int
    """When the passes were skipped."""
    guard: Guard
    """Where, within its pass."""
    value: Value


@dataclass(eq=False)
class Handler:
    """An active `try`, with what has been raised into each of its clauses."""

    node: ast.Try
    frame: Frame
    types: list[Value]
    caught: list[tuple[int, Guard, Value]] = field(default_factory=list)


class Machine:
    host: Host
    frame: Frame
    node: ast.AST

    def __init__(self, workspace: Workspace, cancelled: Callable[[], bool] | None = None) -> None:
        self.workspace = workspace
        self.logic = Logic()
        self.numbers = Arithmetic(self.logic)
        self.path_condition: Guard = ALWAYS
        self.unwinding: Guard = NEVER
        """The paths that are unwinding to a handler, or out of a generator."""
        self.aborted: list[Guard] = []
        """Paths that ended in an uncaught exception. They run on, which keeps guards small, and are never reported."""
        self.handlers: list[Handler] = []
        self.write_set: WriteSet | None = None
        self.modules: dict[Path, Module] = {}
        self.search: list[Path] = []
        self.lookups: dict[tuple[str, Path, int, tuple[Path, ...]], ModuleLocation | None] = {}
        """What each import resolved to. The run is out of date once one resolves differently."""
        self.clock = 0
        self.steps = 0
        self.limit = MAX_WORK
        self.defaults_only = False
        """Settings have their defaults, and tests of them go that way only."""
        self.settings: list[Site] = []
        """Where each decision on a setting was made."""
        self.left_out: tuple[Path, ...] = ()
        """The packages and modules that are not to be followed."""
        self.checkpoint: Callable[[], None] | None = None
        """Called every few steps. It may raise to end the run."""
        self.built = 0
        """How many parts of the program's structure have been created."""
        self.structures: list[Instance] = []
        """Every instance of a structural class."""
        self.emptyings: list[tuple[int, Site]] = []
        """When and where a list was emptied in place."""
        self.widened: list[tuple[Symbol, int, Guard]] = []
        """The gap, start and path of each running pass that follows skipped ones."""
        self.kills: list[Kill] = []
        self.soundness_gaps: list[SoundnessGap] = []
        self.exhaustions: dict[ast.AST, tuple[Site, str]] = {}
        self.observed: dict[ast.AST, list[tuple[Site, Value, tuple[Any, ...], int, Guard]]] | None = None
        """If kept: what each expression of the user's evaluated to, with its provenance, the time and the path."""
        self.kinds: dict[ast.AST, set[type]] = {}
        """Kept with `observed`: the types of all the values of each expression."""
        self.activations: dict[ast.AST, int] = {}
        """For each function that has been called: how many calls of it are running."""
        self.executed: set[ast.stmt] = set()
        """The statements that have run on some path."""
        self.on_detour = False
        """A call of code that has nothing to do with torch is running, on a small budget."""
        self.abandoned: set[Function] = set()
        """The functions for which that budget was too small."""
        self.effects = 0
        """A count of the changes to objects, containers and outer scopes."""
        self.outer_reads = 0
        """A count of the reads of data from outer scopes."""
        self.bottomless: set[ast.AST] = set()
        """The functions whose recursion has reached its limit."""
        self.answers: dict[tuple[Any, ...], Any] = {}
        self._cancelled = cancelled

    @property
    def work(self) -> int:
        return self.steps + self.clock + self.logic.work // 4

    def site(self) -> Site:
        return Site(self.node, self.frame)

    def position(self) -> tuple[Any, ...]:
        """Where the run is, for `resume`."""
        return (
            self.frame,
            self.node,
            self.path_condition,
            self.unwinding,
            self.write_set,
            self.handlers,
            [*self.widened],
            dict(self.activations),
        )

    def resume(self, position: tuple[Any, ...]) -> None:
        """Go on from an earlier position, after a call was given up."""
        (
            self.frame,
            self.node,
            self.path_condition,
            self.unwinding,
            self.write_set,
            self.handlers,
            self.widened,
            running,
        ) = position
        self.activations = {**dict.fromkeys(self.activations, 0), **running}

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def step(self) -> None:
        self.steps += 1
        if not self.steps & 63:
            if self._cancelled is not None and self._cancelled():
                raise Cancelled
            if self.work > self.limit:
                raise OutOfBudget
            if self.checkpoint is not None:
                self.checkpoint()

    def note_exhaustion(self, reason: str) -> Unknown:
        """Record that a budget ran out here."""
        site = self.site().user()
        self.exhaustions.setdefault(site.node, (site, reason))
        self.soundness_gaps.append(SoundnessGap(self.tick(), ""))
        return Unknown(reason)

    def havoc(self, low: float = 0, high: float = INFINITY) -> Symbol:
        """Some amount by which skipped passes have moved a number."""
        amount = self.numbers.symbol(low, high)
        amount.finished_at = self.clock
        return amount

    def decide(self, basis: Basis, note: str = "", default: bool = False, about: tuple[Any, ...] = ()) -> Guard:
        if basis is Basis.SETTING:
            self.settings.append(self.site())
            if self.defaults_only:
                return int(default)
        if basis is Basis.UNSEEN and not note:
            note = f"`{self.site().text}` goes the way that leads here"
        return self.logic.decide(Decision(basis, self.node, note, default, about=about))

    def restrict(self, guard: Guard) -> Guard:
        return guard if guard <= ALWAYS else self.logic.restrict(self.path_condition, guard)

    def manageable(self, guard: Guard) -> Guard:
        """The outcome of a test. One that is too involved becomes a decision that we cannot see into."""
        if guard <= ALWAYS or not self.logic.is_unwieldy(guard):
            return guard
        if ("blurred", guard >> 1) not in self.answers:
            self.answers["blurred", guard >> 1] = self.decide(Basis.UNSEEN)
        return self.restrict(self.answers["blurred", guard >> 1] ^ guard & 1)

    def under(self, guard: Guard, action: Callable[[], Value]) -> Value:
        """Run `action` where `guard` holds. Gives ABSENT if that is nowhere."""
        if guard == ALWAYS:
            return action()
        before, unwinding = self.path_condition, self.unwinding
        self.path_condition = self.logic.and_(before, self.logic.restrict(before, guard))
        result = action() if self.path_condition else ABSENT
        self.path_condition = before if self.unwinding == unwinding else self.logic.and_not(before, self.unwinding)
        return result

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply `action` to a value, or to each arm of a choice under that arm's guard."""
        if type(value) is not Choice:
            return action(value)
        results = []
        node = self.node
        for guard, arm in value.arms:
            self.node = node
            result = self.under(guard, lambda arm=arm: action(arm))  # type: ignore[misc]
            if result is not ABSENT:
                results.append((guard, result))
        return self.merge(results)

    def select(self, guard: Guard, then: Value, otherwise: Value) -> Value:
        return self.merge([(guard, then), (guard ^ 1, otherwise)])

    merge = merging.merge

    def read(self, content: Value) -> Value:
        """The value that a slot's content has on the current path."""
        kind = type(content)
        if kind is Layered:
            if content.guard == self.path_condition and type(content.value) is not Choice:
                return content.value
            if content.seen_on != self.path_condition or not self.path_condition:
                content.seen, content.seen_on = self._flatten(content), self.path_condition
            return content.seen
        return self.merge(content.arms) if kind is Choice else content

    def _flatten(self, content: Value) -> Value:
        logic = self.logic
        arms = []
        path, left = self.path_condition, ALWAYS
        while type(content) is Layered and path:
            guard = logic.restrict(path, content.guard)
            if guard:
                rest = logic.restrict(path, logic.and_not(left, guard))
                if not rest:
                    break
                if here := logic.restrict(path, logic.and_(left, guard)):
                    arms.append((here, content.value))
                    left = rest
            content = content.older
        if type(content) is Layered:
            content = content.value
        if not arms and type(content) is not Choice:
            return content
        return self.merge([*arms, (left, content)])

    def write(self, slots: dict[Any, Value], key: Any, value: Value, born: Guard, fallback: Value = ABSENT) -> None:
        """Set a slot on the current path. An empty slot is set on every path, unless `fallback` is its content."""
        older = slots.get(key, fallback)
        if slots is not self.frame.names:
            self.effects += 1
        if older is ABSENT and key not in slots:
            slots[key] = value
            return
        if self.write_set is not None and (type(value) in merging.NUMBERS or type(value) is Choice):
            self.write_set.numbers.setdefault((id(slots), key), (slots, key, older))
        path = self.path_condition
        if path == born or self.logic.implies(born, path):
            slots[key] = value
        elif path:
            if self.widened and type(older) not in CONSTANTS:
                self._note_overwrite(older, value)
            while type(older) is Layered and self.logic.implies(older.guard, path):
                older = older.older
            slots[key] = value if older is value else Layered(path, value, older)

    def _note_overwrite(self, older: Value, value: Value) -> None:
        old = older.value if type(older) is Layered else older
        is_graph = isinstance(old, Model) and any(source.reach for source in old.provenance())
        if (is_graph or type(old) is List) and not any(source.reach for source in sources_of([value])):
            self.note_kill(old)

    def note_kill(self, value: Value) -> None:
        """Note that the current path empties a list, or gives a variable a value with no graph in place of `value`."""
        for gap, since, entry in self.widened if len(self.kills) < _MAX_KILLS else ():
            if (guard := self.logic.restrict(entry, self.path_condition)) > ALWAYS:
                self.kills.append(Kill(gap, since, guard, value))

    def note_test(self, *operands: Any) -> None:
        """Tell the enclosing loops that this test was settled by these numbers or, given none, was not settled."""
        if self.write_set is not None:
            self.write_set.tests[self.node] = operands or None

    def note_store(self, value: Value, holder: Value, depth: int = 2) -> None:
        kind = type(value)
        if kind in CONSTANTS:
            return
        if isinstance(value, Model):
            value.stored(self, holder)
        elif kind is Choice:
            for _, arm in value.arms:
                self.note_store(arm, holder, depth)
        elif isinstance(value, Holder):
            if depth == 2 and len(value.names) < MAX_NAMES and not isinstance(self.node, ast.Call):
                value.names += (self.site(),)
            if holder is not None and depth and not (type(value) is Instance and value.structural):
                for inner in self.contents(value)[:12]:
                    self.note_store(inner, holder, depth - 1)

    def contents(self, value: Value) -> list[Value]:
        """What a value holds directly, on any path."""
        kind = type(value)
        if kind is List:
            return [entry.value if type(entry) is Guarded else entry for entry in value.entries]
        if kind is Choice:
            return [arm for _, arm in value.arms]
        if kind is Bound:
            return [value.receiver]
        if kind is Dict:
            return [self.read(content) for content in value.slots.values()]
        if kind is Instance:
            return [value.payload, *(self.read(content) for content in value.attrs.values())]
        return []

    def escape(self, value: Value, depth: int = 5) -> None:
        """Note that code which we cannot see may do anything with a value."""
        if type(value) in CONSTANTS:
            return
        if isinstance(value, Model):
            value.escape(self)
            return
        if isinstance(value, Holder):
            if value.escaped and (depth < 5 or type(value) is Instance):
                return
            value.escaped = True
        if depth:
            for inner in self.contents(value):
                self.escape(inner, depth - 1)

    def observe(self, node: ast.AST, value: Value) -> None:
        if self.observed is None or not self.path_condition or not self.frame.module.is_user_code:
            return
        kind = type(value)
        kinds = self.kinds.get(node) or self.kinds.setdefault(node, set())
        if kind is Choice:
            kinds.update(type(arm) for _, arm in value.arms)
        else:
            kinds.add(kind)
        if kind in _UNREMARKABLE:
            return
        seen = self.observed.setdefault(node, [])
        if len(seen) >= MAX_OBSERVATIONS:
            del seen[MAX_OBSERVATIONS // 2]
        nodes = value.provenance() if isinstance(value, Model) else () if kind is List else sources_of([value])
        seen.append((Site(node, self.frame), value, nodes, self.clock, self.path_condition))
