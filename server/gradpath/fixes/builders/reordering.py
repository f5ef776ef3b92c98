"""Changes the order of backwards and steps, or makes two backwards one."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.events import Backward, Clear, Clip, OptimizerStep
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, statements
from gradpath.fixes.builders import cuts
from gradpath.fixes.case import Candidate, Case, code_at, meeting, one_edit
from gradpath.fixes.code import Code, binds, keyword, method_call, reads
from gradpath.fixes.timeline import Timeline, holds, summary
from gradpath.record.crossing import Crossing, Reuse
from gradpath.record.wording import code as quoted
from gradpath.record.wording import quote
from gradpath.results import Edit


def in_order(first: Site, second: Site) -> tuple[Code, ast.stmt, ast.stmt] | None:
    """The statements of one block that lead to two sites, if they are two and come in this order."""
    sites = meeting(first, second)
    pair = code_at(sites[0]).siblings(sites[0].node, sites[1].node) if sites else None
    return (code_at(sites[0]), *pair) if sites and pair and pair[0].lineno < pair[1].lineno else None


def between(code: Code, first: ast.stmt, second: ast.stmt) -> list[ast.stmt]:
    block = code.block(first)
    return block[block.index(first) + 1 : block.index(second)]


def _loss_of(statement: ast.stmt) -> ast.expr | None:
    """The `loss` of a statement that is just `loss.backward()`."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    parts = method_call(call)
    if isinstance(call, ast.Call) and parts and parts[1] == "backward" and not call.args:
        return parts[0] if all(each.arg == "retain_graph" for each in call.keywords) else None
    return None


def merge_backwards(case: Case[Crossing]) -> Iterator[Candidate]:
    crossing = case.evidence
    first, second = crossing.previous, crossing.backward
    found = in_order(first.site, second.site) if first else None
    if found is None or first is None or not set(first.nodes).intersection(crossing.old):
        return
    if not case.learning.can_merge(first, second):
        return
    code, early, late = found
    losses = _loss_of(early), _loss_of(late)
    if losses[0] is None or losses[1] is None:
        return
    method = code.parent(losses[1]) or late
    timeline, middle = Timeline(case), between(code, early, late)
    if any(timeline.does(each, Backward) or binds(each) & reads(losses[0]) for each in middle):
        return
    if any(map(timeline.is_unseen, middle)):
        return  # The first backward would move past it.
    delayed = _delayed(timeline, middle)
    if not timeline.can_pass(delayed, [each for each in middle if each not in delayed]):
        return
    same = first.roots == second.roots
    total = " + ".join(expressions.operand(code.text(each)) for each in losses if each)

    def edits() -> list[Edit]:
        summed = [] if same else [expressions.replace(code, method, f"({total}).backward")]
        lines = [line for each in delayed for line in statements.lines_of(code, [each])]
        placed = [statements.after(code, late, lines)] if lines else []
        return [*summed, *placed, *statements.removed(code, [early, *delayed])]

    title = f"Call {quote(second.site)} once" if same else f"Call backward once, on {quoted(total)}"
    yield Candidate(title + (", before the steps" if delayed else ""), edits, "merge", reorders=True)


def _delayed(timeline: Timeline, middle: list[ast.stmt]) -> list[ast.stmt]:
    """Of the statements between two backwards, those that use the first one's gradients or follow its step."""
    delayed, stepped = [], NO_LEAVES
    for statement in middle:
        events = timeline.events(statement)
        cleared = _touched(timeline, [statement], Clear)
        if events and (not timeline.only(statement, Clear) or cleared <= stepped):
            delayed.append(statement)
        stepped |= _touched(timeline, [statement], OptimizerStep)
    return delayed


def _touched(timeline: Timeline, run: list[ast.stmt], kind: type[OptimizerStep] | type[Clear]) -> LeafSet:
    """The leaves that some statements step, or clear."""
    events = (event for statement in run for event in timeline.events(statement))
    return LeafSet.of(leaf for event in events if isinstance(event, kind) for leaf in event.leaves)


def swap_updates(case: Case[Crossing]) -> Iterator[Candidate]:
    """Differentiate the waiting loss first, while the weights that it saved are still there."""
    crossing = case.evidence
    found = in_order(crossing.culprit.site, crossing.backward.site)
    previous = crossing.previous
    if found is None or crossing.fresh:
        return
    code, changing, failing = found
    timeline = Timeline(case)
    own = (
        in_order(previous.site, crossing.backward.site) if previous and previous.time > crossing.route[0].time else None
    )
    start = timeline.update_around(code, own[1])[0] if own and own[1] in code.block(changing) else changing
    moving = timeline.update_around(code, failing)
    if _touched(timeline, moving, OptimizerStep) & _touched(timeline, [changing], OptimizerStep):
        return  # The two steps would then follow each other, and the second would use the same gradients again.
    if start is changing and _touched(timeline, moving, Clear) & _touched(timeline, [changing], OptimizerStep):
        return  # The clear would take away what the step is there to apply.
    if start.lineno < moving[0].lineno and timeline.can_pass(moving, [start, *between(code, start, moving[0])]):
        title = f"Move {summary(code, failing)} before {summary(code, changing)}"
        yield Candidate(title, partial(statements.moved, code, moving, start, behind=False), "reorder", reorders=True)


def delay_change(case: Case[Crossing]) -> Iterator[Candidate]:
    """Put the step, or whatever else changes a saved tensor, after the backward that needs it."""
    yield from _step_once(case)
    found = in_order(case.evidence.culprit.site, case.evidence.backward.site)
    if found is None:
        return
    code, changing, failing = found
    timeline = Timeline(case)
    middle = between(code, changing, failing)
    delayed = _delayed(timeline, [changing, *middle])
    if changing not in delayed or any(timeline.does(each, Backward) for each in delayed):
        return
    passed = [each for each in (*middle, failing) if each not in delayed]
    # A clear that the step now follows would take away what the step is there to apply.
    is_cleared = _touched(timeline, passed, Clear) & _touched(timeline, [changing], OptimizerStep)
    if timeline.can_pass(delayed, passed) and not is_cleared:
        title = f"Move {summary(code, changing)} after {summary(code, failing)}"
        yield Candidate(title, partial(statements.moved, code, delayed, failing, behind=True), "reorder", reorders=True)


def step_first(case: Case[Crossing]) -> Iterator[Candidate]:
    """A forward pass for the next update has come between a backward and its step. Take the step before it."""
    crossing = case.evidence
    previous = crossing.previous
    found = in_order(crossing.node.site, crossing.culprit.site)
    if found is None or previous is None or previous.time > crossing.node.time:
        return
    code, forward, stepping = found
    timeline, block = Timeline(case), code.block(forward)
    last = max((i for i, each in enumerate(block) if timeline.does(each, Backward)), default=len(block))
    middle = block[last + 1 : block.index(stepping) + 1]
    moving = [each for each in middle if timeline.only(each, (Clip, OptimizerStep, Clear))]
    passed = [each for each in middle if each not in moving]
    if forward in passed and stepping in moving and timeline.can_pass(moving, passed):
        title = f"Move {summary(code, stepping)} before {summary(code, forward)}"
        early = [each for each in moving if each.lineno > passed[0].lineno]
        edits = partial(statements.moved, code, early, passed[0], behind=False)
        yield Candidate(title, edits, "reorder", reorders=True)


def _step_once(case: Case[Crossing]) -> Iterator[Candidate]:
    """Each pass of a loop differentiates one stored step of an episode. Sum their gradients, and step after it."""
    crossing = case.evidence
    previous, backward = crossing.previous, crossing.backward
    if previous is None or previous.site.node is not backward.site.node or crossing.node in previous.nodes:
        return
    sites = meeting(backward.site, crossing.culprit.site)
    if sites is None or crossing.is_held_fixed(crossing.node) or crossing.node.time > previous.time:
        return
    code, timeline = code_at(sites[0]), Timeline(case)
    loop = code.parent(code.statement(sites[0].node))
    if not isinstance(loop, ast.For) or loop.orelse or holds(code, loop, [crossing.node.site]):
        return
    at = loop.body.index(code.statement(sites[0].node))
    early = [each for each in loop.body[:at] if timeline.only(each, Clear)]
    late = [each for each in loop.body[at + 1 :] if timeline.only(each, (Clip, OptimizerStep, Clear))]
    rest = [each for each in loop.body if each not in (*early, *late)]
    is_per_pass = any(reads(each) & binds(loop.target) for each in (*early, *late))
    if not any(holds(code, each, [crossing.culprit.site]) for each in late) or is_per_pass:
        return

    def edits() -> list[Edit]:
        before, after = ([line for each in run for line in statements.lines_of(code, [each])] for run in (early, late))
        placed = [statements.before(code, loop, before, above_comments=True)] if before else []
        return [*placed, *statements.removed(code, [*early, *late]), statements.below(code, loop, after)]

    if timeline.can_pass([*early, *late], rest):
        yield Candidate(f"Call {quote(sites[1])} once, after the loop", edits, "step once", is_whole=True)


def retain(case: Case[Crossing]) -> Iterator[Candidate]:
    """Only for two backwards that both train through one graph, with nothing changed between them."""
    crossing = case.evidence
    first, second = crossing.culprit, crossing.backward
    if not isinstance(first, Backward) or crossing.reuse in (Reuse.CARRIED_OVER, Reuse.NEVER_CLEARED):
        return
    if crossing.was_old_policy():
        return  # The gradients of the ratio's two sides would cancel.
    shared = crossing.node.reach
    steps = case.training.events(OptimizerStep, first.time, second.time)
    is_outdated = any(first.site.node is second.site.node or shared & LeafSet.of(each.leaves) for each in steps)
    found = cuts.where_to_pass(first.site, "retain_graph") if first.site.frame.module.is_user_code else None
    if found is None or is_outdated or not shared & case.learning.trained_at(second):
        return
    site, call, name = found
    flag = keyword(call, name)
    if flag is None or isinstance(flag.value, ast.Constant):
        edits = one_edit(expressions.with_keywords, code_at(site), call, **{name: "True"})
        yield Candidate(f"Keep the shared graph with `{name}=True` in {quote(site)}", edits, "retain", is_whole=True)
