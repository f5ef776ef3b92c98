"""What stands in a tree for code that could not be read."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gradpath.syntax.scanner import identifiers
from gradpath.syntax.text import Place

UNREAD_NAME = "__unread__"
"""Stands for the unreadable part of a block's header, as in `if __unread__:`. Nothing defines it."""

TOO_DEEP = "it is nested too deeply"


@dataclass(frozen=True)
class Gap:
    """A place where the tree departs from the text, and a sentence that says why."""

    place: Place
    message: str


def skipped(cause: str) -> str:
    return f"This statement was not analysed: {cause}."


def unread_statement(place: Place, text: str) -> ast.Expr:
    statement = ast.Expr(ast.Constant(..., **place), **place)
    vars(statement).update(unread=True, names=identifiers(text))
    return statement


def blocks(node: Any) -> Iterator[list[Any]]:
    """The lists of statements, handlers and cases directly inside a statement, in the order of the text."""
    for name in ("body", "cases", "handlers", "orelse", "finalbody"):
        if block := getattr(node, name, None):
            yield block
