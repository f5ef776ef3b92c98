"""The answers for a network, an optimizer and a buffer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradpath.autograd.events import Backward, NewOptimizer, OptimizerStep, Write
from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import is_module, presumed_weights
from gradpath.domain.values import Dict, Instance, List, Value
from gradpath.explain import training
from gradpath.explain.buffers import identity
from gradpath.explain.index import Index
from gradpath.explain.losses import variable
from gradpath.explain.onward import Onward
from gradpath.explain.wording import Code, Line, listing, quoted, say
from gradpath.record import holdings
from gradpath.record.wording import outside_networks

_MAX_COPY_DEPTH = 4


def weights_of(index: Index, values: Sequence[Value]) -> LeafSet:
    seen = LeafSet.union(index.names.module_leaves(value) for value in values if is_module(value))
    return seen | LeafSet.of(map(presumed_weights, values))


def weight_copies(index: Index) -> Iterator[tuple[Write, LeafSet]]:
    """Each write to a leaf from the values of other leaves, with those."""
    for write in index.events(Write):
        if write.leaf is not None:
            leaves, layer = NO_LEAVES, list(write.sources)
            for _ in range(_MAX_COPY_DEPTH):
                leaves |= LeafSet.of(node.leaf for node in layer if node.leaf is not write.leaf)
                layer = [edge.node for node in layer if node.leaf is None for edge in node.inputs]
            if leaves:
                yield write, leaves


def network(index: Index, leaves: LeafSet) -> list[Line]:
    names, ledger = index.names, index.ledger
    steps: dict[Code, list[OptimizerStep]] = {}
    for event in index.events(OptimizerStep):
        if leaves & LeafSet.of(event.updated):
            steps.setdefault(names.optimizer(event.optimizer, event.site), []).append(event)
    lines = []
    for name, events in list(steps.items())[:3]:
        moved = leaves & LeafSet.of(leaf for event in events for leaf in event.updated)
        what = listing(names.weights(moved)) if names.fold(moved) != names.fold(leaves) else "it"
        losses = training.losses_of(index, events, leaves)
        lines.append(say(name, " trains ", what, say(" on ", losses) if losses else (), "."))
    reaching = [event for event in index.events(Backward) if leaves & LeafSet.of(event.reached)]
    stepped = {index.loss(e).name for e in reaching if any(use.leaves & leaves for use in ledger.deliveries(e))}
    idle = [event for event in reaching if index.loss(event).name not in stepped]
    is_closed = index.is_whole and not leaves & index.escaped
    if idle:
        unused = is_closed and not any(ledger.may_use(event) & leaves for event in idle)
        ending = ", but no step uses that." if unused else ". Cannot see a step that uses that."
        lines.append(say("It gets gradient from ", listing(index.loss(event).name for event in idle), ending))
    elif not reaching:
        lines.append(say("No backward reaches it." if is_closed else "No backward was seen to reach it."))
    if not steps:
        holders = [e for e in index.events(NewOptimizer) if leaves & LeafSet.of(e.leaves)]
        if held_by := listing(names.optimizer(event.optimizer, event.site) for event in holders):
            lines.append(say("It is held by ", held_by, "."))
    sources, writes = NO_LEAVES, {}
    for write, copied in weight_copies(index):
        if write.leaf in leaves and copied - leaves:
            sources |= copied - leaves
            writes[write.site.user().node] = write.site
    if sources:
        places = listing(map(quoted, writes.values()), 2)
        lines.append(say("It takes weights from ", listing(names.weights(sources)), " at ", places, "."))
    if any(leaf.presumed and leaf in leaves for leaf in index.recording.leaves):
        lines.append(say("Its definition cannot be seen. It is taken for a network from the way it is used."))
    return lines


def optimizer(index: Index, values: Sequence[Instance]) -> list[Line]:
    made = [event for event in index.events(NewOptimizer) if event.optimizer in values]
    steps = [event for event in index.events(OptimizerStep) if event.optimizer in values]
    held = LeafSet.of(leaf for event in made for leaf in event.leaves)
    lines = []
    if held:
        verb = "Holds " if len({index.names.optimizer(e.optimizer, e.site) for e in made}) == 1 else "Can hold "
        lines.append(say(verb, listing(index.names.weights(held)), "."))
    if not all(event.complete for event in made):
        lines.append(say("Cannot see all the parameters that it holds."))
    if steps:
        losses = training.losses_of(index, steps)
        lines.append(say("Steps at ", training.places(steps), say(" on ", losses) if losses else (), "."))
    elif all(value.cls.node is None for value in values):
        is_closed = index.is_whole and not any(value.escaped for value in values)
        lines.append(say("It never steps." if is_closed else "No step of it was seen."))
    return lines


def _was_written(value: Value) -> bool:
    return isinstance(value, Tensor) and bool(value.storage.writes)


def contents(index: Index, values: Sequence[Value]) -> list[tuple[Node, Store]]:
    """What was stored in a container, or in those of an object that holds no network or optimizer."""
    inside = holdings.within(values, 2)
    if any(type(value) is Instance and value.structural for value in inside):
        return []
    holders = dict.fromkeys(identity(value) for value in inside if type(value) in (List, Dict) or _was_written(value))
    stored = (pair for holder in holders for pair in index.buffers.contents.get(holder, ()))
    return [(node, store) for node, store in stored if node.leaf is None]


def buffer(index: Index, stored: Sequence[tuple[Node, Store]]) -> list[Line]:
    kinds: dict[Code, list[Node]] = {}
    for node, store in stored:
        name = variable(node, store.time) or quoted(outside_networks(node.site, store.site))
        kinds.setdefault(Code(name.text, store.site.user()), []).append(node)
    attached = {name: nodes for name, nodes in kinds.items() if any(node.reach for node in nodes)}
    unseen = [name for name, nodes in kinds.items() if name not in attached and any(node.opaque for node in nodes)]
    plain = [name for name in kinds if name not in attached and name not in unseen]
    lines = []
    if attached:
        nodes = [node for group in attached.values() for node in group]
        leaves = LeafSet.union(node.reach for node in nodes)
        always = all((node.reach and index.logic.implies(node.guard, node.attached)) for node in nodes)
        graph = say(" with the graph of ", listing(index.names.weights(leaves)), "" if always else ", on some paths")
        lines.append(say("Gets ", listing(attached), graph, "."))
        onward = Onward(index, nodes)
        if losses := listing(term for event in onward.backwards for term in onward.terms(event)):
            lines.append(say("The gradient of ", losses, " can flow back through what it holds."))
        elif onward.leaves_sight:
            lines.append(say("No backward was seen to use those graphs, but ", onward.leaves_sight, "."))
        else:
            lines.append(say("No backward uses those graphs."))
    if plain:
        lines.append(say("Gets ", listing(plain), " with no graph."))
    if unseen:
        lines.append(say("Cannot see whether a graph comes with ", listing(unseen), "."))
    return lines
