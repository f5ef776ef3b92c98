"""What a file contains, as far as choosing entry points needs to know."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from weakref import WeakKeyDictionary

from gradpath.results import Span
from gradpath.syntax import Source

BACKWARD = re.compile(r"d(?:(?<=backward)|(?<=\bgrad))\s*\(")
"""`backward(` or `grad(`. It is searched for in every file, which is fastest from a literal."""
STEP_HOOK = re.compile(r"def (?:training_step|compute_loss)\b")
HOOK = re.compile(rf"def (?:forward|compute)\b|{STEP_HOOK.pattern}")
_FRAMEWORKS = {"compute_loss": ("transformers", "trl"), "forward": ("stable_baselines3",), "compute": ("skrl",)}
"""The packages whose base classes call a method of that name while they train."""
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INERT = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Pass)


@dataclass(frozen=True)
class Hook:
    """A method that a framework calls to train."""

    span: Span
    """Its name in the `def`."""
    name: str
    """With its class."""
    is_step: bool
    """It computes the loss, where the other kind is a `forward`."""
    is_driven: bool
    """A framework may know how to train its class."""


@dataclass(frozen=True)
class Outline:
    is_script: bool
    backward_calls: tuple[tuple[Span, str], ...]
    """Each with the top-level definition that it is in, if any."""
    definitions: tuple[tuple[str, int, int], ...]
    """The name, first line and last line of each top-level function and class."""
    hooks: Mapping[ast.AST, Hook]


_OUTLINES: WeakKeyDictionary[Source, Outline] = WeakKeyDictionary()
_AROUND: WeakKeyDictionary[Source, dict[Span, list[ast.stmt]]] = WeakKeyDictionary()


def is_backward_call(node: ast.AST, source: Source) -> bool:
    if not isinstance(node, ast.Call):
        return False
    if isinstance(node.func, ast.Name):
        return node.func.id in ("grad", "backward") and bool(
            re.search(rf"autograd import .*\b{node.func.id}\b", source.text)
        )
    if not isinstance(node.func, ast.Attribute):
        return False
    owner = getattr(node.func.value, "attr", getattr(node.func.value, "id", ""))
    return node.func.attr in ("backward", "manual_backward") or (node.func.attr == "grad" and owner == "autograd")


def _nodes_on(node: ast.AST, lines: list[int]) -> Iterator[ast.AST]:
    """The nodes that touch one of the sorted lines."""
    pending = [node]
    while pending:
        current = pending.pop()
        start = getattr(current, "lineno", None)
        if start is not None:
            position = bisect_left(lines, start)
            if position == len(lines) or lines[position] > (current.end_lineno or start):  # type: ignore[attr-defined]
                continue
        yield current
        pending += ast.iter_child_nodes(current)


def _acts(statement: ast.stmt) -> bool:
    return not isinstance(statement, _INERT) and any(
        isinstance(node, (ast.Call, ast.AugAssign)) for node in ast.walk(statement)
    )


def outline(source: Source) -> Outline:
    if source not in _OUTLINES:
        _OUTLINES[source] = _read(source)
    return _OUTLINES[source]


def _read(source: Source) -> Outline:
    body = source.tree.body
    lines = (
        [number for number, line in enumerate(source.lines, 1) if BACKWARD.search(line)]
        if BACKWARD.search(source.text)
        else []
    )
    calls = [
        (source.span(node), statement.name if isinstance(statement, _DEFINITIONS) else "")
        for statement in (body if lines else ())
        for node in _nodes_on(statement, lines)
        if is_backward_call(node, source)
    ]
    definitions = [
        (each.name, each.lineno, each.end_lineno or each.lineno) for each in body if isinstance(each, _DEFINITIONS)
    ]
    return Outline(any(map(_acts, body)), tuple(sorted(calls)), tuple(definitions), dict(_hooks(source)))


def statements_around(source: Source, span: Span) -> list[ast.stmt]:
    """Outermost first. Every entry point that reads a file asks this of each of its backward calls."""
    known = _AROUND.setdefault(source, {})
    if span not in known:
        known[span] = list(_statements_around(source, source.tree, span))
    return known[span]


def _statements_around(source: Source, node: ast.AST, span: Span) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.match_case):
            yield from _statements_around(source, child, span)
        elif isinstance(child, (ast.stmt, ast.excepthandler)) and source.span(child).contains(span.line, span.column):
            if isinstance(child, ast.stmt):
                yield child
            yield from _statements_around(source, child, span)


def functions(source: Source) -> Iterator[tuple[str, ast.FunctionDef]]:
    """The top-level functions, and the methods of the top-level classes, each after its dotted name."""
    for each in source.tree.body:
        if isinstance(each, ast.FunctionDef):
            yield each.name, each
        elif isinstance(each, ast.ClassDef):
            yield from (
                (f"{each.name}.{inner.name}", inner) for inner in each.body if isinstance(inner, ast.FunctionDef)
            )


def _hooks(source: Source) -> Iterator[tuple[ast.AST, Hook]]:
    for owner in (each for each in source.tree.body if isinstance(each, ast.ClassDef)):
        for method in (each for each in owner.body if isinstance(each, ast.FunctionDef)):
            if not HOOK.fullmatch(head := f"def {method.name}") or _is_abstract(method):
                continue
            is_driven = method.name == "training_step" or _extends(source, owner, _FRAMEWORKS[method.name])
            if is_driven or method.name != "compute":
                path, line, column, _, _ = astuple(source.span(method))
                span = Span(path, line, column + len("def "), line, column + len(head))
                yield method, Hook(span, f"{owner.name}.{method.name}", bool(STEP_HOOK.fullmatch(head)), is_driven)


def _extends(source: Source, owner: ast.ClassDef, packages: tuple[str, ...]) -> bool:
    """Whether a base of the class is imported from one of these packages."""
    if not any(package in source.text for package in packages):
        return False
    bases = {source.segment(base).partition(".")[0] for base in owner.bases}
    return any(package in packages and name in bases for package, name in _imported(source))


def _imported(source: Source) -> Iterator[tuple[str, str]]:
    """The package behind each name that an import at the top of a file binds, and the name."""
    for statement in source.tree.body:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            for alias in statement.names:
                module = getattr(statement, "module", None) or alias.name
                yield module.partition(".")[0], alias.asname or alias.name.partition(".")[0]


def _is_abstract(method: ast.FunctionDef) -> bool:
    def computes(statement: ast.stmt) -> bool:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        return not (is_text or isinstance(statement, (ast.Pass, ast.Raise)))

    return not any(map(computes, method.body))
