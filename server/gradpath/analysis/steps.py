"""Whether a run saw the whole of each training step: the forward, the loss, the backward and the optimizer."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations, pairwise

from gradpath.analysis import blockers
from gradpath.analysis.outline import outline, statements_around
from gradpath.autograd.events import Backward, Escape, NewOptimizer, UnseenCall
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.refusals import Refusal
from gradpath.domain import reasons
from gradpath.domain.guards import Basis, Guard, Logic, OutOfBudget
from gradpath.domain.solver import Answer, Doubt
from gradpath.domain.values import Unknown
from gradpath.record.crashes import undecided_of
from gradpath.record.recording import Recording
from gradpath.record.training import Training, by_place, sample
from gradpath.record.unseen import Proviso
from gradpath.results import Blocker, Span, TrainingStep
from gradpath.syntax import Source

_PASSES_JUDGED = 4
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def reached(
    recording: Recording, callees: Mapping[ast.AST, Unknown], provisos: Sequence[Proviso]
) -> tuple[TrainingStep, ...]:
    """The verdict on each backward call that ran. `callees` has what each call of unseen code called."""
    judge = _Judge(recording, callees, provisos)
    found: dict[Span, Blocker | None] = {}
    for passes in by_place(judge.training.events(Backward)):
        site = passes[0].site.user()
        if site.frame.module.is_user_code and hasattr(site.node, "lineno"):
            try:
                found[site.span] = found.get(site.span) or judge.blocker(passes)
            except OutOfBudget:
                wording = "its conditions are too involved to judge"
                found[site.span] = _limit(recording) or blockers.limit(recording, site, wording)
    return tuple(TrainingStep(span, blocker) for span, blocker in found.items())


def missed(recording: Recording, ran: set[Span]) -> tuple[TrainingStep, ...]:
    """Why the run did not get to the other backward calls of the files that it read, where it can tell."""
    found = []
    for module in recording.modules.values():
        if module.is_user_code and module.source is not None:
            for span, _ in outline(module.source).backward_calls:
                if span not in ran and (blocker := _obstacle(recording, module.source, span)):
                    found.append(TrainingStep(span, blocker))
    return tuple(found)


def _obstacle(recording: Recording, source: Source, span: Span) -> Blocker | None:
    history = recording.history
    last = next((each for each in reversed(statements_around(source, span)) if each in history.executed), None)
    if last is None or isinstance(last, (*_FUNCTIONS, ast.ClassDef)):
        return _limit(recording) if last in history.activations else None
    return _limit(recording) or blockers.not_taken(source, last)


def _limit(recording: Recording) -> Blocker | None:
    for site, wording in recording.history.exhaustions.values():
        return blockers.limit(recording, site, wording)
    return None


def has_optional_network(recording: Recording) -> bool:
    """Whether a backward reaches an unseen network only when a setting is changed."""
    training = recording.view(Training)
    passes = training.backwards if training.presumed else []
    reaches = ((each.reached[leaf], each) for each in passes for leaf in each.reached if leaf.presumed)
    try:
        return not all(_is_usual(recording.logic, *each) for each in reaches)
    except OutOfBudget:
        return False


def _is_usual(logic: Logic, guard: Guard, step: Backward) -> bool:
    """False for what needs a setting changed that the step does not, such as the loading of a checkpoint."""
    return _holds_by_default(logic, guard) or not _holds_by_default(logic, step.guard)


def _holds_by_default(logic: Logic, guard: Guard) -> bool:
    settings = (index for index in logic.support(guard) if logic.decisions[index].basis is Basis.SETTING)
    return bool(logic.cofactor(guard, {index: logic.decisions[index].default for index in settings}))


class _Judge:
    def __init__(self, recording: Recording, callees: Mapping[ast.AST, Unknown], provisos: Sequence[Proviso]) -> None:
        self._recording, self._callees, self._provisos = recording, callees, provisos
        self.training = recording.view(Training)

    def blocker(self, passes: list[Backward]) -> Blocker | None:
        """What hides a part of these passes through one call. The nearer to the loss, the sooner it is named."""
        judged = [*passes[: _PASSES_JUDGED - 1], *passes[_PASSES_JUDGED - 1 :][-1:]]
        return (
            next(filter(None, map(self._graph, judged)), None)
            or self._update(passes)
            or self._escape(passes)
            or _limit(self._recording)
            or self._refuted(passes)
            or self._undecided(passes)
            or next(filter(None, map(self._out_of_order, judged)), None)
            or next(filter(None, map(self._suspected, passes)), None)
            or self._gap(passes)
            or self._unproved(passes)
            or self._single_pass(passes)
        )

    def _refuted(self, passes: list[Backward]) -> Blocker | None:
        """No rule reports on a path that no real run takes, so a step on such paths alone was not judged."""
        recording, call = self._recording, passes[0].site.user().node
        from_any_caller = (each for each in self.training.events(Backward) if each.site.user().node is call)
        if all(recording.is_refuted(each.guard, each.time) for each in from_any_caller):
            return blockers.unreached(passes[0].site.user().span, recording.definition)
        return None

    def _unproved(self, passes: list[Backward]) -> Blocker | None:
        """Most silent faults are reported only if proved, so a run has to be found that takes the step, and again."""
        recording, logic = self._recording, self._recording.logic
        for size in (1, 2):
            doubt = None
            for taken in combinations(sample(passes), size):
                verdict = recording.reach(reduce(logic.and_, (each.guard for each in taken)), taken[-1].time)
                if verdict.answer is Answer.PROVED:
                    break
                doubt = doubt or verdict.doubt
            else:
                # Passes that exclude each other refute no repetition if their loop has others that were not followed.
                if not doubt and 1 < size <= len(passes) and recording.loops_around(passes[0].time):
                    doubt = Doubt.SKIPPED_PASSES
                return blockers.unproved(passes[0].site, size > 1, doubt) if doubt else None
        return None

    def _single_pass(self, passes: list[Backward]) -> Blocker | None:
        """The loop around a step that we called ourselves, and that ran once, is in a caller that we did not see."""
        first, recording = passes[0], self._recording
        again = (event.site.node is first.site.node for event in self.training.events(Backward) if event is not first)
        is_alone = not recording.is_script and not any(again) and self.training.trained_by(first)
        return blockers.no_loop(recording, first.site) if is_alone else None

    def _gap(self, passes: list[Backward]) -> Blocker | None:
        """Nothing is concluded across a gap, so with one after every pass no pass was compared with the next."""
        gaps = [gap.time for gap in self._recording.history.soundness_gaps if not gap.assumption]
        is_parted = [any(one.time < gap < other.time for gap in gaps) for one, other in pairwise(passes)]
        return blockers.parted(passes[0].site) if is_parted and all(is_parted) else None

    def _undecided(self, passes: list[Backward]) -> Blocker | None:
        """A fault that is not in a backward belongs to the step that follows it, or else to the last."""
        for fault, doubt in self._recording.view(undecided_of):
            if isinstance(fault.cause, Refusal) and doubt is Doubt.UNSEEN_TESTS:
                continue  # Programs test types in ways that we cannot see, so refusals count with nothing assumed.
            later = self.training.events(Backward, after=fault.time) or self.training.events(Backward)[-1:]
            if (fault.backward or later[0]) in passes:
                return blockers.undecided(fault.site, doubt)
        return None

    def _suspected(self, event: Backward) -> Blocker | None:
        for each in () if event.site.node in self.training.crashing else event.suspicions:
            if not self._recording.is_refuted(each.guard, event.time):
                return blockers.suspected(each, event.site)
        return None

    def _out_of_order(self, event: Backward) -> Blocker | None:
        """A generator that is read with `next` runs ahead, so what its reader does between two elements is lost."""
        for times in self._recording.history.ran_ahead:
            for node in () if event.time in times else event.nodes:
                if node.time in times and node.leaf is None and node.reach:
                    return blockers.ran_ahead(node.site)
        return None

    def _graph(self, event: Backward) -> Blocker | None:
        unknowns = [node for node in event.nodes if node.op == "unknown" and node.opaque]
        for node in unknowns:
            if any(edge.node.reach for edge in node.inputs):
                return blockers.unseen("The loss passes through", node.opaque, node.site)
        for leaf in event.reached:
            if (
                leaf.presumed
                and type(leaf.owner) is Unknown
                and _is_usual(self._recording.logic, event.reached[leaf], event)
            ):
                name = self._recording.networks.of_leaf[leaf].name
                return blockers.unseen(f"The network `{name}` comes from", leaf.owner.label, leaf.node.site)
        for node in filter(_is_output_of_object, unknowns):
            return blockers.unseen("A part of the network comes from", node.opaque, node.site)
        for root in event.roots:
            if root.opaque and not root.reach:
                return blockers.unseen("The loss comes from", root.opaque, root.site)
        return None if event.roots else blockers.unseen("The loss comes from", "", event.site)

    def _update(self, passes: list[Backward]) -> Blocker | None:
        training, first = self.training, passes[0]
        if first.functional:
            return None
        for made in training.events(NewOptimizer):
            if not made.complete and LeafSet.of(first.reached) - training.optimized:
                return blockers.partial_optimizer(made.site)
        if any(map(training.trained_by, passes)) or LeafSet.of(first.reached) <= training.stepped:
            return None
        for call in training.events(UnseenCall, after=first.time):
            if call.method != "zero_grad":
                callee = self._callees.get(call.site.node)
                return blockers.unseen("The optimizer comes from", callee.label if callee else "", call.site)
        is_left_to_caller = not self._recording.is_script and not LeafSet.of(first.reached) & training.read
        return blockers.no_step(self._recording, first.site) if is_left_to_caller else None

    def _escape(self, passes: list[Backward]) -> Blocker | None:
        """Unseen code that has the weights can step, clear or freeze them, so the rules hold their claims back."""
        for escape, backward, question in self._provisos:
            if backward in passes:
                label = escape.callee.label if escape.callee else ""
                return blockers.unseen(f"Whether {question} depends on", label, escape.site)
        training, first = self.training, passes[0]
        weights = LeafSet.of(leaf for event in passes for leaf in event.reached)
        for escape in reversed(training.events(Escape)):
            held = escape.leaves & weights if escape.time > first.time or escape.callee is None else NO_LEAVES
            if (held and _is_usual(self._recording.logic, escape.guard, first)) or escape.undecided:
                label = escape.callee.label if escape.callee else ""
                names = training.names(held or escape.leaves)
                return blockers.handed_over(names, label, escape.kept_since or escape.site)
        return None


def _is_output_of_object(node: Node) -> bool:
    """An unseen object that is called on a tensor may have weights. A function or a method is taken to give data."""
    return bool(node.inputs) and reasons.of_label(node.opaque).applied is not None
