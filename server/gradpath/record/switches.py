"""The weights that a program leaves out of its optimizers by choice: a branch that it does not take would list them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gradpath.autograd.events import NewOptimizer
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.values import Content, Function, Instance, Value
from gradpath.record import holdings
from gradpath.record.recording import Recording

_DISPLAYS = (ast.List, ast.Tuple, ast.Dict, ast.Starred, ast.BinOp, ast.keyword)
_COLLECTS = frozenset({"list", "tuple", "dict", "chain", "filter", "append", "extend", "add_param_group"})
_OWN_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Scope(NamedTuple):
    code: ast.AST
    names: Mapping[str, Content]


def switched_off(recording: Recording) -> LeafSet:
    """Use it through `recording.view`."""
    return LeafSet.of(
        leaf
        for made in recording.events
        if isinstance(made, NewOptimizer)
        for scope in _scopes(recording, made)
        for owner in _listed(recording, scope.code, {site.node for site in made.site.stack()})
        for module in _resolved(owner, scope.names)
        if is_module(module)
        for leaf in recording.parameters_of(module)
        if leaf.node.time < made.time
    )


def _scopes(recording: Recording, made: NewOptimizer) -> Iterator[_Scope]:
    """The code that chose an optimizer's weights: its callers, and the methods that its networks have run."""
    for frame in (site.frame for site in made.site.stack() if site.frame.module.is_user_code):
        yield _Scope(
            frame.function.node if frame.function else frame.source.tree, {**frame.module.names, **frame.names}
        )
    held = LeafSet.of(made.leaves)
    for module in recording.members:
        members = (each for cls in module.cls.mro if cls.node for each in cls.attrs.values())
        ran = [each.node for each in members if type(each) is Function and each.node in recording.history.activations]
        if ran and LeafSet.of(recording.parameters_of(module)) & held:
            yield from (_Scope(method, {first.arg: module}) for method in ran for first in method.args.args[:1])


def _listed(recording: Recording, code: ast.AST, calls: set[ast.AST]) -> Iterator[ast.expr]:
    """Each `x` whose `x.parameters()` a skipped statement or a conditional expression collects, or gives to `calls`."""

    def in_expression(node: ast.AST, is_optional: bool) -> Iterator[ast.expr]:
        match node:
            case ast.Call(ast.Attribute(owner, "parameters")):
                yield from [owner] * is_optional
            case ast.IfExp(_, then, otherwise):
                yield from (each for arm in (then, otherwise) for each in in_expression(arm, True))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _COLLECTS or node in calls:
                yield from (each for part in (*node.args, *node.keywords) for each in in_expression(part, is_optional))
            case _ if isinstance(node, _DISPLAYS):
                yield from (each for part in ast.iter_child_nodes(node) for each in in_expression(part, is_optional))

    for statement in ast.iter_child_nodes(code):
        if isinstance(statement, (ast.Return, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)) and statement.value:
            yield from in_expression(statement.value, statement not in recording.history.executed)
        elif isinstance(statement, ast.stmt) and not isinstance(statement, _OWN_SCOPES):
            yield from _listed(recording, statement, calls)


def _resolved(node: ast.expr, names: Mapping[str, Content]) -> list[Value]:
    """What a name, or a chain of attributes, can be."""
    if isinstance(node, ast.Attribute):
        owners = (each for each in _resolved(node.value, names) if type(each) is Instance)
        return [value for each in owners for value in holdings.alternatives(each.attrs.get(node.attr))]
    return list(holdings.alternatives(names.get(node.id))) if isinstance(node, ast.Name) else []
