"""Stops something from living on into the next update: a rollout list, a running loss or a recurrent state."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import (
    Fault,
    GraphCopied,
)
from gradpath.autograd.graph import Node, Tensor
from gradpath.domain.sites import Site
from gradpath.domain.values import List, Value
from gradpath.fixes import statements
from gradpath.fixes.builders import restarting
from gradpath.fixes.builders.detaching import recurs
from gradpath.fixes.case import Candidate, Case, activation, attribute_of, code_at, is_read, meeting, one_edit, origin
from gradpath.fixes.code import binds, dotted, reads
from gradpath.fixes.naming import name_at
from gradpath.fixes.timeline import Timeline, end_of_update, holds, user_frames
from gradpath.record import holdings
from gradpath.record.crossing import Crossing
from gradpath.record.operations import SUMS, ancestors, flowing, operation
from gradpath.record.training import by_place
from gradpath.record.wording import listing


def _frames_of(timeline: Timeline, update: Site, values: list[Node]) -> Iterator[Site]:
    """The update and its callers, without a helper that also differentiates losses which never use these values."""
    origins = {origin(each) for each in values}
    lines = {each.site.node for each in values}
    for site in user_frames(update):
        events = timeline.events(code_at(site).statement(site.node))
        callers = by_place(each for each in events if isinstance(each, Backward) and each.site.node is update.node)
        walked = ((node for each in passes for node in each.nodes if node.site.node in lines) for passes in callers)
        if all(any(origin(node) in origins for node in nodes) for nodes in walked):
            yield site


def empty_rollout(case: Case[Crossing]) -> Iterator[Candidate]:
    crossing = case.evidence
    node, store = crossing.kept, crossing.store
    if node is None or store is None:
        return
    holder, trained = store.holder, case.learning.trained_at(crossing.backward)
    # A list whose values the loss does not train is a replay buffer, which is meant to last.
    if type(holder) is not List or not node.reach & trained or holder.limit is not None:
        return
    timeline = Timeline(case)
    for site in _frames_of(timeline, crossing.backward.site, [node]):
        name = name_at(case, site, holder)
        companions = [name_at(case, site, each) for each in _companions(case, site, holder)]
        if name and all(companions):
            names = list(dict.fromkeys((name, *companions)))
            anchor = end_of_update(timeline, site, names, [store.site])
            lines = [f"{each}.clear()" for each in names]
            title = f"Empty {listing(names)} after the update"
            yield Candidate(title, one_edit(statements.after, code_at(site), anchor, lines), "empty")


def _companions(case: Case[Crossing], update: Site, holder: List) -> list[List]:
    """The other lists that grow in step with `holder` and that the loss is built from. They must stay in step."""
    crossing = case.evidence
    builders = {activation(node.site.frame) for node in crossing.fresh} - {activation(update.frame)}
    found: dict[List, None] = {}
    for site, value in case.sites():
        if type(value) is not List or value is holder or value.emptied or not is_read(site.node):
            continue
        if value.kind == "tuple" or len(value.entries) != len(holder.entries) or value.time > crossing.node.time:
            continue
        if attribute_of(site) not in ("append", "extend") and any(
            activation(each.frame) in builders
            or (activation(each.frame) is activation(update.frame) and each.span.line <= update.span.end_line)
            for each in site.stack()
        ):
            found[value] = None
    return list(found)


def reset_total(case: Case[Crossing]) -> Iterator[Candidate]:
    """A loss that is summed into a variable which still holds the previous loss."""
    crossing = case.evidence
    roles, loss, total = case.training.roles, crossing.backward.roots, crossing.old[0]
    if not crossing.fresh or operation(crossing.fresh[-1]) not in SUMS or total not in roles.partial_sums(loss):
        return
    # A state that a term is computed from is no total, even if it is also added in.
    if total in ancestors(each for each in roles.terms(loss) if each.time > crossing.culprit.time):
        return
    sites = meeting(crossing.fresh[-1].site, crossing.previous.site) if crossing.previous else None
    if sites is None:
        return
    code = code_at(sites[0])
    adding = code.statement(sites[0].node)
    name = next(iter(binds(adding) & reads(adding)), "")
    scope = code.scope(adding)
    starts = [
        each
        for each in ast.walk(scope)
        if isinstance(each, ast.Assign) and each.lineno < adding.lineno and code.scope(each) is scope
        if [dotted(target) for target in each.targets] == [name] and name not in reads(each)
    ]
    start = max(starts, key=lambda each: each.lineno, default=None)
    if not name or (start and any(tensor.node.reach for tensor in case.tensors(start.value))):
        return
    lines = statements.lines_of(code, [start]) if start else [f"{name} = 0"]
    title = f"Start `{name}` again for each backward"
    pair = code.siblings(adding, sites[1].node)
    if pair and not isinstance(pair[1], ast.If) and pair[0] is not pair[1]:
        block = code.block(pair[0])
        floor = block.index(pair[1]) if pair[1].lineno < pair[0].lineno else -1
        first = next(each for each in block[floor + 1 :] if name in binds(each))
        yield Candidate(title, lambda: [statements.before(code, first, lines, above_comments=True)], "reset")
    anchor = end_of_update(Timeline(case), sites[1], [name], [sites[0]])
    yield Candidate(title, one_edit(statements.after, code, anchor, lines), "reset")


def detach_state(case: Case[Crossing]) -> Iterator[Candidate]:
    """Once for each update, the state loses its graph, as in truncated backpropagation, or else starts again."""
    crossing = case.evidence
    backward, boundary = crossing.backward, crossing.culprit.time
    if crossing.fresh and recurs(case, crossing.old[0]):
        inputs = (edge.node for node in backward.nodes if node.time > boundary for edge in flowing(node))
        carried = [node for node in inputs if node.leaf is None and node.time < boundary and recurs(case, node)]
        is_replayed = restarting.replays(case)
        if not is_replayed:
            yield from _cut_between_updates(case, carried, backward.site)
        if is_replayed or restarting.starts_from_weights(case):
            for site in _frames_of(Timeline(case), backward.site, carried):
                if variables := _state_variables(case, site, {origin(node) for node in carried}):
                    yield from restarting.restart(case, site, {name: each.site for name, each in variables.items()})


def renew_storage(case: Case[Crossing]) -> Iterator[Candidate]:
    """A preallocated tensor that each rollout writes attached values into keeps the last rollout's graph."""
    crossing = case.evidence
    node, store = crossing.kept, crossing.store
    if node is None or store is None or not isinstance(store.holder, Tensor) or store.holder.base is not None:
        return
    timeline = Timeline(case)
    for site in _frames_of(timeline, crossing.backward.site, [node]):
        if name := name_at(case, site, store.holder):
            anchor = end_of_update(timeline, site, [name], [store.site])
            edits = one_edit(statements.after, code_at(site), anchor, [f"{name}.detach_()"])
            yield Candidate(f"Detach `{name}` after the update", edits, "truncate")


def kept_loss(case: Case[Fault[GraphCopied]]) -> Iterator[Candidate]:
    """An object that is copied still holds a value that its backward needed attached."""
    node, copied_at = case.evidence.node, case.evidence.time
    for backward in [each for each in case.events(Backward) if each.time < copied_at and node in each.nodes][-1:]:
        yield from _cut_between_updates(case, [node], backward.site)


def _cut_between_updates(case: Case[object], carried: list[Node], update: Site) -> Iterator[Candidate]:
    origins = {origin(node) for node in carried}
    timeline = Timeline(case)
    for site in _frames_of(timeline, update, carried):
        code = code_at(site)
        variables = _state_variables(case, site, origins)
        if variables:
            anchor = end_of_update(timeline, site, (), [node.site for node in carried])
            block = code.block(anchor)
            for later in block[block.index(anchor) + 1 :]:
                if binds(later) & variables.keys() and not holds(code, later, [node.site for node in carried]):
                    anchor = later
            lines = [f"{name} = {each.detached}" for name, each in variables.items()]
            title = f"Detach {listing(variables)} between updates"
            yield Candidate(title, one_edit(statements.after, code, anchor, lines), "truncate")


class _Variable(NamedTuple):
    site: Site
    """An assignment to it."""
    detached: str


def _state_variables(case: Case[object], update: Site, origins: set[tuple[object, ...]]) -> dict[str, _Variable]:
    """Each variable that hands the state on, as it is called at `update`."""
    found = {}
    for site, value in case.sites():
        target = site.node
        if is_read(target) or not dotted(target) or not _holds_state(value, origins):
            continue
        if isinstance(target, ast.Attribute):
            owners = case.values(target.value)
            owner = name_at(case, update, owners[-1]) if owners else ""
            name = owner and f"{owner}.{target.attr}"
        else:
            name = dotted(target) if activation(site.frame) is activation(update.frame) and _is_carried(site) else ""
        if name and name not in found:
            part = code_at(update).fresh_name("part")
            kind = value.kind if type(value) is List else ""
            each = f"{part}.detach() for {part} in {name}"
            detached = f"{name}.detach()" if not kind else f"tuple({each})" if kind == "tuple" else f"[{each}]"
            guard = f"None if {name} is None else " if _is_reset(site, name) else ""
            found[name] = _Variable(site, guard + detached)
    return found


def _holds_state(value: Value, origins: set[tuple[object, ...]]) -> bool:
    parts = holdings.contents(value) if type(value) is List and value.cls is None else [value]
    tensors = [real for part in parts if isinstance(part, Tensor) for _, real in part.variants()]
    return all(isinstance(part, Tensor) for part in parts) and any(origin(each.node) in origins for each in tensors)


def _is_reset(site: Site, name: str) -> bool:
    """Whether an episode's end may set it to None. A local with two assignments is only started and carried on."""
    code, last = code_at(site), name.rpartition(".")[2]
    assignments = [each for each in ast.walk(code.source.tree) if isinstance(each, ast.Assign)]
    own = [each for each in assignments if name in binds(each) and code.encloses(code.scope(site.node), each)]
    alike = (each for each in assignments if any(bound.rpartition(".")[2] == last for bound in binds(each)))
    is_ever_none = any(isinstance(e, ast.Constant) and e.value is None for each in alike for e in ast.walk(each.value))
    return is_ever_none and (isinstance(site.node, ast.Attribute) or len(own) > 2)


def _is_carried(site: Site) -> bool:
    """Whether a loop reads the variable before this assignment, and so sees the previous pass's value."""
    code = code_at(site)
    statement, name = code.statement(site.node), dotted(site.node)
    names = (each for loop in code.loops(site.node) for each in ast.walk(loop) if isinstance(each, ast.Name))
    return any(each.id == name and is_read(each) and each.lineno <= statements.last_line(statement) for each in names)


BETWEEN_UPDATES = (reset_total, empty_rollout, detach_state)
