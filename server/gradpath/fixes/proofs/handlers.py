"""Whether a program may catch an error that PyTorch or NumPy raises, and so go another way once it is mended."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable

from gradpath.domain.sites import Site
from gradpath.domain.values import Unknown
from gradpath.fixes.case import code_at
from gradpath.fixes.code import FUNCTIONS, Code, dotted, leaves_block
from gradpath.fixes.imports import meaning
from gradpath.record.recording import Recording

_TRIES: tuple[type[ast.Try], ...] = (ast.Try, getattr(ast, "TryStar", ast.Try))
_RAISED = (RuntimeError, TypeError, ValueError)
_LETTING_THROUGH = ("torch.", "tqdm.", "warnings.", "numpy.", "tempfile.", "contextlib.nullcontext")
"""Context managers that swallow nothing. Any other may."""


def may_be_caught(recording: Recording, sites: Iterable[Site]) -> bool:
    callers = {each.node: each for site in sites for each in site.stack()}
    return any(_is_shielded(recording, each) for each in callers.values())


def _is_shielded(recording: Recording, site: Site) -> bool:
    """Whether something in the site's own function stands between an error there and the caller."""
    code, inner = code_at(site), site.node
    for outer in code.ancestors(site.node):
        if isinstance(outer, FUNCTIONS) and outer is not site.node:
            # A decorator that we cannot see may retry, or fall back on something else.
            return any(Unknown in recording.history.kinds.get(each, ()) for each in outer.decorator_list)
        if _catches(code, outer, inner):
            return True
        inner = outer
    return False


def _catches(code: Code, statement: ast.AST, part: ast.AST) -> bool:
    if isinstance(statement, (ast.With, ast.AsyncWith)):
        return part in statement.body and not all(_lets_through(code, each.context_expr) for each in statement.items)
    if isinstance(statement, _TRIES):
        is_handled = part in statement.body and any(map(_swallows, statement.handlers))
        return is_handled or any(map(leaves_block, statement.finalbody))
    return False


def _lets_through(code: Code, manager: ast.expr) -> bool:
    name = dotted(manager.func if isinstance(manager, ast.Call) else manager)
    return name == "open" or meaning(code, name, manager).startswith(_LETTING_THROUGH)


def _swallows(clause: ast.ExceptHandler) -> bool:
    last = clause.body[-1]
    if isinstance(last, ast.Raise) and last.exc is None and not any(map(leaves_block, clause.body)):
        return False
    named = clause.type.elts if isinstance(clause.type, ast.Tuple) else [clause.type]
    kinds = [getattr(builtins, dotted(each), None) for each in named]
    return any(not isinstance(kind, type) or any(issubclass(each, kind) for each in _RAISED) for kind in kinds)
