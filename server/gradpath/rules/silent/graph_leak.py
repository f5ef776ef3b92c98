"""`graph-leak`: attached values pile up across updates, and no backward uses them.

Evidence: `kind`, either `container` or `chain`; `node`, the attached value that is stored, or the link of the chain
that takes in the older one; `store`, the `Store` into the container, or None; `added`, for a chain, the inputs of
`node` that bring a new graph (empty for a recurrent state).
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from gradpath.autograd.graph import Node, Store
from gradpath.domain.guards import NEVER, Guard
from gradpath.domain.sites import call_string
from gradpath.domain.values import Dict, Holder, List, Value
from gradpath.record import holdings
from gradpath.record.crashes import crashes_of
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.training import Training, diagnosis, tell
from gradpath.rules.story import BOOKKEEPING, Trace, code, holder_name, outside_networks, quote, value_name

_SHORT_HISTORY = 100
_MAX_CHAINS = 6


def check(training: Training) -> Iterator[Diagnosis]:
    recording = training.recording
    if recording.is_script and training.sees_every_backward and training.updates and not recording.view(crashes_of):
        told = set()
        for found in (*_chains(training), *_containers(training)):
            if found.site.user().span not in told:
                told.add(found.site.user().span)
                yield found


def _containers(training: Training) -> Iterator[Diagnosis]:
    stored: dict[tuple[ast.AST, ...], list[tuple[Node, Store]]] = defaultdict(list)
    for node in training.recording.nodes:
        for store in node.stores if node.attached else ():
            # A container that is newer than the value was made for it, unless a call then adds the value to it.
            if type(store.holder) in (List, Dict) and (
                store.holder.time < node.time or isinstance(store.site.node, ast.Call)
            ):
                stored[call_string(store.site)].append((node, store))
    for pairs in stored.values():
        pairs.sort(key=lambda pair: pair[1].time)
        node, store = pairs[0]
        holder = store.holder
        if any(other.holder.time > store.time for _, other in pairs) or not _grows(holder, store):
            continue
        last = next(other for _, other in reversed(pairs) if other.holder is holder)
        updates = training.updates_between(store.time, last.time)
        if not updates or node.escaped or node.site.node in training.explained["graph-leak"]:
            continue
        if training.last_walked.get(node, 0) > updates[-1].time or _is_walked_again(training, node):
            continue
        kept = training.logic.and_(training.logic.and_(store.guard, node.attached), last.guard)
        if _still_holds(training, holder, node) and training.happens(kept, updates[0], updates[0]):
            yield from _explain_container(training, node, store)


def _is_walked_again(training: Training, node: Node) -> bool:
    """Whether a backward goes through it after an update that followed another one through it."""
    times = [event.time for event in training.backwards if event.time > node.time and node in event.nodes]
    return bool(times) and bool(training.updates_between(times[0], times[-1]))


def _grows(holder: Holder, store: Store) -> bool:
    if holder.escaped:
        return False
    if isinstance(holder, List):
        is_short = type(holder.limit) is int and holder.limit <= _SHORT_HISTORY
        return not holder.emptied and not is_short and not isinstance(store.site.node, ast.Subscript)
    return True


def _still_holds(training: Training, holder: Holder, node: Node) -> bool:
    level: list[Value] = [holder]
    for _ in range(4):
        level = [inner for value in level for inner in holdings.contents(value)]
        tensors = [real for value in level if hasattr(value, "variants") for _, real in value.variants()]
        if any(real.node is node for real in tensors):
            return not isinstance(holder, Dict) or (
                sum(each.node.site.node is node.site.node for each in tensors) > 1 and len(holder.slots) > 1
            )
    return False


def _explain_container(training: Training, node: Node, store: Store) -> Iterator[Diagnosis]:
    network, holder = training.names(node.reach), code(holder_name(store))
    story = Trace()
    story.add_origin(node, f"has the graph of {network}", store.site)
    story.add_callers(store.time, store.site)
    story.add(store.time + 0.5, store.site, f"it is stored in {holder}, with that graph")
    tell(story, training.updates_between(store.time, float("inf"))[0], f"ends an update, and {holder} keeps it")
    message = (
        f"{code(value_name(node))} enters {holder} with the graph of {network}, and {holder} is never emptied. Each "
        "entry keeps its whole graph alive, so memory grows for as long as training runs. Store `.item()` or "
        "`.detach()` of it."
    )
    yield from diagnosis("graph-leak", store.site, message, story, kind="container", node=node, store=store, added=[])


def _chains(training: Training) -> Iterator[Diagnosis]:
    """Values that each take in the one before, such as a running total or a recurrent state."""
    idle = [node for node in training.recording.nodes if node.attached and node not in training.last_walked]
    lines: dict[ast.AST, int] = {}
    behind: dict[Node, int] = {}
    oldest: dict[Node, int] = {}
    links: dict[tuple[ast.AST, ...], None] = {}
    for node in idle:
        inputs = [edge.node for edge in node.inputs if edge.flows and edge.node in behind]
        mask = 0
        for each in inputs:
            mask |= behind[each]
        oldest[node] = min((oldest[each] for each in inputs), default=node.time)
        bit = 0 if node.op in BOOKKEEPING else 1 << lines.setdefault(node.site.node, len(lines))
        behind[node] = mask | bit
        if mask & bit and training.updates_between(oldest[node], node.time):
            links[call_string(node.site)] = None
    covered: set[ast.AST] = set()
    for link in list(links)[: _MAX_CHAINS * 8]:
        if link[0] in covered:
            continue
        nodes = [n for n in idle if n.site.node is link[0] and n.op not in BOOKKEEPING and call_string(n.site) == link]
        chain = _unbroken(training, idle, nodes)
        if chain is not None:
            covered.update(node.site.node for node in chain)
            training.explained["graph-leak"].update(node.site.node for node in chain)
            yield from _explain_chain(training, chain)


def _unbroken(training: Training, idle: list[Node], nodes: list[Node]) -> list[Node] | None:
    """The way from one value to the next, if every later one leads back to the first on every path."""
    logic = training.logic
    first, last = nodes[0], nodes[-1]
    linked: dict[Node, Guard] = {first: logic.and_(first.guard, first.attached)}
    for node in idle:
        if first.time < node.time <= last.time:
            guard = NEVER
            for edge in node.inputs:
                if edge.node in linked:
                    guard = logic.or_(guard, logic.and_(edge.flows, linked[edge.node]))
            if guard:
                linked[node] = guard
    later = [node for node in nodes if training.updates_between(first.time, node.time)]
    if not later or any(node.escaped for node in linked):
        return None
    if not all(logic.implies(logic.and_(linked[first], node.guard), linked.get(node, NEVER)) for node in later):
        return None
    second = next((node for node in later if node in linked), None)
    if second is None:
        return None
    found = algebra.ancestors([second], lambda _, edge: edge.node in linked, len(linked))
    earlier = next(node for node in found if node is not second and node in nodes)
    return algebra.route(found, earlier)[1:]


def _explain_chain(training: Training, chain: list[Node]) -> Iterator[Diagnosis]:
    real = [node for node in chain if node.op not in BOOKKEEPING]

    def brought(node: Node) -> list[Node]:
        sources = [edge.node for edge in node.inputs if edge.flows and edge.node.leaf is None]
        return [each for each in sources if each not in chain and each.site.node not in lines]

    lines = {node.site.node for node in chain}
    node = next((each for each in real if brought(each) and not algebra.is_layer(each)), real[0])
    added = [] if algebra.is_layer(node) else brought(node)
    site = outside_networks(node.site)
    network = training.names(node.reach)
    story = Trace()
    for each in added[:1]:
        story.add_origin(each, f"has the graph of {network}", node.site)
    story.add_callers(node.time, site)
    story.add(node.time, site, f"{quote(site)} joins the new graph to all the earlier ones")
    for each in chain:
        story.add_stores(each, node.site, "the result")
        story.add(each.time, each.site, f"{quote(each.site)} carries the chain on", 2)
    advice = "Add `.item()` or `.detach()` of each value instead." if added else "Detach it, or use `torch.no_grad()`."
    message = (
        f"{quote(site)} builds on its own earlier result, with the graph of {network}, and no backward uses it. The "
        f"chain keeps every earlier graph alive, so memory grows for as long as training runs. {advice}"
    )
    yield from diagnosis("graph-leak", site, message, story, kind="chain", node=node, store=None, added=added)
