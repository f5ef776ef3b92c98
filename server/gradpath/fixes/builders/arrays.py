"""Converts between tensors and NumPy arrays."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import (
    Fault,
    MeetsArray,
    NumpyUse,
)
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.sites import Site
from gradpath.domain.values import List, Value
from gradpath.fixes import expressions, imports
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.cuts import Stage
from gradpath.fixes.case import Candidate, Case, code_at
from gradpath.fixes.code import Code, dotted, method_call
from gradpath.record import holdings
from gradpath.record.wording import quote
from gradpath.results import Edit

_WITH_VALUE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
_DTYPES = {"float": "float32", "double": "float64"}


def convert_array(case: Case[Fault[NumpyUse]]) -> Iterator[Candidate]:
    """An array meets a tensor: make it a tensor too, so that the gradient flows on."""
    site = case.evidence.site.user()
    if not isinstance(case.evidence.cause, MeetsArray):
        return
    node = code_at(site).parent(site.node) if isinstance(site.node, (ast.Name, ast.Attribute)) else site.node
    if isinstance(node, ast.BinOp):
        sides = [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        sides = [node.target, node.value]
    elif isinstance(node, ast.Compare):
        sides = [node.left, node.comparators[0]]
    else:
        return
    for array, other in (sides, sides[::-1]):
        is_target = isinstance(node, ast.AugAssign) and array is node.target
        if NumpyArray in case.kinds(array) and Tensor in case.kinds(other) and not is_target:
            place = Site(array, site.frame)
            title, edits = f"Convert {quote(place)} with `torch.as_tensor`", partial(_as_tensor, case, place, other)
            # With an array on both sides on some call, the result would turn from an array into a tensor.
            yield Candidate(title, edits, "convert", case.is_tensor(other), needs_callers=False)


def _as_tensor(case: Case[object], site: Site, other: ast.expr) -> list[Edit]:
    assert isinstance(site.node, ast.expr)
    code = code_at(site)
    function, added = imports.spell(code, "torch.as_tensor", site.node)
    tensors = case.tensors(other)
    wanted = {tensor.dtype for tensor in tensors}
    named = (each for each in ast.walk(other) if case.is_tensor(each) and _is_repeatable(each))
    model = next((code.text(each) for each in named), "")
    options = []
    # NumPy's default is 64 bits, which would spread through the loss and clash with 32-bit weights.
    if case.dtypes(site.node) != wanted or None in wanted:
        if len(wanted) == 1 and (name := _DTYPES.get(next(iter(wanted)) or "")):
            options.append(f"dtype={imports.spell(code, f'torch.{name}', site.node)[0]}")
        elif model and any(tensor.node.attached for tensor in tensors):
            options.append(f"dtype={model}.dtype")
    if model and any(tensor.device != "cpu" for tensor in tensors):
        options.append(f"device={model}.device")
    added += imports.spell(code, "torch.float32", site.node)[1] if options else []
    return [*added, expressions.wrapped(code, site.node, function, *options)]


def _is_repeatable(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return _is_repeatable(node.value) and not any(isinstance(each, ast.Call) for each in ast.walk(node.slice))
    return bool(dotted(node))


def detach_for_numpy(case: Case[Fault[NumpyUse]]) -> Iterator[Candidate]:
    node, site = case.evidence.node, case.evidence.site.user()
    code = code_at(site)
    if isinstance(case.evidence.cause, MeetsArray) or code.parent(site.node) is None:
        return
    call = method_call(site.node)
    if call and call[1] == "numpy":
        receiver = call[0]
        while (inner := method_call(receiver)) and inner[1] == "cpu":
            receiver = inner[0]
        place = Site(receiver, site.frame)
        title = f"Detach {quote(place)} before converting it"
        yield Candidate(title, partial(cuts.detach, place), "detach", True, needs_callers=False)
        return
    given = [inner for each in _given(code, site.node) for inner in _elements(each)]
    direct = [Site(each, site.frame) for each in given if case.is_tensor(each) and _is_attached(case, each)]
    if direct:
        title = f"Detach {quote(direct[0])} before NumPy reads it"
        yield Candidate(title, partial(_as_arrays, case, direct), "detach", True, needs_callers=False)
        return
    found = cuts.places(case, node)
    for stage, occurrence in found:
        if stage is Stage.STORED:
            number = cuts.is_number(case, occurrence)
            title = f"Store {quote(occurrence.site)} " + ("as a number, with `.item()`" if number else "detached")
            # That no loss will use the stored values is an absence, unless they are losses that have been used.
            spent = any(node in each.roots and not each.retains for each in case.events(Backward))
            edits = partial(cuts.detach, occurrence.site, ".item()" if number else ".detach()")
            yield Candidate(title, edits, "store", spent and number and cuts.is_unescaped(case, node))
    for each in given:
        if case.kinds(each) == {List} and all(map(_holds_tensors, case.values(each))):
            place = Site(each, site.frame)
            title = f"Detach each tensor in {quote(place)} for NumPy"
            yield Candidate(title, partial(_each_as_array, place), "detach", True)
    # A helper that is also given arrays, or a list that is extended by a tensor's rows, takes the cut further up.
    whole = [edge.node for edge in node.inputs if edge.flows] if node.op == "__getitem__" else []
    for _, occurrence in (*found, *(pair for each in whole for pair in cuts.places(case, each))):
        parent = code_at(occurrence.site).parent(occurrence.site.node)
        if isinstance(parent, ast.Call) and occurrence.site.node in parent.args:
            title = f"Pass {quote(occurrence.site)} as a NumPy array"
            yield Candidate(title, partial(_as_arrays, case, [occurrence.site]), "pass")


def _given(code: Code, node: ast.AST) -> list[ast.expr]:
    """What a call is passed, or what is written into a subscript."""
    if isinstance(node, ast.Subscript):
        statement = code.statement(node)
        return [statement.value or node] if isinstance(statement, _WITH_VALUE) else [node]
    return [*node.args, *(each.value for each in node.keywords)] if isinstance(node, ast.Call) else []


def _elements(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, (ast.List, ast.Tuple)):
        return [inner for each in node.elts for inner in _elements(each)]
    return [node.elt] if isinstance(node, (ast.ListComp, ast.GeneratorExp)) else [node]


def _is_attached(case: Case[object], expression: ast.AST) -> bool:
    return any(real.node.reach for value in case.tensors(expression) for _, real in value.variants())


def _holds_tensors(value: Value) -> bool:
    return type(value) is List and not value.escaped and all(isinstance(e, Tensor) for e in holdings.contents(value))


def _as_arrays(case: Case[object], sites: list[Site]) -> list[Edit]:
    edits = []
    for site in sites:
        on_cpu = all(value.device == "cpu" for value in case.tensors(site.node))
        edits += cuts.detach(site, ".detach().numpy()" if on_cpu else ".detach().cpu().numpy()")
    return edits


def _each_as_array(site: Site) -> list[Edit]:
    code = code_at(site)
    name = code.fresh_name("tensor")
    source = expressions.operand(code.text(site.node))
    return [expressions.replace(code, site.node, f"[{name}.detach().cpu().numpy() for {name} in {source}]")]
