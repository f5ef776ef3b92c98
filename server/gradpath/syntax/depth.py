"""Bounds the depth of a tree without visiting most of it."""

from __future__ import annotations

import ast
from itertools import accumulate

from gradpath.syntax.limits import MAX_DEPTH
from gradpath.syntax.nodes import blocks, extent_of, first_line, last_line
from gradpath.syntax.unread import TOO_DEEP, Omission, skipped, unread_statement

# Room for the few nodes that take no text, such as `Expr` and `Load`.
_SLACK = 10
_CLAUSES = (ast.ExceptHandler, ast.match_case)


def limit_depth(tree: ast.Module, text: str) -> list[Omission]:
    """Replace each statement that reaches below `MAX_DEPTH` with an unread one.

    A level of nesting takes at least one character, so a short statement needs no look.
    """
    lines = text.split("\n")
    ends = [0, *accumulate(map(len, lines))]
    omissions = []
    pending = [(tree.body, MAX_DEPTH - _SLACK)]
    while pending:
        block, room = pending.pop()
        for index, node in enumerate(block):
            first, last = first_line(node) - 1, last_line(node)
            if ends[last] - ends[first] < room:
                continue
            children: list[ast.AST] = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
            if room <= 2 * _SLACK or _is_deeper(children, room - 1, ends):
                block[index] = unread_statement(extent_of(node), "\n".join(lines[first:last]))
                omissions.append(Omission(extent_of(node), skipped(TOO_DEEP)))
                continue
            pending += [(inner, room - 1) for inner in blocks(node)]
            pending += [(child.body, room - 2) for child in children if isinstance(child, _CLAUSES)]
    return omissions


def _is_deeper(level: list[ast.AST], room: int, ends: list[int]) -> bool:
    """Whether these nodes, without the statements inside them, need more than `room` levels."""
    while level and room:
        long = (node for node in level if not _is_short(node, room, ends))
        level = [child for node in long for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]
        room -= 1
    return bool(level)


def _is_short(node: ast.AST, room: int, ends: list[int]) -> bool:
    if not isinstance(node, ast.expr) or node.end_col_offset is None:
        return False
    if node.lineno == node.end_lineno:
        return node.end_col_offset - node.col_offset < room
    return ends[min(last_line(node), len(ends) - 1)] - ends[node.lineno - 1] < room
