"""Spells a library name as a file already does, and imports its package if the file does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.fixes import statements
from gradpath.fixes.code import FUNCTIONS, Code, binds
from gradpath.results import Edit
from gradpath.syntax.nodes import DEFINITIONS

_Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Module


def spell(code: Code, name: str, at: ast.AST) -> tuple[str, list[Edit]]:
    """How to write a dotted name such as `torch.no_grad` at a node, and the import that this needs."""
    scopes = [each for each in code.ancestors(at) if isinstance(each, _Scope) and each is not at]
    known = [
        (len(target), alias + name[len(target) :])
        for depth, scope in enumerate(scopes)
        for alias, target in _imported(code, scope, at)
        if f"{name}.".startswith(f"{target}.") and not any(_rebinds(each, alias) for each in scopes[: depth + 1])
    ]
    if known:
        return max(known)[1], []
    package, _, rest = name.partition(".")
    taken = any(_rebinds(scope, package) or package in dict(_imported(code, scope, at)) for scope in scopes)
    alias = code.fresh_name(f"{package}_module") if taken else package
    return f"{alias}.{rest}", [_import(code, package, alias, at)]


def meaning(code: Code, name: str, at: ast.AST) -> str:
    """The full name behind a dotted name that starts with something imported. Otherwise empty."""
    head, dot, rest = name.partition(".")
    scopes = [each for each in code.ancestors(at) if isinstance(each, _Scope) and each is not at]
    return next(
        (target + dot + rest for each in scopes for alias, target in _imported(code, each, at) if alias == head), ""
    )


def _imported(code: Code, scope: _Scope, at: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that the scope's own block has bound by an import when `at` runs, and what it stands for."""
    runs_later = code.scope(code.statement(at)) is not scope
    for statement in scope.body:
        if not runs_later and statement.lineno > code.statement(at).lineno:
            return
        if isinstance(statement, ast.Import):
            for each in statement.names:
                package = each.name.partition(".")[0]
                yield (each.asname, each.name) if each.asname else (package, package)
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            yield from ((each.asname or each.name, f"{statement.module}.{each.name}") for each in statement.names)


def _rebinds(scope: _Scope, name: str) -> bool:
    is_parameter = isinstance(scope, FUNCTIONS) and any(
        isinstance(each, ast.arg) and each.arg == name for each in ast.walk(scope.args)
    )
    return is_parameter or any(
        each.name == name if isinstance(each, DEFINITIONS) else name in binds(each) for each in scope.body
    )


def _import(code: Code, package: str, alias: str, at: ast.AST) -> Edit:
    """It goes before the other imports of its package, or else before the first import that may be preceded."""
    tree = code.source.tree
    own = next(index for index, each in enumerate(tree.body) if code.encloses(each, at))
    start = int(ast.get_docstring(tree) is not None)
    above = [
        each
        for each in tree.body[start : own + 1]
        if not (isinstance(each, ast.ImportFrom) and each.module == "__future__")
    ]
    imports = [each for each in above if isinstance(each, (ast.Import, ast.ImportFrom))]
    related = [each for each in imports if f" {package}" in code.text(each)]
    anchor = next((each for each in (*related, *imports) if code.stands_alone(each)), above[0])
    return statements.before(
        code, anchor, [f"import {package}" if alias == package else f"import {package} as {alias}"]
    )
