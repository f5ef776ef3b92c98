"""Copies the statements that compute a value to a later place, and removes the originals that nothing else needs."""

from __future__ import annotations

import ast
from functools import cached_property

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.domain.values import List
from gradpath.fixes import statements
from gradpath.fixes.case import Case
from gradpath.fixes.code import LOOPS, Code, binds, dotted, leaves_block, method_call, reads
from gradpath.fixes.statements import Unsuitable
from gradpath.results import Edit
from gradpath.syntax import apply_edits, split_lines

_MAX_STATEMENTS = 16
_GROWING = ("append", "extend", "insert")
_PURE_BUILTINS = frozenset({"len", "range", "enumerate", "zip", "list", "tuple", "int", "float", "min", "max", "dict"})


def _header(statement: ast.stmt) -> list[ast.AST]:
    """The parts of a statement that are not its blocks."""
    if isinstance(statement, ast.For):
        return [statement.target, statement.iter]
    if isinstance(statement, (ast.If, ast.While)):
        return [statement.test]
    if isinstance(statement, ast.With):
        return [*statement.items]
    return [] if hasattr(statement, "body") else [statement]


def _reads(statement: ast.stmt) -> set[str]:
    return {name for part in _header(statement) for name in reads(part)}


def _binds(statement: ast.stmt) -> set[str]:
    return {name for part in _header(statement) for name in binds(part)}


def _grown(statement: ast.stmt) -> set[str]:
    """The containers that a simple statement adds to or writes into."""
    call = method_call(statement.value) if isinstance(statement, ast.Expr) else None
    if call and call[1] in _GROWING:
        return {dotted(call[0])}
    parts = (each for part in _header(statement) for each in ast.walk(part) if isinstance(each, ast.Subscript))
    return {dotted(each.value) for each in parts if isinstance(each.ctx, ast.Store)}


def _writes(statement: ast.stmt) -> set[str]:
    return _binds(statement) | _grown(statement)


class Slice:
    """Raises `Unsuitable` unless the copy would see the same inputs as the original, and do nothing else twice."""

    def __init__(self, case: Case[object], code: Code, chosen: set[ast.stmt], anchor: ast.stmt) -> None:
        self._case, self._code, self._anchor = case, code, anchor
        scope = code.scope(anchor)
        found = (each for each in ast.walk(scope) if isinstance(each, ast.stmt) and each is not scope)
        self._all = sorted((each for each in found if code.scope(each) is scope), key=lambda each: each.lineno)
        self._earlier = [each for each in self._all if each.lineno < anchor.lineno]
        self._body = {each for each in chosen if not hasattr(each, "body")}
        self._wrappers: set[ast.stmt] = set()
        while self._complete():
            if len(self._body) > _MAX_STATEMENTS:
                raise Unsuitable
        if not self._body or any(leaves_block(each) or not _writes(each) - {""} for each in self._body):
            raise Unsuitable

    def _around(self, statement: ast.stmt) -> list[ast.stmt]:
        """The compound statements that hold a statement and not the anchor."""
        return [each for each in self._code.nesting(statement)[1:] if not self._code.encloses(each, self._anchor)]

    def _complete(self) -> bool:
        """Add what the statements so far depend on. Returns whether anything was added."""
        size = len(self._body) + len(self._wrappers)
        for statement in list(self._body):
            for outer in self._around(statement):
                inside = [each for each in self._body | self._wrappers if self._code.encloses(outer, each)]
                matters = any(
                    _reads(each) & _binds(outer) or _grown(each) or _reads(each) & _binds(each) for each in inside
                )
                if isinstance(outer, LOOPS) and not matters:
                    continue
                if not isinstance(outer, (ast.For, ast.If, ast.With)) or leaves_block(outer):
                    raise Unsuitable
                # A test that draws a number, or calls the user's code, may go the other way the second time.
                if isinstance(outer, ast.If) and not self._only_computes(outer.test):
                    raise Unsuitable
                self._wrappers.add(outer)
        for statement in self._body | self._wrappers:
            for name in _reads(statement):
                self._supply(statement, name)
        return len(self._body) + len(self._wrappers) > size

    def _supply(self, reader: ast.stmt, name: str) -> None:
        """Make sure that `name` means in the copy what it meant to `reader`."""
        code, members = self._code, self._body | self._wrappers
        if any(name in _binds(outer) for outer in self._around(reader) if outer in self._wrappers):
            return
        loops = [each for each in self._around(reader) if each in self._wrappers and isinstance(each, ast.For)]
        writers = [each for each in self._earlier if name in _writes(each)]
        since = [each for each in writers if each.lineno >= reader.lineno]
        looped = [each for each in writers if any(code.encloses(loop, each) for loop in loops)]
        before = [each for each in writers if each.lineno < reader.lineno]
        if any(each not in members for each in looped if each in since):
            raise Unsuitable
        if not since and not looped:
            return
        # The name has changed since, so its value is made again: from its last plain assignment on.
        start = next((each for each in reversed(before) if name in _binds(each) - _reads(each)), None)
        if start is None or hasattr(start, "body"):
            raise Unsuitable
        # What a loop has gathered over its earlier passes cannot be made again.
        shared = [loop for loop in code.loops(self._anchor) if not code.encloses(loop, start)]
        if any(code.encloses(loop, reader) for loop in shared):
            raise Unsuitable
        for each in before[before.index(start) :]:
            if each not in members and not self._is_pure(each):
                raise Unsuitable
            self._body.add(each)

    @cached_property
    def _callers(self) -> set[ast.AST]:
        frames = {node.site.frame for node in self._case.recording.nodes}
        return {each.node for frame in frames if frame.caller for each in frame.caller.stack()}

    def _is_pure(self, statement: ast.stmt) -> bool:
        """It only makes tensors, arrays and lists, with library calls that draw nothing and move nothing on."""
        makes = isinstance(statement, (ast.Assign, ast.AnnAssign)) or bool(_grown(statement))
        return makes and self._only_computes(statement)

    def _only_computes(self, node: ast.AST) -> bool:
        for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
            name = call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)
            if name in _PURE_BUILTINS or name in _GROWING:
                continue
            kinds = self._case.kinds(call)
            draws = "rand" in name or "sample" in name
            if draws or call in self._callers or not kinds or not kinds <= {Tensor, NumpyArray, List}:
                return False
        return True

    def _renames(self) -> dict[str, str]:
        """New names for the copy's own variables, where it would overwrite one that is in use."""
        code, members = self._code, self._body | self._wrappers
        own = {name for each in members for name in _binds(each)}
        outside = [each for each in self._all if each not in members]
        targets = {name for each in self._wrappers for name in _binds(each)}
        last = {name: each for each in self._earlier for name in _writes(each)}
        later = {name for each in outside if self._follows(each) for name in _reads(each)}
        clashing = {name for name in own & later if last[name] not in members or name in targets}
        if any("." in name for name in clashing):
            raise Unsuitable
        return {name: code.fresh_name(f"other_{name}" if name in targets else f"fresh_{name}") for name in clashing}

    def _follows(self, statement: ast.stmt) -> bool:
        """Whether it can run after the copy."""
        around = self._code.loops(self._anchor)
        return statement.lineno >= self._anchor.lineno or any(self._code.encloses(loop, statement) for loop in around)

    def _copy(self) -> list[str]:
        code, renames = self._code, self._renames()
        members = self._body | self._wrappers
        names = [each for statement in members for part in _header(statement) for each in ast.walk(part)]
        edits = [Edit(code.source.span(e), renames[e.id]) for e in names if isinstance(e, ast.Name) and e.id in renames]
        return self._lines_in(None, split_lines(apply_edits(code.source.text, edits)))

    def _parts(self, statement: ast.stmt) -> list[str]:
        """Of `a, b = [], []`, only the lists that the copy fills."""
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                if all(isinstance(each, ast.List) and not each.elts for each in values):
                    grown = {name for each in self._body for name in _grown(each)} - self._renames().keys()
                    return [f"{name} = []" for name in map(dotted, targets) if name in grown]
        return []

    def _lines(self, statement: ast.stmt, text: list[str]) -> list[str]:
        if statement in self._body:
            return self._parts(statement) or statements.lines_of(self._code, [statement], text)
        if isinstance(statement, ast.If) and statement.orelse:
            inner = [each for each in ast.walk(statement) if isinstance(each, ast.stmt) and not hasattr(each, "body")]
            if not all(each in self._body or self._is_pure(each) for each in inner):
                raise Unsuitable
            return statements.lines_of(self._code, [statement], text)
        assert isinstance(statement, (ast.For, ast.If, ast.With))
        return statements.with_body(self._code, statement, self._lines_in(statement, text), text)

    def _lines_in(self, wrapper: ast.stmt | None, text: list[str]) -> list[str]:
        """The copy of what is directly in a wrapper, or in none."""
        members = self._body | self._wrappers
        copied = [each for each in self._earlier if each in members]
        inside = [each for each in copied if next(filter(members.__contains__, self._around(each)), None) is wrapper]
        return [line for each in inside for line in self._lines(each, text)]

    def _dead(self) -> list[ast.stmt]:
        """The originals whose results only the copy's readers used."""
        code, block = self._code, self._code.block(self._anchor)
        served = block[block.index(self._anchor) :]
        renames = self._renames()
        dead = {each for each in self._body if not any("." in name or name in renames for name in _writes(each))}
        scope = code.scope(self._anchor)
        inner = (each for each in ast.walk(scope) if isinstance(each, ast.stmt) and each not in self._all)
        captured = {name for each in inner if each is not scope for name in _reads(each)}
        while True:
            alive = [each for each in self._all if each not in dead and not any(code.encloses(s, each) for s in served)]
            needed = captured.union(*map(_reads, alive))
            kept = {each for each in dead if _writes(each) & needed}
            if not kept:
                break
            dead -= kept
        for outer in sorted(self._wrappers, key=lambda each: -each.lineno):
            children = [each for each in ast.iter_child_nodes(outer) if isinstance(each, ast.stmt)]
            if dead.issuperset(children):
                dead = dead.difference(children) | {outer}
        return sorted(dead, key=lambda each: each.lineno)

    def edits(self) -> list[Edit]:
        copy = statements.before(self._code, self._anchor, self._copy())
        return [copy, *statements.removed(self._code, self._dead())]
