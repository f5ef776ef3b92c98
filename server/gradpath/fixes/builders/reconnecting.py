"""Gives a loss back the graph that something cut off."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.faults import PlainInput
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import Distribution
from gradpath.domain.sites import Site
from gradpath.domain.values import List, Segment
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.builders import cuts
from gradpath.fixes.case import Candidate, Case, code_at, meeting
from gradpath.fixes.code import FUNCTIONS, Code, dotted, keyword, method_call
from gradpath.fixes.timeline import holds, user_frames
from gradpath.record import holdings
from gradpath.record.wording import quote
from gradpath.results import Edit, Span
from gradpath.rules.silent import algebra

_CONSTRUCTORS = frozenset({"tensor", "Tensor", "FloatTensor", "as_tensor", "Variable"})
_MAX_HISTORY = 2_000


def missing_graph(case: Case) -> Iterator[Candidate]:
    root = case.fault.node
    assert root is not None
    outputs = case.fault.backward.roots if case.fault.backward else ()
    if case.fault.cause == PlainInput() and root in algebra.ancestors(outputs, lambda *_: True, _MAX_HISTORY):
        for place, observation in cuts.places(case, root):
            if place is cuts.Place.MADE and observation.tensor.dtype not in ("int", "bool"):
                edits = partial(cuts.detach, observation.site, ".requires_grad_()")
                yield Candidate(f"Make {quote(observation.site)} require grad", edits, "require")
    found: list[Node] = case.evidence["cuts"]
    # Of several cuts, those from a target network are meant to be there.
    for cut in sorted(found, key=lambda node: (not node.influence & case.learning.used, node.time)):
        yield from reconnect(case, cut, root, case.fault.site)


def cut_term(case: Case) -> Iterator[Candidate]:
    backward = case.evidence["backward"]
    yield from reconnect(case, case.evidence["cut"], backward.roots[0], backward.site)


def reconnect(case: Case, cut: Node, root: Node, backward: Site) -> Iterator[Candidate]:
    site = cut.site.user()
    if cut.cut is not None:
        yield from _gradients_on(cut, root, backward)
    elif cut.op == "autograd.grad":
        yield from _create_graph(cut.site)
    elif cut.op.endswith(".sample"):
        state = getattr(cut.owner, "state", None)
        if not isinstance(state, Distribution) or state.has_rsample:
            yield from resampled(site, "sample", "rsample")
    else:
        yield from _drop_cut(case, site)
        for each in _conversions(case, cut):
            yield from _drop_cut(case, each)


def _conversions(case: Case, cut: Node) -> Iterator[Site]:
    """The `.item()` calls that give plain numbers to an operation."""
    for edge in cut.inputs[:1] if cut.op == "unknown" else ():
        for observation in case.observations_of(edge.node):
            code = code_at(observation.site)
            call = code.parent(code.parent(observation.site.node) or observation.site.node)
            if call and method_call(call) == (observation.site.node, "item"):
                yield Site(call, observation.site.frame)


def resampled(site: Site, old: str, new: str) -> Iterator[Candidate]:
    call = method_call(site.node)
    if call and call[1] == old and isinstance(site.node, ast.Call):
        edit = partial(expressions.renamed, code_at(site), site.node, new)
        yield Candidate(f"Use `{new}()` in place of {quote(site)}", lambda: [edit()], "sample")


def _create_graph(site: Site) -> Iterator[Candidate]:
    if found := cuts.where_to_pass(site, "create_graph"):
        each, name = found
        assert isinstance(each.node, ast.Call)
        flags = {name: "True"} | ({"retain_graph": None} if keyword(each.node, "retain_graph") else {})
        edit = partial(expressions.with_keywords, code_at(each), each.node, **flags)
        yield Candidate(f"Pass `{name}=True` in {quote(each)}", lambda: [edit()], "create_graph")


def _drop_cut(case: Case, site: Site) -> Iterator[Candidate]:
    code, node = code_at(site), site.node
    call = method_call(node)
    if (call and call[1] in ("detach", "item")) or (isinstance(node, ast.Attribute) and node.attr == "data"):
        inner = call[0] if call else node.value  # type: ignore[attr-defined]
        what = f".{call[1]}()" if call else ".data"
        outer = next((each for each in code.ancestors(node) if each is not node and _is_constructor(each)), None)
        if what == ".item()" and isinstance(outer, ast.Call):
            yield from _rewrapped(case, Site(outer, site.frame))
        yield Candidate(f"Remove `{what}` from {quote(site)}", partial(_unwrapped, code, node, inner), "reconnect")
    elif _is_constructor(node):
        yield from _rewrapped(case, site)


def _is_constructor(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(node.args) and dotted(node.func).rpartition(".")[2] in _CONSTRUCTORS


def _unwrapped(code: Code, node: ast.AST, inner: ast.expr) -> list[Edit]:
    return [expressions.replace(code, node, expressions.operand(code.text(inner)))]


def _rewrapped(case: Case, site: Site) -> Iterator[Candidate]:
    """`torch.tensor(x)` makes a new leaf of the values. The tensors themselves, or their stack, keep the graph."""
    code, node = code_at(site), site.node
    assert isinstance(node, ast.Call)
    data = node.args[0]
    inner = (method_call(data) or (data, ""))[0] if getattr(getattr(data, "func", None), "attr", "") == "item" else data
    inner = inner.value if isinstance(inner, ast.Attribute) and inner.attr == "data" else inner
    if case.is_tensor(inner):
        yield Candidate(
            f"Use {quote(Site(inner, site.frame))} itself", partial(_unwrapped, code, node, inner), "reconnect"
        )
    elif case.kinds(data) == {List}:
        yield Candidate(f"Use `torch.stack` in place of {quote(site)}", partial(_stacked, case, site), "reconnect")


def _stacked(case: Case, site: Site) -> list[Edit]:
    code, node = code_at(site), site.node
    assert isinstance(node, ast.Call)
    data = node.args[0]
    text = code.text(data)
    entries = [each for value in case.values(data) for each in holdings.contents(value) if type(each) is not Segment]
    if isinstance(data, ast.ListComp) and (call := method_call(data.elt)) and call[1] == "item":
        text, entries = text.replace(code.text(data.elt), code.text(call[0]), 1), case.values(call[0])
    if not entries or not all(isinstance(entry, Tensor) for entry in entries):
        raise statements.Unsuitable
    name, added = imports.spell(code, "torch.stack", node)
    # The constructor took each one-element tensor as a number. Keeping an axis of size one would change broadcasting.
    flatten = "" if all(entry.shape == () for entry in entries) else ".flatten()"
    return [*added, expressions.replace(code, node, f"{name}({text}){flatten}")]


def _gradients_on(cut: Node, root: Node, backward: Site) -> Iterator[Candidate]:
    assert cut.cut is not None
    mode = cut.cut.user()
    code = code_at(mode)
    if isinstance(mode.node, ast.Call) and dotted(mode.node.func).endswith("checkpoint"):
        edit = partial(expressions.with_keywords, code, mode.node, use_reentrant="False")
        yield Candidate(f"Pass `use_reentrant=False` in {quote(mode)}", lambda: [edit()], "mode")
        return
    owner = code.statement(mode.node)
    needed = [node.site for node in _downstream(cut, root)]
    if isinstance(owner, FUNCTIONS):
        inside = next((each for each in user_frames(cut.site) if code.encloses(owner, each.node)), None)
        is_around_backward = holds(code, owner, [backward])
        if not is_around_backward:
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
        yield Candidate(
            "Run the forward pass under `torch.enable_grad()`", partial(cuts.under, code, body, "enable_grad"), "mode"
        )


def _downstream(cut: Node, root: Node) -> list[Node]:
    """The operations on the way from the same forward pass as `cut` to the loss."""
    history, pending = {root}, [root]
    while pending and len(history) < _MAX_HISTORY:
        sources = {edge.node for edge in pending.pop().inputs if edge.node.influence} - history
        history |= sources
        pending += sources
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
    edits = [statements.shifted(code, body, statements.indentation(code, owner))]
    if len(body) == len(owner.body):
        if owner.items[0].context_expr.end_lineno != owner.lineno or owner.items[0].optional_vars:
            raise statements.Unsuitable
        comment = next((each for each in code.source.comments if each.line == owner.lineno), None)
        header = code.source.span(owner)
        end = (header.line, comment.column) if comment else (header.line + 1, 1)
        edits.append(Edit(Span(header.path, header.line, header.column if comment else 1, *end), ""))
    return edits
