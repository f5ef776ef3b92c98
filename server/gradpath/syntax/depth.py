"""Bounds the depth of a tree without visiting most of it."""

from __future__ import annotations

import ast
from itertools import accumulate
from typing import Any

from gradpath.syntax.limits import MAX_DEPTH
from gradpath.syntax.text import Place
from gradpath.syntax.unread import TOO_DEEP, Gap, blocks, skipped, unread_statement

# Room for the few nodes that take no text, such as `Expr` and `Load`.
_SLACK = 10


def limit_depth(tree: ast.Module, text: str) -> list[Gap]:
    """Replace each statement that reaches below `MAX_DEPTH` with an unread one.

    A level of nesting takes at least one character, so a short statement needs no look.
    """
    if len(text) < MAX_DEPTH - _SLACK:
        return []
    lines = text.split("\n")
    ends = [0, *accumulate(map(len, lines))]
    gaps = []
    pending: list[tuple[list[Any], int]] = [(tree.body, MAX_DEPTH - _SLACK)]
    while pending:
        block, room = pending.pop()
        for index, node in enumerate(block):
            first = node.decorator_list[0].lineno if getattr(node, "decorator_list", None) else node.lineno
            if ends[node.end_lineno] - ends[first - 1] < room:
                continue
            inner = [part for child in blocks(node) for part in _statement_lists(child)]
            if room > 2 * _SLACK and not _is_deeper(node, room, ends):
                pending += [(statements, room - levels) for statements, levels in inner]
                continue
            place = Place(
                lineno=node.lineno,
                col_offset=node.col_offset,
                end_lineno=node.end_lineno,
                end_col_offset=node.end_col_offset,
            )
            block[index] = unread_statement(place, "\n".join(lines[first - 1 : node.end_lineno]))
            gaps.append(Gap(place, skipped(TOO_DEEP)))
    return gaps


def _statement_lists(block: list[Any]) -> list[tuple[list[Any], int]]:
    """The statements of a block, and how many levels below its owner they are."""
    return [(block, 1)] if isinstance(block[0], ast.stmt) else [(clause.body, 2) for clause in block]


def _is_deeper(statement: ast.stmt, room: int, ends: list[int]) -> bool:
    """Whether its own expressions, not those of the statements inside it, need more than `room` levels."""
    level: list[Any] = [statement]
    while level and room:
        room -= 1
        level = [
            child
            for node in level
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.stmt) and not _is_short(child, room, ends)
        ]
    return bool(level)


def _is_short(node: Any, room: int, ends: list[int]) -> bool:
    if not isinstance(node, ast.expr) or node.end_lineno is None or node.end_col_offset is None:
        return False
    if node.lineno == node.end_lineno:
        return node.end_col_offset - node.col_offset < room
    return ends[min(node.end_lineno, len(ends) - 1)] - ends[node.lineno - 1] < room
