"""Tests of counters and lengths that never let a run through to an optimizer's step."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import OptimizerStep
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.sites import Frame, Site
from gradpath.domain.solver import Answer
from gradpath.domain.values import Instance
from gradpath.record.recording import Recording

_MAX_CALL_DEPTH = 3
_OUTLINE = (ast.Module, ast.stmt)


class _Closed(NamedTuple):
    test: Site
    blocked: list[ast.stmt]
    is_periodic: bool


class Gate(NamedTuple):
    test: Site
    step: Site
    """The call behind it, which never runs."""
    is_periodic: bool


def refuting_gate(recording: Recording, steps: list[OptimizerStep]) -> Gate | None:
    """For steps that were followed: the nearest test around them, if no values of the counters lead to any of them."""
    if any(recording.reach(step.guard, step.time).answer is not Answer.REFUTED for step in steps):
        return None
    logic, step = recording.logic, steps[0]
    if any(logic.decisions[index].basis is not Basis.COUNTER for index in logic.support(step.guard)):
        return None
    for site in (each for each in step.site.stack() if each.frame.module.is_user_code):
        branches = (each for each in ast.walk(site.frame.source.tree) if isinstance(each, ast.If))
        # A branch at the top of a file, such as the test of `__name__`, is no gate.
        inner = (each for each in branches if each not in site.frame.source.tree.body)
        if around := [each.test for each in inner if site.node in ast.walk(each)]:
            return Gate(Site(around[-1], site.frame), step.site, _is_periodic(around[-1]))
    return None


def _is_periodic(test: ast.expr) -> bool:
    return any(isinstance(part, (ast.Mod, ast.Eq)) for part in ast.walk(test))


def gate_before(recording: Recording, optimizer: Instance) -> Gate | None:
    """The code behind a closed gate has no record, so the way from there to the step is read from the source."""
    names = {_identifier(site.node) for site in optimizer.names} - {""}
    gates, uncalled = recording.view(_read)
    for test, blocked, is_periodic in gates:
        if step := _step_in([Site(each, test.frame) for each in blocked], names, uncalled, _MAX_CALL_DEPTH):
            return Gate(test, step, is_periodic)
    return None


def _step_in(code: list[Site], names: set[str], uncalled: dict[str, list[Site]], depth: int) -> Site | None:
    calls = [(node, each.frame) for each in code for node in ast.walk(each.node) if isinstance(node, ast.Call)]
    for call, frame in calls:
        callee = _identifier(call.func)
        if callee == "step" and not names.isdisjoint(map(_identifier, ast.walk(call))):
            return Site(call, frame)
        for function in uncalled.get(callee, ()) if depth else ():
            # A function that is handed the optimizer has its own name for it.
            parameters = (each.arg for each in ast.walk(function.node) if isinstance(each, ast.arg))
            inner = names if names.isdisjoint(map(_identifier, call.args)) else {*names, *parameters}
            if step := _step_in([function], inner, uncalled, depth - 1):
                return step
    return None


def _read(recording: Recording) -> tuple[list[_Closed], dict[str, list[Site]]]:
    """The closed gates of the user's code, and its functions that never ran, by name."""
    recording.history.has_read_unrun_code = True
    sites: list[Site] = []
    for module in recording.modules.values():
        if module.is_user_code and module.source:
            frame = Frame(module, module.source, None, None, ALWAYS)
            sites += [Site(node, frame) for node in ast.walk(module.source.tree) if isinstance(node, _OUTLINE)]
    uncalled = defaultdict(list)
    for site in sites:
        if isinstance(site.node, ast.FunctionDef) and site.node not in recording.history.activations:
            uncalled[site.node.name].append(site)
    return list(_closed(sites, recording.history.executed)), uncalled


def _closed(sites: list[Site], executed: set[ast.stmt]) -> Iterator[_Closed]:
    changes = (each.node.target for each in sites if isinstance(each.node, (ast.For, ast.AugAssign)))
    counters = {_identifier(node) for target in changes for node in getattr(target, "elts", [target])} - {""}
    flags = {
        _identifier(target): each.node.value
        for each in sites
        if isinstance(each.node, ast.Assign) and each.node in executed
        for target in each.node.targets
    }
    blocks = ((getattr(site.node, part, []), site.frame) for site in sites for part in ("body", "orelse"))
    for block, frame in blocks:
        for position, each in enumerate(block):
            if isinstance(each, ast.If) and each in executed and _counts(test := _asked(each.test, flags), counters):
                leaves_early = isinstance(each.body[-1], (ast.Return, ast.Continue))
                otherwise = each.orelse + block[position + 1 :] * leaves_early
                for blocked in (each.body, otherwise):
                    if blocked and blocked[0] not in executed:
                        yield _Closed(Site(each.test, frame), blocked, _is_periodic(test))


def _asked(test: ast.expr, flags: dict[str, ast.expr]) -> ast.expr:
    """What a test rests on, behind a negation or a variable that holds its answer."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _asked(test.operand, flags)
    return flags.get(test.id, test) if isinstance(test, ast.Name) else test


def _counts(test: ast.expr, counters: set[str]) -> bool:
    """Whether it compares nothing but numbers that move. A test of a setting may be meant to switch training off."""
    if isinstance(test, ast.BoolOp):
        return all(_counts(each, counters) for each in test.values)
    moves = any(isinstance(each, ast.Mod) or _identifier(each) in counters | {"len"} for each in ast.walk(test))
    return isinstance(test, ast.Compare) and moves


def _identifier(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
