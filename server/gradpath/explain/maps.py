"""The gradient map: networks, buffers, losses and optimizers, and the paths between them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gradpath.autograd.events import Backward, NewOptimizer, OptimizerStep
from gradpath.autograd.graph import Edge, Node, Store
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.explain import objects, positions
from gradpath.explain.index import Index, indexes
from gradpath.explain.naming import Family
from gradpath.explain.picture import HOLDS, Picture
from gradpath.explain.reach import is_only_data
from gradpath.record.operations import may_flow
from gradpath.record.recording import Recording
from gradpath.record.wording import holder_name
from gradpath.results import Finding, GradientMap, Severity, Span

_CUT_LABELS = {"unknown": "plain data", "tensor": "copied", "data": ".data", "constant": "copied"}


def gradient_map(recordings: Sequence[Recording], findings: Iterable[Finding], path: Path) -> GradientMap:
    """The map of the file as a script or, for a module, of the first script that uses it and of what none reaches."""
    runs = [index for index in indexes(recordings, path) if index.recording.leaves]
    own = [
        each for each in runs if each.recording.path == path and (each.recording.definition or each.events(Backward))
    ]
    if not any(index.recording.is_script for index in own):
        scripts = [index for index in runs if index.recording.is_script]
        own[:0] = [index for index in scripts if index.events(Backward)][:1] or ([] if own else scripts[:1])
    picture = Picture()
    alarms = [finding for finding in findings if finding.severity is not Severity.INFO]
    for index in own:
        _Survey(index, picture, alarms).run()
    return picture.finished()


class _Way(NamedTuple):
    """A walk back from a loss or a buffer has come to `node`."""

    node: Node
    cut: Node | None
    """The first operation on the way that passes no gradient."""
    marked: bool
    """The way leads through the location of a finding."""


class _Survey:
    """Adds one run to a picture."""

    def __init__(self, index: Index, picture: Picture, findings: list[Finding]) -> None:
        self._index, self._picture = index, picture
        self._causes = {finding: self._syntax_in(finding.location) for finding in findings}
        self._marked = set().union(*self._causes.values())
        self._families = {leaf: f for f in index.names.families for each in f.networks for leaf in each.leaves}
        self._walked: dict[str, set[tuple[Node, bool, bool]]] = {}
        self._optimized = LeafSet.of(leaf for event in index.events(NewOptimizer) for leaf in event.leaves)
        self._networks = {family: self._network(family) for family in index.names.families}

    def _syntax_in(self, span: Span) -> set[ast.AST]:
        source = positions.source_of(self._index, span.path)
        if source is None:
            return set()
        placed = (each[-1] for each in positions.on_line(source.tree, span.line) if hasattr(each[-1], "lineno"))
        inside = (node for node in placed if _covers(span, source.span(node)))
        return {inner for node in inside for inner in ast.walk(node) if hasattr(inner, "lineno")}

    def _is_marked(self, site: Site, causes: set[ast.AST] | None = None) -> bool:
        causes = self._marked if causes is None else causes
        return bool(causes) and any(each.node in causes for each in site.stack())

    def run(self) -> None:
        index = self._index
        for event in index.events(Backward):
            self._loss(event)
        for stored in index.buffers.contents.values():
            for node, store in stored:
                if node.influence and node.leaf is None and index.buffers.keeps(store):
                    marked = self._is_marked(store.site) or self._is_cause(node, self._marked)
                    source = self._buffer(store, marked and bool(node.reach))
                    self._walk(source, [_Way(node, None, marked)], store.site, self._marked, store.time)
        self._optimizers()
        for write, leaves in objects.weight_copies(index):
            target = self._networks[self._families[write.leaf]] if write.leaf else None
            for family in index.names.among(leaves):
                if target and (source_id := self._networks[family]):
                    self._picture.edge(source_id, target, "copy", "", write.site, self._is_marked(write.site))

    def _network(self, family: Family) -> str | None:
        """An input that requires grad is not a network."""
        network = family.first
        if not family.leaves & self._optimized and not any(leaf.is_parameter for leaf in network.leaves):
            return None
        count = f" \u00d7{len(family.networks)}" * (len(family.networks) > 1)
        marked = network.site.node in self._marked
        return self._picture.node("network", family.name + count, network.site.span, marked)

    def _buffer(self, store: Store, marked: bool = False) -> str:
        return self._picture.node("buffer", holder_name(store), store.site.user().span, marked)

    def _loss(self, event: Backward) -> None:
        site, name = event.site.user(), self._index.loss(event).name
        if not event.roots or not site.frame.module.is_user_code:
            return
        raising = [finding for finding in self._causes if finding.raises_at == site.span]
        silent = [finding for finding in self._causes if finding.raises_at is None]
        causes = set().union(*(self._causes[finding] for finding in (*raising, *silent)))
        marked = bool(raising) or site.node in self._marked
        source = self._picture.node("loss", name.text, (name.site or site).span, marked)
        ways = [_Way(root, None, self._is_cause(root, causes)) for root in event.roots]
        self._walk(source, ways, site, causes, event.time, event)
        for family in self._index.names.among(self._may_train(event)):
            if network := self._networks[family]:
                self._picture.trains(source, network)

    def _may_train(self, event: Backward) -> LeafSet:
        """A gradient is known to go unused only if `.grad` holds it and the run shows who steps on that."""
        index = self._index
        if event.functional:
            return LeafSet.of(index.recording.leaves)
        unclaimed = LeafSet.of(leaf for leaf in event.reached if not index.is_whole and leaf not in self._optimized)
        return LeafSet.of(event.reached) & (index.ledger.may_use(event) | index.escaped) | unclaimed

    def _is_cause(self, node: Node, causes: set[ast.AST]) -> bool:
        return bool(causes) and (self._is_marked(node.site, causes) or any(s.site.node in causes for s in node.stores))

    def _walk(
        self,
        source: str,
        pending: list[_Way],
        site: Site,
        causes: set[ast.AST],
        time: int,
        event: Backward | None = None,
    ) -> None:
        seen = self._walked.setdefault(source, set())
        while pending:
            node, cut, marked = way = pending.pop()
            if (node, cut is None, marked) in seen:
                continue
            if node.leaf is not None and not (cut or event is None or node.leaf in event.reached):
                continue
            seen.add((node, cut is None, marked))
            if node.leaf is not None:
                if target := self._networks[self._families[node.leaf]]:
                    self._connect(source, target, way, site)
                continue
            if node.op == "unknown" and node.opaque:
                continue
            for edge in node.inputs:
                if not edge.node.influence:
                    continue
                flows = may_flow(node, edge) or not edge.node.reach
                onward = _Way(edge.node, cut or (None if flows else node), marked or self._is_cause(edge.node, causes))
                store = self._read_from(node, edge, time)
                if store is not None:
                    self._connect(source, self._buffer(store), onward, site, bool(edge.flows))
                elif not is_only_data(node, edge.node):
                    pending.append(onward)

    def _connect(self, source: str, target: str, way: _Way, site: Site, attached: bool = True) -> None:
        if way.cut is None and attached:
            self._picture.edge(source, target, "gradient", "", site, way.marked)
        elif way.cut is None:
            self._picture.edge(source, target, "cut", "", site, way.marked)
        else:
            self._picture.edge(source, target, "cut", _cut_label(way.cut), way.cut.cut or way.cut.site, way.marked)

    def _read_from(self, user: Node, edge: Edge, time: int) -> Store | None:
        """The buffer out of which an operation took its input, unless it names a variable that is older."""
        stores = edge.node.stores if edge.node.leaf is None else ()
        for position, store in enumerate(stores):
            written = user.op == "setitem" and edge.position != 0 and store.site.node is user.site.node
            if (written or store.time < min(user.time, time)) and self._index.buffers.keeps(store):
                direct = _variables(stores[:position], user.site) - _variables(stores[position:], user.site)
                operands = (getattr(each, "id", None) for each in ast.walk(user.site.node))
                if written or not direct or direct.isdisjoint(operands):
                    return store
        return None

    def _optimizers(self) -> None:
        index = self._index
        events: list[NewOptimizer | OptimizerStep] = [*index.events(NewOptimizer), *index.events(OptimizerStep)]
        for event in events:
            name, marked = index.names.optimizer(event.optimizer, event.site), event.site.user().node in self._marked
            source = self._picture.node("optimizer", name.text, (name.site or event.site).span, marked)
            for family in index.names.among(LeafSet.of(event.leaves)):
                if target := self._networks[family]:
                    label = "" if isinstance(event, OptimizerStep) else HOLDS
                    self._picture.edge(source, target, "update", label, event.site, marked)


def _covers(outer: Span, inner: Span) -> bool:
    return outer.contains(inner.line, inner.column) and (inner.end_line, inner.end_column) <= (
        outer.end_line,
        outer.end_column,
    )


def _variables(stores: Iterable[Store], used_at: Site) -> set[str]:
    frames = {site.frame for site in used_at.stack()}
    return {s.site.node.id for s in stores if isinstance(s.site.node, ast.Name) and s.site.frame in frames}


def _is_frozen(node: Node) -> bool:
    return node.leaf is not None and not node.leaf.tensor.trainable


def _cut_label(node: Node) -> str:
    if node.cut is not None:
        return node.cut.text.partition("(")[0].rpartition(".")[2]
    if any(edge.position < 0 or _is_frozen(edge.node) for edge in node.inputs):
        return "frozen"
    return _CUT_LABELS.get(node.op) or node.op.rpartition(".")[2].strip("_")
