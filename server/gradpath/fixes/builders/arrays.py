"""Converts between tensors and NumPy arrays."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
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
from gradpath.fixes.builders.translating import is_in_forward_pass, torch_operations
from gradpath.fixes.case import Candidate, Case, attribute_of, code_at, is_read
from gradpath.fixes.code import Code, called_name, dotted, method_call
from gradpath.fixes.proofs import changes
from gradpath.fixes.proofs.uses import shares_nothing
from gradpath.record import holdings
from gradpath.record.wording import quote
from gradpath.results import Edit

_WITH_VALUE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
_OWNING = frozenset({"array", "copy", "empty", "full", "ones", "zeros", "stack", "concatenate", "rand", "randn"})
_DTYPES = {"float32": "float32", "float64": "float64"}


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
            is_placed = changes.stays_on_cpu(case.recording) or bool(_device_model(case, code_at(site), other))
            proof = partial(changes.wraps_array, site, array, other) if is_placed else None
            yield Candidate(title, edits, "convert", proof)


def _as_tensor(case: Case[object], site: Site, other: ast.expr) -> list[Edit]:
    assert isinstance(site.node, ast.expr)
    code = code_at(site)
    function, added = imports.spell(code, "torch.as_tensor", site.node)
    tensors = case.tensors(other)
    wanted = {tensor.dtype for tensor in tensors}
    model = _device_model(case, code, other)
    options = []
    # NumPy's default is 64 bits, which would spread through the loss and clash with 32-bit weights.
    if case.dtypes(site.node) != wanted or None in wanted:
        if model and any(tensor.node.attached for tensor in tensors) and not changes.stays_on_cpu(case.recording):
            options.append(f"dtype={model}.dtype")
        elif len(wanted) == 1 and (name := _DTYPES.get(next(iter(wanted)) or "")):
            options.append(f"dtype={imports.spell(code, f'torch.{name}', site.node)[0]}")
        elif model and any(tensor.node.attached for tensor in tensors):
            options.append(f"dtype={model}.dtype")
    if model and not changes.stays_on_cpu(case.recording):
        options.append(f"device={model}.device")
    added += imports.spell(code, "torch.float32", site.node)[1] if options else []
    text = code.text(site.node)
    if _needs_own_memory(case, site):
        text = f"{expressions.operand(text)}.copy()"
    return [*added, expressions.replace(code, site.node, f"{function}({', '.join((text, *options))})")]


def _needs_own_memory(case: Case[object], site: Site) -> bool:
    """A tensor cannot have negative strides, and a backward would not notice that NumPy wrote to what it saved."""
    if case.kinds(site.node) != {NumpyArray} or isinstance(site.node, (ast.BinOp, ast.UnaryOp)):
        return False
    arrays = [each for each in case.values(site.node) if isinstance(each, NumpyArray)]
    if not all(called_name(each.site.node) in _OWNING or _is_arithmetic(each) for each in arrays):
        return True
    parent = code_at(site).parent(site.node)
    is_sum = isinstance(parent, (ast.BinOp, ast.AugAssign)) and isinstance(parent.op, (ast.Add, ast.Sub))
    return not is_sum and not changes.is_untouched(case.recording, arrays)


def _is_arithmetic(array: NumpyArray) -> bool:
    return isinstance(array.site.node, (ast.BinOp, ast.UnaryOp))


def _device_model(case: Case[object], code: Code, operand: ast.expr) -> str:
    """An expression that can be evaluated again, and is certainly on the device of `operand`."""
    if _is_repeatable(operand):
        return code.text(operand) if case.is_tensor(operand) else ""
    call = method_call(operand)
    parts: list[ast.expr] = []
    if isinstance(operand, ast.BinOp):
        # A tensor of one number may stay on the CPU beside an operand that is not there.
        sides = (operand.left, operand.right)
        tensors = [side for side in sides if case.tensors(side)]
        parts = [side for side in tensors if len(tensors) == 1 or all(t.shape != () for t in case.tensors(side))]
    elif isinstance(operand, ast.UnaryOp):
        parts = [operand.operand]
    elif isinstance(operand, ast.Subscript):
        parts = [operand.value]
    elif call and case.is_tensor(call[0]) and call[1] not in ("to", "cpu", "cuda", "type", "type_as"):
        parts = [call[0]]
    return next(filter(None, (_device_model(case, code, part) for part in parts)), "")


def _is_repeatable(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return _is_repeatable(node.value) and not any(isinstance(each, ast.Call) for each in ast.walk(node.slice))
    return bool(dotted(node))


def detach_for_numpy(case: Case[Fault[NumpyUse]]) -> Iterator[Candidate]:
    node, site = case.evidence.node, case.evidence.site.user()
    code = code_at(site)
    if isinstance(case.evidence.cause, MeetsArray) or code.parent(site.node) is None:
        return
    if is_in_forward_pass(case):
        # Detaching would stop the layers behind the value from learning.
        yield from torch_operations(case)
        return
    call = method_call(site.node)
    given = [inner for each in _given(code, site.node) for inner in _elements(each)]
    if call and call[1] == "numpy":
        yield _detached_array(case, site, call[0])
        return
    direct = [Site(each, site.frame) for each in given if case.is_tensor(each) and _is_attached(case, each)]
    if direct:
        operands = [each.node for each in direct]
        may_share = not isinstance(site.node, ast.Subscript) and not shares_nothing(site.node)
        copied = [e for e in operands if may_share and changes.sharing(case.recording, site.node, e).needs_copy]
        last = ".numpy()" * changes.needs_array(case.recording, site.node)
        suffixes = [(each, _off_graph(case) + ".clone()" * (each.node in copied) + last) for each in direct]
        title = f"Detach {quote(direct[0])} before NumPy reads it"
        proof = partial(changes.converts, site, operands, may_share)
        yield Candidate(title, lambda: [edit for pair in suffixes for edit in cuts.detach(*pair)], "detach", proof)
        # If the helper's other callers give it arrays, this caller must do so too.
        outside = [point for point in cuts.places(case, node) if point.site.frame is not site.frame]
        yield from _passed_as_arrays(case, outside, "detach")
        return
    found = cuts.places(case, node)
    for stage, occurrence in found:
        if stage is Stage.STORED and node.leaf is None:
            number = cuts.is_number(case, occurrence)
            title = f"Store {quote(occurrence.site)} " + ("as a number, with `.item()`" if number else "detached")
            # That no loss will use the stored values is an absence, unless they are losses that have been used.
            spent = any(node in each.roots and not each.retains for each in case.events(Backward))
            edits = partial(cuts.detach, occurrence.site, ".item()" if number else ".detach()")
            is_evident = spent and number
            yield Candidate(
                title, edits, "store", partial(changes.stores_number, occurrence.site.node) if is_evident else None
            )
    for each in given:
        if case.kinds(each) == {List} and all(map(_holds_tensors, case.values(each))):
            place = Site(each, site.frame)
            title = f"Detach each tensor in {quote(place)} for NumPy"
            yield Candidate(title, partial(_each_as_array, place), "detach", partial(changes.converts_each, site, each))
    # A helper that is also given arrays, or a list that is extended by a tensor's rows, takes the cut further up.
    whole = [edge.node for edge in node.inputs if edge.flows] if node.op == "__getitem__" else []
    yield from _passed_as_arrays(
        case, [*found, *(point for each in whole for point in cuts.places(case, each))], "pass"
    )


def _passed_as_arrays(case: Case[object], points: list[cuts.CutPoint], approach: str) -> Iterator[Candidate]:
    for site in (point.site for point in points):
        parent = code_at(site).parent(site.node)
        if isinstance(parent, ast.Call) and site.node in parent.args:
            yield Candidate(f"Pass {quote(site)} as a NumPy array", partial(_as_arrays, case, [site]), approach)


def _off_graph(case: Case[object]) -> str:
    return ".detach()" if changes.stays_on_cpu(case.recording) else ".detach().cpu()"


def _detached_array(case: Case[object], site: Site, operand: ast.expr) -> Candidate:
    """`operand.numpy()`, with `.cpu()` if the tensor may be elsewhere, and with a copy if the sharing would show."""
    code, receiver = code_at(site), operand
    while (inner := method_call(receiver)) and inner[1] == "cpu":
        receiver = inner[0]
    place = Site(receiver, site.frame)
    suffix = _off_graph(case) if receiver is operand else ".detach()"
    is_copied = attribute_of(site) == "copy"
    copies = not is_copied and changes.sharing(case.recording, site.node, operand).needs_copy

    def edits() -> list[Edit]:
        whole = code.source.span(site.node)
        end = replace(whole, line=whole.end_line, column=whole.end_column)
        return cuts.detach(place, suffix) + [Edit(end, ".copy()")] * (copies and not _is_written_through(site))

    title = f"Detach {quote(place)} before converting it" + ", and copy the array" * copies
    return Candidate(title, edits, "detach", partial(changes.converts, site, [operand], not is_copied))


def _is_written_through(site: Site) -> bool:
    """An array that is written and never named is there to change its tensor."""
    code = code_at(site)
    statement = code.statement(site.node)
    parent = code.parent(site.node)
    is_target = isinstance(parent, ast.Subscript) and not is_read(parent)
    return is_target or (
        isinstance(statement, ast.Expr)
        and statement.value is code.parent(parent or site.node)
        and bool(attribute_of(site))
    )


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
    return [edit for site in sites for edit in cuts.detach(site, f"{_off_graph(case)}.numpy()")]


def _each_as_array(site: Site) -> list[Edit]:
    code = code_at(site)
    name = code.fresh_name("tensor")
    source = expressions.operand(code.text(site.node))
    return [expressions.replace(code, site.node, f"[{name}.detach().cpu().numpy() for {name} in {source}]")]
