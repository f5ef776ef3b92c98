"""Fixes that give an operand another dtype or another device."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.refusals import Refusal
from gradpath.autograd.types import DType, TensorType
from gradpath.domain.sites import Site
from gradpath.fixes import operands
from gradpath.fixes.builders.shapes import suffixed
from gradpath.fixes.case import Candidate, Case, is_editable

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
    if culprit.cast is not None and is_editable(culprit.cast) and wanted == "float32":
        yield from _cast_at(case, culprit.cast, wanted)
    if (use := operands.written(case, case.evidence.site, culprit)) is not None:
        yield from _cast_at(case, use, wanted)


def _device_text(case: Case[Fault[Refusal]], on_gpu: TensorType, where: Site) -> str:
    """An expression for the GPU operand's device that means the same at `where`."""
    made = on_gpu.device.made
    if made is not None and isinstance(made.node, ast.Call):
        given = [each.value for each in made.node.keywords if each.arg == "device"] or made.node.args[:1]
        match given:
            case [ast.Name(name)] if _is_shared_name(name, made, where):
                return name
            case [ast.Attribute(ast.Name("self"), name)] if made.frame.receiver is where.frame.receiver is not None:
                return f"self.{name}"
    other = operands.written(case, case.evidence.site, on_gpu)
    is_at_hand = other is not None and other.frame is where.frame and where.span.line == other.span.line
    return f"{other.text}.device" if other and is_at_hand and isinstance(other.node, (ast.Name, ast.Attribute)) else ""


def _is_shared_name(name: str, made: Site, where: Site) -> bool:
    """Whether it is one variable in both places, and already set at the second."""
    is_global = all(each.frame.function is None or name not in each.frame.names for each in (made, where))
    is_later = made.span.line <= where.span.line or where.frame.function is not None
    if is_global:
        return made.frame.module is where.frame.module and name in where.frame.module.names and is_later
    return made.frame is where.frame and made.span.line <= where.span.line


def move(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    site, (*on_cpu, on_gpu) = case.evidence.site, case.evidence.cause.operands
    if not on_cpu:
        if (use := operands.written(case, site, on_gpu)) is not None:
            yield from suffixed(use, ".cpu()", "move")
        return
    made = on_cpu[0].device.made
    is_plain = made is not None and is_editable(made) and case.is_tensor(made.node) and not _becomes_leaf(case, made)
    for place in (made if is_plain else None, operands.written(case, site, on_cpu[0])):
        if place is not None and (device := _device_text(case, on_gpu, place)):
            yield from suffixed(place, f".to({device})", "move")


def _becomes_leaf(case: Case[object], site: Site) -> bool:
    return any(tensor.node.leaf is not None for tensor in case.tensors(site.node))
