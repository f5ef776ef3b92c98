"""Fixes that add or drop an axis of size 1, or choose another axis to work along."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Refusal
from gradpath.autograd.types import Axes, Axis, AxisKind, TensorType, shapes_differ, sizes_differ
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, operands
from gradpath.fixes.case import Candidate, Case, attribute_of, code_at, is_editable, is_read, one_edit
from gradpath.fixes.statements import Unsuitable
from gradpath.record.axes import CrossedBatch, WrongAxis
from gradpath.record.operations import JOINS, operation
from gradpath.record.wording import code, quote
from gradpath.results import Edit

_COPYING = (".to(", ".cpu(", ".float(", ".double(", ".long(", ".bool(", ".astype(")
_FLATTENING = frozenset({"flatten", "view", "reshape"})


def suffixed(site: Site, suffix: str, approach: str) -> Iterator[Candidate]:
    if isinstance(site.node, ast.expr) and not (suffix.startswith(_COPYING) and _is_written(site)):
        edits = one_edit(expressions.suffixed, code_at(site), site.node, suffix)
        yield Candidate(f"Add {code(suffix)} to {quote(site)}", edits, approach)


def _is_written(site: Site) -> bool:
    """Whether the statement is there to write into it, which it would then do to a copy."""
    code = code_at(site)
    parent, statement = code.parent(site.node), code.statement(site.node)
    if isinstance(parent, ast.Subscript):
        return parent.value is site.node and not is_read(parent)
    return isinstance(statement, ast.Expr) and attribute_of(site).endswith("_")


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


def _row_by_row(site: Site) -> Iterator[Candidate]:
    match site.node if is_editable(site) else None:
        case ast.Subscript(_, ast.Tuple([ast.Slice() as rows, index])):
            each_row = f"range(len({code_at(site).text(index)}))"
            edits = one_edit(expressions.replace, code_at(site), rows, each_row)
            yield Candidate(f"Index the rows by {code(each_row)} in {quote(site)}", edits, "rows")


def uncross(case: Case[CrossedBatch]) -> Iterator[Candidate]:
    site, (column, flat) = case.evidence.crossing.site or case.evidence.first.site, case.evidence.operands
    if case.evidence.crossing.is_subscript:
        yield from _row_by_row(site)
    elif len(column.axes or ()) == len(flat.axes or ()):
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
    text = expressions.call_with_keywords(code_at(site).text(call), dim="-1")
    gives_pair = operation(case.nodes_at(site)[0]) in ("max", "min")
    return expressions.replace(code_at(site), call, text + ".values" * gives_pair)


def _is_integer(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and type(node.value) is int


def last_axis(case: Case[WrongAxis]) -> Iterator[Candidate]:
    node = case.evidence.node
    source = node.inputs[0].node
    sites = [case.evidence.chosen_at, *([source.site] if operation(source) in JOINS else [])]

    def edits() -> list[Edit]:
        return [_along_last(case, site) for site in sites]

    yield Candidate(f"Work along the last axis in {quote(sites[0])}", edits, "dim")


def refused_shape(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    site, refusal = case.evidence.site, case.evidence.cause
    first, *others = refusal.operands
    refusals = (fault.cause for fault in case.recording.faults if isinstance(fault.cause, Refusal))
    if any(each.operation == "backward" and each.operands[0].computed is first.computed for each in refusals):
        for source in list(operands.sources(case, site, first))[-1:]:
            yield from suffixed(source, ".mean()", "mean")
    elif first.axes == () and isinstance(site.user().node, ast.Subscript):
        yield from _as_number(site.user())
    elif refusal.text.startswith("Dimension out of range") or (
        refusal.operation in JOINS and _fit_side_by_side(refusal)
    ):
        yield Candidate(f"Work along the last axis in {quote(site)}", one_edit(partial(_along_last, case), site), "dim")
    elif first.axes is not None and refusal.expected is not None:
        made = first.arranged or first.computed
        for suffix in _rearrangements(first.axes, refusal.expected):
            yield from _at_sources(case, site, first, suffix)
            yield from suffixed(made, suffix, suffix) if made and is_editable(made) else ()
    elif others and first.axes is not None and others[0].axes is not None:
        short, long = sorted((first, others[0]), key=lambda each: len(each.axes or ()))
        if len(short.axes or ()) + 1 == len(long.axes or ()) and _start_alike(short, long):
            yield from _aligned(case, site, long, short)
    for made in (each.computed for each in refusal.operands if each.computed is not None):
        if any(operation(node) in JOINS for node in case.nodes_at(made)):
            edits = one_edit(partial(_along_last, case), made)
            yield Candidate(f"Join along the last axis in {quote(made)}", edits, "dim")


def _as_number(site: Site) -> Iterator[Candidate]:
    """Before torch 0.4 a loss had one axis, and `loss.data[0]` was its number."""
    match site.node if is_editable(site) else None:
        case ast.Subscript(ast.Attribute(tensor, "data"), ast.Constant(0), ast.Load()):
            text = f"{expressions.operand(code_at(site).text(tensor))}.item()"
            edits = one_edit(expressions.replace, code_at(site), site.node, text)
            yield Candidate(f"Use `.item()` in place of {quote(site)}", edits, "item")


def _rearrangements(axes: Axes, expected: Axes) -> Iterator[str]:
    """The calls that give a tensor the expected shape by adding, dropping, moving or merging axes."""

    def fits(a: Axes, b: Axes) -> bool:
        return not shapes_differ(TensorType(a), TensorType(b))

    for call, long, short in (("unsqueeze", expected, axes), ("squeeze", axes, expected)):
        for position, axis in enumerate(long):
            if axis.size == 1 and fits((*long[:position], *long[position + 1 :]), short):
                yield f".{call}({position})"
    last, sizes = len(axes) - 1, [axis.size for axis in axes[1:] if isinstance(axis.size, int)]
    if len(sizes) == last > 1 and fits((axes[0], Axis(math.prod(sizes))), expected):
        yield ".flatten(1)"
    for position in range(last):
        order = (*range(position), last, *range(position, last))
        if fits(tuple(axes[each] for each in order), expected):
            yield f".permute{order}"
    if last > 1 and fits((axes[1], axes[0], *axes[2:]), expected):
        yield ".transpose(0, 1).contiguous()"


def fit_layer(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    """Correct a width that was worked out by hand for a flattened input."""
    refusal = case.evidence.cause
    if refusal.operation != "Linear" or len(refusal.operands) != 2:
        return
    given, taken = ((each.axes or ())[-1] for each in refusal.operands)
    is_flattened = given.made is not None and any(operation(node) in _FLATTENING for node in case.nodes_at(given.made))
    is_flattened = is_flattened and given.kind is AxisKind.FEATURES
    if is_flattened and isinstance(given.size, int) and taken.made is not None and is_editable(site := taken.made):
        match site.node:
            case ast.Call(_, [width, *_]) | ast.Call(_, [], [ast.keyword("in_features", width), *_]):
                if not any(isinstance(each, ast.Name) for each in ast.walk(width)):
                    edits = one_edit(expressions.replace, code_at(site), width, str(given.size))
                    yield Candidate(f"Give {quote(site)} {given.size} inputs", edits, "width")


def _start_alike(a: TensorType, b: TensorType, skipped: int = 0) -> bool:
    pairs = list(zip(a.shape or (), b.shape or (), strict=False))
    return not any(sizes_differ(x, y) for x, y in pairs[: len(pairs) - skipped])


def _fit_side_by_side(refusal: Refusal) -> bool:
    ranks = {len(each.axes or ()) for each in refusal.operands}
    return len(refusal.operands) == 2 and len(ranks) == 1 and _start_alike(refusal.operands[0], refusal.operands[1], 1)
