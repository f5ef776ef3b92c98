"""Where a statement is, and which blocks it holds."""

from __future__ import annotations

import ast

from gradpath.syntax.text import Extent

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def first_line(statement: ast.stmt) -> int:
    """Decorators included."""
    decorators = statement.decorator_list if isinstance(statement, DEFINITIONS) else []
    return (decorators[0] if decorators else statement).lineno


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def extent_of(node: ast.stmt) -> Extent:
    end = node.end_col_offset or 0
    return Extent(lineno=node.lineno, col_offset=node.col_offset, end_lineno=last_line(node), end_col_offset=end)


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The node's own lists of statements, in the order of the text. Those of its handlers and cases are theirs."""
    return [each for each in vars(node).values() if isinstance(each, list) and each and isinstance(each[0], ast.stmt)]
