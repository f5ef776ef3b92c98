"""Which statements caused which events, and where in a block an update begins and ends."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from functools import cached_property

from gradpath.autograd.events import Backward, Clear, Clip, Event, OptimizerStep, UnseenCall
from gradpath.autograd.objects import presumed_weights, tensor_behind
from gradpath.domain.sites import Site
from gradpath.domain.values import Unknown
from gradpath.fixes.case import Case, code_at, is_editable
from gradpath.fixes.code import LOOPS, Code, binds, leaves_block, method_call, reads
from gradpath.record.wording import code as quoted
from gradpath.syntax import split_lines

UPDATING = (Backward, Clear, Clip, OptimizerStep)
_TITLE_WIDTH = 48


class Timeline:
    def __init__(self, case: Case[object]) -> None:
        self._case = case
        self._events: dict[ast.AST, list[Event]] = {}
        nesting: dict[ast.AST, list[ast.stmt]] = {}
        for event in case.recording.events:
            for site in user_frames(event.site):
                if site.node not in nesting:
                    nesting[site.node] = code_at(site).nesting(site.node)
                for statement in nesting[site.node]:
                    self._events.setdefault(statement, []).append(event)

    def events(self, statement: ast.stmt) -> list[Event]:
        """What running the statement logged, in the functions that it calls too."""
        return self._events.get(statement, [])

    def does(self, statement: ast.stmt, kinds: type[Event] | tuple[type[Event], ...]) -> bool:
        return any(isinstance(event, kinds) for event in self.events(statement))

    def only(self, statement: ast.stmt, kinds: type[Event] | tuple[type[Event], ...]) -> bool:
        return self.does(statement, kinds) and all(
            isinstance(event, kinds) for event in self.events(statement) if isinstance(event, UPDATING)
        )

    def is_unseen(self, statement: ast.stmt) -> bool:
        """Whether it runs code that we cannot see, which may clear, step or read anything."""
        return statement in self._unseen or self.does(statement, UnseenCall)

    @cached_property
    def _unseen(self) -> set[ast.stmt]:
        found: set[ast.stmt] = set()
        for site, value in self._case.sites():
            if type(value) is Unknown and not value.is_plain and not presumed_weights(value) and not value.proxy:
                call = code_at(site).parent(site.node)
                is_method = type(value.parent) is Unknown and tensor_behind(value.parent) is not None
                if isinstance(call, ast.Call) and call.func is site.node and not is_method:
                    found.update(each for place in user_frames(site) for each in code_at(place).nesting(place.node))
        return found

    def can_pass(self, moving: Sequence[ast.stmt], passed: Sequence[ast.stmt]) -> bool:
        """Whether some statements can change places with others, as far as names, jumps and unseen code go."""
        if any(leaves_block(each) or self.is_unseen(each) for each in (*moving, *passed)):
            return False
        return not any(binds(a) & (reads(b) | binds(b)) or binds(b) & reads(a) for a in moving for b in passed)

    def update_around(self, code: Code, statement: ast.stmt) -> list[ast.stmt]:
        """A statement with a backward, the clears just before it, and the clips and steps just after."""
        block = code.block(statement)
        start = end = block.index(statement)
        while start and self.only(block[start - 1], Clear):
            start -= 1
        while end + 1 < len(block) and self.only(block[end + 1], (Clip, OptimizerStep)):
            end += 1
        return block[start : end + 1]


def user_frames(site: Site) -> list[Site]:
    """The site and its callers, where they are in the user's source."""
    return list(filter(is_editable, site.stack()))


def holds(code: Code, statement: ast.stmt, sites: Iterable[Site]) -> bool:
    """Whether running the statement leads to one of the sites."""
    return any(code.encloses(statement, each.node) for site in sites for each in site.stack())


def end_of_update(timeline: Timeline, site: Site, names: Iterable[str], collecting: Sequence[Site]) -> ast.stmt:
    """The last statement of the update at `site` that steps or uses `names`, before `collecting` happens again."""
    code, wanted = code_at(site), set(names)
    nesting = code.nesting(site.node)
    anchor = nesting[0]
    for outer in nesting[1:]:
        if holds(code, outer, collecting):
            break
        if isinstance(outer, (*LOOPS, ast.With)):
            anchor = outer
    block = code.block(anchor)
    for later in block[block.index(anchor) + 1 :]:
        if holds(code, later, collecting) or isinstance(later, (ast.Return, ast.Break, ast.Continue)):
            break
        if timeline.does(later, UPDATING) or wanted & (reads(later) | binds(later)) or _empties(later):
            anchor = later
        elif leaves_block(later):
            break
    return anchor


def _empties(statement: ast.stmt) -> bool:
    call = method_call(statement.value) if isinstance(statement, ast.Expr) else None
    return isinstance(statement, ast.Delete) or (call is not None and call[1] == "clear")


def summary(code: Code, statement: ast.stmt) -> str:
    """A statement's first line, quoted for a title."""
    text = split_lines(code.text(statement))[0].partition("  #")[0].strip().rstrip(":")
    return quoted(text if len(text) <= _TITLE_WIDTH else f"{text[: _TITLE_WIDTH - 3]}...")
