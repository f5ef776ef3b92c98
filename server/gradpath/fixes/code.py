"""Questions about the syntax of one file: what encloses a node, and which names a statement uses."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property, lru_cache

from gradpath.syntax import Source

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
        parent = self._parents[statement]
        blocks = (getattr(parent, field, ()) for field in ("body", "orelse", "finalbody"))
        return next(block for block in blocks if isinstance(block, list) and statement in block)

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

    def text(self, node: ast.AST) -> str:
        return self.source.segment(node)

    def fresh_name(self, wanted: str) -> str:
        used = self._identifiers
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in range(1, len(used) + 2))
        return next(name for name in names if name not in used)

    @cached_property
    def _identifiers(self) -> set[str]:
        fields = ("id", "arg", "name", "asname")
        found = (getattr(node, field, None) for node in self._parents for field in fields)
        return {name for name in found if isinstance(name, str)}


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


def keyword(call: ast.AST, name: str) -> ast.keyword | None:
    return next((each for each in getattr(call, "keywords", ()) if each.arg == name), None)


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
