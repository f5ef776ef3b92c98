"""Cuts data off from a graph that it should not have kept."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.faults import (
    Fault,
    GraphCopied,
)
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import NO_LEAVES
from gradpath.fixes import expressions
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.attached import operand_of
from gradpath.fixes.builders.cuts import Stage
from gradpath.fixes.case import Candidate, Case, code_at, one_edit, origin
from gradpath.fixes.code import called_name
from gradpath.fixes.proofs import changes, onward
from gradpath.record.crossing import Crossing, Reuse
from gradpath.record.operations import ancestors, flowing, is_layer, operation, originals
from gradpath.record.wording import outside_networks, quote

_MAX_VALUES = 6


def _is_recurrent(node: Node) -> bool:
    """Whether it is computed from what the same operation gave on an earlier pass, and not earlier in one forward."""
    key, call = origin(node), outside_networks(node.site)
    alike = (each for each in ancestors([node], limit=inf) if each is not node and each.site.node is node.site.node)
    return any(origin(each) == key and outside_networks(each.site) is not call for each in alike)


def recurs(case: Case[object], node: Node) -> bool:
    passes = case.passes_of(node)
    return any(map(_is_recurrent, (*passes[1:3], *passes[-2:])))


def _cuttable(case: Case[Crossing], *, data: bool) -> list[Node]:
    """The values on the way to the fault, likeliest first: those that are only data for this loss, or the others."""
    crossing = case.evidence
    if crossing.reuse is Reuse.SAME_LOSS:
        return []
    trained = case.learning.trained_at(crossing.backward)
    # A helper that both losses call cannot take the cut, so newer values that train nothing are candidates too.
    newer = [node for node in crossing.fresh if not node.reach & trained]
    values = [node for node in (*crossing.old, *newer) if node.leaf is None and case.occurrences_of(node)]
    values = [node for node in values if (not node.reach & trained or crossing.is_old_policy(node)) == data]
    values.sort(key=lambda node: (node is not crossing.kept, not node.stores and node not in newer))
    # A recurrence, such as that of returns, repeats one place many times.
    first = {origin(node): node for node in reversed(values)}
    return [node for node in values if first[origin(node)] is node][:_MAX_VALUES]


def _places(case: Case[Crossing], node: Node) -> list[cuts.CutPoint]:
    route = case.evidence.route
    found = cuts.places(case, node, list(route[: route.index(node)][-2:]))
    if case.evidence.reuse is Reuse.SHARED:
        # The first loss still needs the graph, so only the second one's use of it can go.
        found.sort(key=lambda point: point.stage is not Stage.USED)
    return found


def weight_of_score(case: Case[Crossing]) -> Iterator[Candidate]:
    """Detach the whole of an advantage that is computed from the policy too. Detaching its parts would leave that."""
    crossing, roles = case.evidence, case.training.roles
    for backward in (each for each in (crossing.backward, crossing.culprit) if isinstance(each, Backward)):
        trained = case.learning.trained_at(backward)
        for user in (each for each in backward.nodes if operation(each) == "mul"):
            for weight in (edge.node for edge in flowing(user) if not roles.is_prediction(user, edge)):
                leads_there = weight.reach & trained and crossing.node in ancestors([weight])
                if leads_there and (site := operand_of(case, user, weight)):
                    title = f"Detach {quote(site)} where it weights the action"
                    yield Candidate(title, partial(cuts.detach, site), "detach input", is_whole=True)
                    return


def shared_old_policy(case: Case[Crossing]) -> Iterator[Candidate]:
    if case.evidence.was_old_policy() and (forward := next(filter(is_layer, ancestors([case.evidence.node])), None)):
        for point in cuts.places(case, forward):
            if point.stage is Stage.MADE:
                yield replace(point.candidate(), title=f"Detach the old policy {quote(point.site)}")


def bootstrap_value(case: Case[Crossing]) -> Iterator[Candidate]:
    """Detach the one estimate from which a whole target, such as a row of returns, gets its graph."""
    target = case.evidence.node
    outside = ancestors([target], lambda node, edge: edge.flows and not is_layer(node))
    estimates = [node for node in outside if is_layer(node) and node is not target]
    if len({origin(each) for each in estimates}) == 1 and case.evidence.is_held_fixed(target):
        points = cuts.places(case, estimates[0])
        yield from (point.candidate("detach input") for point in points if point.stage is Stage.MADE)


def _is_behaviour_policy(crossing: Crossing, old: Node) -> bool:
    """Whether it scores an action that it drew itself, as the other half of a contrast or a prior does not."""
    behind = ancestors([old])
    data = originals(edge.node for node in behind for edge in node.inputs if not edge.flows)
    draws = [node for node in data if operation(node) in ("sample", "multinomial")]
    is_own = any(
        not behind.keys().isdisjoint(edge.node for edge in node.inputs) or _same_owner(node, behind) for node in draws
    )
    if not is_own or crossing.is_stored(old):
        return is_own
    newer = (node for node in crossing.backward.nodes if node.time > crossing.culprit.time)
    return data <= originals(edge.node for node in newer for edge in node.inputs if not edge.flows)


def _same_owner(draw: Node, scores: Iterable[Node]) -> bool:
    return draw.owner is not None and any(node.owner is draw.owner for node in scores)


def old_data(case: Case[Crossing]) -> Iterator[Candidate]:
    """Detach an older value that the failing loss does not train through."""
    crossing = case.evidence
    found: list[tuple[int, Candidate]] = []
    for rank, node in enumerate(_cuttable(case, data=True)):
        if crossing.is_old_policy(node) and node.reach & case.learning.trained_at(crossing.backward):
            settled = _is_behaviour_policy(crossing, node)
        else:
            settled = crossing.is_stored(node) or node.reach <= case.learning.lagged
        evident = settled and crossing.reuse is not Reuse.NEVER_CLEARED
        evident = evident and not recurs(case, node)
        found += enumerate((point.candidate(evident=evident) for point in _places(case, node)), rank)
        if not rank and crossing.reuse is not Reuse.SHARED:
            found += [(1, each) for each in cuts.without_gradients(case, node, crossing.backward.site, evident=evident)]
    yield from (candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))


def unused_by_first(case: Case[Crossing]) -> Iterator[Candidate]:
    """Detach a shared value in the loss that frees its graph, if that loss does not train through it."""
    crossing, first = case.evidence, case.evidence.culprit
    is_next_pass = first.site.node is crossing.backward.site.node and crossing.reuse is not Reuse.SHARED
    if not isinstance(first, Backward) or is_next_pass:
        return
    trained, walked = case.learning.trained_at(first), set(first.nodes)
    for node in [each for each in crossing.old if each in walked and not each.reach & trained][:2]:
        users = [each for each in first.nodes if any(edge.node is node for edge in flowing(each))]
        yield from (point.candidate() for point in cuts.places(case, node, users) if point.stage is Stage.USED)


def old_inputs(case: Case[Crossing]) -> Iterator[Candidate]:
    """Detach an older weight, target or replayed input, although it leads to parameters that the loss trains."""
    crossing = case.evidence
    feeds_forward_pass = any(edge.node.leaf for node in crossing.fresh for edge in flowing(node))
    for node in _cuttable(case, data=False):
        is_replayed = feeds_forward_pass and crossing.is_stored(node)
        if not is_replayed and not crossing.is_held_fixed(node):
            continue
        for point in _places(case, node)[:3]:
            # Cutting a recurrence at every step would leave it one step of memory.
            if point.stage is Stage.STORED or not recurs(case, node):
                yield replace(point.candidate("detach input"), releases=node.reach if is_replayed else NO_LEAVES)


def copied_graph(case: Case[Fault[GraphCopied]]) -> Iterator[Candidate]:
    node, site = case.evidence.node, case.evidence.site
    code = code_at(site)
    trains = any(node.site.node is each.site.node for event in case.events(Backward) for each in event.nodes)
    for point in cuts.places(case, node):
        # That no loss uses a kept value is an absence. Only the copy itself certainly needs no graph.
        if code.parent(point.site.node) is not site.node:
            yield from [point.candidate()] * (point.stage in (Stage.STORED, Stage.PASSED) or not trains)
            continue
        is_copy = called_name(site.node) == "deepcopy" and isinstance(site.node, ast.Call) and len(site.node.args) == 1
        if is_copy and onward.is_prediction(case.recording, site.node, node):
            clone = expressions.operand(code.text(point.site.node)) + ".clone()"
            title = f"Copy {quote(point.site)} with `clone()`, which keeps its graph"
            yield Candidate(title, one_edit(expressions.replace, code, site.node, clone), "clone")
        else:
            proof = partial(changes.copies_detached, site, point.site.node) if is_copy else None
            yield replace(point.candidate(), proof=proof)
