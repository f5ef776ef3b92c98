"""From a position in a file to the syntax there."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from gradpath.explain.index import Index
from gradpath.results import Span
from gradpath.syntax import Source

Ancestry: TypeAlias = "tuple[ast.AST, ...]"
"""A node with those around it, the module first."""

_COMPOUND = (ast.Call, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)
_PLACED = (ast.stmt, ast.expr, ast.excepthandler, ast.arg, ast.keyword, ast.alias, ast.pattern)


def source_of(index: Index, path: Path) -> Source | None:
    module = index.recording.modules.get(path)
    return module.source if module else None


def on_line(tree: ast.AST, line: int) -> Iterator[Ancestry]:
    """Every node that covers a line, outer ones first."""
    pending: list[Ancestry] = [(tree,)]
    while pending:
        ancestry = pending.pop()
        yield ancestry
        for child in reversed(list(ast.iter_child_nodes(ancestry[-1]))):
            if not isinstance(child, _PLACED) or child.lineno <= line <= (child.end_lineno or child.lineno):
                pending.append((*ancestry, child))


def name_span(source: Source, node: ast.AST) -> Span:
    """Of a parameter, only the name."""
    span = source.span(node)
    if isinstance(node, ast.arg):
        return Span(span.path, span.line, span.column, span.line, span.column + len(node.arg))
    return span


def at(source: Source, line: int, column: int) -> Ancestry | None:
    """The name, or the operation whose own punctuation, is at a position."""
    text = source.lines[line - 1] if 1 <= line <= len(source.lines) else ""
    if not 1 <= column <= len(text) or text[column - 1].isspace():
        return None
    placed = [each for each in on_line(source.tree, line) if hasattr(each[-1], "lineno")]
    found = max((each for each in placed if name_span(source, each[-1]).contains(line, column)), key=len, default=None)
    if found is None or not isinstance(found[-1], (ast.Name, ast.Attribute, ast.arg, *_COMPOUND)):
        return None
    if "#" in text[:column] and any(comment.contains(line, column) for comment in source.comments):
        return None
    return found


def candidates(source: Source, line: int) -> list[Ancestry]:
    """The expressions that start on a line: what is assigned first, then the outer before the inner."""
    kinds = (ast.Name, ast.Attribute, ast.arg, *_COMPOUND)
    found = [each for each in on_line(source.tree, line) if isinstance(each[-1], kinds)]
    found = [each for each in found if getattr(each[-1], "lineno", 0) == line or isinstance(each[-1], ast.Call)]
    found = [each for each in found if getattr(each[-1], "id", "") != "_"]
    return sorted(
        found,
        key=lambda each: (
            getattr(each[-1], "lineno", 0) != line,
            type(getattr(each[-1], "ctx", None)) is not ast.Store,
        ),
    )
