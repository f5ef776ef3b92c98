"""Starts a recurrent state afresh for each update, where carrying its values over would be wrong."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from math import inf

from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.fixes import statements
from gradpath.fixes.case import Candidate, Case, code_at, meeting, one_edit
from gradpath.fixes.code import FUNCTIONS, Code, binds, dotted, reads
from gradpath.fixes.timeline import Timeline, end_of_update, holds
from gradpath.record.crossing import Crossing
from gradpath.record.operations import ancestors
from gradpath.results import Edit


def replays(case: Case[Crossing]) -> bool:
    """Whether each update runs the recurrence over the same sequence, so that its end would feed its start."""
    crossing = case.evidence
    sites = meeting(crossing.fresh[-1].site, crossing.backward.site) if crossing.fresh else None
    if sites is None:
        return False
    code = code_at(sites[0])
    pair, loops = code.siblings(sites[0].node, sites[1].node), code.loops(sites[0].node)
    if pair is None or not isinstance(pair[0], ast.For) or pair[0] is pair[1] or len(loops) < 2:
        return False
    sequence, updates = pair[0], code.loops(pair[0])[0]
    # A name that the loop of updates moves on may select another part of the data each time.
    moved_on = {name for each in updates.body if each is not sequence for name in binds(each)}
    moved_on |= binds(updates.target) if isinstance(updates, ast.For) else set()
    counters = {dotted(each.target) for each in ast.walk(sequence) if isinstance(each, ast.AugAssign)}
    selectors = reads(sequence.iter).union(
        *(reads(e.slice) for e in ast.walk(sequence) if isinstance(e, ast.Subscript))
    )
    if selectors & (moved_on | counters):
        return False
    newer = [node for node in crossing.backward.nodes if node.time > crossing.culprit.time]
    inside = [node for node in newer if holds(code, sequence, [node.site])]
    behind = ancestors(inside, lambda node, _: node.time > crossing.culprit.time, inf)
    return not any(_is_new_data(node) for node in behind if node.time > crossing.culprit.time)


def _is_new_data(node: Node) -> bool:
    return not node.inputs and not node.op.startswith(("zeros", "ones", "full", "new_"))


def starts_from_weights(case: Case[Crossing]) -> bool:
    """Whether some weights reach the failing loss only by way of the state that an earlier update left."""
    crossing = case.evidence
    newer = [node for node in crossing.backward.nodes if node.time > crossing.culprit.time]
    direct = {edge.node.leaf for node in newer for edge in node.inputs if edge.flows}
    return any(leaf in case.learning.optimized and leaf not in direct for leaf in crossing.backward.reached)


def restart(case: Case[Crossing], update: Site, variables: dict[str, Site]) -> Iterator[Candidate]:
    """`variables` has each name for the state at `update`, with an assignment to it."""
    code = code_at(update)
    title = f"Start {', '.join(f'`{name}`' for name in variables)} afresh for each update"
    if all(isinstance(site.node, ast.Attribute) for site in variables.values()):
        lines = [_first_value(name, site) for name, site in variables.items()]
        if all(lines):
            anchor = end_of_update(Timeline(case), update, (), list(variables.values()))
            yield Candidate(title, one_edit(statements.after, code, anchor, lines), "restart")
    elif loops := code.loops(update.node):
        starts = _starts(code, loops[0], set(variables))
        if starts and set(variables) <= set().union(*map(binds, starts)):
            yield Candidate(title, lambda: _moved_into(code, starts, loops[0]), "restart")


def _starts(code: Code, loop: ast.stmt, names: set[str]) -> list[ast.stmt]:
    """The last plain assignment to each name before a loop, if it binds nothing else."""
    scope = code.scope(loop)
    earlier = [
        e for e in ast.walk(scope) if isinstance(e, ast.Assign) and e.lineno < loop.lineno and code.scope(e) is scope
    ]
    last = {name: each for each in sorted(earlier, key=lambda each: each.lineno) for name in binds(each) & names}
    found: list[ast.stmt] = sorted(set(last.values()), key=lambda each: each.lineno)
    return found if all(binds(each) <= names and not reads(each) & binds(loop) for each in found) else []


def _moved_into(code: Code, starts: list[ast.stmt], loop: ast.For | ast.While) -> list[Edit]:
    block = code.block(loop)
    names = set().union(*map(binds, starts))
    between = [each for each in block if starts[0].lineno < each.lineno < loop.lineno]
    if all(each in block for each in starts) and not any(reads(each) & names for each in between):
        return statements.moved(code, starts, loop.body[0], behind=False)
    return [statements.before(code, loop.body[0], statements.lines_of(code, starts), above_comments=True)]


def _first_value(name: str, assignment: Site) -> str:
    """A statement that gives an attribute what its object's `__init__` gave it. Empty if that needs its locals."""
    code, attribute = code_at(assignment), name.rpartition(".")[2]
    owner = next((each for each in code.ancestors(assignment.node) if isinstance(each, ast.ClassDef)), None)
    methods = owner.body if owner else []
    for method in (each for each in methods if isinstance(each, FUNCTIONS) and each.name == "__init__"):
        own = method.args.args[0].arg
        local = {each.arg for each in ast.walk(method.args) if isinstance(each, ast.arg)} | binds(method)
        for each in reversed(method.body):
            if isinstance(each, ast.Assign) and f"{own}.{attribute}" in map(dotted, each.targets):
                is_portable = not {read for read in reads(each.value) if "." not in read} & local - {own}
                value = re.sub(rf"(?<![\w.]){own}\b", name.rpartition(".")[0], code.text(each.value))
                return f"{name} = {value}" if is_portable and "\n" not in value else ""
    return ""
