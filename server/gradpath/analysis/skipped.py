"""The calls that a script has on branches that it never takes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gradpath.interpreter.machine import Machine
from gradpath.syntax import Source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "cases")


@dataclass(frozen=True)
class Skipped:
    names: frozenset[str] = frozenset()
    """The last name of each callee."""
    entered: frozenset[tuple[Path, str, str]] = frozenset()
    """The file, top-level definition and name of each function and method that did run."""

    def callee_in(self, source: Source, definition: str) -> str:
        """The function, or a method of the class, that only skipped calls lead to. Empty if there is none."""
        entered = {name for path, owner, name in self.entered if (path, owner) == (source.path, definition)}
        # A class that the script never builds only shares a method's name with the skipped call.
        names = (
            each.name for owner, each in _functions(source) if owner == definition and (entered or each.name == owner)
        )
        return next((name for name in names if name in self.names and name not in entered), "")


def skipped_by(vm: Machine) -> Skipped:
    sources = [each.source for each in vm.modules.values() if each.is_user_code and each.source is not None]
    statements = (each for source in sources for each in _never_run(vm, source.tree))
    callees = (node.func for each in statements for node in ast.walk(each) if isinstance(node, ast.Call))
    return Skipped(
        frozenset(getattr(each, "attr", None) or getattr(each, "id", "") for each in callees),
        frozenset(
            (source.path, owner, each.name)
            for source in sources
            for owner, each in _functions(source)
            if each in vm.activations
        ),
    )


def _functions(source: Source) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    """The top-level functions, and the methods of the top-level classes, each after its definition's name."""
    for definition in source.tree.body:
        if isinstance(definition, _FUNCTIONS):
            yield definition.name, definition
        elif isinstance(definition, ast.ClassDef):
            yield from ((definition.name, each) for each in definition.body if isinstance(each, _FUNCTIONS))


def _never_run(vm: Machine, node: ast.AST) -> Iterator[ast.AST]:
    """The statements that did not run, in the modules and functions that did."""
    for block in _BLOCKS:
        for each in getattr(node, block, ()):
            if isinstance(each, ast.stmt) and each not in vm.executed:
                yield each
            elif not isinstance(each, _FUNCTIONS) or each in vm.activations:
                yield from _never_run(vm, each)
