"""A few statements as libcst holds them, free of the indentation that they had. The rest of the file is not parsed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import libcst as cst

from gradpath.syntax import with_lf

_Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


class Unsuitable(Exception):
    """The code is laid out in a way that this edit cannot keep, as with `a; b` or `if x: y`."""


@dataclass(frozen=True)
class Block:
    """Statements, and the comments above each. libcst knows which lines are inside a string, and must stay."""

    statements: Sequence[_Statement]

    @classmethod
    def parse(cls, lines: Iterable[str], indent: str = "") -> Block:
        # The first line gives indented statements a block, and keeps the module from claiming their comments.
        text = with_lf("\n".join(["if 1:" if indent else "pass", *lines, ""]))
        try:
            module = cst.parse_module(text)
        except cst.ParserSyntaxError:
            raise Unsuitable from None  # An IPython command or a half-typed line is among them.
        if module.code != text:
            raise Unsuitable
        first, *rest = module.visit(_Reindenter(indent, "", module.default_indent)).body
        return cls([first])._body() if indent else cls(rest)

    def with_body(self, body: Block, step: str) -> Block:
        """This compound statement around other statements, which stand one `step` deeper."""
        suite = self._suite().with_changes(body=body._continued_at(step), indent=step, footer=())
        return Block([self.statements[0].with_changes(body=suite)])

    def unwrapped(self, step: str) -> Block:
        """The body of this compound statement, one `step` less deep. A comment after its colon gets its own line."""
        first, *rest = cst.Module(self._body().statements).visit(_Reindenter(step, "", step)).body
        comment = self._suite().header.comment
        heading = [cst.EmptyLine(comment=comment)] if comment else []
        return Block([first.with_changes(leading_lines=[*heading, *first.leading_lines]), *rest])

    def lines(self, indent: str = "") -> list[str]:
        body = self._continued_at(indent)
        if indent:
            return cst.Module([]).code_for_node(cst.IndentedBlock(body, indent=indent)).split("\n")[1:-1]
        return cst.Module(body).code.split("\n")[:-1]

    def _suite(self) -> cst.IndentedBlock:
        match self.statements:
            case [cst.BaseCompoundStatement(body=cst.IndentedBlock() as suite)]:
                return suite
        raise Unsuitable

    def _body(self) -> Block:
        return Block([each for each in self._suite().body if isinstance(each, _Statement)])

    def _continued_at(self, indent: str) -> Sequence[_Statement]:
        return cst.Module(self.statements).visit(_Reindenter("", indent, indent)).body


class _Reindenter(cst.CSTTransformer):
    """The part of moving a statement to another depth that libcst leaves undone."""

    def __init__(self, old: str, new: str, default_step: str) -> None:
        super().__init__()
        self._old, self._new, self._default_step = old, new, default_step

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        changes = self._changes(updated_node)
        return updated_node.with_changes(**changes) if changes else updated_node

    def _changes(self, node: cst.CSTNode) -> dict[str, str | bool]:
        match node:
            case cst.SimpleWhitespace(value=value) if "\n" in value:  # After a backslash.
                return {"value": value.replace(f"\n{self._old}", f"\n{self._new}")}
            case cst.EmptyLine(comment=None):
                return {"indent": False}
            case cst.IndentedBlock(indent=None) | cst.Match(indent=None):
                return {"indent": self._default_step}
        return {}
