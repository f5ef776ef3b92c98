"""How a loop is run. `for` and `while` differ only in whether the number of passes is known beforehand.

1. Passes run exactly until one repeats the earlier ones in kind, or for as long as the end is cheap to reach.
2. If a test in the loop has gone only one way while its operands moved, other than away from each other, or if just
   one pass has trained, the loop skips an unknown number of passes and runs another, twice. The solver later chooses
   those numbers. The first of them that uses the work of earlier passes is followed by the very next pass, and by one
   more skip.
3. What the loop wrote is updated for the passes that are left (`acceleration.py`), and a pass that is known to end
   the loop is run.

Each budget is the loop's own, under one call string. So that nested loops do not multiply, a later run whose first
pass shows nothing new is abridged: it has one exact pass, and one more only for a test that this pass left one-sided.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.history import Acceleration
from gradpath.domain.integers import INFINITY, Number, Symbol, bounds, symbols_in
from gradpath.domain.sites import call_string
from gradpath.domain.values import Consumer, Part, is_structural
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import lists
from gradpath.interpreter.loops import thresholds
from gradpath.interpreter.loops.acceleration import Effects
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.state import MAX_WORK, AcceleratedPass, WriteSet

_MAX_PASSES = 8
MAX_NOVEL_PASSES = 16
_ALTERNATING_PASSES = 4
_ROUTINE_WORK = 600
"""For passes that only repeat each other."""
_ABRIDGED_WORK = 300
"""For the runs of a loop before any is abridged."""
_LISTED_STEPS = 1_200
"""For passes that each take a value of their own."""
_NOVEL_STEPS = 6_000
"""For passes that each do something new."""
_STRUCTURE_STEPS = 24_000
"""For passes over known networks, layers or parameters."""
_LOOP_WORK = MAX_WORK * 3 // 10
"""For all the runs of one loop."""
_PASSES_AHEAD = 2
"""As many as a loop is accelerated to."""


@dataclass(slots=True)
class _EarlierRuns:
    work: int = 0
    has_run_in_full: bool = False
    """On a path that a real run may take."""
    tests: set[ast.AST] = field(default_factory=set)
    moving: thresholds.Drifts = field(default_factory=dict)
    structure: set[tuple[ast.AST, int]] = field(default_factory=set)
    needs_passes: bool = False
    """A later pass met a fault, or another part of the program's structure than the passes before it."""

    def may_be_abridged(self) -> bool:
        return not self.needs_passes and self.work > (_ABRIDGED_WORK if self.has_run_in_full else _NOVEL_STEPS)


@per_run
def _earlier_runs(vm: Machine, calls: tuple[ast.AST, ...]) -> _EarlierRuns:
    return _EarlierRuns()


def _overwrites_graph(vm: Machine, write_set: WriteSet) -> bool:
    return any(lists.is_attached(vm, value) for items in write_set.overwritten for value in vm.contents(items))


class Loop:
    """One run of a loop. A pass leaves in `vm.path_condition` the paths that go on to the next."""

    def __init__(self, vm: Machine, goes_on: Callable[[], Guard] | None = None) -> None:
        """`goes_on` gives the paths that would pass the test at the head of the next pass."""
        self._vm, self._node, self._goes_on = vm, vm.node, goes_on
        self._earlier = _earlier_runs(vm, call_string(vm.site()))
        self._outer = vm.passes.write_set
        self._effects = Effects(vm, self._outer)
        self._tests = thresholds.Tests(vm, self._outer)
        self._starts: list[int] = []
        self._training_passes = 0
        self._steps, self._work, self._faults = vm.budget.steps, 0, vm.host.faults
        self._structure: set[tuple[ast.AST, int]] = set()
        """The parts of the program's structure that its subscripts have given."""
        self._open_indices: dict[ast.AST, int] = {}
        self._met_structure = self._has_reached_back = self._is_abridged = False
        self.repeats_structure = False
        """Later passes take networks that the run never made, as elements or by index. Those are unknown, so a pass
        is worth running only for an arm that no other has entered."""

    @property
    def has_run(self) -> bool:
        return bool(self._starts)

    def needs_another_update(self) -> bool:
        """Whether it trains, and has yet to show what one pass leaves for the next. Any element will do for that."""
        host, starts = self._vm.host, self._starts
        if self.repeats_structure or not host.has_differentiated(starts[-1]):
            return False
        return len(starts) < 2 or (not self._has_reached_back and host.reached_back(starts[-2], starts[-1]))

    def run_pass(self, action: Callable[[], None]) -> None:
        vm, earlier = self._vm, self._earlier
        if not vm.path_condition:
            return
        path, work, built, faults = vm.path_condition, vm.work, vm.counts.built, vm.host.faults
        executed = len(vm.history.executed)
        vm.step()
        self._starts.append(vm.tick())
        write_set = vm.passes.write_set = WriteSet()
        action()
        vm.passes.write_set = self._outer
        self._training_passes += vm.host.has_differentiated(self._starts[-1])
        self._effects.note(write_set, self._starts[-1])
        self._tests.note(write_set)
        structure = {(place, id(value)) for place, value in write_set.lookups.items()}
        self._met_structure = vm.counts.built > built or not structure <= self._structure
        self._structure |= structure
        indices, self._open_indices = self._open_indices, write_set.open_indices
        self.repeats_structure |= any(indices.get(place) == at - 1 for place, at in self._open_indices.items())
        if self._outer is not None:
            self._outer.lookups.update(write_set.lookups)
            self._outer.open_indices.update(write_set.open_indices)
        if len(self._starts) > 1:
            earlier.needs_passes |= self._met_structure or vm.host.faults > faults
        elif earlier.may_be_abridged():
            met_new_code = len(vm.history.executed) > executed or not earlier.tests >= write_set.tests.keys()
            met_structure = vm.counts.built > built or not structure <= earlier.structure
            is_novel = met_new_code or met_structure or vm.host.faults > faults
            self._is_abridged = not is_novel and not _overwrites_graph(vm, write_set)
        if len(self._starts) == 2 and not (self._is_abridged or earlier.has_run_in_full) and self._outer is not None:
            earlier.has_run_in_full = thresholds.may_hold(vm, path)
        earlier.structure |= structure
        earlier.tests.update(write_set.tests)
        for place, drift in self._tests.moving.items():
            thresholds.add_drift(earlier.moving, place, drift)
        earlier.work += vm.work - work
        self._work += vm.work - work

    def runs_on(self, left: Number | None, *, is_listed: bool = False, is_structure: bool = False) -> bool:
        """Whether the next pass is an exact one, when `left` are still to come."""
        done, steps = len(self._starts), self._vm.budget.steps - self._steps
        if is_listed or (isinstance(left, int) and done + left <= 3):
            self._is_abridged = False
        if done < 2:
            return not done or (not self._is_abridged and self._is_within_budget())
        if (is_listed and is_structure and steps < _STRUCTURE_STEPS) or (
            (is_listed or self._effects.is_draining()) and steps < _LISTED_STEPS
        ):
            return True
        if self._effects.is_mid_round() or (left == 1 and self._wants_later_passes()):
            return True
        if any(self._is_cheap(each) for each in (left, self._tests.passes_to_threshold()) if isinstance(each, int)):
            return True
        return steps < _NOVEL_STEPS and done < MAX_NOVEL_PASSES and self._is_novel(left)

    def _is_cheap(self, more: int) -> bool:
        done = len(self._starts)
        return done + more <= _MAX_PASSES and self._work * (done + more) <= _ROUTINE_WORK * done

    def _is_novel(self, left: Number | None) -> bool:
        """Whether the last pass was of a new kind, so that only another shows what it does to the next."""
        host, starts = self._vm.host, self._starts
        if self._met_structure and isinstance(left, int) and len(starts) + left <= MAX_NOVEL_PASSES:
            return True
        if host.faults != self._faults:
            return False
        if not self._has_reached_back and host.reached_back(starts[-2], starts[-1]):
            self._has_reached_back = True
            return True
        may_alternate = self._has_trained_once() and len(starts) < _ALTERNATING_PASSES
        return self._work <= _ROUTINE_WORK and (may_alternate or host.did_more(starts[0], starts[-1]))

    def _is_within_budget(self) -> bool:
        if self._earlier.work <= _LOOP_WORK or self._can_afford_to_train_on():
            return True
        self._vm.node = self._node
        self._vm.note_exhaustion("the loop has used up its share of the work, so it runs fewer passes")
        return False

    def _can_afford_to_train_on(self) -> bool:
        """A loop's share leaves work for the training. Once that has begun, more passes may complete the run."""
        vm = self._vm
        expected = _PASSES_AHEAD * self._work // len(self._starts)
        has_room = vm.work + expected <= vm.budget.limit and vm.logic.work <= vm.logic.limit // 2
        return has_room and not vm.history.exhaustions and vm.host.has_differentiated()

    def _wants_later_passes(self) -> bool:
        if self.repeats_structure:
            return self._tests.awaits_a_count() and self._is_within_budget()
        moving = self._earlier.moving if self._is_abridged else self._tests.moving
        is_wanted = self._tests.may_turn(moving) or bool(self._effects.padded_queues) or self._has_trained_once()
        return is_wanted and self._is_within_budget()

    def _has_trained_once(self) -> bool:
        """Of several passes, one has trained. We may have lost sight of the number that lets another do so."""
        return self._training_passes == 1 and len(self._starts) > 1

    def run_rest(self, position: Number, left: Number | None, visit: Callable[[Number], None]) -> None:
        """Accelerate over the `left` passes from `position` on, or over any number of them."""
        vm, numbers = self._vm, self._vm.numbers
        most = INFINITY if left is None else len(self._starts) + bounds(left)[1]
        is_large = any(symbol.is_large for symbol in symbols_in([left]))
        skips: list[Symbol] = []
        ends_itself = False
        if (left is None or bounds(left)[1] >= 2) and self._wants_later_passes():
            later, may_add_sequel = [1] if self._is_abridged else [2, 1], not self._is_abridged
            for reserved in later:
                if left is not None:
                    unknowns.assume_repeats(left, reserved)
                if not vm.path_condition or (left is not None and bounds(left)[1] < reserved):
                    continue
                known = len(vm.logic.decisions)
                skipped = self._run_later_pass(position, None if left is None else numbers.add(left, -reserved), visit)
                skips.append(skipped)
                complete = None if ends_itself else self._passes_before_exit(skipped, known)
                if complete is not None and (left is None or bounds(numbers.subtract(left, complete))[0] > 0):
                    left, ends_itself = complete, True
                    skipped.limit = numbers.add(left, -int(min(reserved, bounds(left)[1])))
                passed = numbers.add(skipped, 1)
                if may_add_sequel and self._has_a_sequel(left):
                    may_add_sequel = False
                    later += [1] if reserved == 1 else []
                    skipped.limit = None if left is None else numbers.add(left, -3)
                    skips.append(self._run_later_pass(numbers.add(position, passed), 0, visit))
                    passed = numbers.add(passed, 1)
                position, left = numbers.add(position, passed), None if left is None else numbers.subtract(left, passed)
        if left is None:
            left = vm.havoc()
        # The limit of the last skip says that there are enough passes.
        left = numbers.known_natural(left) if skips else numbers.apply("max", left, 0)
        for skipped in skips:
            skipped.finished_at, skipped.trailing = vm.clock + 1, left if skipped is skips[-1] else None
        vm.tick()
        self._effects.finish(left)
        vm.history.accelerations.append(Acceleration(min(self._starts, default=vm.clock), vm.clock, most, is_large))
        if ends_itself:
            self.run_pass(partial(visit, numbers.add(position, left)))

    def _has_a_sequel(self, left: Number | None) -> bool:
        """Whether the last pass used what earlier ones made. Only the very next shows what outlives that."""
        if not self._vm.host.reached_back(self._starts[0], self._starts[-1]):
            return False
        return left is None or unknowns.assume_repeats(left, 3) or bounds(left)[1] >= 3

    def _passes_before_exit(self, skipped: Symbol, since: int) -> Number | None:
        """A pass ends the loop by leaving it, or by setting what the next one tests."""
        vm = self._vm
        complete = thresholds.passes_before_exit(vm, vm.path_condition, skipped, since)
        if complete is None and self._goes_on is not None:
            return thresholds.passes_before_exit(vm, self._goes_on(), skipped, since)
        return complete

    def _run_later_pass(self, position: Number, limit: Number | None, visit: Callable[[Number], None]) -> Symbol:
        """Skip up to `limit` passes and run the next. Returns how many were skipped."""
        vm = self._vm
        skipped = vm.numbers.symbol(0, INFINITY if limit is None else max(bounds(limit)[1], 0))
        skipped.counts_passes, skipped.limit = True, limit
        self._effects.skip(skipped)
        vm.passes.accelerated.append(AcceleratedPass(skipped, vm.clock, vm.path_condition))
        self.run_pass(partial(visit, vm.numbers.add(position, skipped)))
        vm.passes.accelerated.pop()
        return skipped


def over_parts(vm: Machine, parts: Sequence[Part], body: Consumer) -> None:
    loop, node = Loop(vm), vm.node
    for before, part in zip([*parts[:1], *parts], parts, strict=False):
        loop.repeats_structure = part.is_summary and before.listed and is_structural(before.at(0))
        outside = vm.logic.and_not(vm.path_condition, part.guard)
        vm.path_condition = vm.logic.and_(vm.path_condition, part.guard)
        entry = vm.path_condition
        ended = _over_part(vm, loop, part, body) if entry else NEVER
        if part.endless and vm.path_condition not in (entry, NEVER) and node not in vm.history.exhaustions:
            vm.history.unfinished.append((vm.tick(), vm.path_condition))
        vm.path_condition = vm.logic.or_(vm.logic.or_(vm.path_condition, outside), ended)


def _over_part(vm: Machine, loop: Loop, part: Part, body: Consumer) -> Guard:
    """Run one part, and return the paths on which it turned out to be shorter."""

    def visit(position: Number) -> None:
        body(part.at(position))

    repeats = unknowns.assume_repeats(part.size)
    ended, done = NEVER, 0
    while vm.path_condition and done < bounds(part.size)[1]:
        left = vm.numbers.subtract(part.size, done)
        is_structure = part.listed and is_structural(part.at(done))
        only_repeats = part.is_summary and loop.has_run and not loop.needs_another_update()
        if only_repeats or not loop.runs_on(left, is_listed=part.listed, is_structure=is_structure):
            loop.run_rest(done, None if part.endless else left, visit)
            break
        if not repeats:
            more = vm.numbers.less(done, part.size)
            ended = vm.logic.or_(ended, vm.logic.and_not(vm.path_condition, more))
            vm.path_condition = vm.logic.and_(vm.path_condition, more)
        loop.run_pass(partial(visit, done))
        done += 1
    return ended


def while_true(vm: Machine, one_pass: Callable[[], None], goes_on: Callable[[], Guard]) -> None:
    """Run a loop whose passes end it themselves."""
    loop = Loop(vm, goes_on)
    while vm.path_condition and loop.runs_on(None):
        loop.run_pass(one_pass)
    if vm.path_condition:
        loop.run_rest(0, None, lambda _: one_pass())
