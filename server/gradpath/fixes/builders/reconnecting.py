"""Gives a loss back the graph that something cut off."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from typing import TypeGuard

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import (
    PlainInput,
)
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.types import is_exact
from gradpath.domain.sites import Site
from gradpath.domain.values import List
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.builders import cuts
from gradpath.fixes.case import Candidate, Case, code_at, meeting, one_edit
from gradpath.fixes.code import FUNCTIONS, Code, dotted, keyword, method_call
from gradpath.fixes.naming import name_at
from gradpath.fixes.timeline import holds, user_frames
from gradpath.record import holdings
from gradpath.record.cuts import Disconnection, is_discrete_draw
from gradpath.record.operations import REDUCTIONS, RESHAPES, SUMS, ancestors, is_layer, operation, weights
from gradpath.record.wording import listing, quote
from gradpath.results import Edit, Span

_CONSTRUCTORS = frozenset({"tensor", "Tensor", "FloatTensor", "as_tensor", "Variable"})
_MAX_HISTORY = 2_000


def missing_graph(case: Case[Disconnection]) -> Iterator[Candidate]:
    fault = case.evidence.fault
    outputs = fault.backward.roots if fault.backward else ()
    if isinstance(fault.cause, PlainInput) and fault.node in ancestors(outputs, lambda *_: True, _MAX_HISTORY):
        for point in cuts.places(case, fault.node):
            if point.stage is cuts.Stage.MADE and not is_exact(point.occurrence.tensor.dtype):
                edits = partial(cuts.detach, point.site, ".requires_grad_()")
                yield Candidate(f"Make {quote(point.site)} require grad", edits, "require")
    yield from _thawed(case, fault.node, fault.site, case.evidence.wanted)
    # Of several cuts, those from a target network are meant to be there.
    for cut in sorted(case.evidence.cuts, key=lambda node: (not node.influence & case.learning.used, node.time)):
        yield from reconnect(case, cut, fault.node, fault.site)


def _thawed(case: Case[object], root: Node, backward: Site, wanted: LeafSet) -> Iterator[Candidate]:
    """A network that this loss once trained was frozen for another, and left so."""
    earlier = [each for each in case.events(Backward) if each.site.node is backward.node and each.time < root.time]
    lost = LeafSet.of(leaf for each in earlier for leaf in each.reached) & wanted & case.learning.optimized - root.reach
    since = earlier[-1].time if earlier else root.time
    behind = ancestors([root], lambda _, edge: edge.node.time > since, _MAX_HISTORY)
    layers = [node for node in behind if is_layer(node) and weights(node) & lost and node.cut is None]
    networks = case.recording.networks.among(lost)
    sites = meeting(min(layers, key=lambda node: node.time).site, backward) if layers else None
    if sites is None or not all(each.leaf_set <= lost for each in networks):
        return
    names = [name_at(case, sites[0], each.module or each.leaves[0].tensor) for each in networks]
    code = code_at(sites[0])
    pair = code.siblings(sites[0].node, sites[1].node)
    if all(names) and pair:
        lines = [f"{name}.requires_grad_(True)" for name in names]
        edits = one_edit(statements.before, code, pair[0], lines, above_comments=True)
        yield Candidate(f"Unfreeze {listing(names)} before its own update", edits, "thaw")


def reconnect(case: Case[object], cut: Node, root: Node, backward: Site) -> Iterator[Candidate]:
    site = cut.site.user()
    if cut.cut is not None:
        yield from _gradients_on(cut, root, backward)
    elif cut.op == "autograd.grad":
        yield from _create_graph(cut.site)
    elif cut.op.endswith(".sample"):
        if not is_discrete_draw(cut) and not _is_scored(case, cut):
            yield from resampled(site, "sample", "rsample")
    elif is_layer(cut):
        yield from _thawed(case, root, backward, weights(cut) | cut.influence)
    else:
        yield from _drop_cut(case, site)
        for each in _conversions(case, cut):
            yield from _drop_cut(case, each)


def _is_scored(case: Case[object], sample: Node) -> bool:
    """Whether its log-probability is weighted by a network's estimate. That gradient needs a sample with no graph."""
    scores: set[Node] = set()
    for node in case.recording.nodes:
        kind, sources = operation(node), [edge.node for edge in node.inputs]
        is_linear = kind in SUMS | REDUCTIONS | RESHAPES and not scores.isdisjoint(sources)
        if is_linear or (kind == "log_prob" and sample in sources):
            scores.add(node)
        elif kind == "mul" and not scores.isdisjoint(sources):
            factors = [edge.node for edge in node.inputs if not edge.flows]
            if any(map(is_layer, ancestors(factors, lambda _, edge: edge.node.leaf is None))):
                return True
    return False


def _conversions(case: Case[object], cut: Node) -> Iterator[Site]:
    """The `.item()` calls that give plain numbers to an operation."""
    if cut.op == "unknown" and cut.inputs:
        for site, _, _ in case.occurrences_of(cut.inputs[0].node):
            call = code_at(site).parent(code_at(site).parent(site.node) or site.node)
            if call and method_call(call) == (site.node, "item"):
                yield Site(call, site.frame)


def resampled(site: Site, old: str, new: str) -> Iterator[Candidate]:
    call = method_call(site.node)
    if call and call[1] == old and isinstance(site.node, ast.Call):
        edits = one_edit(expressions.renamed, code_at(site), site.node, new)
        yield Candidate(f"Use `{new}()` in place of {quote(site)}", edits, "sample")


def _create_graph(site: Site) -> Iterator[Candidate]:
    if found := cuts.where_to_pass(site, "create_graph"):
        each, call, name = found
        flags = {name: "True"} | ({"retain_graph": None} if keyword(call, "retain_graph") else {})
        edits = one_edit(expressions.with_keywords, code_at(each), call, **flags)
        yield Candidate(f"Pass `{name}=True` in {quote(each)}", edits, "create_graph")


def _cut_suffix(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The tensor and the suffix in `x.detach()`, `x.item()` or `x.data`."""
    if (call := method_call(node)) and call[1] in ("detach", "item"):
        return call[0], f".{call[1]}()"
    return (node.value, ".data") if isinstance(node, ast.Attribute) and node.attr == "data" else None


def _drop_cut(case: Case[object], site: Site) -> Iterator[Candidate]:
    code, node = code_at(site), site.node
    if found := _cut_suffix(node):
        inner, suffix = found
        if suffix == ".item()" and (outer := next(filter(_is_constructor, code.ancestors(node)), None)):
            yield from _rewrapped(case, Site(outer, site.frame), outer.args[0])
        yield Candidate(f"Remove `{suffix}` from {quote(site)}", partial(_unwrapped, code, node, inner), "reconnect")
    elif _is_constructor(node):
        yield from _rewrapped(case, site, node.args[0])


def _is_constructor(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and bool(node.args) and dotted(node.func).rpartition(".")[2] in _CONSTRUCTORS


def _unwrapped(code: Code, node: ast.AST, inner: ast.expr) -> list[Edit]:
    return [expressions.replace(code, node, expressions.operand(code.text(inner)))]


def _rewrapped(case: Case[object], site: Site, data: ast.expr) -> Iterator[Candidate]:
    """`torch.tensor(x)` makes a new leaf of the values. The tensors themselves, or their stack, keep the graph."""
    code, node = code_at(site), site.node
    inner = call[0] if (call := method_call(data)) and call[1] == "item" else data
    inner = inner.value if isinstance(inner, ast.Attribute) and inner.attr == "data" else inner
    if case.is_tensor(inner):
        title = f"Use {quote(Site(inner, site.frame))} itself"
        yield Candidate(title, partial(_unwrapped, code, node, inner), "reconnect")
    elif case.kinds(data) == {List}:
        yield Candidate(
            f"Use `torch.stack` in place of {quote(site)}", partial(_stacked, case, site, data), "reconnect"
        )


def _stacked(case: Case[object], site: Site, data: ast.expr) -> list[Edit]:
    code, node = code_at(site), site.node
    text = code.text(data)
    entries = [each for value in case.values(data) for each in holdings.contents(value)]
    if isinstance(data, ast.ListComp) and (call := method_call(data.elt)) and call[1] == "item":
        text, entries = text.replace(code.text(data.elt), code.text(call[0]), 1), case.values(call[0])
    if not entries or not all(isinstance(entry, Tensor) for entry in entries):
        raise statements.Unsuitable
    name, added = imports.spell(code, "torch.stack", node)
    # The constructor took each one-element tensor as a number. Keeping an axis of size one would change broadcasting.
    flatten = "" if all(isinstance(entry, Tensor) and entry.shape == () for entry in entries) else ".flatten()"
    return [*added, expressions.replace(code, node, f"{name}({text}){flatten}")]


def _gradients_on(cut: Node, root: Node, backward: Site) -> Iterator[Candidate]:
    assert cut.cut is not None
    mode = cut.cut.user()
    code = code_at(mode)
    if isinstance(mode.node, ast.Call) and dotted(mode.node.func).endswith("checkpoint"):
        flag = one_edit(expressions.with_keywords, code, mode.node, use_reentrant="False")
        yield Candidate(f"Pass `use_reentrant=False` in {quote(mode)}", flag, "mode")
        return
    owner = code.statement(mode.node)
    needed = [node.site for node in _downstream(cut, root)]
    if isinstance(owner, FUNCTIONS):
        inside = next((each for each in user_frames(cut.site) if code.encloses(owner, each.node)), None)
        if not holds(code, owner, [backward]):
            yield Candidate(f"Remove {quote(mode)} from `{owner.name}`", partial(_undecorated, code, mode.node), "mode")
        body = [code.statement(inside.node)] if inside else []
    elif isinstance(owner, ast.With):
        body = [each for each in owner.body if holds(code, each, needed)]
        body = owner.body[owner.body.index(body[0]) : owner.body.index(body[-1]) + 1] if body else []
        if body and len(owner.items) == 1 and (body[0] is owner.body[0] or body[-1] is owner.body[-1]):
            title = f"Run the forward pass outside {quote(mode)}"
            yield Candidate(title, partial(_lifted, code, owner, body), "mode")
    else:
        sites = meeting(cut.site, backward)
        pair = code_at(sites[0]).siblings(sites[0].node, sites[1].node) if sites else None
        if not sites or not pair:
            return
        code = code_at(sites[0])
        block = code.block(pair[0])
        body = block[block.index(pair[0]) : block.index(pair[1]) + 1]
    if body:
        edits = partial(cuts.under, code, body, "enable_grad")
        yield Candidate("Run the forward pass under `torch.enable_grad()`", edits, "mode")


def _downstream(cut: Node, root: Node) -> list[Node]:
    """The operations on the way from the same forward pass as `cut` to the loss."""
    history = ancestors([root], lambda _, edge: edge.node.influence, _MAX_HISTORY)
    behind, ahead = {cut}, {cut}
    for node in sorted(history, key=lambda node: -node.time):
        if node in behind:
            behind.update(edge.node for edge in node.inputs if edge.node.cut is not None and edge.node.influence)
    for node in sorted(history, key=lambda node: node.time):
        if any(edge.node in ahead for edge in node.inputs):
            ahead.add(node)
    return [*behind, *ahead]


def _undecorated(code: Code, decorator: ast.AST) -> list[Edit]:
    span = code.source.span(decorator)
    return [Edit(Span(span.path, span.line, 1, span.end_line + 1, 1), "")]


def _lifted(code: Code, owner: ast.With, body: list[ast.stmt]) -> list[Edit]:
    """Take the first or the last statements of a block out of it."""
    if body[-1] is not owner.body[-1]:
        return statements.moved(code, body, owner, behind=False)
    if len(body) == len(owner.body):
        return [statements.unwrapped(code, owner)]
    return [statements.shifted(code, body, statements.indentation(code, owner))]
