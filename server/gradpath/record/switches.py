"""The weights that a program leaves out of its optimizers by choice: a branch that it does not take would list them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from gradpath.autograd.events import NewOptimizer
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.values import Content, Function, Instance, Value
from gradpath.record import holdings
from gradpath.record.recording import Recording

_Simple: TypeAlias = ast.Return | ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr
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

    for statement in _feeding(code, calls):
        yield from in_expression(statement.value or statement, statement not in recording.history.executed)


def _statements(code: ast.AST) -> Iterator[_Simple]:
    for statement in ast.iter_child_nodes(code):
        if isinstance(statement, _Simple):
            yield statement
        elif isinstance(statement, ast.stmt) and not isinstance(statement, _OWN_SCOPES):
            yield from _statements(statement)


def _feeding(code: ast.AST, calls: set[ast.AST]) -> Iterator[_Simple]:
    """The backward slice of `calls` and of what the code returns, by the variables that its statements change."""
    wanted: set[str] = set()
    for statement in reversed(list(_statements(code))):
        nodes = list(ast.walk(statement))
        changed = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(receiver, method))):
                changed.append(receiver)
                is_sink = method == "add_param_group"
            case _:
                is_sink = isinstance(statement, ast.Return)
        is_sink = is_sink or not calls.isdisjoint(nodes)
        if is_sink or not wanted.isdisjoint(map(ast.unparse, changed)):
            wanted.update(ast.unparse(node) for node in nodes if isinstance(node, (ast.Name, ast.Attribute)))
            yield statement


def _resolved(node: ast.expr, names: Mapping[str, Content]) -> list[Value]:
    """What a name, or a chain of attributes, can be."""
    if isinstance(node, ast.Attribute):
        owners = (each for each in _resolved(node.value, names) if type(each) is Instance)
        return [value for each in owners for value in holdings.alternatives(each.attrs.get(node.attr))]
    return list(holdings.alternatives(names.get(node.id))) if isinstance(node, ast.Name) else []
