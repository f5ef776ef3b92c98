"""What the passes that a loop skips could have done: let go of a graph or a gradient, or add a graph to a loss."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from gradpath.autograd.events import Backward, Clear, Write
from gradpath.autograd.faults import Cause, Fault, MissingGraph
from gradpath.autograd.graph import Node
from gradpath.domain.guards import Decision, Guard
from gradpath.domain.history import Kill
from gradpath.domain.integers import SymInt, symbols_in
from gradpath.domain.values import List, sources_of
from gradpath.record.recording import Recording


def kills_of(recording: Recording, fault: Fault[Cause]) -> list[Kill]:
    """The kills that would spare a fault, had they happened in a skipped pass while its graph was alive."""
    if not fault.route:
        return []
    sites = {node.site.node for node in fault.route}
    logic = recording.logic

    def spares(kill: Kill) -> bool:
        if isinstance(kill.value, SymInt):
            # Had a skipped pass reset the count that times the update, the count would be out of step with the others.
            shared = set(logic.support(kill.guard)).intersection(logic.support(fault.guard))
            tests = filter(None, (logic.decisions[index].test for index in shared))
            return any(test.operator == "lt" and kill.value in test[1:] for test in tests)
        # What the route has gained since then, no skipped pass can have let go of.
        older = [node for node in fault.route if kill.trims or node.time < kill.since]
        holders = {store.holder for node in older for store in node.stores if type(store.holder) is List}
        if type(kill.value) is List:
            return kill.value in holders
        # A variable lets go of the graph only if no list has it too.
        return bool(older) and not holders and any(node.site.node in sites for node in sources_of([kill.value]))

    kills = [each for each in recording.history.kills if each.since < fault.time and spares(each)]
    return [*kills, *_clears_before_step(recording, fault)]


def despite(recording: Recording, kills: Sequence[Kill], guard: Guard) -> Guard:
    """Without the runs that skip from a pass which would make a kill to one which does not."""
    logic = recording.logic
    for kill in kills:
        guard = logic.and_not(guard, logic.and_not(kill.at_once(), kill.guard))
    return guard


def _clears_before_step(recording: Recording, fault: Fault[Cause]) -> list[Kill]:
    """A step changes no weights if a skipped pass has dropped the gradient that it was to apply."""
    write, events = fault.culprit, recording.events
    if not isinstance(write, Write) or write.op != "step":
        return []
    given = 0
    for index in reversed(range(bisect_left(events, write.time, key=attrgetter("time")))):
        event = events[index]
        is_giver = isinstance(event, Backward) and write.leaf in event.reached
        if is_giver and recording.logic.implies(fault.guard, event.guard):
            given = event.time
            break
    later = events[bisect_left(events, given, key=attrgetter("time")) :]
    clears = (each for each in later if isinstance(each, Clear) and each.kills and write.leaf in each.leaves)
    return [kill for each in clears for kill in each.kills if given < kill.since < write.time]


def surely_bare(recording: Recording, fault: Fault[Cause], guard: Guard) -> Guard:
    """Where a loss that has a graph on some paths is known to have none.

    Skipped passes may have added the terms that it lacks, and a test of its value may tell that it has some.
    """
    backward, logic = fault.backward, recording.logic
    built = [node.time for node in backward.nodes if node.leaf is None] if backward else []
    if backward is None or not built or not isinstance(fault.cause, MissingGraph):
        return guard
    start = min(built)
    loss = {*backward.roots, *(edge.node for root in backward.roots for edge in root.inputs)}

    def may_tell(decision: Decision) -> bool:
        if decision.test is not None:
            return any(start <= symbol.finished_at < fault.time for symbol in symbols_in(decision.test[1:]))
        items = (node for node in decision.about if isinstance(node, Node) and node.op == "item")
        return any(edge.node in loss for node in items for edge in node.inputs)

    return logic.cofactor(guard, {index: None for index in logic.support(guard) if may_tell(logic.decisions[index])})
