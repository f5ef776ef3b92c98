"""Looking forward: the losses whose gradient comes back through some tensors, and what a cut there would change."""

from __future__ import annotations

import ast
import heapq
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.sites import Frame
from gradpath.domain.values import Holder, Value
from gradpath.explain import reach
from gradpath.explain.index import Index
from gradpath.explain.wording import Code, Line, quoted, say
from gradpath.record import holdings
from gradpath.record.operations import may_flow

_MAX_VISITS = 2_500
_MAX_LOGIC = 12_000
"""Past either budget, a claim is made for some paths only."""


class Onward:
    """What is computed from `starts`, as far as gradient can flow back. `first` picks among their direct uses."""

    def __init__(self, index: Index, starts: Iterable[Node], first: Callable[[Node], bool] | None = None) -> None:
        self._index, self._first = index, first
        self.starts = dict.fromkeys(starts)
        self.flowing: dict[Node, None] = {} if first else dict(self.starts)
        self._cuts: list[tuple[Node, Edge]] = []
        self._unseen: list[Node] = []
        pending = list(self.starts)
        while pending:
            node = pending.pop()
            for user, edge in index.users.get(node, ()):
                if first and node not in self.flowing and not first(user):
                    continue
                if not may_flow(user, edge):
                    if user.op == "unknown" and user.opaque:
                        self._unseen.append(user)
                    else:
                        self._cuts.append((user, edge))
                elif user not in self.flowing:
                    self.flowing[user] = None
                    pending.append(user)

    @cached_property
    def backwards(self) -> list[Backward]:
        found = {event for node in self.flowing for event in self._index.walkers.get(node, ())}
        return sorted(found, key=lambda event: event.time)

    def terms(self, event: Backward) -> list[Code]:
        """The terms of a loss that come through here or, if that is all of them, the loss."""
        loss = self._index.loss(event)
        names = list(dict.fromkeys(name for node, name in loss.terms.items() if node in self.flowing))
        is_all = loss.is_named and len(names) > 1 and len(names) == len(set(loss.terms.values()))
        return [loss.name] if not names or is_all or loss.name in names else names

    def cuts(self) -> list[Line]:
        """What stops the gradient of the losses that use these values."""
        feeding = {(user.cut or user.site).node: (user, e) for user, e in self._cuts if user in self._index.feeds}
        return [reach.cut_by(user, edge) for user, edge in feeding.values()]

    @cached_property
    def leaves_sight(self) -> Line:
        """Why a backward that we did not see may come through here. Empty if none can."""
        if self._unseen or any(node.escaped for node in self.flowing):
            return say("it reaches code that cannot be seen")
        recording = self._index.recording
        if not recording.is_complete:
            return say("not all of the program was followed")
        if recording.is_script:
            return ()
        entries: dict[Frame, None] = {}
        for node in self.flowing:
            for store in node.stores:
                if store.holder is not None and not _is_local(store.holder, store.site.frame):
                    return say(quoted(store.site), " keeps it for callers that cannot be seen")
            entries.update((site.frame, None) for site in node.site.stack() if site.frame.depth == 1)
        returned = holdings.nodes_within(value for frame in entries for _, value in frame.returns)
        if not returned.isdisjoint(self.flowing) or any(frame.consumer for frame in entries):
            return say("it is returned to a caller that cannot be seen")
        return ()

    def always_reached(self, passes: Sequence[tuple[Guard, Sequence[Node]]], events: Sequence[Backward]) -> bool:
        """Whether on each pass, and on every path, one of these backwards comes through one of the pass's nodes."""
        index, logic = self._index, self._index.logic
        wanted, visits, limit = set(events), 0, logic.work + _MAX_LOGIC
        for path, nodes in passes:
            guards = {node: logic.and_(path, node.guard) for node in nodes}
            queue = sorted((node.time, id(node), node) for node in guards)
            arrived = NEVER
            while queue and arrived != path:
                node = heapq.heappop(queue)[2]
                visits += 1
                if visits > _MAX_VISITS or logic.work > limit:
                    return False
                for event in index.walkers.get(node, ()):
                    if event in wanted and node in event.roots:
                        arrived = logic.or_(arrived, logic.and_(guards[node], self._as_root(node, event)))
                for user, edge in index.users.get(node, ()):
                    if edge.flows and not user.soft and not wanted.isdisjoint(index.walkers.get(user, ())):
                        if user not in guards:
                            heapq.heappush(queue, (user.time, id(user), user))
                        here = logic.and_(guards[node], logic.and_(edge.flows, user.guard))
                        guards[user] = logic.or_(guards.get(user, NEVER), here)
            if arrived != path:
                return False
        return True

    def _as_root(self, node: Node, event: Backward) -> Guard:
        """Where a backward starts from `node`. Of a loss that differs by path, the newest arm that exists counts."""
        logic, guard = self._index.logic, event.guard
        for other in event.roots:
            if other.time > node.time:
                guard = logic.and_not(guard, other.guard)
        return guard

    def carried(self, event: Backward) -> LeafSet:
        """The leaves to which a backward sends gradient through here."""
        walkers, leaves = self._index.walkers, NO_LEAVES
        for node in self.starts:
            if event in walkers.get(node, ()) and (node in self.flowing or self._is_used_in(node, event)):
                leaves |= node.reach
        return leaves & LeafSet.of(event.reached)

    def _is_used_in(self, node: Node, event: Backward) -> bool:
        index = self._index
        return any(
            self._first and self._first(user) and event in index.walkers.get(user, ())
            for user, _ in index.users.get(node, ())
        )

    def remaining(self, roots: Iterable[Node]) -> LeafSet:
        """The leaves that `roots` would still reach after a cut here."""
        first, leaves = self._first, NO_LEAVES
        pending = [root for root in roots if first or root not in self.starts]
        seen = set(pending)
        while pending:
            node = pending.pop()
            if node not in self.flowing:
                leaves |= node.reach
                continue
            for edge in node.inputs:
                source = edge.node
                if edge.flows and source not in seen and not (source in self.starts and (not first or first(node))):
                    seen.add(source)
                    pending.append(source)
        return leaves


def _is_local(holder: Value, frame: Frame) -> bool:
    """Whether a container was only ever bound to a local name."""
    names = holder.names if isinstance(holder, Holder) else ()
    return bool(names) and all(site.frame is frame and isinstance(site.node, ast.Name) for site in names)
