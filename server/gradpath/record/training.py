"""Who updates what in a run, with which losses, and whether a sequence of its events can really happen."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from math import inf
from typing import TypeVar, cast

from gradpath.autograd.events import (
    Backward,
    Clear,
    Escape,
    Event,
    GradientRead,
    GradientWrite,
    NewOptimizer,
    OptimizerStep,
    UnseenCall,
    Write,
)
from gradpath.autograd.graph import Leaf, Node
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import ALWAYS, NEVER, Guard, OutOfBudget, negate
from gradpath.domain.sites import call_string
from gradpath.domain.values import Instance, Value
from gradpath.record import holdings
from gradpath.record.crashes import Crash, crashes_of
from gradpath.record.ledger import Ledger, Update, Use
from gradpath.record.objectives import Objective
from gradpath.record.operations import CLAMPS, operation, origins, weights
from gradpath.record.recording import Recording
from gradpath.record.roles import Roles
from gradpath.record.scores import Scores
from gradpath.record.unseen import Unseen
from gradpath.record.wording import networks_in

_Event = TypeVar("_Event", bound=Event)
_Pass = TypeVar("_Pass")
_SAMPLED_FIRST, _SAMPLED_LAST = 3, 2
_MAX_USES_JUDGED = 4
_MAX_PASSES_JUDGED = 8
_KEEPS_GRADIENT = CLAMPS | {"data", "detach", "abs", "pow", "to", "pick", "rebase"}
_MEASURES = frozenset({"norm", "vector_norm", "sum", "mean", "max", "isnan", "isfinite"})


def by_place(events: Iterable[_Event]) -> list[list[_Event]]:
    groups: dict[tuple[ast.AST, ...], list[_Event]] = defaultdict(list)
    for event in events:
        groups[call_string(event.site)].append(event)
    return list(groups.values())


def sample(passes: list[_Pass]) -> list[_Pass]:
    """A few passes through one line. The others have graphs of the same kind."""
    return passes[:_SAMPLED_FIRST] + passes[_SAMPLED_FIRST:][-_SAMPLED_LAST:]


def copied_from(write: Write) -> Leaf | None:
    """Another leaf from which a write takes its values."""
    return next((node.leaf for node in origins(write.sources) if node.leaf not in (None, write.leaf)), None)


def _time(event: Event) -> int:
    return event.time


class Training:
    """Get it as `recording.view(Training)`."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.logic, self.networks = recording, recording.logic, recording.networks
        self._events: dict[type[Event], list[Event]] = defaultdict(list)
        for event in recording.events:
            self._events[type(event)].append(event)
        self.backwards = [event for event in self.events(Backward) if not event.functional]
        """Those that store their gradients."""
        self.start = min((event.time for event in self.events(Backward)), default=0)
        """When training begins."""
        self.unseen = Unseen(self.events(Escape), self.logic, recording.source_clears)
        self.scores = Scores()
        self.roles = Roles(self.events(Backward))
        self._objectives: dict[Backward, Objective] = {}
        self._judge = cache(recording.judge)
        self._too_low_for_ledger = 0
        """The limit on the logic's work at which the replay last gave up."""

    @cached_property
    def ledger(self) -> Ledger:
        # A second replay would redo the first from cached products, which no budget counts, only to fail as well.
        if self.logic.limit <= self._too_low_for_ledger:
            raise OutOfBudget
        try:
            return Ledger(self.recording)
        except OutOfBudget:
            self._too_low_for_ledger = self.logic.limit
            raise

    def objective(self, backward: Backward) -> Objective:
        if backward not in self._objectives:
            self._objectives[backward] = Objective(backward, self.scores)
        return self._objectives[backward]

    def names(self, leaves: LeafSet) -> str:
        return networks_in(self.networks, leaves)

    # Events

    @property
    def crashes(self) -> list[Crash]:
        return self.recording.view(crashes_of)

    @cached_property
    def crashing(self) -> set[ast.AST]:
        """The backward calls that take part in a crash."""
        involved = (
            each for crash in self.crashes for fault in crash.faults for each in (fault.backward, fault.culprit)
        )
        return {each.site.node for each in involved if isinstance(each, Backward)}

    @cached_property
    def disconnected(self) -> LeafSet:
        """The leaves behind a loss whose backward crashes and does not reach them. The crash explains their lack."""
        failing = (event for event in self.events(Backward) if event.site.node in self.crashing)
        return LeafSet.union(root.influence - root.reach for event in failing for root in event.roots)

    def events(self, kind: type[_Event], after: float = -inf, before: float = inf) -> list[_Event]:
        events = self._events[kind]
        window = events[bisect_right(events, after, key=_time) : bisect_left(events, before, key=_time)]
        return cast("list[_Event]", window)  # They are filed by kind.

    def passes(self, but: Collection[ast.AST] = ()) -> list[list[Backward]]:
        """The passes through each `backward()`, but for some calls and those that crash."""
        left_out = {*but, *self.crashing}
        return [events for events in self.all_passes if events[0].site.node not in left_out]

    def passes_like(self, backward: Backward) -> list[Backward]:
        """All those through the same call."""
        return next(events for events in self.all_passes if backward in events)

    def losses(self, but: Collection[ast.AST] = ()) -> Iterator[Backward]:
        """A sample of those passes."""
        return (event for events in self.passes(but) for event in sample(events))

    @cached_property
    def all_passes(self) -> list[list[Backward]]:
        return [self._possible(events) for events in by_place(self.backwards)]

    def _possible(self, events: list[Backward]) -> list[Backward]:
        """Without the first passes, if no values of the counters lead to them."""
        guards: set[Guard] = set()
        for position, event in enumerate(events):
            if event.guard not in guards and len(guards) < _MAX_PASSES_JUDGED:
                guards.add(event.guard)
                if self.recording.can_reach(event.guard, event.time):
                    return events[position:]
        return events

    @cached_property
    def updates(self) -> list[Update]:
        """The steps and the updates by hand, in order."""
        by_hand = [update for update, _ in self.ledger.uses if isinstance(update, Write)]
        return sorted(dict.fromkeys([*self.events(OptimizerStep), *by_hand]), key=_time)

    def updates_between(self, since: float, until: float = inf) -> list[Update]:
        return self.updates[bisect_left(self.updates, since, key=_time) : bisect_left(self.updates, until, key=_time)]

    @cached_property
    def steps_of(self) -> dict[Value, list[OptimizerStep]]:
        """By optimizer, for those that step."""
        steps: dict[Value, list[OptimizerStep]] = {}
        for step in self.events(OptimizerStep):
            steps.setdefault(step.optimizer, []).append(step)
        return steps

    def next_step(self, backward: Backward) -> OptimizerStep | None:
        return next(self.on_path_of(backward, self.events(OptimizerStep, after=backward.time)), None)

    def steps_after(self, backward: Backward) -> list[OptimizerStep]:
        """Those before the next backward."""
        later = self.backwards[bisect_right(self.backwards, backward.time, key=_time) :]
        until = next((event.time for event in self.on_path_of(backward, later)), inf)
        return list(self.on_path_of(backward, self.events(OptimizerStep, backward.time, until)))

    def on_path_of(self, first: Event, events: Iterable[_Event]) -> Iterator[_Event]:
        """The record has both arms of a branch, one after the other. These are not in an arm that `first` rules out."""
        return (event for event in events if self.logic.and_(first.guard, event.guard))

    @cached_property
    def last_walked(self) -> dict[Node, int]:
        """When a backward last went through each node."""
        walked: dict[Node, int] = {}
        for event in self.events(Backward):
            walked.update(dict.fromkeys(event.nodes, event.time))
        return walked

    # What was seen

    @cached_property
    def has_unseen_step(self) -> bool:
        return any(event.method == "step" for event in self.events(UnseenCall))

    @cached_property
    def sees_every_backward(self) -> bool:
        roots = [root for event in self.events(Backward) for root in event.roots]
        return self.recording.is_complete and all(root.attached or not root.opaque for root in roots)

    # Leaves

    @cached_property
    def presumed(self) -> LeafSet:
        """Those that stand for networks which we cannot see. Nothing can be said never to happen to them."""
        return LeafSet.of(leaf for leaf in self.recording.leaves if leaf.presumed)

    @cached_property
    def passed_over(self) -> LeafSet:
        """Those that a random draw or an unknown index could have chosen, where the run chose others."""
        others = list(self.recording.history.passed_over)
        held = holdings.within([*others, *(part for each in others for part in holdings.contents(each))])
        owned = LeafSet.of(leaf for each in held if is_module(each) for leaf in self.recording.parameters_of(each))
        return owned | LeafSet.union(tensor.node.reach for tensor in holdings.tensors(held))

    @cached_property
    def hidden(self) -> LeafSet:
        """Those with uses that the run does not show."""
        return self.presumed | self.unseen.leaves | self.passed_over

    @cached_property
    def optimized(self) -> LeafSet:
        """Those that an optimizer was given."""
        return LeafSet.of(leaf for event in self.events(NewOptimizer) for leaf in event.leaves)

    @cached_property
    def stepped(self) -> LeafSet:
        """Those of the optimizers that step."""
        return LeafSet.union(map(LeafSet.of, {step.leaves for step in self.events(OptimizerStep)}))

    @cached_property
    def reached(self) -> LeafSet:
        """Those that some backward or `autograd.grad` may reach."""
        return LeafSet.of({leaf for event in self.events(Backward) for leaf in event.reached})

    @cached_property
    def read(self) -> LeafSet:
        """Those whose `.grad` the program looks at."""
        return LeafSet.of(event.leaf for event in self.events(GradientRead))

    @cached_property
    def taken(self) -> LeafSet:
        """Those whose `.grad` may be applied by hand: the program does more than clamp it or take its norm."""
        reads = {event.node: event.leaf for event in self.events(GradientRead)}
        taken = [event.shares for event in self.events(GradientWrite)]
        for node in self.recording.nodes if reads else ():
            kind, sources = operation(node), [reads[edge.node] for edge in node.inputs if edge.node in reads]
            if sources and kind in _KEEPS_GRADIENT:
                reads[node] = sources[0]
            elif kind not in _MEASURES:
                taken += sources
        taken += (
            leaf
            for node, leaf in reads.items()
            if node.escaped or any(store.holder is not None for store in node.stores)
        )
        taken += (reads.get(node) for write in self.events(Write) for node in write.sources)
        moves = ((write.leaf, reads.get(node)) for write in self.events(GradientWrite) for node in write.sources)
        return LeafSet.of([*taken, *(giver for leaf, giver in moves if giver is not leaf)])

    @cached_property
    def cleared(self) -> LeafSet:
        """Those whose gradients something clears."""
        return LeafSet.union(map(LeafSet.of, {clear.leaves for clear in self.events(Clear)}))

    @cached_property
    def rewritten(self) -> LeafSet:
        """Those that something other than an optimizer changes while training goes on. A clamp only bounds them."""
        writes = (each for each in self.events(Write, after=self.start) if each.op.rstrip("_") not in CLAMPS)
        return LeafSet.of(each.leaf for each in writes if not self._is_for_testing(each))

    def _is_for_testing(self, write: Write) -> bool:
        """Whether a checkpoint is loaded once training is over, or in a mode that does not train."""
        if write.op != "load_state_dict" or not self.backwards or write.time < self.backwards[-1].time:
            return False
        guards = {event.guard for event in self.backwards}
        is_apart = not any(self.logic.and_(guard, write.guard) for guard in guards)
        return is_apart or (self.logic.implies(self.backwards[0].guard, write.guard) and not copied_from(write))

    @cached_property
    def variables(self) -> LeafSet:
        """The plain leaves that `autograd.grad` differentiates by. They require grad for that, and not to learn."""
        derivatives = (event for event in self.events(Backward) if event.functional)
        return LeafSet.of(leaf for event in derivatives for leaf in event.reached if not leaf.is_parameter)

    def held_fixed(self, backward: Backward, leaves: LeafSet) -> LeafSet:
        """Those of the leaves that are copies of others, in evaluation mode, or loaded whenever the backward runs."""

        training = LeafSet.union(weights(node) for node in backward.nodes if node.in_training)

        def is_in_eval_mode(owner: Value) -> bool:
            """A module keeps only its last mode, so its layers tell whether it had another for this loss."""
            if type(owner) is not Instance or set(holdings.alternatives(owner.attrs.get("training"))) != {False}:
                return False
            return not LeafSet.of(self.recording.parameters_of(owner)) & training

        loaded: dict[Leaf | None, Guard] = defaultdict(lambda: NEVER)
        for write in self.events(Write):
            if (
                write.leaf in leaves
                and (write.op == "load_state_dict" or copied_from(write))
                and not self._is_for_testing(write)
            ):
                loaded[write.leaf] = self.logic.or_(loaded[write.leaf], write.guard)
        # Weights that an ordinary run does not load, as when it resumes nothing, start at random.
        optional = {guard for guard in set(loaded.values()) if self.occurs(backward, negate(guard))}
        own = (leaf for leaf in self.recording.leaves if leaf in leaves)
        return LeafSet.of(leaf for leaf, guard in loaded.items() if guard not in optional) | LeafSet.of(
            leaf for leaf in own if leaf.copy_of or is_in_eval_mode(leaf.owner)
        )

    @cached_property
    def trained(self) -> LeafSet:
        """Those whose gradients an update uses."""
        return LeafSet.union(map(self.trained_by, self.backwards))

    def trained_by(self, backward: Backward) -> LeafSet:
        return self.ledger.trained_by(backward)

    # Feasibility

    def use_of(self, backward: Backward, leaves: LeafSet | None = None, where: Guard = ALWAYS) -> Use | None:
        """An update that really uses what the backward gave to one of these leaves, on a path `where` this holds."""
        wanted = (self.reached if leaves is None else leaves) - backward.doubtful
        uses = [use for each in self.ledger.contributions[backward] if each.leaves & wanted for use in each.uses]
        use = next((use for use in uses[:_MAX_USES_JUDGED] if self.happens(use.guard, backward, use.update)), None)
        return use if use and self.happens(self.logic.and_(use.guard, where), backward, use.update) else None

    def occurs(self, event: Event, where: Guard = ALWAYS) -> bool:
        return self.happens(self.logic.and_(event.guard, where), event, event)

    def happens(self, guard: Guard, first: Event, last: Event, guessing: bool = False) -> bool:
        """Whether a run that gets to `last` can satisfy `guard` with nothing more assumed since `first`.

        With `guessing`, the methods of a class, and threads, may run in the order that we chose.
        """
        # A test that we cannot see may decide whether either event runs at all.
        reached = self.logic.and_(first.guard, last.guard) or last.guard
        since = last.time if guessing else first.time
        needed = self._judge(guard, reached, since, last.time).if_proved
        needs_one_line = reached in (first.guard, last.guard)
        if needed is None and needs_one_line and self.logic.implies(reached, guard):
            needed = self._judge(reached, reached, since, last.time).if_manifest
        may_lack_code = guessing and not self.recording.is_complete
        if needed is None or (may_lack_code and self._judge(reached, reached, first.time, last.time).if_proved is None):
            return False
        if not needed:
            return True
        return set(needed) <= set(self._judge(last.guard, last.guard, last.time, last.time).if_manifest or ())
