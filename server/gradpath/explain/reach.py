"""Looking back: the weights that a tensor or a backward reaches, and where the way to others is cut."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from gradpath.autograd.doubts import uncut_behind
from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.explain.index import Index
from gradpath.explain.wording import MAX_LISTED, Line, listing, prose, quoted, say

WHERE_SEEN = " on the passes that can be seen"
_FROM_DATA = frozenset({"unknown", "tensor", "constant"})
_READ_OUTS = frozenset({"item", "numpy"})
_MAX_CUT_SEARCH = 1_500


@dataclass(frozen=True)
class Reach:
    """Sets of leaves, folded by `Names.fold`."""

    always: LeafSet
    sometimes: LeafSet = NO_LEAVES
    """On some paths or passes, or through something about which nothing can be proved."""
    unseen: str = ""
    """Why there may be more."""
    blind: bool = False
    """Some passes show nothing but an unknown, and `always` leaves those out."""
    thawable: LeafSet = NO_LEAVES
    """Frozen leaves that it reaches too if unseen code has thawed them."""

    @classmethod
    def over(cls, passes: Sequence[Reach]) -> Reach:
        seen = [each for each in passes if each.always or each.sometimes or not each.unseen] or passes
        always = reduce(and_, (each.always for each in seen))
        ever = LeafSet.union(each.always | each.sometimes for each in seen)
        unseen = next((each.unseen for each in passes if each.unseen), "")
        blind = len(seen) < len(passes) or any(each.blind for each in seen)
        return cls(always, ever - always, unseen, blind, LeafSet.union(each.thawable for each in passes))

    def words(self, index: Index, most: int = MAX_LISTED) -> Line:
        """The weights, each with how sure it is. Empty if there are none."""
        always, sometimes = (listing(index.names.weights(leaves), most) for leaves in (self.always, self.sometimes))
        always = always and say(always, WHERE_SEEN * self.blind)
        if always and sometimes:
            return say(always, " and, on some paths, ", sometimes)
        return always or (sometimes and say(sometimes, ", on some paths"))


def reason(opaque: str) -> Line:
    return say("(", prose(opaque), ")")


def certain(index: Index, start: Node) -> LeafSet:
    """The leaves that a node's gradient reaches on every path on which the node exists."""
    known = index.certain_reach
    needed, pending = set(), [start]
    while pending:
        node = pending.pop()
        if node not in known and node not in needed:
            needed.add(node)
            pending += [edge.node for edge in node.inputs if edge.flows]
    for node in sorted(needed, key=lambda each: each.time):
        if node.leaf is not None:
            known[node] = node.reach
        else:
            arms = [
                (edge.flows, known.get(edge.node, NO_LEAVES)) for edge in node.inputs if edge.flows and is_firm(node)
            ]
            known[node] = covered(index, arms, node.guard)
    return known[start]


def is_firm(node: Node) -> bool:
    """A summary element proves no crash, but stands for a value of the same kind, with the same weights."""
    return not node.soft or node.op == "summary"


def covered(index: Index, arms: Sequence[tuple[Guard, LeafSet]], path: Guard) -> LeafSet:
    """The leaves that some arm has on every part of `path`."""
    found = LeafSet.union(arm for guard, arm in arms if guard == ALWAYS)
    # A partition of the other leaves, by where they are had.
    classes = [(LeafSet.union(arm for _, arm in arms) - found, NEVER)]
    for guard, arm in arms:
        inside = [(some & arm, index.logic.or_(known, guard)) for some, known in classes if some & arm]
        classes = inside + [(some - arm, known) for some, known in classes if some - arm]
    return found | LeafSet.union(some for some, guard in classes if guard and index.logic.implies(path, guard))


def of_backward(index: Index, event: Backward) -> Reach:
    ever = LeafSet.of(event.reached)
    always = LeafSet.of(leaf for leaf, guard in event.reached.items() if guard == ALWAYS) - event.doubtful
    if any(node.soft and (node.reach or node.influence) for node in event.nodes):
        always &= LeafSet.union(certain(index, root) for root in event.roots)
    unseen = next((root.opaque for root in event.roots if root.opaque), "")
    fold = index.names.fold
    thawable = LeafSet.of(leaf for root in event.roots for leaf in uncut_behind(root, event.handed - ever))
    return Reach(fold(always), fold(ever) - fold(always), unseen, thawable=fold(thawable))


def of_backwards(index: Index, events: Sequence[Backward]) -> Reach:
    return Reach.over([of_backward(index, event) for event in events])


def cut_by(user: Node, edge: Edge) -> Line:
    """What keeps gradient from flowing along an edge."""
    if user.cut is not None:
        return say(quoted(user.cut))
    if edge.position < 0:
        return say("the frozen weights in ", quoted(user.site))
    if user.op == "unknown":
        return say("a conversion to a number or an array")
    return say(quoted(user.site))


def is_only_data(user: Node, source: Node) -> bool:
    """Whether a tensor was made from data that had lost its graph before, as an observation follows from an action."""
    return user.op in _FROM_DATA and not source.reach and source.op not in _READ_OUTS


def cuts_behind(nodes: Iterable[Node]) -> dict[Line, LeafSet]:
    """For tensors with no graph: each cut, nearest first, with the leaves on its other side."""
    cuts: dict[Line, LeafSet] = {}
    places: dict[object, Line] = {}
    seen = set(nodes)
    queue = sorted((-node.time, id(node), node) for node in seen)
    for _ in range(_MAX_CUT_SEARCH):
        if not queue:
            break
        node = heapq.heappop(queue)[2]
        if node.op == "unknown" and node.opaque:
            continue
        for edge in node.inputs:
            source = edge.node
            if source.reach:
                key = (node.cut or node.site).node
                if key not in places:
                    places[key] = cut_by(node, edge)
                cuts[places[key]] = cuts.get(places[key], NO_LEAVES) | source.reach
            elif source.influence and source not in seen and not is_only_data(node, source):
                seen.add(source)
                heapq.heappush(queue, (-source.time, id(source), source))
    return cuts
