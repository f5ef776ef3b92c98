"""Runs a forward pass again where its result is needed: after the step, or inside the loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Backward, OptimizerStep, Write
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.fixes import statements
from gradpath.fixes.builders.detaching import recurs
from gradpath.fixes.case import Candidate, Case, activation, code_at, is_read, meeting
from gradpath.fixes.code import LOOPS, binds, reads
from gradpath.fixes.slicing import Slice
from gradpath.fixes.timeline import Timeline, holds
from gradpath.record.crossing import Crossing
from gradpath.record.operations import flowing
from gradpath.record.wording import code as quoted
from gradpath.record.wording import value_name
from gradpath.results import Edit


def recompute(case: Case[Crossing]) -> Iterator[Candidate]:
    crossing = case.evidence
    backward = crossing.backward
    # An old policy or a stored target is meant to be old.
    if crossing.is_held_fixed(crossing.node) or recurs(case, crossing.old[0]):
        return
    if not crossing.old[0].reach & case.learning.trained_at(backward):
        return
    yield from _into_closure(case)
    sites = meeting(crossing.node.site, crossing.fresh[-1].site if crossing.fresh else backward.site)
    if sites is None:
        return
    made, used = sites
    code = code_at(used)
    outdated = _outdated(case, backward, crossing)
    places = [site for node in outdated for site in (node.site, *(store.site for store in node.stores))]
    own = (each for site in places for each in site.stack() if activation(each.frame) is activation(made.frame))
    chosen = {code.statement(each.node) for each in own if code.parent(each.node) is not None}
    timeline = Timeline(case)
    anchor = _anchor(timeline, used, crossing.culprit.site, chosen)
    chosen = {each for each in chosen if each.lineno < anchor.lineno and not timeline.events(each)}
    if chosen:
        in_loop = any(not code.encloses(loop, made.node) for loop in code.loops(anchor))
        title = f"Compute {quoted(value_name(crossing.carrier))} "
        title += "inside the loop" if in_loop else "again where it is needed"
        yield Candidate(title, lambda: Slice(case, code, chosen, anchor).edits(), "recompute")


def _into_closure(case: Case[Crossing]) -> Iterator[Candidate]:
    """An optimizer that calls its closure again needs the whole forward pass inside it."""
    crossing = case.evidence
    site = crossing.backward.site.user()
    code, outer = code_at(site), site.frame.parent
    closure = code.scope(site.node)
    callers = {each.node for each in site.stack()}
    is_stepping = any(step.site.node in callers for step in case.events(OptimizerStep))
    if not isinstance(closure, ast.FunctionDef) or outer is None or not is_stepping:
        return
    places = (each for node in _outdated(case, crossing.backward, crossing) for each in node.site.stack())
    own = {code.statement(each.node) for each in places if each.frame.source is outer.source and code.parent(each.node)}
    chosen = sorted((each for each in own if code.scope(each) is code.scope(closure)), key=lambda each: each.lineno)
    results: set[str] = set()
    everything = set().union(*map(binds, chosen))
    for each in chosen:
        # Inside the closure the results are locals, so none can be read before it is assigned there.
        if not isinstance(each, ast.Assign) or reads(each) & everything - results or each not in code.block(closure):
            return
        results |= binds(each)
    anchor = next((each for each in closure.body if reads(each) & results), None)
    if anchor is None:
        return
    others = [each for each in ast.walk(code.scope(closure)) if isinstance(each, ast.Name) and is_read(each)]
    is_needed = any(e.id in results and not any(code.encloses(s, e) for s in (closure, *chosen)) for e in others)
    lines = [line for each in chosen for line in statements.lines_of(code, [each])]

    def edits() -> list[Edit]:
        return [statements.before(code, anchor, lines), *statements.removed(code, [] if is_needed else chosen)]

    yield Candidate(f"Compute {quoted(value_name(crossing.carrier))} inside `{closure.name}`", edits, "recompute")


def _outdated(case: Case[object], backward: Backward, crossing: Crossing) -> list[Node]:
    """The older operations of the failing graph that cannot be differentiated any more, and those built on them."""
    culprit = crossing.culprit
    window = [each for each in case.recording.events if culprit.time <= each.time < backward.time]
    changed = LeafSet.of(leaf for each in window if isinstance(each, OptimizerStep) for leaf in each.updated)
    changed |= LeafSet.of(each.leaf for each in window if isinstance(each, Write))
    broken: dict[Node, None] = {}
    for node in reversed(backward.nodes):
        if node.time < culprit.time and node.leaf is None:
            freed = any(earlier is not backward for _, earlier in node.freed)
            sources = [edge.node for edge in flowing(node)]
            if freed or any(source in broken or (source.leaf and source.reach & changed) for source in sources):
                broken[node] = None
    return list(broken)


def _anchor(timeline: Timeline, used: Site, culprit: Site, chosen: set[ast.stmt]) -> ast.stmt:
    """The statement before which the new forward pass goes: the first use since the culprit, on this pass."""
    code = code_at(used)
    nesting = code.nesting(used.node)
    anchor = nesting[0]
    for outer in nesting[1:]:
        if holds(code, outer, [culprit]):
            break
        if isinstance(outer, (*LOOPS, ast.With)):
            anchor = outer
    results = {name for each in chosen if each.lineno < anchor.lineno for name in binds(each)}
    block = code.block(anchor)
    for earlier in reversed(block[: block.index(anchor)]):
        if timeline.does(earlier, (Backward, OptimizerStep)) or holds(code, earlier, [culprit]) or earlier in chosen:
            break
        if results & reads(earlier):
            anchor = earlier
    return anchor
