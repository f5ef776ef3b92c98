"""Questions about the syntax of one file: what encloses a node, and which names a statement uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from gradpath.syntax import Source, split_lines
from gradpath.syntax.nodes import blocks

LOOPS = (ast.For, ast.While)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Code:
    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def _parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.source.tree) for child in ast.iter_child_nodes(node)}

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, then everything that encloses it."""
        current: ast.AST | None = node
        while current is not None:
            yield current
            current = self._parents.get(current)

    def encloses(self, outer: ast.AST, inner: ast.AST) -> bool:
        return any(each is outer for each in self.ancestors(inner))

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.ancestors(node) if isinstance(each, ast.stmt))

    def scope(self, node: ast.AST) -> ast.AST:
        """The function, class or module whose body holds the node."""
        kinds = (*FUNCTIONS, ast.ClassDef, ast.Module)
        return next(each for each in self.ancestors(node) if isinstance(each, kinds) and each is not node)

    def nesting(self, node: ast.AST) -> list[ast.stmt]:
        """The statements around a node within its scope, innermost first."""
        statement = self.statement(node)
        scope = self.scope(statement)
        found = []
        for each in self.ancestors(statement):
            if each is scope:
                break
            if isinstance(each, ast.stmt):
                found.append(each)
        return found

    def loops(self, node: ast.AST) -> list[ast.For | ast.While]:
        return [each for each in self.nesting(node)[1:] if isinstance(each, LOOPS)]

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement and its siblings."""
        return next(block for block in blocks(self._parents[statement]) if statement in block)

    def siblings(self, first: ast.AST, second: ast.AST) -> tuple[ast.stmt, ast.stmt] | None:
        """The two statements of one block that hold two nodes. They are one, if a simple statement holds both."""
        for outer in self.nesting(first):
            block = self.block(outer)
            for other in self.nesting(second):
                if other in block:
                    return outer, other
        return None

    def stands_alone(self, statement: ast.stmt) -> bool:
        """Whether the statement has its lines to itself, so that they can be moved, indented or added to."""
        span, lines = self.source.span(statement), self.source.lines
        after = lines[span.end_line - 1][span.end_column - 1 :].strip()
        is_elif = isinstance(statement, ast.If) and lines[span.line - 1].lstrip().startswith("elif")
        return not lines[span.line - 1][: span.column - 1].strip() and after[:1] in ("", "#") and not is_elif

    def margin(self, node: ast.AST) -> str:
        """The indentation of the line on which it starts."""
        line = self.source.lines[self.source.span(node).line - 1]
        return line.removesuffix(line.lstrip(" \t\f"))

    def cell_lines(self, line: int) -> range:
        """The lines of the notebook cell that holds a line, or else all those of the file."""
        if not self.source.cells:
            return range(1, len(self.source.lines) + 1)
        cell, _ = self.source.locate(line)
        return range(cell.first_line, cell.first_line + len(split_lines(cell.text)))

    @cached_property
    def newline(self) -> str:
        found = re.search(r"\r\n?|\n", self.source.text)
        return found[0] if found else "\n"

    def text(self, node: ast.AST) -> str:
        return self.source.segment(node)

    def fresh_name(self, wanted: str) -> str:
        used = self._identifiers
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in range(1, len(used) + 2))
        return next(name for name in names if name not in used)

    @cached_property
    def _identifiers(self) -> set[str]:
        fields = (field for node in self._parents for field in ast.iter_fields(node))
        return {value for name, value in fields if name in ("id", "arg", "name", "asname") and isinstance(value, str)}


@lru_cache(maxsize=16)
def code_of(source: Source) -> Code:
    return Code(source)


def dotted(node: ast.AST | None) -> str:
    """`a.b.c` for a chain of attributes on a name, which can be evaluated again at no risk. Otherwise empty."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def method_call(node: ast.AST | None) -> tuple[ast.expr, str] | None:
    """The receiver and the name in `receiver.name(...)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value, node.func.attr
    return None


def called_name(node: ast.AST | None) -> str:
    """The last name of what a call calls. Empty for anything else."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else dotted(function)


def keyword(call: ast.AST, name: str) -> ast.keyword | None:
    return next(
        (each for each in ast.iter_child_nodes(call) if isinstance(each, ast.keyword) and each.arg == name), None
    )


def _variables(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    own = {
        name.id
        for each in ast.walk(node)
        if isinstance(each, ast.comprehension)
        for name in ast.walk(each.target)
        if isinstance(name, ast.Name)
    }
    found = (each for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))
    names = {dotted(each) for each in found if isinstance(each.ctx, context)}
    return {name for name in names if name and name.partition(".")[0] not in own}


def reads(node: ast.AST) -> set[str]:
    """The names and dotted names that it loads."""
    updated = {dotted(each.target) for each in ast.walk(node) if isinstance(each, ast.AugAssign)}
    return _variables(node, ast.Load) | updated - {""}


def binds(node: ast.AST) -> set[str]:
    """The names and dotted names that it assigns."""
    return _variables(node, ast.Store)


def leaves_block(statement: ast.stmt) -> bool:
    """Whether control can leave the statement other than at its end."""
    jumps = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await)
    own = () if isinstance(statement, LOOPS) else (ast.Break, ast.Continue)
    return not isinstance(statement, FUNCTIONS) and any(
        isinstance(each, (*jumps, *own)) for each in ast.walk(statement)
    )
