"""The answer for a tensor: where its graph comes from, where its gradient goes, and what a cut would change."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import as_nodes, is_module
from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.history import Observation
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import Choice, Instance, Unknown, Value
from gradpath.explain import aims, reach, training
from gradpath.explain.index import MAX_OBSERVATIONS, Index
from gradpath.explain.losses import variable
from gradpath.explain.onward import Onward
from gradpath.explain.reach import Reach
from gradpath.explain.wording import Code, Line, called, listing, quoted, say
from gradpath.record import holdings
from gradpath.record.operations import BOOKKEEPING
from gradpath.record.wording import holder_name, outside_networks

_MAX_LOSSES = 3
_MAX_CUTS = 2
_MAX_SAVERS = 4
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Call)


class _Pass(NamedTuple):
    observation: Observation
    arms: list[tuple[Guard, Node]]
    tensors: list[Tensor]
    unseen: str
    """Why it may be a tensor that has no node."""


class _Saving(NamedTuple):
    saver: Node
    backward: Backward
    """The next that needs what was saved."""
    is_past: bool
    is_own: bool
    """The tensor itself was saved, and not another view of its memory."""


def _pass(index: Index, observation: Observation) -> _Pass:
    """The tensors that one evaluation can have given, in the state that they had then."""
    value, logic = observation.value, index.logic
    arms, tensors, unseen = [], [], ""
    then = (
        iter(as_nodes(observation.provenance))
        if isinstance(value, Tensor) and len(observation.provenance) == len(value.variants())
        else None
    )
    for outer, option in value.arms if type(value) is Choice else [(ALWAYS, value)]:
        if type(option) is Unknown and not option.is_plain:
            unseen = "" if option.proxy is not None else option.label or "it comes from code that cannot be seen"
            option = option.proxy
        if not isinstance(option, Tensor):
            continue
        for inner, real in option.variants():
            node = next(then) if then else _state(real.node, observation)
            if logic.and_(observation.guard, guard := logic.and_(outer, inner)):
                arms.append((guard, node))
                tensors.append(real)
    return _Pass(observation, arms, tensors, unseen)


def _state(node: Node, observation: Observation) -> Node:
    """The node that a tensor had before later in-place changes."""
    while node not in as_nodes(observation.provenance) and node.time > observation.time and node.op != "unknown":
        earlier = [edge.node for edge in node.inputs if edge.position == 0]
        if not earlier:
            break
        node = earlier[-1]
    return node


def describe(index: Index, ancestry: Sequence[ast.AST]) -> list[Line]:
    """`ancestry` runs from the module to the expression. Empty if that was never a tensor."""
    observations = index.observations(ancestry[-1])
    values = [value for observation in observations for value in holdings.alternatives(observation.value)]
    if not any(isinstance(value, Tensor) for value in values):
        return _unknown(index, values)
    passes = [found for each in observations if (found := _pass(index, each)).arms or found.unseen]
    if not any(each.arms for each in passes):
        return []
    is_sample = len(observations) >= MAX_OBSERVATIONS
    others = _other_passes(index, passes) if is_sample else []
    lines = _Description(index, ancestry, passes, others).lines()
    if is_sample and index.callers(observations[0].site.frame) - {call_string(each.site)[1:] for each in observations}:
        lines.append(say("This is from some of the calls that run it. Other callers may differ."))
    return lines


def _other_passes(index: Index, passes: Sequence[_Pass]) -> list[Node]:
    """Only so many evaluations are kept. The rest are taken to give what the same operations made."""
    sampled = {node: None for each in passes for _, node in each.arms if node.leaf is None and node.op != "unknown"}

    def kind(node: Node) -> tuple[object, ...]:
        which = node.inputs[0].position if node.op == "output" else None
        layer = node.owner if is_module(node.owner) else None
        return node.op, which, layer, call_string(node.site), tuple(store.site.node for store in node.stores[:1])

    kinds = set(map(kind, sampled))
    made = (node for place in dict.fromkeys(node.site.node for node in sampled) for node in index.made_at[place])
    return [node for node in made if node not in sampled and kind(node) in kinds]


def _unknown(index: Index, values: Sequence[Value]) -> list[Line]:
    """An unknown is worth a word only if it was computed from a graph and is then used as a tensor."""
    used = (value for value in values if type(value) is Unknown and not value.is_plain and value.proxy is not None)
    leaves = LeafSet.union(source.reach for value in used for source in as_nodes(value.sources))
    weights = listing(index.names.weights(leaves))
    return (
        [say("Cannot see whether it keeps the graph of ", weights, ": it comes out of unseen code.")] if leaves else []
    )


class _Description:
    def __init__(self, index: Index, ancestry: Sequence[ast.AST], passes: list[_Pass], others: list[Node]) -> None:
        self._index, self._ancestry, self._passes = index, ancestry, passes
        self._here = passes[0].observation.site
        self._nodes = list(dict.fromkeys(node for each in passes for _, node in each.arms))
        self._starts = [state for node in (*self._nodes, *others) for state in index.states(node)]
        known = {node.reach for node in self._nodes}
        different = {index.names.fold(node.reach) for node in others if node.reach not in known}
        self._reach = Reach.over([*map(self._reach_of, passes), *(Reach(leaves) for leaves in different)])

    def _reach_of(self, one: _Pass) -> Reach:
        index, anywhere = self._index, NEVER
        ever = LeafSet.union(node.reach for _, node in one.arms)
        for guard, node in one.arms:
            anywhere = index.logic.or_(anywhere, index.logic.and_(guard, node.guard))
        arms = [(guard, reach.certain(index, node)) for guard, node in one.arms]
        always = index.names.fold(reach.covered(index, arms, index.logic.and_(one.observation.guard, anywhere)))
        unseen = one.unseen or next((node.opaque for _, node in one.arms if node.opaque), "")
        return Reach(always, index.names.fold(ever) - always, unseen)

    def lines(self) -> list[Line]:
        attached = self._reach.always or self._reach.sometimes or self._reach.unseen
        forward = self._forward() if attached else self._as_data()
        return [line for line in (*self._back(), *forward, self._stored(), self._saved()) if line]

    def _back(self) -> list[Line]:
        index, found = self._index, self._reach
        words, made = found.words(index), self._made()
        if all(node.leaf is not None for node in self._nodes):
            return [
                say("A leaf, where gradients end: ", listing(index.names.weights(found.always | found.sometimes)), ".")
            ]
        if words:
            more = say(" Cannot see all of its inputs ", reach.reason(found.unseen), ".") if found.unseen else ()
            return [say("Attached to ", words, ".", made, more)]
        if found.unseen:
            return [say("Cannot see whether it has a graph ", reach.reason(found.unseen), ".", made)]
        cuts = [
            say(", and" * bool(rank), " from ", listing(index.names.weights(leaves)), " by ", cut)
            for rank, (cut, leaves) in enumerate(reach.cuts_behind(self._nodes).items())
        ]
        made = () if cuts and made and made[1] == cuts[0][-1] else made
        return [say("No graph: cut", *cuts[:_MAX_CUTS], ".", made) if cuts else say("No graph.", made)]

    def _made(self) -> Line:
        sites: dict[ast.AST, Site] = {}
        for node in self._nodes:
            while node.op in BOOKKEEPING and node.inputs:
                node = node.inputs[0].node
            if node.op != "unknown":
                site = outside_networks(node.site, self._here)
                sites.setdefault(site.node, site)
        here = self._here.span
        elsewhere = [site for site in sites.values() if (site.span.path, site.span.line) != (here.path, here.line)]
        is_target = isinstance(getattr(self._here.node, "ctx", None), ast.Store) and len(elsewhere) < len(sites)
        if not elsewhere or is_target or self._here.node in sites:
            return ()
        return say(" Made by ", listing(map(quoted, sites.values()), 2), ".")

    def _as_data(self) -> list[Line]:
        index = self._index
        events = dict.fromkeys(index.feeds[node] for node in self._nodes if node in index.feeds)
        losses = listing(index.loss(event).name for event in events if not set(event.roots) & set(self._nodes))
        return [say("It can enter ", losses, ", but only as data.")] if losses else []

    def _forward(self) -> list[Line]:
        index = self._index
        onward = Onward(index, self._starts)
        doubt, is_leaf = onward.leaves_sight, all(node.leaf is not None for node in self._nodes)
        if any(each.unseen for each in self._passes):
            doubt = doubt or say("it is unknown on some passes")
        if not onward.backwards:
            cuts = listing(onward.cuts(), 2)
            because = say(", because of ", cuts) if cuts else ()
            if doubt:
                return [say("No gradient was seen to flow through it", because, ", but ", doubt, ".")]
            # A later write through it can carry gradient to the other views of its memory.
            is_written = any(tensor.storage.writes and tensor.base for each in self._passes for tensor in each.tensors)
            harmless = "" if is_leaf or is_written else " Detaching it here loses nothing."
            return [say("No gradient flows through it", because, ".", harmless)]
        carrying = self._carrying(onward)
        through = training.trained(index, onward.backwards, onward.carried, "through it")
        is_loss = all(not set(self._starts).isdisjoint(event.roots) for event in onward.backwards)
        purposes = aims.describe(index, onward.backwards) if is_loss else []
        return [carrying, *purposes, *through[:1], () if is_leaf else self._detaching(onward, doubt)]

    def _carrying(self, onward: Onward) -> Line:
        index, logic = self._index, self._index.logic
        losses: dict[Code, list[Backward]] = {}
        for event in onward.backwards:
            losses.setdefault(index.loss(event).name, []).append(event)
        if not self._reach.always | self._reach.sometimes:
            return say("If it has one, it can carry the gradient of ", listing(losses), ".")
        own = set(self._starts)
        if all(own.intersection(event.roots) for event in onward.backwards):
            return say("It is the loss of ", training.places(onward.backwards), ".")
        passes = [
            (logic.and_(logic.and_(each.observation.guard, guard), node.guard), index.states(node))
            for each in self._passes
            for guard, node in each.arms
            if node.reach or not self._reach.blind
        ]
        always: list[Line] = []
        sometimes: list[Line] = []
        for rank, (name, events) in enumerate(losses.items()):
            terms = list(dict.fromkeys(term for event in events for term in onward.terms(event)))
            if name in terms or terms == [variable(self._nodes[-1])]:
                words = say(name)
            else:
                words = say(
                    listing(terms, 3), " in ", name if index.loss(events[0]).is_named else called(events[0].site)
                )
            (always if rank < _MAX_LOSSES and onward.always_reached(passes, events) else sometimes).append(words)
        start = say("Carries the gradient of ", listing(always), reach.WHERE_SEEN * self._reach.blind)
        if always and sometimes:
            return say(start, " and, on some paths, of ", listing(sometimes), ".")
        return say(start, ".") if always else say("Carries the gradient of ", listing(sometimes), ", on some paths.")

    def _detaching(self, whole: Onward, doubt: Line) -> Line:
        index, first = self._index, self._this_use()
        onward = Onward(index, self._starts, first) if first else whole
        if not first and all(whole.starts.keys() & event.roots for event in whole.backwards):
            return ()
        start = "Detaching it here" if first or self._is_made_here() else "Detaching it for all of its uses"
        doubt = doubt and (onward.leaves_sight or (() if first else doubt))
        if not onward.backwards:
            if doubt:
                return say(start, " changes no gradient that was seen, but ", doubt, ".")
            return say(start, " loses nothing: no gradient flows through this use.")
        fold = index.names.fold
        carried = kept = useful = NO_LEAVES
        terms: list[Code] = []
        for event in onward.backwards:
            leaves, loss, names = onward.carried(event), index.loss(event), onward.terms(event)
            roots = event.roots if loss.name in names else [node for node in loss.terms if node in onward.flowing]
            carried, kept = carried | fold(leaves), kept | fold(leaves & onward.remaining(roots))
            useful |= leaves & (index.ledger.may_use(event) | index.escaped)
            terms += names
        if not carried:
            return ()
        if not useful and index.is_whole and not doubt and not self._reach.unseen:
            return say(start, " changes no weights.")
        carried &= fold(useful) or carried
        if carried - kept:
            weights = listing(index.names.weights(carried - kept))
            return say(start, " would cut ", listing(terms, 3), " off from ", weights, ".")
        weights = listing(index.names.weights(carried))
        return say(start, " would change the gradient that ", listing(terms, 3), " sends to ", weights, ".")

    def _is_made_here(self) -> bool:
        """Whether every use of the tensor starts from this expression, or from the name that it is assigned to."""
        maker = self._ancestry[-1]
        if isinstance(getattr(maker, "ctx", None), ast.Store):
            statement = next(each for each in reversed(self._ancestry) if isinstance(each, ast.stmt))
            maker = statement if isinstance(statement, ast.AugAssign) else getattr(statement, "value", statement)
        for node in self._nodes:
            kept = any(store.holder is not None and _is_under(store.site, maker) for store in node.stores)
            uses = (user for user, _ in self._index.users.get(node, ()) if user.op not in BOOKKEEPING)
            used = any(_is_under(user.site, maker) and user.site.node is not node.site.node for user in uses)
            if kept or not _is_under(node.site, maker) or (used and node.site.node is not maker):
                return False
        return True

    def _this_use(self) -> Callable[[Node], bool] | None:
        """The operations that this very expression is an operand of, if it hands the tensor on to nothing else."""
        ancestry = self._ancestry
        if isinstance(getattr(ancestry[-1], "ctx", None), ast.Store):
            return None
        outer = (each for each in reversed(ancestry[:-1]) if not isinstance(each, (ast.Attribute, ast.keyword)))
        parent = next((each for each in outer if not isinstance(each, (ast.List, ast.Tuple))), None)
        if not isinstance(parent, _OPERATIONS):
            return None

        results = self._index.observations(parent)
        given_back = holdings.nodes_within(each.value for each in results if not isinstance(each.value, Tensor))
        given_back.update(
            node for each in results if isinstance(each.value, Tensor) for node in as_nodes(each.provenance)
        )
        for node in self._nodes:
            uses = [user for user, _ in self._index.users.get(node, ()) if _is_under(user.site, parent)]
            kept = any(store.holder is not None and _is_under(store.site, parent) for store in node.stores)
            if kept or node in given_back or len(uses) > len(set(uses)):
                return None
            if not uses and not (
                results and all(type(each.value) is Unknown and each.value.is_plain for each in results)
            ):
                return None
        return lambda user: _is_under(user.site, parent)

    def _stored(self) -> Line:
        stores = {store.site.user().node: store for node in self._nodes for store in node.stores if _lasts(store, node)}
        places = [Code(holder_name(store), store.site.user()) for store in stores.values()]
        places = [place for place in places if place.text and place.text != self._here.text]
        return say("Stored in ", listing(places, 3), ".") if places else ()

    def _saved(self) -> Line:
        """An operation that has saved it already matters more than one that will."""
        savings = (saving for each in self._passes for saving in self._savings(each))
        found = max(savings, key=lambda saving: (saving.is_past, saving.is_own), default=None)
        if found is None:
            return ()
        who, backward = quoted(outside_networks(found.saver.site, self._here)), called(found.backward.site)
        what = "it" if found.is_own else "its memory"
        if found.saver in self._nodes:
            start = say("It is saved for backward")
        else:
            start = say(who, f" {'saved' if found.is_past else 'saves'} {what} for backward")
        if found.is_past:
            return say(start, ". Changing it in place here would break ", backward, ".")
        return say(start, ", so it must not change in place before ", backward, ".")

    def _savings(self, one: _Pass) -> Iterator[_Saving]:
        index, now = self._index, one.observation.time
        for (_, node), tensor in zip(one.arms, one.tensors, strict=True):
            savers = index.savers.get(tensor.storage, []) if node.leaf is None else []
            split = bisect_right(savers, now, key=lambda saver: saver.time)
            for saver in savers[max(0, split - _MAX_SAVERS) : split + _MAX_SAVERS]:
                for event in index.walkers.get(saver, ()):
                    if event.time > now and index.logic.and_(one.observation.guard, event.guard):
                        yield _Saving(saver, event, saver.time <= now, any(each.node is node for each in saver.saved))
                        break


def _lasts(store: Store, node: Node) -> bool:
    """An object that was made around the value, such as a transition, is not where it is kept."""
    if store.holder is None or node.leaf is not None:
        return False
    return type(store.holder) is not Instance or store.holder.time < node.time


def _is_under(site: Site, expression: ast.AST) -> bool:
    return any(each.node is expression for each in site.stack())
