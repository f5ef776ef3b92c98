"""How the project's own text calls the methods of a class that we have to drive ourselves."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradpath.workspace import Workspace

_SWITCHES_OFF = re.compile(r"\bno_grad\b|\binference_mode\b(?!\(False)|\bset_grad_enabled\(False")
_METHOD = re.compile(r"^[ \t]+def (\w+)\(", re.MULTILINE)
_CALLED_BACKWARDS = re.compile(r"\((\w+)\b(?! fed\b)")
"""A name before a bracket and after no `def`, in reversed text. To start with a literal makes it ten times as fast."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MAX_CALLERS_UP = 3
_MAX_FILES_FOR_ORDER = 6


@dataclass(frozen=True, order=True)
class Usage:
    """What the call sites allow. Calls are matched by name, so a namesake can only allow more."""

    without_grad: tuple[str, ...] = ()
    """The methods that are called, and only with gradients off."""
    order: tuple[str, ...] = ()
    """The methods that one function calls on one object, in the order of its text."""


class _Call(NamedTuple):
    name: str
    receiver: str
    scope: str
    """The function that it is in. Empty at the top level."""
    contexts: tuple[ast.expr, ...]
    """The decorators of that function, and the context managers around the call."""


def _calls_in(node: ast.AST, scope: str = "", contexts: tuple[ast.expr, ...] = ()) -> Iterator[_Call]:
    if isinstance(node, _FUNCTIONS):
        scope, contexts = node.name, tuple(node.decorator_list)
    elif isinstance(node, ast.With):
        contexts += tuple(item.context_expr for item in node.items)
    for child in ast.iter_child_nodes(node):
        yield from _calls_in(child, scope, contexts)
    match node:
        case ast.Call(ast.Attribute(ast.Name(receiver) | ast.Attribute(_, receiver), name)):
            yield _Call(name, receiver, scope, contexts)
        case ast.Call(ast.Attribute(_, name) | ast.Name(name)):
            yield _Call(name, "", scope, contexts)


class CallSites:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._calls: dict[Path, list[_Call]] = {}
        self._wrappers: dict[str, bool] = {}
        """By name: whether a context manager or a decorator of the project's own switches gradients off."""

    def usage(self, path: Path, definition: str) -> Usage:
        """A class may inherit from those that its file imports."""
        workspace = self._workspace
        classes = (each for each in workspace.source(path).tree.body if isinstance(each, ast.ClassDef))
        cls = next((each for each in classes if each.name == definition), None)
        if cls is None:
            return Usage()
        near = [path, *workspace.imports(path)] if cls.bases else [path]
        names = {name for each in near for name in _METHOD.findall(workspace.text(each)) if not name.startswith("_")}
        without_grad = (name for name in sorted(names) if self._is_without_grad(name, _MAX_CALLERS_UP))
        return Usage(tuple(without_grad), self._order(path, definition, names))

    @cached_property
    def _texts(self) -> dict[Path, str]:
        return {path: self._workspace.text(path) for path in self._workspace.project_files()}

    def _in(self, path: Path) -> list[_Call]:
        if path not in self._calls:
            self._calls[path] = list(_calls_in(self._workspace.source(path).tree))
        return self._calls[path]

    @cached_property
    def _files_calling(self) -> dict[str, list[Path]]:
        """By the name that is called."""
        found: dict[str, list[Path]] = defaultdict(list)
        for path, text in self._texts.items():
            for backwards in set(_CALLED_BACKWARDS.findall(text[::-1])):
                found[backwards[::-1]].append(path)
        return found

    def _switches_off(self, context: ast.expr) -> bool:
        callee = context.func if isinstance(context, ast.Call) else context
        name = getattr(callee, "attr", None) or getattr(callee, "id", "")
        if name not in self._wrappers:
            self._wrappers[name] = bool(name) and any(map(_SWITCHES_OFF.search, self._definitions(name)))
        return self._wrappers[name] or bool(_SWITCHES_OFF.search(ast.unparse(context)))

    def _definitions(self, name: str) -> Iterator[str]:
        """The text of the project's functions and classes of a name, and of the assignments to it."""
        start = re.compile(
            rf"^([ \t]*)(?:(?:def|class) {name}\b|(?:self\.)?{name} ?=).*(?:\n(?:\1[ \t].*)?)*", re.MULTILINE
        )
        return (found[0] for text in self._texts.values() if name in text for found in start.finditer(text))

    def _is_without_grad(self, name: str, depth: int) -> bool:
        is_called = False
        for path in self._files_calling[name]:
            for call in (each for each in self._in(path) if each.name == name and each.scope != name):
                has_grad = not any(map(self._switches_off, call.contexts))
                if has_grad and not (call.scope and depth and self._is_without_grad(call.scope, depth - 1)):
                    return False
                is_called = True
        return is_called

    def _order(self, path: Path, definition: str, names: set[str]) -> tuple[str, ...]:
        """From the function that builds or names the class, and calls the most of its methods."""
        users = [each for each in (path, *self._workspace.importers(path)) if definition in self._workspace.text(each)]
        sequences: dict[tuple[Path, str, str], dict[str, None]] = {}
        for user in users[:_MAX_FILES_FOR_ORDER]:
            for call in self._in(user):
                if call.name in names and call.receiver not in ("", "self"):
                    sequences.setdefault((user, call.scope, call.receiver), {})[call.name] = None
        return max(map(tuple, sequences.values()), key=len) if sequences else ()
