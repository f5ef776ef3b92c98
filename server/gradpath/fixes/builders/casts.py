"""Fixes that give an operand another dtype or another device."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeGuard

from gradpath.autograd.faults import Fault
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray, is_module
from gradpath.autograd.refusals import Refusal
from gradpath.autograd.types import DType, TensorType
from gradpath.domain.sites import Site
from gradpath.fixes import operands
from gradpath.fixes.builders.shapes import suffixed
from gradpath.fixes.case import Candidate, Case, code_at, is_editable
from gradpath.fixes.code import method_call
from gradpath.record.devices import left_behind
from gradpath.results import Edit

_METHODS: dict[DType | None, str] = {
    "float32": ".float()",
    "float64": ".double()",
    "int64": ".long()",
    "bool": ".bool()",
}


def _cast_at(case: Case[object], site: Site, wanted: DType | None) -> Iterator[Candidate]:
    kinds = case.kinds(site.node)
    if kinds == {Tensor} and wanted in _METHODS:
        yield from suffixed(site, _METHODS[wanted], "cast")
    elif kinds == {NumpyArray} and wanted:
        yield from suffixed(site, f'.astype("{wanted}")', "cast")


def cast(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    """Widening loses nothing, so it can be done where the dtype arose. So can undoing NumPy's 64 bits."""
    culprit, wanted = case.evidence.cause.operands[0], case.evidence.cause.wanted
    # Frames are kept as bytes to save memory, so they are cast once they are a tensor.
    origin = culprit.device.made if culprit.dtype == "uint8" else culprit.cast
    if origin is not None and is_editable(origin) and wanted == "float32":
        yield from _cast_at(case, origin, wanted)
    if (use := operands.written(case, case.evidence.site, culprit)) is not None:
        yield from _cast_at(case, use, wanted)


def _device_text(case: Case[object], site: Site, on_gpu: TensorType, where: Site) -> str:
    """An expression for the GPU operand's device that means the same at `where`."""
    made = on_gpu.device.made
    if made is not None and isinstance(made.node, ast.Call):
        given = [each.value for each in made.node.keywords if each.arg == "device"] or made.node.args[:1]
        match given:
            case [ast.Name(name)] if _is_shared_name(name, made, where):
                return name
            case [ast.Attribute(ast.Name("self"), name)] if made.frame.receiver is where.frame.receiver is not None:
                return f"self.{name}"
    is_at_hand = site.user().frame is where.frame and where.span.line == site.user().span.line
    for node in ast.walk(site.user().node) if is_at_hand else ():
        places = {tensor.device.key for tensor in case.tensors(node)}
        if isinstance(node, (ast.Name, ast.Attribute)) and places == {on_gpu.device.key}:
            return f"{Site(node, where.frame).text}.device"
    return ""


def _is_shared_name(name: str, made: Site, where: Site) -> bool:
    """Whether it is one variable in both places, and already set at the second."""
    is_global = all(each.frame.function is None or name not in each.frame.names for each in (made, where))
    if is_global and where.frame.function is not None:
        return made.frame.module is where.frame.module and name in where.frame.module.names
    scope = where.frame.function.node if where.frame.function else where.frame.source.tree
    bindings = [each.lineno for each in ast.walk(scope) if _binds(each, name)]
    is_same = made.frame.module is where.frame.module if is_global else made.frame is where.frame
    return is_same and bool(bindings) and min(bindings) < where.span.line


def _binds(node: ast.AST, name: str) -> TypeGuard[ast.Name | ast.arg | ast.alias]:
    match node:
        case ast.Name(bound, ast.Store()) | ast.arg(bound) | ast.alias(bound, None) | ast.alias(_, bound):
            return bound == name
    return False


def _moves(case: Case[object], fault: Fault[Refusal]) -> Iterator[Candidate]:
    site, (*on_cpu, on_gpu) = fault.site, fault.cause.operands
    if not on_cpu:
        if (use := operands.written(case, site, on_gpu)) is not None:
            yield from suffixed(use, ".cpu()", "move")
        return
    made = left_behind(case.recording, fault)
    for place in (made if made and _can_move(case, made) else None, operands.written(case, site, on_cpu[0])):
        if place is not None and (device := _device_text(case, site, on_gpu, place)):
            yield from suffixed(_with_casts(place), f".to({device})", "move")


def _with_casts(site: Site) -> Site:
    """A tensor is moved once it is cast, since not every device has 64-bit numbers."""
    code = code_at(site)
    call = code.parent(code.parent(site.node) or site.node)
    is_cast = any(method_call(call) == (site.node, each.strip(".()")) for each in _METHODS.values())
    return _with_casts(Site(call, site.frame)) if call and is_cast else site


def move(case: Case[Sequence[Fault[Refusal]]]) -> Iterator[Candidate]:
    """Moves the operands of all the faults: each where it is made, or else each where it is used."""
    options = [list(_moves(case, fault)) for fault in case.evidence]
    for chosen in ([each[end] for each in options] for end in (0, -1) if all(options)):
        more = f", and move {len(chosen) - 1} more" * (len(chosen) > 1)
        yield Candidate(chosen[0].title + more, partial(_all_edits, chosen), "move")


def _all_edits(candidates: Sequence[Candidate]) -> list[Edit]:
    return [edit for each in candidates for edit in each.edits()]


def _can_move(case: Case[object], site: Site) -> bool:
    """A module moves in place. A leaf that is moved is a leaf no more."""
    if is_editable(site) and any(map(is_module, case.values(site.node))):
        return True
    return (
        is_editable(site) and case.is_tensor(site.node) and not any(each.node.leaf for each in case.tensors(site.node))
    )
