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
_BACKWARDS = frozenset({"backward", "manual_backward", "grad"})


@dataclass(frozen=True)
class Skipped:
    names: frozenset[str] = frozenset()
    """The last name of each callee, and of what a call is given, also in the functions behind those calls."""
    entered: frozenset[tuple[Path, str, str]] = frozenset()
    """The file, top-level definition and name of each function and method that did run."""
    partly_run: frozenset[tuple[Path, str]] = frozenset()
    """The top-level definitions with an untaken branch that differentiates, or leads to code that never ran."""

    def doubt(self, source: Source, definition: str, script: str) -> str:
        """What we assume, and the script does not show, when we call a definition ourselves. It may be nothing."""
        entered = {name for path, owner, name in self.entered if (path, owner) == (source.path, definition)}
        for owner, each in _functions(source):
            # A class that the script never builds only shares a method's name with the skipped call.
            if owner == definition and (entered or each.name == owner) and each.name in self.names - entered:
                return f"`{each.name}` is called, which {script} does only on a branch that it never takes"
        if (source.path, definition) in self.partly_run:
            return f"`{definition}` is used in another way than in {script}, which never takes one of its branches"
        return ""


def skipped_by(vm: Machine) -> Skipped:
    sources = [each.source for each in vm.imports.modules.values() if each.is_user_code and each.source is not None]
    functions = [(source.path, owner, each) for source in sources for owner, each in _functions(source)]
    callees: dict[tuple[Path, str], set[str]] = {}
    for source in sources:
        for owner, statement in ((getattr(each, "name", ""), each) for each in source.tree.body):
            callees.setdefault((source.path, owner), set()).update(_callees(vm, statement))
    unseen = _BACKWARDS.union(each.name for _, _, each in functions if each not in vm.history.activations)
    names = set().union(*callees.values())
    waiting = [each for _, _, each in functions if each not in vm.history.activations]
    while behind := [each for each in waiting if each.name in names]:
        waiting = [each for each in waiting if each.name not in names]
        names.update(name for each in behind for statement in each.body for name in _callees(vm, statement))
    return Skipped(
        frozenset(names),
        frozenset((path, owner, each.name) for path, owner, each in functions if each in vm.history.activations),
        frozenset(place for place, names in callees.items() if names & unseen),
    )


def _functions(source: Source) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    """The top-level functions, and the methods of the top-level classes, each after its definition's name."""
    for definition in source.tree.body:
        if isinstance(definition, _FUNCTIONS):
            yield definition.name, definition
        elif isinstance(definition, ast.ClassDef):
            yield from ((definition.name, each) for each in definition.body if isinstance(each, _FUNCTIONS))


def _callees(vm: Machine, node: ast.AST) -> Iterator[str]:
    """The last names of the calls that did not run, in the modules and functions that did."""
    if isinstance(node, ast.stmt) and node not in vm.history.executed:
        calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
        given = (each for call in calls for each in (*call.args, *(keyword.value for keyword in call.keywords)))
        called = (*(call.func for call in calls), *(each for each in given if getattr(each, "attr", "") != "grad"))
        yield from (getattr(each, "attr", None) or getattr(each, "id", "") for each in called)
    elif not isinstance(node, _FUNCTIONS) or node in vm.history.activations:
        for block in _BLOCKS:
            for each in getattr(node, block, ()):
                yield from _callees(vm, each)
