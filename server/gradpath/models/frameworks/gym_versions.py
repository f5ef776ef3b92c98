"""Which of Gym's two interfaces a call is written for.

Since Gym 0.26, and in Gymnasium, `step` gives five values and `reset` a pair. Before, they gave four values and the
observation. How a file unpacks them shows which it means.
"""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import NamedTuple

_IS_NEW = {("step", 4): False, ("step", 5): True, ("reset", 2): True}


class _Evidence(NamedTuple):
    by_call: dict[ast.AST, bool | None]
    """None for a call whose result is unpacked in neither way."""
    of_file: bool | None


def is_new(tree: ast.Module, call: ast.AST) -> bool | None:
    """None if the file does not show it."""
    evidence = _evidence(tree)
    return evidence.by_call.get(call, evidence.of_file)


def is_unpacked(tree: ast.Module, call: ast.AST) -> bool:
    """Whether this very call is unpacked in one of the two ways."""
    return _evidence(tree).by_call.get(call) is not None


@lru_cache(maxsize=32)
def _evidence(tree: ast.Module) -> _Evidence:
    by_call: dict[ast.AST, bool | None] = {}
    signs: set[bool | None] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Assign(
                [ast.Tuple(targets) | ast.List(targets)], ast.Call(ast.Attribute(_, "step" | "reset" as name))
            ):
                if not any(isinstance(target, ast.Starred) for target in targets):
                    by_call[node.value] = _IS_NEW.get((name, len(targets)))
            case ast.Subscript(ast.Call(ast.Attribute(_, "reset")), ast.Constant(0)):
                signs.add(True)
            case ast.Import(names) if any(each.name.partition(".")[0] == "gymnasium" for each in names):
                signs.add(True)
    signs = (signs | set(by_call.values())) - {None}
    return _Evidence(by_call, signs.pop() if len(signs) == 1 else None)
