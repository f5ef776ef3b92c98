"""Mends the block structure around broken lines, so that the lines that are whole stay where they belong."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gradpath.syntax.scanner import CLOSERS, HEADER_WORDS, UNCLOSED_STRING
from gradpath.syntax.statements import INVALID, Statement, fault_in
from gradpath.syntax.unread import TOO_DEEP, UNREAD_NAME

BAD_INDENT = "its indentation matches no open block"
MIXED_INDENT = "its indentation mixes tabs and spaces differently from the lines before it"

_MAY_FOLLOW = {
    "elif": ("if", "elif"),
    "else": ("if", "elif", "for", "while", "except"),
    "except": ("try", "except"),
    "finally": ("try", "except", "try-else"),
}
_DEFINED_NAME = re.compile(r"(?:async\s+)?\w+\s+([^\W\d]\w*)")
_LOOKS_LIKE_FUNCTION = re.compile(r"\w*\s*\w+\s*\(.*\)\s*(?:->.*)?:\Z", re.DOTALL)
_MAX_BLOCKS = 90
_MAX_CLAUSES = 1000


@dataclass
class _Block:
    indent: str
    owner: str
    """The first word of its header."""
    last: Statement | None = None
    last_kind: str = ""
    clauses: int = 0


def _width(indent: str) -> int:
    return len(indent.expandtabs(8)) if "\t" in indent else len(indent)


def _is_deeper(indent: str, other: str) -> bool:
    """As in Python, the answer must not depend on the width of a tab."""
    return len(indent) > len(other) and _width(indent) > _width(other)


def _is_level(indent: str, other: str) -> bool:
    return len(indent) == len(other) and _width(indent) == _width(other)


def mend(statements: list[Statement]) -> None:
    """Change the statements until, in order, they are a program."""
    _Mender(statements).run()
    following = None
    for statement in reversed(statements):
        if statement.word == "@" and not (
            following and following.word in ("def", "class", "@") and following.indent == statement.indent
        ):
            _give_up(statement, "no definition follows this decorator")
        following = statement


def _give_up(statement: Statement, fault: str) -> None:
    statement.fault = statement.fault or fault
    _replace(statement, UNREAD_NAME, "")


def _replace(statement: Statement, text: str, word: str) -> None:
    statement.text = text + "\n" * statement.line.text.count("\n")
    statement.word, statement.opens_block = word, text.endswith(":")
    statement.is_readable = statement.is_lowered = False


class _Mender:
    def __init__(self, statements: list[Statement]) -> None:
        self._statements = statements
        self._blocks = [_Block("", "")]
        self._header: Statement | None = None
        """The line before, if it opens a block."""

    def run(self) -> None:
        for index, statement in enumerate(self._statements):
            self._check_indent(statement, index)
            if not statement.is_readable:
                self._stand_in(statement, index)
            self._enter(statement.indent)
            self._attach(statement)
        self._enter("")
        self._end_statement(self._blocks[0])

    def _next(self, index: int) -> Statement | None:
        return self._statements[index + 1] if index + 1 < len(self._statements) else None

    def _fits(self, indent: str) -> bool:
        if self._header and _is_deeper(indent, self._header.indent):
            return len(self._blocks) < _MAX_BLOCKS
        return any(_is_level(indent, block.indent) for block in reversed(self._blocks))

    def _check_indent(self, statement: Statement, index: int) -> None:
        following = self._next(index)
        if not self._fits(statement.indent) or self._overshoots(index):
            indents = statement.indent + self._blocks[-1].indent
            fault = MIXED_INDENT if " " in indents and "\t" in indents else BAD_INDENT
            statement.fault = statement.fault or (TOO_DEEP if len(self._blocks) >= _MAX_BLOCKS else fault)
            statement.is_readable = False
            statement.indent = self._nearest_indent(index)
        elif not statement.opens_block and following and following.is_readable and self._has_body(index):
            if statement.text.isidentifier():  # The start of a header, such as `whi`.
                statement.fault, statement.is_readable = INVALID, False
            elif self._interrupts_block(index):
                statement.fault, statement.is_readable = statement.fault or BAD_INDENT, False

    def _overshoots(self, index: int) -> bool:
        """Whether the first line of a block is deeper than the two that follow it there."""
        header, own = self._header, self._statements[index].indent
        after = [statement.indent for statement in self._statements[index + 1 : index + 3]]
        if not header or not after or not (_is_deeper(own, after[0]) and _is_deeper(after[0], header.indent)):
            return False
        return not _is_level(own, after[-1])

    def _nearest_indent(self, index: int) -> str:
        """Where a line with impossible indentation most likely belongs."""
        statement, following = self._statements[index], self._next(index)
        if self._header and following and _is_deeper(following.indent, self._header.indent):
            return following.indent if self._fits(following.indent) else self._header.indent
        indents = [block.indent for block in reversed(self._blocks)]
        if statement.opens_block and following:
            indents = [indent for indent in indents if _is_deeper(following.indent, indent)] or indents
        elif following and self._fits(following.indent) and following.word not in _MAY_FOLLOW:
            indents = [indent for indent in indents if not _is_deeper(following.indent, indent)] or indents
        return min(indents, key=lambda indent: abs(_width(indent) - statement.line.width))

    def _has_body(self, index: int) -> bool:
        following = self._next(index)
        return following is not None and _is_deeper(following.indent, self._statements[index].indent)

    def _interrupts_block(self, index: int) -> bool:
        """Whether the deeper line after this one could carry on a block that is open."""
        if not self._has_body(index) or not self._fits(self._statements[index + 1].indent):
            return False
        return not self._header or self._body_ends_evenly(index, self._header)

    def _body_ends_evenly(self, index: int, header: Statement) -> bool:
        """Whether the lines after this one would be a well-formed body for `header`."""
        own, body = _width(header.indent), self._statements[index + 1].line.width
        for later in range(index + 2, min(index + 500, len(self._statements))):
            if (width := self._statements[later].line.width) < body:
                return width <= own
        return True

    def _stand_in(self, statement: Statement, index: int) -> None:
        """Choose a placeholder for a broken line. It is a header if the lines after it need one."""
        following = self._next(index)
        word = self._header_word(statement, index)
        if self._has_body(index):
            is_header = not self._interrupts_block(index) or self._body_ends_evenly(index, statement)
        else:
            is_header = word in _MAY_FOLLOW and statement.line.word == word
        if word and is_header and len(self._blocks) < _MAX_BLOCKS - 1:
            self._complete_header(statement, word)
            return
        _give_up(statement, INVALID)
        if following and self._interrupts_block(index):
            statement.indent = following.indent
        elif following and self._header and _is_deeper(following.indent, self._header.indent):
            statement.indent = self._nearest_indent(index)
        elif following and self._parts_clauses(statement, following):
            statement.indent = self._blocks[-1].indent

    def _parts_clauses(self, statement: Statement, following: Statement) -> bool:
        is_level = _is_level(statement.indent, following.indent)
        return is_level and not self._header and following.word in _MAY_FOLLOW

    def _header_word(self, statement: Statement, index: int) -> str | None:
        """The kind of header that a broken line would be, if it is one."""
        line, following = statement.line, self._next(index)
        if following and following.word == "case" and following.opens_block and self._has_body(index):
            return "match"
        if line.word in HEADER_WORDS:
            return line.word
        if started := [word for word in HEADER_WORDS if word.startswith(line.code)]:
            return started[0]
        if not line.ends_in_colon and self._interrupts_block(index) and not self._header:
            return None
        owner = next((block.owner for block in self._blocks if block.indent == statement.indent), "")
        return "def" if owner == "class" or _LOOKS_LIKE_FUNCTION.match(line.code[:2000]) else "if"

    def _complete_header(self, statement: Statement, word: str) -> None:
        line = statement.line
        is_in_place = word == line.word and statement.indent == line.indent
        if is_in_place and UNCLOSED_STRING not in line.code and statement.fault != TOO_DEEP:
            closers = "".join(CLOSERS[bracket] for bracket in reversed(line.unclosed))
            completed = f"{line.text.removesuffix(':')}{closers}:"
            if fault_in(completed, word, True) is None:
                statement.text, statement.word, statement.opens_block = completed, word, True
                statement.is_readable = True
                return
        named = _DEFINED_NAME.match(line.code) if word == line.word else None
        name = named[1] if named and fault_in(f"class {named[1]}:", "class", True) is None else UNREAD_NAME
        header = {
            "def": f"def {name}(*{UNREAD_NAME}, **{UNREAD_NAME}):",
            "class": f"class {name}({UNREAD_NAME}):",
            "for": f"for {UNREAD_NAME} in {UNREAD_NAME}:",
            **{bare: f"{bare}:" for bare in ("try", "else", "finally")},
        }
        _replace(statement, header.get(word, f"{word} {UNREAD_NAME}:"), word)

    def _enter(self, indent: str) -> None:
        """Open or close blocks until the innermost has this indentation."""
        header, self._header = self._header, None
        if header and _is_deeper(indent, header.indent):
            self._blocks.append(_Block(indent, header.word))
            return
        if header and header.word == "match":
            _give_up(header, "it has no `case`")
        elif header:
            header.lacks_body = True
        while _is_deeper(self._blocks[-1].indent, indent):
            self._end_statement(self._blocks.pop())

    def _attach(self, statement: Statement) -> None:
        """Add a statement to the innermost block, as a clause of the one before if it is one."""
        block = self._blocks[-1]
        is_case = statement.word == "case" and (
            statement.opens_block or fault_in(statement.text, "", False) is not None
        )
        if block.owner == "match":
            if not is_case:
                statement.fault = statement.fault or "only `case` can stand directly inside `match`"
                _replace(statement, f"case {UNREAD_NAME}:", "case")
        elif is_case or (statement.word in _MAY_FOLLOW and not self._continues(block, statement.word)):
            fault = TOO_DEEP if block.clauses >= _MAX_CLAUSES else f"nothing before it takes this `{statement.word}`"
            statement.fault = statement.fault or fault
            _replace(statement, *((f"if {UNREAD_NAME}:", "if") if statement.opens_block else (UNREAD_NAME, "")))
        if statement.word in _MAY_FOLLOW:
            block.clauses += 1
        else:
            self._end_statement(block)
        block.last_kind = "try-else" if (block.last_kind, statement.word) == ("except", "else") else statement.word
        block.last = statement
        self._header = statement if statement.opens_block else None

    def _continues(self, block: _Block, word: str) -> bool:
        return block.last_kind in _MAY_FOLLOW[word] and block.clauses < _MAX_CLAUSES

    def _end_statement(self, block: _Block) -> None:
        if block.last and block.last_kind == "try":
            block.last.fault = block.last.fault or "no `except` or `finally` follows this `try`"
            if block.last.opens_block:
                block.last.text = "if 1:" + "\n" * block.last.line.text.count("\n")
            else:
                _give_up(block.last, INVALID)
        block.last_kind, block.clauses = "", 0
