"""Carries an outcome over edits that its run could not have noticed.

Those are edits of comments, of blank lines and of the functions that it never entered. All other lines stay as they
were, so a place in the outcome only moves up or down.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gradpath.analysis.outline import BACKWARD, functions, outline
from gradpath.analysis.runs import Outcome
from gradpath.models.frameworks import gym_versions
from gradpath.results import Hint, Span
from gradpath.syntax import Source
from gradpath.syntax.nodes import first_line, last_line
from gradpath.syntax.scanner import code_lines
from gradpath.workspace import Workspace, questions
from gradpath.workspace.disk import Content
from gradpath.workspace.plain import field_names
from gradpath.workspace.workspace import code_of, content_in

Moves: TypeAlias = Mapping[Path, Mapping[int, int]]
_QUOTES_A_LINE_NUMBER = re.compile(r"\bline \d")
_FINDS_NAMES_AT_RUN_TIME = re.compile(
    r"\b(?:getattr|hasattr|globals|locals|vars|dir|eval|exec|getmembers|Fire)\(|__dict__|\$\{"
)


class _Matters(Exception):
    """The edit may change the outcome."""


class _Version:
    """One text of a file."""

    def __init__(self, source: Source) -> None:
        if source.problems or source.cells:
            raise _Matters
        self.source, self.lines = source, code_lines(source.text)
        defined = list(functions(source))
        counts = Counter(name for name, _ in defined)
        self.functions = {name: node for name, node in defined if counts[name] == 1}

    def code(self, lines: range) -> list[str]:
        return [self.lines[number] for number in lines if number in self.lines]

    def body(self, function: ast.FunctionDef) -> range:
        """Empty if it shares a line with the header."""
        first = function.body[0]
        has_own_lines = not self.lines[first_line(first)][: first.col_offset].strip()
        return range(first_line(first), last_line(function) + 1) if has_own_lines else range(0)

    @cached_property
    def overview(self) -> object:
        """What a run takes from the file as a whole."""
        tree, found = self.source.tree, outline(self.source)
        hooks = [{**vars(hook), "span": None} for hook in found.hooks.values()]
        return gym_versions.is_new(tree, tree), len(found.backward_calls), hooks


_version = lru_cache(maxsize=8)(_Version)


class Carried(NamedTuple):
    outcome: Outcome
    moves: Moves
    """For each edited file, the new number of each line that the run may have seen."""


def carried(workspace: Workspace, outcome: Outcome) -> Carried | None:
    """The outcome that a run would have now, if that is known without one."""
    modules = {code_of(path): path for path in outcome.ran}
    edited = []
    for asked in questions.changed(workspace, outcome.answers):
        if asked not in modules:
            return None
        edited.append(asked)
    if not edited:
        return Carried(outcome, {})
    now = replace(outcome, answers=outcome.answers | {asked: asked.put_to(workspace) for asked in edited})
    try:
        moves = {modules[asked]: _Edit(workspace, modules[asked], outcome, now).moves() for asked in edited}
        moved: Outcome = _moved(replace(outcome, answers={}), moves)
    except _Matters:
        return None
    return Carried(replace(moved, answers=now.answers), moves)


def moved_hints(hints: Iterable[Hint], moves: Moves) -> Iterator[Hint]:
    for hint in hints:
        with suppress(_Matters):
            yield _moved(hint, moves)


class _Edit:
    def __init__(self, workspace: Workspace, path: Path, before: Outcome, after: Outcome) -> None:
        self._path, self._before, self._after = path, before, after
        sources = (workspace.parsed(path, content_in(each.answers, path)) for each in (before, after))
        self._old, self._new = map(_version, sources)

    def moves(self) -> dict[int, int]:
        """Raises `_Matters`."""
        old, new = dict(self._old.lines), dict(self._new.lines)
        for gone, come in self._unseen_changes():
            for lines, numbers in ((old, gone), (new, come)):
                for number in numbers:
                    lines.pop(number, None)
        if list(old.values()) != list(new.values()) or self._old.overview != self._new.overview:
            raise _Matters
        return dict(zip(old, new, strict=True))

    def _unseen_changes(self) -> Iterator[tuple[range, range]]:
        """The old and new lines of each function that has changed, come or gone without a run being able to tell."""
        old, new, entered = self._old, self._new, self._before.ran[self._path]
        for name in (old.functions.keys() | new.functions.keys()) - entered:
            was, now = old.functions.get(name), new.functions.get(name)
            lines = _extent(was), _extent(now)
            code = old.code(lines[0]), new.code(lines[1])
            if code[0] == code[1] or any(map(BACKWARD.search, (*code[0], *code[1]))):
                continue
            if was is None or now is None:
                if self._can_come_and_go(name, was or now):
                    yield lines
            elif was.name not in self._before.skipped.names and self._looks_the_same(name, was, now):
                yield old.body(was), new.body(now)

    def _looks_the_same(self, name: str, was: ast.FunctionDef, now: ast.FunctionDef) -> bool:
        """Without entering a function, a run may see whether it yields, and which attributes a method uses."""
        can_be_a_method = "." in name or bool(was.decorator_list) or self._mentions(name) > 2
        looked_for = (ast.Yield, ast.YieldFrom, *((ast.Attribute,) if can_be_a_method else ()))
        seen = [{ast.dump(node) for node in ast.walk(each) if isinstance(node, looked_for)} for each in (was, now)]
        return seen[0] == seen[1]

    def _can_come_and_go(self, name: str, function: ast.FunctionDef | None) -> bool:
        """Its `def` does nothing but bind a name that nothing can look up. It is work, though, if a limit was met."""
        assert function is not None
        header = (node for part in (function.args, function.returns) if part for node in ast.walk(part))
        defaults = (*function.args.defaults, *filter(None, function.args.kw_defaults))
        return (
            not ("." in name or name.startswith("__") or function.decorator_list)
            and all(isinstance(each, ast.Constant) for each in defaults)
            and not any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in header)
            and not any(finding.rule == "not-analysed" for finding in self._before.findings)
            and not any(map(_FINDS_NAMES_AT_RUN_TIME.search, _texts(self._after)))
            and self._mentions(name) == 1
        )

    def _mentions(self, name: str) -> int:
        """How often the name occurs in what the run read. The edited file counts twice: before and after."""
        word = re.compile(rf"\b{name}\b")
        return sum(len(word.findall(text)) for text in {*_texts(self._before), *_texts(self._after)})


def _extent(function: ast.FunctionDef | None) -> range:
    return range(first_line(function), last_line(function) + 1) if function else range(0)


def _texts(outcome: Outcome) -> Iterable[str]:
    contents = (answer.text for answer in outcome.answers.values() if isinstance(answer, Content))
    return (*contents, *outcome.entry.arguments)


def _moved(value: Any, moves: Moves) -> Any:
    if type(value) is Span:
        lines = moves.get(value.path)
        if lines is None or value == Span(value.path, 1, 1, 1, 1):
            return value
        if value.line not in lines or value.end_line not in lines:
            raise _Matters
        return replace(value, line=lines[value.line], end_line=lines[value.end_line])
    if type(value) is str and _QUOTES_A_LINE_NUMBER.search(value):
        if any(old != new for lines in moves.values() for old, new in lines.items()):
            raise _Matters
    elif isinstance(value, (tuple, frozenset)):
        return getattr(value, "_make", type(value))(_moved(each, moves) for each in value)
    elif isinstance(value, dict):
        return dict(_moved(item, moves) for item in value.items())
    elif is_dataclass(value):
        kind: Any = type(value)
        return kind(*(_moved(getattr(value, name), moves) for name in field_names(kind)))
    return value
