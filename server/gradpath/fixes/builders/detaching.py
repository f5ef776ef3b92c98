"""Cuts data off from a graph that it should not have kept."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.fixes import roles
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.attached import operand_of
from gradpath.fixes.builders.cuts import Place
from gradpath.fixes.case import Candidate, Case, Observation, code_at, origin
from gradpath.record.crossing import Crossing
from gradpath.record.wording import outside_networks, quote
from gradpath.rules.silent import algebra

_MAX_VALUES = 6


def is_recurrent(node: Node) -> bool:
    """Whether a value is computed from what the same operation gave on an earlier pass.

    The layers that one forward pass loops over are no recurrence.
    """
    key, call, seen, pending = origin(node), outside_networks(node.site), {node}, [node]
    while pending:
        for source in (edge.node for edge in roles.flowing(pending.pop()) if edge.node not in seen):
            if (
                source.site.node is node.site.node
                and origin(source) == key
                and outside_networks(source.site) is not call
            ):
                return True
            seen.add(source)
            pending.append(source)
    return False


def recurs(case: Case, node: Node) -> bool:
    key = origin(node)
    alike = [each for each in case.recording.nodes if each.site.node is node.site.node and origin(each) == key]
    return any(is_recurrent(each) for each in (*alike[1:3], *alike[-2:]))


def _is_old_policy(crossing: Crossing, node: Node) -> bool:
    """Whether the failing loss takes the value in as the denominator of a ratio to a newer probability."""
    route = crossing.fault.route[: crossing.fault.route.index(node) + 1]
    return any(
        roles.is_ratio(user)
        and user.time > crossing.culprit.time
        and all(edge.node is not source and edge.node.time > node.time for edge in roles.essential(user))
        for user, source in pairwise(route)
    )


def is_inessential(crossing: Crossing, node: Node) -> bool:
    route = crossing.fault.route[: crossing.fault.route.index(node) + 1]
    pairs = zip((None, *route), route, route[1:], strict=False)
    return any(
        all(edge.node is not source for edge in roles.essential_for(outer, user)) for outer, user, source in pairs
    )


def _cuttable(case: Case, *, data: bool) -> list[Node]:
    """The values on the way to the fault, likeliest first: those that are only data for this loss, or the others."""
    crossing: Crossing = case.evidence["crossing"]
    if case.fault.backward is None or case.evidence.get("kind") == "same loss":
        return []
    trained = case.learning.trained_at(case.fault.backward)
    # A helper that both losses call cannot take the cut, so newer values that train nothing are candidates too.
    newer = [node for node in crossing.fresh if not node.reach & trained]
    values = [node for node in (*crossing.old, *newer) if node.leaf is None and case.observations_of(node)]
    values = [node for node in values if (not node.reach & trained or _is_old_policy(crossing, node)) == data]
    kept = crossing.kept[0] if crossing.kept else None
    values.sort(key=lambda node: (node is not kept, not node.stores and node not in newer))
    # A recurrence, such as that of returns, repeats one place many times.
    first = {origin(node): node for node in reversed(values)}
    return [node for node in values if first[origin(node)] is node][:_MAX_VALUES]


def _places(case: Case, node: Node) -> list[tuple[Place, Observation]]:
    route = case.fault.route
    found = cuts.places(case, node, list(route[: route.index(node)][-2:]))
    if case.evidence.get("kind") == "shared":
        # The first loss still needs the graph, so only the second one's use of it can go.
        found.sort(key=lambda pair: pair[0] is not Place.USED)
    return found


def weight_of_score(case: Case) -> Iterator[Candidate]:
    """Detach the whole of an advantage that is computed from the policy too. Detaching its parts would leave that."""
    crossing: Crossing = case.evidence["crossing"]
    for backward in (each for each in (case.fault.backward, crossing.culprit) if isinstance(each, Backward)):
        trained = case.learning.trained_at(backward)
        for user in (each for each in backward.nodes if roles.operation(each) == "mul"):
            for weight in (edge.node for edge in roles.flowing(user) if edge not in roles.essential(user)):
                leads_there = weight.reach & trained and crossing.node in _behind(weight)
                if leads_there and (site := operand_of(case, user, weight)):
                    title = f"Detach {quote(site)} where it weights the action"
                    yield Candidate(title, partial(cuts.detach, site), "detach input", is_whole=True)
                    return


def is_old_policy_of_first(crossing: Crossing) -> bool:
    """Whether the backward that freed the graph went through it only as the denominator of a ratio."""
    for ratio in filter(roles.is_ratio, getattr(crossing.culprit, "nodes", ())):
        new = roles.essential(ratio)
        sides = {edge in new for edge in roles.flowing(ratio) if crossing.node in _behind(edge.node)}
        if sides == {False}:
            return True
    return False


def shared_old_policy(case: Case) -> Iterator[Candidate]:
    crossing: Crossing = case.evidence["crossing"]
    forwards = filter(algebra.is_layer, _behind(crossing.node)) if is_old_policy_of_first(crossing) else ()
    for node in islice(forwards, 1):
        for place, observation in cuts.places(case, node):
            if place is Place.MADE:
                yield Candidate(
                    f"Detach the old policy {quote(observation.site)}", partial(cuts.detach, observation.site), "detach"
                )


def _behind(node: Node) -> dict[Node, Node | None]:
    return algebra.ancestors([node], lambda _, edge: edge.flows)


def bootstrap_value(case: Case) -> Iterator[Candidate]:
    """Detach the one estimate from which a whole target, such as a row of returns, gets its graph."""
    crossing: Crossing = case.evidence["crossing"]
    outside = algebra.ancestors([crossing.node], lambda node, edge: edge.flows and not algebra.is_layer(node))
    estimates = [node for node in outside if algebra.is_layer(node) and node is not crossing.node]
    if len({origin(each) for each in estimates}) == 1 and is_inessential(crossing, crossing.node):
        for place, observation in cuts.places(case, estimates[0]):
            if place is Place.MADE:
                yield Candidate(
                    cuts.detach_title(place, observation.site), partial(cuts.detach, observation.site), "detach input"
                )


def old_data(case: Case) -> Iterator[Candidate]:
    """Detach an older value that the failing loss does not train through."""
    crossing: Crossing = case.evidence["crossing"]
    kind = case.evidence.get("kind")
    found: list[tuple[int, Candidate]] = []
    for rank, node in enumerate(_cuttable(case, data=True)):
        stored = crossing.kept is not None and node.time <= crossing.kept[0].time
        settled = stored or not node.reach & ~case.learning.lagged or _is_old_policy(crossing, node)
        evident = settled and kind != "never cleared" and cuts.is_unescaped(case, node) and not recurs(case, node)
        for order, (place, observation) in enumerate(_places(case, node)):
            title = cuts.detach_title(place, observation.site)
            found.append((order + rank, Candidate(title, partial(cuts.detach, observation.site), "detach", evident)))
        if not rank and kind != "shared":
            found += [(1, each) for each in cuts.without_gradients(case, node, case.fault.site, evident=evident)]
    yield from (candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))


def unused_by_first(case: Case) -> Iterator[Candidate]:
    """Detach a shared value in the loss that frees its graph, if that loss does not train through it."""
    crossing: Crossing = case.evidence["crossing"]
    first = crossing.culprit
    if not isinstance(first, Backward) or (
        first.site.node is case.fault.site.node and case.evidence["kind"] != "shared"
    ):
        return
    trained, walked = case.learning.trained_at(first), set(first.nodes)
    for node in [each for each in crossing.old if each in walked and not each.reach & trained][:2]:
        users = [each for each in first.nodes if any(edge.node is node for edge in roles.flowing(each))]
        for place, observation in cuts.places(case, node, users):
            if place is Place.USED:
                yield Candidate(
                    cuts.detach_title(place, observation.site), partial(cuts.detach, observation.site), "detach"
                )


def old_inputs(case: Case) -> Iterator[Candidate]:
    """Detach an older weight, target or replayed input, although it leads to parameters that the loss trains."""
    crossing: Crossing = case.evidence["crossing"]
    for node in _cuttable(case, data=False):
        replayed = crossing.kept is not None and node.time <= crossing.kept[0].time and _is_replayed(crossing)
        if not replayed and not is_inessential(crossing, node):
            continue
        for place, observation in _places(case, node)[:3]:
            # Cutting a recurrence at every step would leave it one step of memory.
            if place is Place.STORED or not recurs(case, node):
                title = cuts.detach_title(place, observation.site)
                edits = partial(cuts.detach, observation.site)
                yield Candidate(title, edits, "detach input", releases=node.reach if replayed else 0)


def _is_replayed(crossing: Crossing) -> bool:
    """Whether the stored value is the input of a newer forward pass, and no term of the loss in its own right."""
    return any(edge.flows and edge.node.leaf is not None for node in crossing.fresh for edge in node.inputs)


def copied_graph(case: Case) -> Iterator[Candidate]:
    node = case.fault.node
    assert node is not None
    trains = any(node.site.node is each.site.node for event in case.events(Backward) for each in event.nodes)
    for place, observation in cuts.places(case, node):
        edits = partial(cuts.detach, observation.site)
        # That no loss uses a kept value is an absence. Only the copy itself certainly needs no graph.
        direct = code_at(observation.site).parent(observation.site.node) is case.fault.site.node
        if direct or place is Place.STORED or not trains:
            yield Candidate(cuts.detach_title(place, observation.site), edits, "detach", direct, needs_callers=False)
