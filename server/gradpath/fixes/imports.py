"""Spells a library name as a file already does, and imports its package if the file does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.fixes import statements
from gradpath.fixes.code import FUNCTIONS, Code, binds
from gradpath.results import Edit


def spell(code: Code, name: str, at: ast.AST) -> tuple[str, list[Edit]]:
    """How to write a dotted name such as `torch.no_grad` at a node, and the import that this needs."""
    scopes = [each for each in code.ancestors(at) if isinstance(each, (*FUNCTIONS, ast.Module)) and each is not at]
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
    return f"{alias}.{rest}", [_import(code, f"import {package}" + f" as {alias}" * taken, at)]


def _imported(code: Code, scope: ast.AST, at: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that the scope's own block has bound by an import when `at` runs, and what it stands for."""
    runs_later = code.scope(code.statement(at)) is not scope
    for statement in getattr(scope, "body", ()):
        if not runs_later and statement.lineno > code.statement(at).lineno:
            return
        for each in statement.names if isinstance(statement, (ast.Import, ast.ImportFrom)) else ():
            if isinstance(statement, ast.Import):
                package = each.name.partition(".")[0]
                yield (each.asname, each.name) if each.asname else (package, package)
            elif not statement.level:
                yield each.asname or each.name, f"{statement.module}.{each.name}"


def _rebinds(scope: ast.AST, name: str) -> bool:
    if isinstance(scope, FUNCTIONS) and any(getattr(each, "arg", "") == name for each in ast.walk(scope.args)):
        return True
    definitions = (*FUNCTIONS, ast.ClassDef)
    return any(
        each.name == name if isinstance(each, definitions) else name in binds(each)
        for each in getattr(scope, "body", ())
    )


def _import(code: Code, line: str, at: ast.AST) -> Edit:
    body = code.source.tree.body
    start = int(ast.get_docstring(code.source.tree) is not None)
    while isinstance(body[start], ast.ImportFrom) and getattr(body[start], "module", "") == "__future__":
        start += 1
    own = next(each for each in body if code.encloses(each, at))
    imports = [each for each in body[start : body.index(own)] if isinstance(each, (ast.Import, ast.ImportFrom))]
    package = line.split()[1]
    related = [each for each in imports if f" {package}" in code.text(each)]
    anchor = next((each for each in (*related, *imports) if code.stands_alone(each)), body[start])
    return statements.before(code, anchor, [line])
