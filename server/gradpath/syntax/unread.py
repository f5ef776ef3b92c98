"""What stands in a tree for code that could not be read."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from gradpath.syntax.scanner import identifiers
from gradpath.syntax.text import Extent

UNREAD_NAME = "__unread__"
"""Stands for the unreadable part of a block's header, as in `if __unread__:`. Nothing defines it."""

TOO_DEEP = "it is nested too deeply"


@dataclass(frozen=True)
class Omission:
    """Where the tree departs from the text, and a sentence that says why."""

    extent: Extent
    message: str


def skipped(cause: str) -> str:
    return f"This statement was not analysed: {cause}."


def unread_statement(extent: Extent, text: str) -> ast.Expr:
    statement = ast.Expr(ast.Constant(..., **extent), **extent)
    vars(statement).update(unread=True, names=identifiers(text))
    return statement
