"""`graph-leak`: attached values pile up across updates, and no backward uses them."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import dropwhile, islice
from math import inf

from gradpath.autograd.events import Event
from gradpath.autograd.graph import Node, Store
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.integers import Number, SymInt, bounds
from gradpath.domain.sites import call_string
from gradpath.domain.values import Content, Dict, List, Segment, Truth, Unknown, Value
from gradpath.record import holdings
from gradpath.record.evidence import GraphLeak
from gradpath.record.operations import BOOKKEEPING, ancestors, flowing, is_layer, route
from gradpath.record.recording import Recording
from gradpath.record.training import Training, sample
from gradpath.record.unseen import Proviso, proviso
from gradpath.record.wording import code, holder_name, outside_networks, quote, value_name
from gradpath.results import Span
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_SHORT_HISTORY = 100
_FEW_KEYS = _SHORT_HISTORY // 2
_MAX_LINKS = 48
_MAX_NESTING = 4
_MAX_PERIODS = 8
_MAX_STARTS = 8


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[GraphLeak]]:
    training = recording.view(Training)
    if not training.sees_every_backward or not (training.updates and training.backwards) or training.crashes:
        return
    chains = list(_chains(training))
    chained = {node.site.node for chain in chains for node in chain}
    found = [_explain_chain(training, chain) for chain in chains]
    found += [_explain_store(training, *leak) for leak in _leaking_stores(training) if leak[0].site.node not in chained]
    by_span: dict[Span, Diagnosis[GraphLeak]] = {}
    for each in found:
        by_span.setdefault(each.site.user().span, each)
    yield from by_span.values()


def _periods(recording: Recording) -> list[tuple[float, float]]:
    """The times over which a pile gets large: a whole run, and each run of a long loop that trains.

    Another loop of unknown length may as well go through a few agents or minibatches, so a pile must outlast it.
    """
    training = recording.view(Training)
    loops = [
        each for each in recording.history.accelerations if len(training.updates_between(each.start, each.end)) > 1
    ]
    whole = [(-inf, inf)] if recording.is_script or any(each.most_passes == inf for each in loops) else []
    long = [
        (each.start, each.end) for each in loops if each.has_large_count or _SHORT_HISTORY <= each.most_passes < inf
    ]
    return [*whole, *long[:_MAX_PERIODS]]


def _leaking_stores(training: Training) -> Iterator[tuple[Node, Store]]:
    """For each line that fills one container across updates, the first value that it stores."""
    stored: dict[frozenset[ast.AST], list[tuple[Store, List | Dict, Node]]] = defaultdict(list)
    for node in (node for node in training.recording.nodes if node.attached):
        for store in node.stores:
            holder = store.holder
            # A container that is newer than the value was made for it, unless a call then adds the value to it.
            if isinstance(holder, (List, Dict)) and (holder.time < node.time or isinstance(store.site.node, ast.Call)):
                # As a set, the calls are the same at every depth of a recursion.
                stored[frozenset(call_string(store.site))].append((store, holder, node))
    for stores in stored.values():
        stores.sort(key=lambda each: each[0].time)
        if found := _leak(training, stores[_first_repeated(training, [store for store, _, _ in stores]) :]):
            yield found


def _first_repeated(training: Training, stores: list[Store]) -> int:
    """The first passes may be on paths that no run is proved to take, or to take with a later one."""
    is_refuted = training.recording.is_refuted
    possible = ((at, store) for at, store in enumerate(stores) if not is_refuted(store.guard, store.time))
    for at, store in islice(possible, _MAX_STARTS):
        if any(_occurs(training, again, store.guard) for again in sample(stores[at + 1 :])):
            return at
    return 0


def _occurs(training: Training, store: Store, where: Guard = ALWAYS) -> bool:
    return training.occurs(Event(store.site, store.time, store.guard), where)


def _leak(training: Training, stores: list[tuple[Store, List | Dict, Node]]) -> tuple[Node, Store] | None:
    """The first of one line's stores, if its container keeps that graph past an update and goes on growing."""
    first, holder, node = stores[0]
    later = [store for store, other, _ in stores if other is holder and training.logic.and_(first.guard, store.guard)]
    last = later[-1] if later else first
    updates = training.updates_between(first.time, last.time)
    # One line may fill several containers side by side. Only one that is made afterwards takes its place.
    renewal = min((other.time for _, other, _ in stores if other.time > last.time), default=inf)
    lasts = any(start < first.time < end <= renewal for start, end in training.recording.view(_periods))
    if not lasts or not updates or not _grows(training, holder, first, last):
        return None
    is_overwritten = isinstance(holder, Dict) and _comes_round(later, [each for each, _, _ in stores])
    if is_overwritten or _is_needed(training, node, updates[-1].time) or not _still_holds(holder, node):
        return None
    kept = training.logic.and_(first.guard, node.attached)

    def outlives_an_update(again: Store) -> bool:
        updated = training.logic.any_of(each.guard for each in updates[:_MAX_STARTS] if each.time < again.time)
        return _occurs(training, again, training.logic.and_(kept, updated))

    return (node, first) if any(map(outlives_an_update, sample(later))) else None


def _is_needed(training: Training, node: Node, last_update: int) -> bool:
    """Whether a backward may go through it after the last update, or on both sides of any."""
    if training.last_walked.get(node, 0) > last_update:
        return True
    times = [event.time for event in training.backwards if event.time > node.time and node in event.nodes]
    return bool(times and training.updates_between(times[0], times[-1]))


def _grows(training: Training, holder: List | Dict, store: Store, last: Store) -> bool:
    is_bounded = isinstance(holder, List) and (
        holder.emptied
        or (type(holder.limit) is int and holder.limit <= _SHORT_HISTORY)
        or (store.key is not None and not _is_long(holder))
    )
    # Unseen code that has the container may empty it, but not before it gets it.
    handed = training.unseen.reaching(training.reached, store.time) if holder.escaped else None
    return not is_bounded and (not holder.escaped or (handed is not None and handed.time > last.time))


def _comes_round(path: list[Store], every: list[Store]) -> bool:
    """Whether the keys of the stores on one path stay the same, come back to the first, or end with no new one."""
    moved = [each.key for each in dropwhile(lambda each: each.key == path[0].key, path)]
    if not moved or path[0].key in moved:
        return True
    earlier = [each.key for each in every if each.time < path[-1].time]
    return not any(_may_be_new(each.key, earlier) for each in path if each.time == path[-1].time)


def _may_be_new(key: Hashable, earlier: Sequence[Hashable]) -> bool:
    """Whether it can be ever different: a count that rises can, and a remainder, a truth or a random draw cannot."""
    if type(key) is tuple:
        rows = [each for each in earlier if type(each) is tuple and len(each) == len(key)]
        return any(_may_be_new(part, [row[at] for row in rows]) for at, part in enumerate(key))
    if isinstance(key, SymInt):
        highest = max((bounds(each)[1] for each in earlier if isinstance(each, (int, SymInt))), default=-inf)
        return key.high - key.low >= _FEW_KEYS or (key.operator != "mod" and key.high > highest)
    if isinstance(key, Unknown):
        is_remainder = key.formula is not None and key.formula[0] == "mod"
        return key.draw is None and not is_remainder
    return not isinstance(key, Truth) and key not in earlier


def _is_long(items: List) -> bool:
    """Whether it was made with many slots, or a long loop has added them, as for a replay memory."""

    def is_many(size: Number) -> bool:
        most = bounds(size)[1]
        return _SHORT_HISTORY <= most < inf

    return any(type(entry) is Segment and is_many(entry.size) for entry in items.entries)


def _still_holds(holder: List | Dict, node: Node) -> bool:
    level: list[Value] = [holder]
    for _ in range(_MAX_NESTING):
        level = [inner for value in level for inner in holdings.contents(value)]
        held = [tensor.node for tensor in holdings.tensors(level)]
        if node in held:
            return isinstance(holder, List) or sum(_is_from(slot, node) for slot in holder.slots.values()) > 1
    return False


def _is_from(slot: Content, node: Node) -> bool:
    """A slot that is written again and again holds one value, however many it may be."""
    return any(each.site.node is node.site.node for each in holdings.nodes_within(holdings.alternatives(slot)))


def _unless_differentiated(training: Training, nodes: list[Node]) -> Proviso | None:
    """Unseen code that is given a graph which no backward has used may be the one that needs it."""
    for node in (node for node in nodes if node.escaped and node not in training.last_walked):
        escape = training.unseen.reaching(node.reach, node.time)
        return proviso(escape, training.backwards[-1], f"the graph of {code(value_name(node))} is ever used")
    return None


def _without_graph(node: Node) -> str:
    """`.item()` raises for anything but one number."""
    return "`.item()` or `.detach()`" if node.type.axes == () else "`.detach()`"


def _explain_store(training: Training, node: Node, store: Store) -> Diagnosis[GraphLeak]:
    network, holder = training.names(node.reach), code(holder_name(store))
    trace = Trace()
    trace.add_origin(node, f"has the graph of {network}", store.site)
    trace.add_callers(store.time, store.site)
    trace.add(store.time + 0.5, store.site, f"it is stored in {holder}, with that graph")
    trace.tell(training.updates_between(store.time)[0], f"ends an update, and {holder} keeps it")
    message = (
        f"{code(value_name(node))} enters {holder} with the graph of {network}. Each entry keeps its whole graph "
        f"alive, so memory grows with every update for as long as {holder} is kept. If no loss is to train "
        f"through the entries, store {_without_graph(node)} of it."
    )
    return Diagnosis(store.site, message, trace, GraphLeak(node), unless=_unless_differentiated(training, [node]))


def _chains(training: Training) -> Iterator[list[Node]]:
    """Values that each take in the one before, such as a running total or a recurrent state."""
    idle = [node for node in training.recording.nodes if node.attached and node not in training.last_walked]
    covered: set[ast.AST] = set()
    for link in _links(training, idle)[:_MAX_LINKS]:
        if link[0] in covered:
            continue
        nodes = [n for n in idle if n.site.node is link[0] and n.op not in BOOKKEEPING and call_string(n.site) == link]
        for start, end in training.recording.view(_periods):
            during = [node for node in nodes if start < node.time < end]
            chain = _unbroken(training, idle, during) if during else []
            # A recurrent state that starts afresh with each episode is no longer than the episode.
            if chain and (end == inf or not any(map(is_layer, chain))):
                places = {node.site.node for node in chain if node.op not in BOOKKEEPING}
                # Two ways round that meet are one chain.
                if covered.isdisjoint(places):
                    yield chain
                covered.update(node.site.node for node in chain)
                break


def _links(training: Training, idle: list[Node]) -> list[tuple[ast.AST, ...]]:
    """The places whose result is computed from one of their own, with an update in between."""
    lines_behind: dict[Node, frozenset[ast.AST]] = {}
    oldest: dict[Node, int] = {}
    links = []
    for node in idle:
        inputs = [edge.node for edge in flowing(node) if edge.node in oldest]
        oldest[node] = min((oldest[each] for each in inputs), default=node.time)
        lines = frozenset[ast.AST]().union(*(lines_behind[each] for each in inputs))
        own = set() if node.op in BOOKKEEPING else {node.site.node}
        lines_behind[node] = lines | own
        if lines & own and training.updates_between(oldest[node], node.time):
            links.append(call_string(node.site))
    return list(dict.fromkeys(links))


def _unbroken(training: Training, idle: list[Node], nodes: list[Node]) -> list[Node]:
    """The way from one value to the next, if every later one leads back to the first pass on every path.

    One line may keep several chains, as under a variable key.
    """
    logic = training.logic
    first, last = nodes[0], nodes[-1]
    later = [node for node in nodes if training.updates_between(first.time, node.time)]
    starts = nodes[: len(nodes) - len(later)]
    linked: dict[Node, Guard] = {node: logic.and_(node.guard, node.attached) for node in starts}
    for node in idle:
        if first.time < node.time <= last.time and node not in linked:
            ways = (logic.and_(edge.flows, linked[edge.node]) for edge in node.inputs if edge.node in linked)
            if guard := reduce(logic.or_, ways, NEVER):
                linked[node] = guard
    second = next((node for node in later if node in linked), None)
    if second is None:
        return []
    if not all(logic.implies(logic.and_(linked[first], node.guard), linked.get(node, NEVER)) for node in later):
        return []
    found = ancestors([second], lambda _, edge: edge.node in linked, len(linked))
    return route(found, next(node for node in found if node is not second and node in nodes))[1:]


def _explain_chain(training: Training, chain: list[Node]) -> Diagnosis[GraphLeak]:
    real, lines = [node for node in chain if node.op not in BOOKKEEPING], {node.site.node for node in chain}
    additions = (
        (node, edge.node)
        for node in real
        for edge in flowing(node)
        if not is_layer(node) and edge.node.leaf is None and edge.node.site.node not in lines
    )
    node, added = next(additions, (real[0], None))
    site, network = outside_networks(node.site), training.names(node.reach)
    trace = Trace()
    if added:
        trace.add_origin(added, f"has the graph of {network}", node.site)
    trace.add_callers(node.time, site)
    trace.add_origin(node, "joins the new graph to all the earlier ones")
    for each in chain:
        trace.add_stores(each, node.site, "the result")
        trace.tell(each, "carries the chain on", 2)
    cut = f"add {_without_graph(added)} of each value instead" if added else "detach it, or use `torch.no_grad()`"
    advice = f"Unless a loss is meant to train through it, {cut}."
    message = (
        f"{quote(site)} chains the graphs of {network} together. It builds on its own earlier result, and no backward "
        f"uses it, so memory grows with every update for as long as the chain goes on. {advice}"
    )
    handed = [each for each in training.recording.nodes if each.escaped and each.site.node in lines]
    unless = _unless_differentiated(training, handed)
    return Diagnosis(site, message, trace, GraphLeak(node, is_chain=True, added=added), unless=unless)


def _fixes() -> Builders[GraphLeak]:
    from gradpath.fixes.builders import attached

    return (attached.leak,)


RULE = Rule("graph-leak", _check, _fixes)
