"""Bounds the depth of a tree without visiting most of it."""

from __future__ import annotations

import ast
from itertools import accumulate

from gradpath.syntax.limits import MAX_DEPTH
from gradpath.syntax.nodes import blocks, extent_of, first_line, last_line
from gradpath.syntax.unread import TOO_DEEP, Omission, skipped, unread_statement

# Room for the few nodes that take no text, such as `Expr` and `Load`.
_SLACK = 10


def limit_depth(tree: ast.Module, text: str) -> list[Omission]:
    """Replace each statement that reaches below `MAX_DEPTH` with an unread one.

    A level of nesting takes at least one character, so a short statement needs no look.
    """
    ends = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    omissions = []
    pending = [(tree.body, MAX_DEPTH - _SLACK)]
    while pending:
        block, room = pending.pop()
        for index, node in enumerate(block):
            start, end = ends[first_line(node) - 1], ends[last_line(node)]
            if end - start < room:
                continue
            if room <= 2 * _SLACK or _is_deeper(node, room, ends):
                block[index] = unread_statement(extent_of(node), text[start:end])
                omissions.append(Omission(extent_of(node), skipped(TOO_DEEP)))
                continue
            clauses = (
                each for each in ast.iter_child_nodes(node) if isinstance(each, (ast.ExceptHandler, ast.match_case))
            )
            pending += [(inner, room - 1) for inner in blocks(node)] + [(clause.body, room - 2) for clause in clauses]
    return omissions


def _is_deeper(statement: ast.stmt, room: int, ends: list[int]) -> bool:
    """Whether its own expressions, not those of the statements inside it, need more than `room` levels."""
    level: list[ast.AST] = [statement]
    while level and room:
        room -= 1
        children = (child for node in level for child in ast.iter_child_nodes(node))
        level = [child for child in children if not isinstance(child, ast.stmt) and not _is_short(child, room, ends)]
    return bool(level)


def _is_short(node: ast.AST, room: int, ends: list[int]) -> bool:
    if not isinstance(node, ast.expr) or node.end_col_offset is None:
        return False
    if node.lineno == node.end_lineno:
        return node.end_col_offset - node.col_offset < room
    return ends[min(last_line(node), len(ends) - 1)] - ends[node.lineno - 1] < room
