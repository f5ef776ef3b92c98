"""Puts `zero_grad` and clipping where they belong."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.events import Backward, Clear, Clip, Event, OptimizerStep
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, statements
from gradpath.fixes.builders.reordering import in_order
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, meeting, one_edit
from gradpath.fixes.code import Code, dotted, keyword, method_call, reads
from gradpath.fixes.naming import name_at, weights_at
from gradpath.fixes.timeline import Timeline, summary, user_frames
from gradpath.record.evidence import ClipMistake, CrossedGradients, DiscardedGradients, IneffectiveClip, StaleGradients
from gradpath.record.handovers import shared_buffer
from gradpath.record.wording import quote
from gradpath.results import Edit


def _inserted(code: Code, anchor: ast.stmt, lines: list[str], *, behind: bool) -> list[Edit]:
    return [statements.after(code, anchor, lines) if behind else statements.before(code, anchor, lines)]


def _arguments(call: Site) -> list[ast.expr]:
    return call.node.args if isinstance(call.node, ast.Call) else []


def _clearing(case: Case[object], site: Site, update: Event, leaves: LeafSet) -> list[str]:
    """Statements that clear some gradients at `site`: by the optimizer that steps them, or by their networks."""
    if isinstance(update, OptimizerStep) and leaves <= LeafSet.of(update.leaves):
        # The object that steps may wrap the optimizer, and know when an accumulation ends.
        call = method_call(site.node if site.node is update.site.user().node else None)
        stepping = dotted(call[0]) if call and call[1] == "step" and not _arguments(site) else ""
        if name := stepping or name_at(case, site, update.optimizer):
            return [f"{name}.zero_grad()"]
    networks = case.recording.networks.among(leaves)
    names = {each: name_at(case, site, each.module or each.leaves[0].tensor) for each in networks}
    # One statement in a method serves the same network of every object.
    if {each.name for each in networks} != {each.name for each, name in names.items() if name}:
        return []
    return [f"{name}.zero_grad()" if each.module else f"{name}.grad = None" for each, name in names.items() if name]


def missing_clear(case: Case[StaleGradients]) -> Iterator[Candidate]:
    backward, update, leaves = case.evidence
    timeline = Timeline(case)
    sites, found = meeting(backward.site, update.site), in_order(backward.site, update.site)
    if sites and found and (lines := _clearing(case, sites[1], update, leaves)):
        code, first, stepping = found
        wrong = [each for each in timeline.update_around(code, first) if each.lineno < first.lineno]
        # A clear of weights that are stepped is needed, even if it is not enough.
        stepped = set(update.leaves) if isinstance(update, OptimizerStep) else set()
        clears = {each: [e for e in timeline.events(each) if isinstance(e, Clear)] for each in wrong}
        wrong = [each for each in wrong if not any(stepped.intersection(e.leaves) for e in clears[each])]
        if len(lines) == 1:
            for statement in wrong:
                title = f"Call `{lines[0]}` in place of {summary(code, statement)}"
                yield Candidate(title, one_edit(expressions.replace, code, statement, lines[0]), "clear", is_whole=True)
        # A step that does not follow every backward is accumulating them, so its clear must come after it.
        if not isinstance(stepping, ast.If) and (update.site.frame.module.is_user_code or _arguments(sites[1])):
            title = f"Call `{lines[0]}` before {summary(code, first)}"
            yield Candidate(title, partial(_inserted, code, first, lines, behind=False), "clear")
    for site in user_frames(update.site):
        code = code_at(site)
        if lines := _clearing(case, site, update, leaves):
            nesting = code.nesting(site.node)
            # An update by hand loops over the weights, and is over only when that loop is.
            anchor = nesting[0] if isinstance(update, OptimizerStep) else _outermost_without(timeline, nesting)
            title = f"Call `{lines[0]}` after {summary(code, anchor)}"
            yield Candidate(title, partial(_inserted, code, anchor, lines, behind=True), "clear")


def _outermost_without(timeline: Timeline, nesting: list[ast.stmt]) -> ast.stmt:
    inner = [each for each in nesting if not timeline.does(each, Backward) and not isinstance(each, ast.If)]
    return inner[-1] if inner else nesting[0]


def _move(case: Case[object], event: Event, anchor: Event, *, behind: bool) -> Iterator[Candidate]:
    """Move the statement of a clear or a clip next to that of another event in the same call."""
    sites = meeting(event.site, anchor.site, on_any_pass=True)
    if sites is None:
        return
    code, timeline = code_at(sites[0]), Timeline(case)
    moving, beside = (code.statement(site.node) for site in sites)
    # A condition or a loop that is there for this statement alone goes with it.
    for outer in code.nesting(moving)[1:]:
        if isinstance(event, Clip) and timeline.only(outer, Clip) and not code.encloses(outer, beside):
            moving = outer
    if moving is beside or not timeline.only(moving, type(event)):
        return
    low, high = sorted((moving.lineno, beside.lineno))
    passed = [
        each for each in ast.walk(code.scope(moving)) if isinstance(each, ast.stmt) and low <= each.lineno <= high
    ]
    if not timeline.can_pass(
        [moving], [each for each in passed if not hasattr(each, "body") and not code.encloses(moving, each)]
    ):
        return
    loops = [loop for loop in code.loops(moving) if not code.encloses(loop, beside) and isinstance(loop, ast.For)]
    if any(reads(moving) & {dotted(each) for each in ast.walk(loop.target)} for loop in loops):
        return
    block = code.block(beside)
    neighbour = block[block.index(beside) + (1 if behind else -1) :][:1]
    if neighbour and neighbour[0] is not moving and ast.dump(neighbour[0]) == ast.dump(moving):
        yield Candidate(f"Remove {summary(code, moving)}", partial(statements.removed, code, [moving]), "move")
    title = f"Move {summary(code, moving)} {'after' if behind else 'before'} {summary(code, beside)}"
    yield Candidate(title, partial(statements.moved, code, [moving], beside, behind=behind), "move")


def keep_buffer(case: Case[DiscardedGradients]) -> Iterator[Candidate]:
    """A buffer that was handed over once stays shared only if every clear of it fills it with zeros."""
    backward, clear = case.evidence.backward, case.evidence.clear
    if shared_buffer(case.training, backward, clear):
        dropping = (each.site for each in case.events(Clear) if each.drops and set(each.leaves) & set(backward.reached))
        calls = {site.node: site for site in dropping if is_editable(site) and not _arguments(site)}

        def edits() -> list[Edit]:
            plain = ((site, node) for node, site in calls.items() if isinstance(node, ast.Call))
            return [expressions.with_keywords(code_at(site), node, set_to_none="False") for site, node in plain]

        yield Candidate(
            f"Pass `set_to_none=False` in {quote(clear.site)}, which keeps the shared buffer", edits, "keep"
        )


def early_clear(case: Case[DiscardedGradients]) -> Iterator[Candidate]:
    backward, clear, step, accumulates = case.evidence
    if not accumulates:
        yield from _move(case, clear, backward, behind=False)
    if isinstance(step, OptimizerStep):
        yield from _move(case, clear, step, behind=True)


def stray_gradients(case: Case[CrossedGradients]) -> Iterator[Candidate]:
    stray, meant, leaves, own, step, clear = case.evidence
    if own.time > stray.time:
        if clear is not None and set(clear.leaves) <= set(step.leaves):
            for each in _move(case, clear, own, behind=False):
                yield Candidate(each.title, each.edits, "clear", releases=leaves)
        for site in user_frames(own.site):
            if lines := _clearing(case, site, step, leaves):
                code = code_at(site)
                anchor = code.statement(site.node)
                title = f"Call `{lines[0]}` before {summary(code, anchor)}"
                yield Candidate(title, partial(_inserted, code, anchor, lines, behind=False), "clear", releases=leaves)
    site = stray.site
    weights = weights_at(case, site, meant) if site.frame.module.is_user_code else []
    if weights and isinstance(site.node, ast.Call) and method_call(site.node) and not keyword(site.node, "inputs"):
        inputs = f"[{', '.join(weights)}]"
        edit = partial(expressions.with_keywords, code_at(site), site.node, inputs=inputs)
        yield Candidate(f"Limit {quote(site)} to `inputs={inputs}`", lambda: [edit()], "inputs", releases=leaves)


def misplaced_clip(case: Case[IneffectiveClip]) -> Iterator[Candidate]:
    clip, mistake, backward, step = case.evidence
    if clip.used_up is not None and isinstance(clip.used_up.node, ast.Call):
        listed = one_edit(expressions.wrapped, code_at(clip.used_up), clip.used_up.node, "list")
        yield Candidate(f"Keep {quote(clip.used_up)} in a list", listed, "list")
    if backward is None or step is None or clip.used_up is not None:
        return
    code = code_at(step.site.user())
    # Scaled gradients must be unscaled first, or the clip would shrink them to nearly nothing.
    if _arguments(step.site.user()) and "unscale_" not in code.text(code.scope(step.site.user().node)):
        if mistake is not ClipMistake.OTHER_NETWORK:
            for move in _move(case, clip, step, behind=False):
                yield from _unscaled_first(move, step.site.user())
        return
    if mistake is not ClipMistake.OTHER_NETWORK:
        if isinstance(step, OptimizerStep):
            yield from _move(case, clip, step, behind=False)
        yield from _move(case, clip, backward, behind=True)
        return
    site = clip.site.user()
    weights = weights_at(case, site, case.learning.trained_at(backward))
    if weights and (given := _arguments(site)):
        text = weights[0][1:] if len(weights) == 1 and weights[0].startswith("*") else f"[{', '.join(weights)}]"
        edit = expressions.replace(code_at(site), given[0], text)
        yield Candidate(f"Clip `{text}`, which is about to step", lambda: [edit], "clip")


def _unscaled_first(move: Candidate, step: Site) -> Iterator[Candidate]:
    """A move of a clip to just before `scaler.step(optimizer)`, with `scaler.unscale_(optimizer)` before it."""
    code, call, given = code_at(step), method_call(step.node), _arguments(step)
    if call is None or call[1] != "step" or not (dotted(call[0]) and dotted(given[0])):
        return
    line = f"{dotted(call[0])}.unscale_({dotted(given[0])})"

    def edits() -> list[Edit]:
        unscale = statements.before(code, code.statement(step.node), [line], above_comments=True)
        placed, *removals = move.edits()
        if placed.span != unscale.span:
            raise statements.Unsuitable
        return [Edit(placed.span, unscale.text + placed.text), *removals]

    yield Candidate(f"{move.title}, and call `{line}` first", edits, "move")
