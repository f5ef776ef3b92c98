"""Fixes that add or drop an axis of size 1, or choose another axis to work along."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Refusal
from gradpath.autograd.types import TensorType, sizes_differ
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, operands
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, one_edit
from gradpath.fixes.statements import Unsuitable
from gradpath.record.axes import CrossedBatch, WrongAxis
from gradpath.record.operations import JOINS, operation
from gradpath.record.wording import code, quote
from gradpath.results import Edit


def suffixed(site: Site, suffix: str, approach: str) -> Iterator[Candidate]:
    if isinstance(site.node, ast.expr):
        edits = one_edit(expressions.suffixed, code_at(site), site.node, suffix)
        yield Candidate(f"Add {code(suffix)} to {quote(site)}", edits, approach)


def _at_sources(case: Case[object], site: Site, operand: TensorType, suffix: str) -> Iterator[Candidate]:
    for source in operands.sources(case, site, operand):
        yield from suffixed(source, suffix, suffix)


def _keeping(case: Case[object], site: Site | None, keep: bool) -> Iterator[Candidate]:
    """Change `keepdim` in the reduction at a site, if there is one."""
    if site is None or not is_editable(site) or not isinstance(call := site.node, ast.Call):
        return
    reduces = any(node.along and node.inputs and operation(node) != "gather" for node in case.nodes_at(site))
    is_kept = any(each.arg == "keepdim" and ast.unparse(each.value) == "True" for each in call.keywords)
    is_positional = any(isinstance(each, ast.Constant) and isinstance(each.value, bool) for each in call.args)
    if reduces and is_kept != keep and not is_positional:
        edits = one_edit(expressions.with_keywords, code_at(site), call, keepdim="True" if keep else None)
        yield Candidate(f"{'Add' if keep else 'Remove'} `keepdim=True` in {quote(site)}", edits, "keepdim")


def _aligned(case: Case[object], site: Site, column: TensorType, flat: TensorType) -> Iterator[Candidate]:
    """For two operands of which one has a last axis that the other lacks."""
    has_unit = bool(column.axes) and (column.axes or ())[-1].size == 1
    yield from _keeping(case, flat.computed, keep=True)
    if has_unit:
        yield from _keeping(case, (column.axes or ())[-1].made, keep=False)
    yield from _at_sources(case, site, flat, "[..., None]" if flat.is_array else ".unsqueeze(-1)")
    if has_unit:
        yield from _at_sources(case, site, column, ".squeeze(-1)")


def uncross(case: Case[CrossedBatch]) -> Iterator[Candidate]:
    site, (column, flat) = case.evidence.crossing.site or case.evidence.first.site, case.evidence.operands
    if len(column.axes or ()) == len(flat.axes or ()):
        yield from _at_sources(case, site, flat, ".swapaxes(-1, -2)")
    else:
        yield from _aligned(case, site, column, flat)


def _along_last(case: Case[object], site: Site) -> Edit:
    """The same call along the last axis."""
    if not is_editable(site) or not isinstance(call := site.node, ast.Call):
        raise Unsuitable
    keyword = next((each for each in call.keywords if each.arg in ("dim", "axis")), None)
    written = keyword.value if keyword else next((each for each in call.args if _is_integer(each)), None)
    if written is not None:
        return expressions.replace(code_at(site), written, "-1")
    if len(call.args) > 1 or not case.nodes_at(site) or case.nodes_at(site)[0].owner is not None:
        raise Unsuitable
    return expressions.with_keywords(code_at(site), call, dim="-1")


def _is_integer(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and type(node.value) is int


def last_axis(case: Case[WrongAxis]) -> Iterator[Candidate]:
    node = case.evidence.node
    source = node.inputs[0].node
    sites = [node.site, source.site] if operation(source) in JOINS else [node.site]

    def edits() -> list[Edit]:
        return [_along_last(case, site) for site in sites]

    yield Candidate(f"Work along the last axis in {quote(node.site)}", edits, "dim")


def refused_shape(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    site, refusal = case.evidence.site, case.evidence.cause
    first, *others = refusal.operands
    if refusal.operation == "backward":
        for source in list(operands.sources(case, site, first))[-1:]:
            yield from suffixed(source, ".mean()", "mean")
    elif refusal.text.startswith("Dimension out of range") or (
        refusal.operation in JOINS and _fit_side_by_side(refusal)
    ):
        yield Candidate(f"Work along the last axis in {quote(site)}", one_edit(partial(_along_last, case), site), "dim")
    elif others and first.axes is not None and others[0].axes is not None:
        short, long = sorted((first, others[0]), key=lambda each: len(each.axes or ()))
        if len(short.axes or ()) + 1 == len(long.axes or ()) and _start_alike(short, long):
            yield from _aligned(case, site, long, short)


def _start_alike(a: TensorType, b: TensorType, skipped: int = 0) -> bool:
    pairs = list(zip(a.shape or (), b.shape or (), strict=False))
    return not any(sizes_differ(x, y) for x, y in pairs[: len(pairs) - skipped])


def _fit_side_by_side(refusal: Refusal) -> bool:
    ranks = {len(each.axes or ()) for each in refusal.operands}
    return len(refusal.operands) == 2 and len(ranks) == 1 and _start_alike(refusal.operands[0], refusal.operands[1], 1)
