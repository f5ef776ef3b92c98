"""The state of one run: the current path, guarded reads and writes, and the budgets."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Decision, Guard, Logic, OutOfBudget, negate
from gradpath.domain.history import History, Kill, Observation, SoundnessGap
from gradpath.domain.integers import INFINITY, Arithmetic, Symbol, SymInt
from gradpath.domain.sites import Frame, Module, Site
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    MAX_NAMES,
    Absent,
    Bound,
    Choice,
    Content,
    Dict,
    Entry,
    Function,
    Guarded,
    Holder,
    Instance,
    Layered,
    List,
    Origin,
    Segment,
    Truth,
    Unknown,
    Value,
    sources_of,
)
from gradpath.interpreter import merging
from gradpath.interpreter.protocol import Host, Model, Native
from gradpath.interpreter.state import Budget, Counts, Handler, Imports, Passes
from gradpath.results import Cancelled
from gradpath.workspace import Workspace

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")
MAX_OBSERVATIONS = 48
_MAX_KILLS = 2_000
_UNREMARKABLE = CONSTANTS | {SymInt, Truth, Native, Bound, Function, Module}


class Machine:
    host: Host
    frame: Frame
    node: ast.AST

    def __init__(self, workspace: Workspace, cancelled: Callable[[], bool] | None = None) -> None:
        self.logic = Logic()
        self.numbers = Arithmetic(self.logic)
        self.path_condition: Guard = ALWAYS
        self.unwinding: Guard = NEVER
        """The paths that are unwinding to a handler, or out of a generator."""
        self.handlers: list[Handler] = []
        self.clock = 0
        self.budget = Budget(cancelled)
        self.imports = Imports(workspace)
        self.passes = Passes()
        self.counts = Counts()
        self.history = History()
        self.memos: dict[object, object] = {}
        """The tables of `per_run` functions."""
        self.answers: dict[tuple[Any, ...], Any] = {}

    @property
    def work(self) -> int:
        return self.budget.steps + self.clock + self.logic.work // 4

    def site(self) -> Site:
        return Site(self.node, self.frame)

    def position(self) -> tuple[Any, ...]:
        """Where the run is, for `resume`."""
        return (
            self.frame,
            self.node,
            self.path_condition,
            self.unwinding,
            self.passes.write_set,
            self.handlers,
            [*self.passes.accelerated],
            dict(self.history.activations),
        )

    def resume(self, position: tuple[Any, ...]) -> None:
        """Go on from an earlier position, after a call was given up."""
        (
            self.frame,
            self.node,
            self.path_condition,
            self.unwinding,
            self.passes.write_set,
            self.handlers,
            self.passes.accelerated,
            running,
        ) = position
        self.history.activations = {**dict.fromkeys(self.history.activations, 0), **running}

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def step(self) -> None:
        self.budget.steps += 1
        if not self.budget.steps & 63:
            if self.budget.cancelled is not None and self.budget.cancelled():
                raise Cancelled
            if self.work > self.budget.limit:
                raise OutOfBudget
            if self.budget.checkpoint is not None:
                self.budget.checkpoint()

    def note_exhaustion(self, reason: str) -> Unknown:
        """Record that a budget ran out here."""
        site = self.site().user()
        self.history.exhaustions.setdefault(site.node, (site, reason))
        self.history.soundness_gaps.append(SoundnessGap(self.tick(), ""))
        return Unknown(reason)

    def havoc(self, low: float = 0, high: float = INFINITY) -> Symbol:
        """Some amount by which skipped passes have moved a number."""
        amount = self.numbers.symbol(low, high)
        amount.finished_at = self.clock
        return amount

    def decide(self, basis: Basis, note: str = "", default: bool = False, about: tuple[Origin, ...] = ()) -> Guard:
        if basis is Basis.SETTING:
            self.history.settings.append(self.site())
            if self.budget.defaults_only:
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

    def under(self, guard: Guard, action: Callable[[], _Result]) -> _Result | Absent:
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
        return self.merge([(guard, then), (negate(guard), otherwise)])

    merge = merging.merge

    def read(self, content: Content) -> Value:
        """The value that a slot's content has on the current path."""
        kind = type(content)
        if kind is Layered:
            if content.guard == self.path_condition and type(content.value) is not Choice:
                return content.value
            if content.seen_on != self.path_condition or not self.path_condition:
                content.seen, content.seen_on = self._flatten(content), self.path_condition
            return content.seen
        return self.merge(content.arms) if kind is Choice else content

    def _flatten(self, content: Content) -> Value:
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

    def write(
        self, slots: dict[_Key, Content], key: _Key, value: Value, born: Guard, fallback: Content = ABSENT
    ) -> None:
        """Set a slot on the current path. An empty slot is set on every path, unless `fallback` is its content."""
        older = slots.get(key, fallback)
        if slots is not self.frame.names:
            self.counts.effects += 1
        if older is ABSENT and key not in slots:
            slots[key] = value
            return
        if self.passes.write_set is not None and (type(value) in merging.NUMBERS or type(value) is Choice):
            self.passes.write_set.numbers.setdefault((id(slots), key), (slots, key, older))
        path = self.path_condition
        if path == born or self.logic.implies(born, path):
            slots[key] = value
        elif path:
            if self.passes.accelerated and type(older) not in CONSTANTS:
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
        for gap, since, entry in self.passes.accelerated if len(self.history.kills) < _MAX_KILLS else ():
            if (guard := self.logic.restrict(entry, self.path_condition)) > ALWAYS:
                self.history.kills.append(Kill(gap, since, guard, value))

    def note_test(self, *operands: Value) -> None:
        """Tell the enclosing loops that this test was settled by these numbers or, given none, was not settled."""
        if self.passes.write_set is not None:
            self.passes.write_set.tests[self.node] = operands or None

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

    def contents(self, value: Entry) -> list[Value]:
        """What a value holds directly, on any path. None marks a segment's place."""
        kind = type(value)
        if kind is List:
            return [e.value if type(e) is Guarded else None if type(e) is Segment else e for e in value.entries]
        if kind is Choice:
            return [arm for _, arm in value.arms]
        if kind is Bound:
            return [value.receiver]
        if kind is Dict:
            return [self.read(content) for content in value.slots.values()]
        if kind is Instance:
            return [value.payload, *(self.read(content) for content in value.attrs.values())]
        return []

    def escape(self, value: Entry, depth: int = 5) -> None:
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
        if self.history.observed is None or not self.path_condition or not self.frame.module.is_user_code:
            return
        kind = type(value)
        kinds = self.history.kinds.get(node) or self.history.kinds.setdefault(node, set())
        if kind is Choice:
            kinds.update(type(arm) for _, arm in value.arms)
        else:
            kinds.add(kind)
        if kind in _UNREMARKABLE:
            return
        seen = self.history.observed.setdefault(node, [])
        if len(seen) >= MAX_OBSERVATIONS:
            del seen[MAX_OBSERVATIONS // 2]
        nodes = value.provenance() if isinstance(value, Model) else () if kind is List else sources_of([value])
        seen.append(Observation(Site(node, self.frame), value, nodes, self.clock, self.path_condition))
