"""The backward pass: which nodes it runs, what it needs from each, and what it frees."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from gradpath.autograd import presence
from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Backward, Event, Suspicion
from gradpath.autograd.faults import Cause, FreedGraph, NoGraph, StaleSave
from gradpath.autograd.graph import Edge, Node, Saved, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.autograd.types import UNKNOWN_TYPE
from gradpath.domain.guards import ALWAYS, NEVER, Guard, certainly

_MAX_CULPRITS = 6
_REENTRANT = Refusal(
    Problem.UNSUPPORTED,
    "RuntimeError",
    "When use_reentrant=True, torch.utils.checkpoint is incompatible with .grad() or passing an `inputs` parameter",
    (UNKNOWN_TYPE,),
    advice="Give the checkpoint `use_reentrant=False`.",
)
_EXACT_GRADIENT = "the gradient is meant to be that of the loss"


def run_backward(
    autograd: Autograd,
    roots: Sequence[tuple[Guard, Tensor]],
    retains: Guard,
    targets: Sequence[Node] | None = None,
    *,
    creates_graph: bool = False,
    functional: bool = False,
    provable: bool = True,
) -> Backward:
    """Run backward from `roots`. With `targets`, only the nodes that lead to those run.

    Without `provable`, as when the targets are unknown, the pass neither frees nor raises.
    """
    logic = autograd.vm.logic
    edges = [edge for guard, root in roots for edge in autograd.edges(root, ALWAYS, present=guard)]
    nodes = tuple(edge.node for edge in edges)
    event = autograd.log(Backward, roots=nodes, retains=retains, creates_graph=creates_graph, functional=functional)
    event.handed = autograd.doubts.handed
    for edge in edges:
        leaf = edge.node.leaf
        if not edge.node.opaque and not (leaf is not None and leaf.escaped):
            missing = logic.and_(logic.and_not(edge.present, edge.flows), edge.node.guard)
            autograd.fault(NoGraph(), edge.node, missing, event)
    walk = _Walk(autograd, event, targets)
    for edge in edges:
        walk.offer(edge.node, edge.flows if provable else NEVER, ALWAYS if edge.node.opaque else edge.flows, None)
    walk.run()
    if not functional:
        for leaf, guard in event.reached.items():
            if leaf not in event.doubtful or leaf.presumed:
                presence.add_gradient(autograd, leaf, guard)
            else:
                autograd.escaped_reach |= LeafSet.of([leaf])
    return event


def _changes(saved: Sequence[Saved]) -> list[tuple[Guard, Event]]:
    return [(each.guard, write) for each in saved for write in each.storage.writes[each.version :][:_MAX_CULPRITS]]


class _Walk:
    """Visits nodes from the newest to the oldest, as PyTorch does, with two guards for each.

    The first is where the node provably runs, and the second where gradient may reach it.
    """

    def __init__(self, autograd: Autograd, event: Backward, targets: Sequence[Node] | None) -> None:
        self._autograd, self._event = autograd, event
        self._logic = autograd.vm.logic
        self._guards: dict[Node, list[Guard]] = {}
        self._came_from: dict[Node, Node | None] = {}
        self._queue: list[tuple[int, int, Node]] = []
        self._targets = None if targets is None else set(targets)
        self._leads: dict[Node, bool] = {}
        self._behind_summary: set[Node] = set()

    def offer(self, node: Node, sure: Guard, possible: Guard, came_from: Node | None) -> None:
        guards = self._guards.get(node)
        if guards is None:
            if possible:
                self._guards[node] = [sure, possible]
                self._came_from[node] = came_from
                heapq.heappush(self._queue, (-node.time, len(self._guards), node))
        else:
            if sure and not guards[0]:
                self._came_from[node] = came_from
            guards[0], guards[1] = self._logic.or_(guards[0], sure), self._logic.or_(guards[1], possible)

    def _leads_to_target(self, start: Node) -> bool:
        assert self._targets is not None
        leads = self._leads
        pending = [start]
        while pending:
            node = pending[-1]
            inputs = [edge.node for edge in node.inputs if edge.flows] if node not in self._targets else []
            waiting = [source for source in inputs if source not in leads]
            if waiting and node not in leads:
                pending += waiting
            else:
                leads.setdefault(node, node in self._targets or any(leads.get(source) for source in inputs))
                pending.pop()
        return leads[start]

    def run(self) -> None:
        logic, event, restrict = self._logic, self._event, self._autograd.vm.restrict
        while self._queue:
            node = heapq.heappop(self._queue)[2]
            sure, possible = self._guards[node]
            event.nodes.append(node)
            if node.leaf is not None:
                self._deliver(node, sure, possible)
                continue
            edges = [edge for edge in node.inputs if edge.flows or (node.opaque and edge.node.opaque)]
            checked = sure
            if self._targets is not None:
                needed = [edge for edge in edges if self._leads_to_target(edge.node)]
                if not needed or (not node.single and len(needed) < len(edges)):
                    checked = NEVER
                    self._free_partly(node, needed, sure)
                edges = needed
                if node.is_reentrant and checked:
                    self._raise(_REENTRANT, node, logic.and_(checked, node.guard), node.assumption)
            if checked and (node.frees or node.saved):
                sure = logic.and_not(sure, self._execute(node, checked))
            if checked and node.perhaps_saved:
                self._suspect(node, checked, _changes(node.perhaps_saved), is_of_summary=False)
            elif node in self._behind_summary and (culprits := [*node.freed, *_changes(node.saved)]):
                self._suspect(node, logic.and_not(possible, checked), culprits, is_of_summary=True)
            if node.op == "summary" or node in self._behind_summary:
                self._behind_summary.update(edge.node for edge in edges)
            if node.compiled_into is not None:
                self.offer(node.compiled_into, sure, possible, node)
            if node.soft:
                sure = NEVER
            for source, _, flows, _ in edges:
                flows = restrict(flows)
                if flows == ALWAYS:
                    self.offer(source, sure, possible, node)
                else:
                    self.offer(
                        source,
                        logic.and_(sure, flows),
                        logic.and_(possible, flows or certainly(bool(source.opaque))),
                        node,
                    )

    def _deliver(self, node: Node, sure: Guard, possible: Guard) -> None:
        leaf = node.leaf
        assert leaf is not None
        if self._targets is None or node in self._targets:
            guard = self._autograd.vm.restrict(self._logic.and_(possible, leaf.tensor.trainable))
            if guard:
                self._event.reached[leaf] = guard
                if not sure and not self._event.faulty:
                    self._event.doubtful |= LeafSet.of([leaf])

    def _execute(self, node: Node, runs: Guard) -> Guard:
        """Check what the node needs, free it, and return where it raised. The walk goes no further there."""
        logic, event = self._logic, self._event
        runs = logic.and_(logic.and_(runs, event.guard), node.guard)
        raised = NEVER
        for guard, earlier in node.freed[:_MAX_CULPRITS]:
            where = logic.and_not(logic.and_(runs, guard), raised)
            if where:
                raised = logic.or_(raised, where)
                self._raise(FreedGraph(earlier), node, where, node.assumption)
        for saved in node.saved:
            for write in saved.storage.writes[saved.version : saved.version + _MAX_CULPRITS]:
                where = logic.and_not(logic.and_(logic.and_(runs, saved.guard), write.guard), raised)
                if where and write.unnoticed:
                    self._raise(StaleSave(saved, write), node, where, _EXACT_GRADIENT)
                    break
                if where:
                    raised = logic.or_(raised, where)
                    self._raise(StaleSave(saved, write), node, where, write.assumption or node.assumption)
        self._free(node, runs)
        return raised

    def _suspect(self, node: Node, runs: Guard, culprits: Sequence[tuple[Guard, Event]], is_of_summary: bool) -> None:
        and_, event = self._logic.and_, self._event
        for guard, culprit in culprits:
            where = and_(and_(runs, guard), and_(event.guard, node.guard))
            if where and culprit is not event and len(event.suspicions) < _MAX_CULPRITS:
                event.suspicions.append(Suspicion(node, culprit, and_(where, culprit.guard), is_of_summary))

    def _free(self, node: Node, runs: Guard) -> None:
        freed = self._logic.and_not(self._logic.and_(runs, node.frees), self._event.retains)
        if freed and len(node.freed) < _MAX_CULPRITS:
            node.freed += ((freed, self._event),)

    def _free_partly(self, node: Node, needed: Sequence[Edge], sure: Guard) -> None:
        """Which saved tensors a part of the node needs is not known, but a later run of all of it needs these."""
        and_ = self._logic.and_
        for edge in needed:
            if edge.position >= 0 and node.frees_towards is not None and node.frees_towards(edge.position):
                self._free(node, and_(and_(sure, edge.flows), and_(self._event.guard, node.guard)))
                return

    def _raise(self, cause: Cause, node: Node, guard: Guard, assumption: str) -> None:
        route = []
        current: Node | None = node
        while current is not None:
            route.append(current)
            current = self._came_from[current]
        self._event.faulty = True
        self._autograd.fault(cause, node, guard, self._event, tuple(reversed(route)), assumption)
