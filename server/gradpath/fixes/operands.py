"""Finds the expressions behind the operands of an operation, of which a run keeps only the types."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.types import TensorType
from gradpath.domain.sites import Site
from gradpath.fixes.case import Case, is_editable

_MAX_CALLERS = 3


def _children(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right):
            found = [left, right]
        case ast.AugAssign(_, _, value) | ast.UnaryOp(_, value):
            found = [value]
        case ast.Compare(left, _, others):
            found = [left, *others]
        case ast.Subscript(value, key):
            found = [value, key]
        case ast.Call(function, arguments, keywords):
            receiver = [function.value] if isinstance(function, ast.Attribute) else []
            found = [*receiver, *arguments, *(keyword.value for keyword in keywords)]
        case _:
            found = []
    return [each for child in found for each in (child.elts if isinstance(child, (ast.List, ast.Tuple)) else [child])]


def _had_type(case: Case[object], expression: ast.expr, operand: TensorType) -> bool:
    def key(each: TensorType) -> object:
        return each.computed and each.computed.node, each.axes and len(each.axes), each.dtype, each.device.key

    values = case.values(expression)
    return any(isinstance(value, (Tensor, NumpyArray)) and key(value.type) == key(operand) for value in values)


def written(case: Case[object], site: Site, operand: TensorType) -> Site | None:
    """The operand as the operation at `site`, or a call that leads to it, is given it."""
    callers = [each for each in site.stack() if is_editable(each)][:_MAX_CALLERS]
    found = (
        Site(child, each.frame) for each in callers for child in _children(each.node) if _had_type(case, child, operand)
    )
    return next(found, None)


def sources(case: Case[object], site: Site, operand: TensorType) -> Iterator[Site]:
    """Where an operand can be changed: at the one assignment of its variable, and where it is used."""
    use = written(case, site, operand)
    if use is None:
        return
    if isinstance(use.node, ast.Name):
        scope = use.frame.function.node if use.frame.function else use.frame.source.tree
        values = [
            statement.value
            for statement in ast.walk(scope)
            if isinstance(statement, ast.Assign)
            and [isinstance(target, ast.Name) and target.id for target in statement.targets] == [use.node.id]
            and _had_type(case, statement.value, operand)
        ]
        if len(values) == 1:
            yield Site(values[0], use.frame)
    yield use
