"""Which faults a real run can meet. The autograd model logs every fault, on feasible paths or not."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import islice, takewhile
from typing import NamedTuple

from gradpath.autograd.events import Backward, OptimizerStep, Write
from gradpath.autograd.faults import Cause, Fault, MissingGraph, NumpyUse, StaleSave
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.domain.guards import Guard, Logic
from gradpath.domain.integers import symbols_in
from gradpath.domain.solver import Answer, Doubt, Verdict
from gradpath.record.recording import Recording
from gradpath.record.skipped_passes import despite, kills_of, surely_bare
from gradpath.record.wrappers import deciding_wrapper

_MAX_ATTEMPTS = 24
_IS_REACHED = "the counters and lengths ever let this line run"


class Crash(NamedTuple):
    """The faults of one line that have one cause."""

    fault: Fault[Cause]
    """The most certain of them."""
    conditions: tuple[str, ...]
    """What it rests on, in words."""
    faults: Sequence[Fault[Cause]]


class Undecided(NamedTuple):
    """A fault that is neither proved nor refuted, and that no crash of its line and cause stands for."""

    fault: Fault[Cause]
    doubt: Doubt


def crashes_of(recording: Recording) -> list[Crash]:
    """The crashes in the user's code that are proved, or manifest and not refuted. Use it through `recording.view`."""
    return [each for each in recording.view(_unrefuted) if isinstance(each, Crash)]


def undecided_of(recording: Recording) -> list[Undecided]:
    """Use it through `recording.view`."""
    return [each for each in recording.view(_unrefuted) if isinstance(each, Undecided)]


def _unrefuted(recording: Recording) -> list[Crash | Undecided]:
    groups: dict[object, list[Fault[Cause]]] = defaultdict(list)
    for fault in recording.faults:
        site = fault.site.user()
        if site.frame.module.is_user_code:
            groups[_family(fault.cause), site.node, fault.culprit and fault.culprit.site.user().node].append(fault)
    return [crash for faults in groups.values() if (crash := _most_certain(recording, faults))]


def can_raise_despite(recording: Recording, crash: Crash, others: Sequence[Fault[Cause]]) -> bool:
    """Whether a run can get past the earlier of `others` and raise here, with nothing assumed."""
    fault = crash.fault
    alike = [each.guard for each in crash.faults if each.time >= fault.time and each.backward is fault.backward]
    guard = reduce(recording.logic.or_, alike) if fault.backward else fault.guard
    guard = reduce(recording.logic.and_not, (each.guard for each in others if each.time < fault.time), guard)
    return _judge(recording, fault, guard) == Verdict(Answer.PROVED)


def about_to_step(recording: Recording, time: int) -> LeafSet:
    """The leaves that are stepped between this time and the next backward."""
    later = recording.events[bisect_right(recording.events, time, key=lambda event: event.time) :]
    update = takewhile(lambda event: not isinstance(event, Backward), later)
    return LeafSet.of(leaf for event in update if isinstance(event, OptimizerStep) for leaf in event.leaves)


def _family(cause: Cause) -> object:
    """Equal for the causes that count as one when they meet on a line."""
    if isinstance(cause, StaleSave):
        return StaleSave, cause.is_of_weights
    return MissingGraph if isinstance(cause, MissingGraph) else NumpyUse if isinstance(cause, NumpyUse) else type(cause)


def _start_of(recording: Recording, fault: Fault[Cause]) -> int:
    """When a fault's trace begins. A step changes weights only if an earlier backward has left them gradients."""
    start = fault.node.time if fault.node.leaf is None else fault.time
    write, events = fault.culprit, recording.events
    if isinstance(write, Write) and write.op == "step":
        for index in reversed(range(bisect_left(events, write.time, key=lambda event: event.time))):
            event = events[index]
            if isinstance(event, Backward) and write.leaf in event.reached:
                return min(start, event.time)
    return start


def _judge(recording: Recording, fault: Fault[Cause], guard: Guard) -> Verdict:
    guard, since = surely_bare(recording, fault, guard), _start_of(recording, fault)
    guard, kills = _for_any_sizes(recording.logic, fault, guard), kills_of(recording, fault)
    verdict = recording.judge(guard, fault.reached, since, fault.time, kills)
    if verdict.answer is Answer.REFUTED or (narrowed := despite(recording, kills, guard)) == guard:
        return verdict
    closer = recording.judge(narrowed, fault.reached, since, fault.time, kills)
    return verdict if closer.answer is Answer.UNDECIDED else closer


def _for_any_sizes(logic: Logic, fault: Fault[Cause], guard: Guard) -> Guard:
    """A test of a rank or a size that cannot be seen has one outcome, so it must not be what chose the operand."""
    if not isinstance(fault.cause, Refusal) or fault.cause.problem is not Problem.SHAPE:
        return guard
    on_the_way, unseen = set(logic.support(fault.reached)), []
    for index in logic.support(guard):
        if (test := logic.decisions[index].test) and index not in on_the_way:
            symbols = symbols_in([test.left, test.right])
            unseen += [] if any(each.counts_passes or each.finished_at for each in symbols) else [index]
    return logic.cofactor(guard, dict.fromkeys(unseen))


def _is_manifest(recording: Recording, fault: Fault[Cause]) -> bool:
    """Whether the line raises whenever it runs, on a graph that is built only when the line is going to run."""
    logic, node = recording.logic, fault.node
    is_local = node.leaf is not None or logic.implies(node.guard, fault.reached)
    is_certain = logic.implies(fault.reached, surely_bare(recording, fault, fault.guard))
    return is_local and is_certain and not kills_of(recording, fault)


def _assumptions(recording: Recording, fault: Fault[Cause]) -> list[str]:
    wrapper = deciding_wrapper(recording, fault)
    about_mode = wrapper and f"`{wrapper.text}`, which cannot be seen, leaves the grad mode as it is"
    return [each for each in (fault.assumption, about_mode) if each]


def _most_certain(recording: Recording, faults: Sequence[Fault[Cause]]) -> Crash | Undecided | None:
    found, undecided = [], []
    # Many faults lie on passes that no values of the counters lead to.
    possible = (each for each in faults if not recording.is_refuted(each.reached, each.time))
    for fault in islice(possible, _MAX_ATTEMPTS):
        verdict = _judge(recording, fault, fault.guard)
        conditions = (*verdict.conditions, *_assumptions(recording, fault))
        if verdict.answer is Answer.PROVED:
            found.append(Crash(fault, conditions, faults))
            if not conditions:
                return found[-1]
        elif verdict.doubt is Doubt.ARITHMETIC and _is_manifest(recording, fault):
            found.append(Crash(fault, (*conditions, _IS_REACHED), faults))
        elif verdict.doubt:
            undecided.append(Undecided(fault, verdict.doubt))
    first = next((fault for fault in faults if not fault.assumption), None)
    if first and not _assumptions(recording, first) and _always_raises(recording, first, faults):
        return Crash(first, (), faults)
    if found:
        return min(found, key=lambda crash: len(crash.conditions))
    return min(undecided, key=lambda each: each.doubt is Doubt.SKIPPED_PASSES, default=None)


def _always_raises(recording: Recording, first: Fault[Cause], faults: Sequence[Fault[Cause]]) -> bool:
    """A line can raise for one value on some paths and for another on the rest, and so on all of them."""
    if first.backward:
        alike = [each for each in recording.faults if each.backward is first.backward and not each.assumption]
    else:
        alike = [each for each in faults if each.reached == first.reached and not each.assumption][:_MAX_ATTEMPTS]
    guard = reduce(recording.logic.or_, (surely_bare(recording, each, each.guard) for each in alike))
    guard = _for_any_sizes(recording.logic, first, guard)
    since = min(_start_of(recording, each) for each in alike)
    avoid = list(dict.fromkeys(kill for each in alike for kill in kills_of(recording, each)))
    return (
        len(alike) > 1
        and recording.conditions(despite(recording, avoid, guard), first.reached, since, first.time, avoid) == ()
        and recording.conditions(first.guard, first.guard, since, first.time) == ()
    )
