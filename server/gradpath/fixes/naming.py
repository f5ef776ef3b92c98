"""How code at one place can refer to a value of the run."""

from __future__ import annotations

import ast
from collections.abc import Callable

from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance, Value
from gradpath.fixes.case import Case, activation, code_at
from gradpath.fixes.code import COMPREHENSIONS, dotted
from gradpath.record import holdings

_MAX_DEPTH = 2


def names_at(case: Case[object], site: Site, wanted: Callable[[Value], bool]) -> dict[str, Value]:
    """The dotted names that have such a value in the call that `site` is in: those in its text, then attributes."""
    code = code_at(site)
    scope = code.scope(code.statement(site.node))
    seen: dict[str, list[Value]] = {}
    for where, value in case.sites():
        name = where.node.arg if isinstance(where.node, ast.arg) else dotted(where.node)
        if name and activation(where.frame) is activation(site.frame) and code.parent(where.node) is not None:
            around = code.ancestors(where.node)
            if code.scope(where.node) is scope and not any(_binds_locally(each, name) for each in around):
                seen.setdefault(name, []).append(value)
    found = {name: values[-1] for name, values in seen.items() if wanted(values[-1])}
    owners = {name: values[0] for name, values in seen.items() if all(value is values[0] for value in values)}
    for _ in range(_MAX_DEPTH):
        owners = {
            f"{name}.{attribute}": held[0]
            for name, owner in owners.items()
            # A stub's attributes need not be those of the real library.
            if type(owner) is Instance and (owner.cls.frame is None or owner.cls.frame.module.is_user_code)
            for attribute, content in owner.attrs.items()
            if isinstance(attribute, str) and attribute.isidentifier() and "__" not in attribute
            if len(held := list(holdings.alternatives(content))) == 1
        }
        found |= {name: value for name, value in owners.items() if name not in found and wanted(value)}
    return found


def name_at(case: Case[object], site: Site, value: Value) -> str:
    """The shortest name for an object at `site`, or nothing. A name that the file defines globally counts too."""
    names = list(names_at(case, site, lambda other: other is value))
    code = code_at(site)
    local = {
        each.arg if isinstance(each, (ast.arg, ast.keyword)) else _stored_name(each)
        for each in ast.walk(code.scope(site.node))
    }
    names += [name for name, other in site.frame.module.names.items() if other is value and name not in local]
    return min(names, key=lambda name: name.count("."), default="")


def weights_at(case: Case[object], site: Site, leaves: LeafSet) -> list[str]:
    """List items, such as `*actor.parameters()`, that give some weights at `site`. Empty if one has no name."""
    items = []
    for network in case.recording.networks.among(leaves):
        name = name_at(case, site, network.module or network.leaves[0].tensor)
        if not name:
            return []
        items.append(f"*{name}.parameters()" if network.module else name)
    return items


def _stored_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else ""


def _binds_locally(node: ast.AST, name: str) -> bool:
    if isinstance(node, COMPREHENSIONS):
        targets = (each for loop in node.generators for each in ast.walk(loop.target))
        return any(_stored_name(each) == name.partition(".")[0] for each in targets)
    return isinstance(node, ast.Lambda)
