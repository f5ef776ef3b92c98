"""Tests of counters and lengths that never let a run through to an optimizer's step."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradpath.domain.guards import ALWAYS
from gradpath.domain.sites import Frame, Module, Site
from gradpath.domain.values import Instance
from gradpath.record.recording import Recording

_MAX_CALL_DEPTH = 3


class Gate(NamedTuple):
    test: Site
    outcome: bool
    """What it gives every time."""
    step: Site
    """The call behind it, which never runs."""

    @property
    def is_periodic(self) -> bool:
        return any(isinstance(each, (ast.Mod, ast.Eq)) for each in ast.walk(self.test.node))


def gate_before(recording: Recording, optimizer: Instance) -> Gate | None:
    """The code behind a closed gate has no record, so the way from there to the step is read from the source."""
    modules = [each for each in recording.modules.values() if each.is_user_code and each.source]
    uncalled: dict[str, list[Site]] = defaultdict(list)
    for site in _sites(modules):
        if isinstance(site.node, ast.FunctionDef) and site.node not in recording.history.activations:
            uncalled[site.node.name].append(site)
    names = {_identifier(site.node) for site in optimizer.names} - {""}
    for test, outcome, blocked in _closed(recording, modules):
        behind = [Site(each, test.frame) for each in blocked]
        for _ in range(_MAX_CALL_DEPTH):
            calls = [
                (node, each.frame) for each in behind for node in ast.walk(each.node) if isinstance(node, ast.Call)
            ]
            for call, frame in calls:
                if _identifier(call.func) == "step" and not names.isdisjoint(map(_identifier, ast.walk(call))):
                    return Gate(test, outcome, Site(call, frame))
            behind = [
                each for name in dict.fromkeys(_identifier(call.func) for call, _ in calls) for each in uncalled[name]
            ]
    return None


def _sites(modules: Iterable[Module]) -> Iterator[Site]:
    for module in modules:
        if module.source:
            frame = Frame(module, module.source, None, None, ALWAYS)
            yield from (Site(node, frame) for node in ast.walk(module.source.tree))


def _closed(recording: Recording, modules: list[Module]) -> Iterator[tuple[Site, bool, list[ast.stmt]]]:
    executed, sites = recording.history.executed, list(_sites(modules))
    changes = (each.node.target for each in sites if isinstance(each.node, (ast.For, ast.AugAssign)))
    counters = {_identifier(node) for target in changes for node in getattr(target, "elts", [target])} - {""}
    for site in sites:
        block = getattr(site.node, "body", None)
        for statements in (block, getattr(site.node, "orelse", [])) if isinstance(block, list) else ():
            for position, each in enumerate(statements):
                if isinstance(each, ast.If) and each in executed and _counts(each.test, counters):
                    leaves_early = isinstance(each.body[-1], (ast.Return, ast.Continue))
                    otherwise = each.orelse + statements[position + 1 :] * leaves_early
                    for outcome, blocked in ((False, each.body), (True, otherwise)):
                        if blocked and blocked[0] not in executed:
                            yield Site(each.test, site.frame), outcome, blocked


def _counts(test: ast.expr, counters: set[str]) -> bool:
    """Whether it compares nothing but numbers that move. A test of a setting may be meant to switch training off."""
    if isinstance(test, ast.BoolOp):
        return all(_counts(each, counters) for each in test.values)
    moves = any(isinstance(each, ast.Mod) or _identifier(each) in counters | {"len"} for each in ast.walk(test))
    return isinstance(test, ast.Compare) and moves


def _identifier(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""
