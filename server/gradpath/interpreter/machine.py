"""The control state of one run: where it is, on which paths, and how much it may still do."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from gradpath.domain import reasons
from gradpath.domain.guards import ALWAYS, NEVER, Basis, Decision, Guard, Logic, OutOfBudget, certainly, negate
from gradpath.domain.history import History, SoundnessGap
from gradpath.domain.integers import INFINITY, Arithmetic, Symbol
from gradpath.domain.sites import Frame, Site
from gradpath.domain.values import ABSENT, Absent, Arm, Choice, Origin, Unknown, Value
from gradpath.interpreter import heap, merging
from gradpath.interpreter.protocol import Host
from gradpath.interpreter.state import Budget, Counts, Handler, Imports, Passes, Position, Split, Test
from gradpath.results import BlockerKind, Cancelled
from gradpath.workspace import Workspace

_Result = TypeVar("_Result")


class Machine:
    host: Host
    frame: Frame
    node: ast.AST

    merge = merging.merge
    read = heap.read
    write = heap.write
    contents = heap.contents
    escape = heap.escape
    note_store = heap.note_store
    observe = heap.observe

    def __init__(self, workspace: Workspace, cancelled: Callable[[], bool] | None = None) -> None:
        self.logic = Logic()
        self.numbers = Arithmetic(self.logic)
        self.path_condition: Guard = ALWAYS
        self.unwinding: Guard = NEVER
        """The paths that are unwinding to a handler, or out of a generator."""
        self._split: Split | None = None
        self.handlers: list[Handler] = []
        self.clock = 0
        self.budget = Budget(cancelled)
        self.imports = Imports(workspace)
        self.passes = Passes()
        self.counts = Counts()
        self.history = History()
        self.memos: dict[object, object] = {}
        """The tables of `per_run` functions."""

    @property
    def work(self) -> int:
        return self.budget.steps + self.clock + self.logic.work // 4

    @property
    def reached(self) -> Guard:
        """Where the running operation runs at all, whichever arms its operands are."""
        split = self._split
        return split[2] if split and split[0] is self.node and split[1] is self.frame else self.path_condition

    def site(self) -> Site:
        return Site(self.node, self.frame)

    def position(self) -> Position:
        passes, running = Passes(self.passes.write_set, [*self.passes.accelerated]), dict(self.history.activations)
        control = self.frame, self.node, self.path_condition, self.unwinding, self.handlers, passes, self._split
        return Position(*control, running, self.host.modes())

    def resume(self, position: Position) -> None:
        self.frame, self.node, self.path_condition, self.unwinding = position[:4]
        self.handlers, self.passes, self._split = position.handlers, position.passes, position.split
        self.history.activations = {**dict.fromkeys(self.history.activations, 0), **position.activations}
        position.restore_modes()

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
        return Unknown(reasons.reason(reason, BlockerKind.LIMIT))

    def havoc(self, low: float = 0, high: float = INFINITY) -> Symbol:
        """Some amount by which skipped passes have moved a number."""
        amount = self.numbers.symbol(low, high)
        amount.finished_at = self.clock
        return amount

    def decide(
        self,
        basis: Basis,
        note: str = "",
        default: bool = False,
        about: tuple[Origin, ...] = (),
        outcomes: tuple[str, str] | None = None,
    ) -> Guard:
        if basis is Basis.SETTING:
            self.history.settings.append(self.site())
            if self.budget.defaults_only:
                return certainly(default)
        if basis is Basis.UNSEEN and not note:
            note = f"the test of `{self.site().text_as_test}`, whose value cannot be seen, allows it"
        return self.logic.decide(Decision(basis, self.node, note, default, about=about, outcomes=outcomes))

    def restrict(self, guard: Guard) -> Guard:
        return guard if guard <= ALWAYS else self.logic.restrict(self.path_condition, guard)

    def manageable(self, guard: Guard) -> Guard:
        """The outcome of a test. One that is too involved becomes a decision that we cannot see into."""
        if guard <= ALWAYS or not self.logic.is_unwieldy(guard):
            return guard
        return self.restrict(merging.opaque(self, guard))

    def beside(self, gathered: Guard, guard: Guard) -> Guard:
        """What to combine with a guard that grows term by term. Once that is unwieldy, each term could double it."""
        is_harmless = guard <= ALWAYS or not self.logic.is_unwieldy(gathered)
        return guard if is_harmless else self.restrict(merging.opaque(self, guard))

    def loosely_any(self, guards: Iterable[Guard]) -> Guard:
        """Where one of the outcomes holds. Each could double the diagram, so it is kept manageable on the way."""
        found = NEVER
        for guard in guards:
            found = self.logic.or_(self.manageable(found), guard)
            if found == ALWAYS:
                break
        return found

    def under(self, guard: Guard, action: Callable[[], _Result]) -> _Result | Absent:
        """Run `action` where `guard` holds. Gives ABSENT if that is nowhere."""
        if guard == ALWAYS:
            return action()
        before, unwinding, split = self.path_condition, self.unwinding, self._split
        self._split = (self.node, self.frame, self.reached)
        self.path_condition = self.logic.and_(before, self.logic.restrict(before, guard))
        result = action() if self.path_condition else ABSENT
        self._split = split
        self.path_condition = before if self.unwinding == unwinding else self.logic.and_not(before, self.unwinding)
        return result

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply `action` to a value, or to each arm of a choice under that arm's guard."""
        if type(value) is not Choice:
            return action(value)
        results: list[Arm] = []
        node = self.node
        for guard, arm in value.arms:
            self.node = node
            result = self.under(guard, partial(action, arm))
            if result is not ABSENT:
                results.append((guard, result))
        return self.merge(results)

    def select(self, guard: Guard, then: Value, otherwise: Value) -> Value:
        return self.merge([(guard, then), (negate(guard), otherwise)])

    def dead_end(self) -> Guard:
        """A guard for the way that the running test never goes. The code behind it runs, and the solver refutes it."""
        if self.node not in self.history.opened:
            self.history.opened[self.node] = (self.site(), self.numbers.impossible())
        return self.history.opened[self.node][1]

    def note_test(self, *operands: Value, outcome: Guard | None = None) -> None:
        """Tell the enclosing loops that these numbers decide what happens here. A comparison has an `outcome`."""
        if self.passes.write_set is not None:
            earlier = self.passes.write_set.tests.get(self.node)
            opening = earlier.opening if earlier else operands
            test = Test(operands, ALWAYS if outcome is None else outcome, opening, is_comparison=outcome is not None)
            self.passes.write_set.tests[self.node] = test
