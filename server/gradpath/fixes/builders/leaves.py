"""Repairs for leaves that are written or computed, and for tensors made in inference mode."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import (
    Fault,
    InferenceTensor,
    LeafWritten,
    NonLeafParameter,
)
from gradpath.autograd.graph import Leaf, Node
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports
from gradpath.fixes.builders import cuts, writes
from gradpath.fixes.case import Candidate, Case, code_at
from gradpath.fixes.code import Code, dotted, keyword
from gradpath.fixes.proofs import changes
from gradpath.fixes.timeline import summary
from gradpath.record.operations import ancestors
from gradpath.record.wording import quote
from gradpath.results import Edit

_MAX_BEHIND = 12


def written_leaf(case: Case[Fault[LeafWritten]]) -> Iterator[Candidate]:
    """The write is either an update by hand or a step of the computation, and what is written suggests which."""
    site, leaf = case.evidence.site.user(), case.evidence.node.leaf
    assert leaf is not None
    code = code_at(site)
    statement = code.statement(site.node)
    results = case.nodes_at(case.evidence.site)
    title = f"Run {summary(code, statement)} under `torch.no_grad()`"
    by_hand = [Candidate(title, partial(cuts.under, code, [statement], "no_grad"), "no_grad")]
    computed = [Candidate(title, edits, "out of place") for title, edits in writes.rewrites(case, site, results)]
    is_weight = leaf.is_parameter or leaf in case.learning.used | case.learning.optimized
    # If the result goes on into a computation, `no_grad` would cut that off too.
    is_operand = isinstance(site.node, ast.Call) and not (
        isinstance(statement, ast.Expr) and statement.value in _chain(code, site.node)
    )
    if hasattr(statement, "body") or is_operand:
        yield from computed
    elif _is_inner_step(case, leaf, results):
        # A new value is of no use under the name of a loop's variable, and a module refuses one for a parameter.
        if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Subscript):
            yield from computed
    elif not is_weight:
        yield from (*computed, *by_hand)
    else:
        # Rebinding the name of a weight would leave the weight itself as it was, but a view may be scratch space.
        in_forward = site.frame.function is not None and site.frame.function.name == "forward"
        yield from (*computed, *by_hand) if case.evidence.cause.through_view and in_forward else by_hand


def _is_inner_step(case: Case[object], leaf: Leaf, results: tuple[Node, ...]) -> bool:
    """In meta-learning, an update by gradients that have a graph is itself differentiated by an outer loss."""
    behind = ancestors(results[:1], limit=_MAX_BEHIND)
    is_reached = any(leaf in each.reached for each in case.events(Backward) if not each.functional)
    return (is_reached or leaf in case.learning.optimized) and any(each.op == "autograd.grad" for each in behind)


def _chain(code: Code, call: ast.AST) -> Iterator[ast.AST]:
    """A call, and the method calls on its result, as in `weight.mul_(2).add_(1)`."""
    yield call
    method = code.parent(call)
    if isinstance(method, ast.Attribute) and isinstance(outer := code.parent(method), ast.Call):
        yield from _chain(code, outer)


def computed_parameter(case: Case[Fault[NonLeafParameter]]) -> Iterator[Candidate]:
    site = case.evidence.node.site.user()
    code = code_at(site)
    if not isinstance(site.node, ast.expr):
        return
    calls = [each for each in ast.walk(site.node) if isinstance(each, ast.Call) and each is not site.node]
    for call in calls:
        if dotted(call.func).rpartition(".")[2] == "Parameter" and call.args:
            edits = partial(_parameter_last, code, site.node, call)
            yield Candidate(f"Make the parameter last in {quote(site)}", edits, "leaf")
        elif keyword(call, "requires_grad") and dotted(call.func).rpartition(".")[2] != "Variable":
            edits = partial(_requiring_last, code, site.node, call)
            yield Candidate(f"Make {quote(site)} require grad last", edits, "leaf")
    yield Candidate(f"Make {quote(site)} a leaf", partial(cuts.detach, site, ".detach().requires_grad_()"), "leaf")


def _text_with(code: Code, outer: ast.AST, edit: Edit) -> str:
    """The text of an expression after an edit inside it."""
    whole, part, text_at = code.source.span(outer), edit.span, code.source.text_at
    head = text_at(replace(whole, end_line=part.line, end_column=part.column))
    return head + edit.text + text_at(replace(whole, line=part.end_line, column=part.end_column))


def _parameter_last(code: Code, outer: ast.expr, call: ast.Call) -> list[Edit]:
    data = _text_with(code, outer, expressions.replace(code, call, expressions.operand(code.text(call.args[0]))))
    options = [code.text(each) for each in (*call.args[1:], *call.keywords)]
    return [expressions.replace(code, outer, f"{code.text(call.func)}({', '.join((data, *options))})")]


def _requiring_last(code: Code, outer: ast.expr, call: ast.Call) -> list[Edit]:
    plain = _text_with(code, outer, expressions.with_keywords(code, call, requires_grad=None))
    flag = keyword(call, "requires_grad")
    wanted = code.text(flag.value) if flag else ""
    return [
        expressions.replace(code, outer, f"{expressions.operand(plain)}.requires_grad_({wanted.removeprefix('True')})")
    ]


def inference_mode(case: Case[Fault[InferenceTensor]]) -> Iterator[Candidate]:
    assert case.evidence.cause.mode is not None
    site = case.evidence.cause.mode.user()
    mode = site.node
    function = mode.func if isinstance(mode, ast.Call) and not mode.args and not mode.keywords else mode
    if dotted(function).rpartition(".")[2] == "inference_mode":
        title = f"Use `torch.no_grad()` in place of {quote(site)}"
        yield Candidate(title, partial(_no_grad, site), "no_grad", changes.leaves_inference_mode)


def _no_grad(site: Site) -> list[Edit]:
    code = code_at(site)
    name, added = imports.spell(code, "torch.no_grad", code.parent(site.node) or site.node)
    return [*added, expressions.replace(code, site.node, f"{name}()")]
