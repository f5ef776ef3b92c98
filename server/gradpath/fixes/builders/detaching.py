"""Cuts data off from a graph that it should not have kept."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.fixes import roles
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.cuts import Place
from gradpath.fixes.case import Candidate, Case, code_at, origin
from gradpath.rules.crashes.common import Crossing

_MAX_VALUES = 6


def is_recurrent(node: Node) -> bool:
    """Whether a value is computed from what the same operation gave on an earlier pass."""
    key, seen, pending = origin(node), {node}, [node]
    while pending:
        for edge in roles.flowing(pending.pop()):
            if edge.node not in seen:
                if edge.node.site.node is node.site.node and edge.node.op == node.op and origin(edge.node) == key:
                    return True
                seen.add(edge.node)
                pending.append(edge.node)
    return False


def recurs(case: Case, node: Node) -> bool:
    key = origin(node)
    alike = [each for each in case.recording.autograd.nodes if each.site.node is node.site.node and origin(each) == key]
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


def _is_inessential(crossing: Crossing, node: Node) -> bool:
    route = crossing.fault.route[: crossing.fault.route.index(node) + 1]
    return any(all(edge.node is not source for edge in roles.essential(user)) for user, source in pairwise(route))


def old_graph(case: Case) -> Iterator[Candidate]:
    """For `freed-graph` and `stale-weights`: cut the failing loss off from the part that was built earlier."""
    crossing: Crossing = case.evidence["crossing"]
    backward, kind = case.fault.backward, case.evidence.get("kind")
    if backward is None or kind == "same loss":
        return
    # The last pass may end before its step, so every pass through this backward counts.
    trained = 0
    for event in case.events(Backward):
        trained |= case.learning.trained_by(event) if event.site.node is backward.site.node else 0
    values = [node for node in crossing.old if node.leaf is None and case.sightings_of(node)]
    kept = crossing.kept[0] if crossing.kept else None
    values.sort(key=lambda node: (bool(node.reach & trained), node is not kept, not node.stores))
    found: list[tuple[tuple[int, ...], Candidate]] = []
    for rank, node in enumerate(values[:_MAX_VALUES]):
        is_data = not node.reach & trained or _is_old_policy(crossing, node)
        if not is_data and recurs(case, node) and not (crossing.kept and _is_inessential(crossing, node)):
            if kind != "buffer" and not crossing.kept:
                continue
        stored = kept is not None and node.time <= kept.time
        evident = is_data and kind != "never cleared" and cuts.is_unescaped(case, node) and not recurs(case, node)
        evident = evident and (stored or not node.reach & ~case.learning.lagged or _is_old_policy(crossing, node))
        # What a buffer replays is data for the networks that it is fed to, even if one optimizer steps them all.
        releases = node.reach if stored and _is_replayed(crossing) else 0
        users = list(crossing.fault.route[: crossing.fault.route.index(node)][-2:])
        for order, (place, sighting) in enumerate(cuts.places(case, node, users)):
            if place is Place.PASSED and order > 3:
                continue
            candidate = Candidate(
                cuts.detach_title(place, sighting.site),
                partial(cuts.detach, sighting.site),
                "detach",
                evident,
                releases=releases,
            )
            # Where two losses share a value, only the second one's use of it can go.
            preferred = Place.USED if kind == "shared" else Place.STORED if stored else Place.MADE
            found.append(((not is_data, order // 2 + rank, place is not preferred, order), candidate))
        if is_data and rank == 0 and kind != "shared":
            forwards = cuts.without_gradients(case, node, case.fault.site, evident=evident and stored)
            found += [((False, 1, 0, 0), candidate) for candidate in forwards]
    yield from (candidate for _, candidate in sorted(found, key=lambda pair: pair[0]))


def _is_replayed(crossing: Crossing) -> bool:
    """Whether the stored value is the input of a newer forward pass, and no term of the loss in its own right."""
    return any(edge.flows and edge.node.leaf is not None for node in crossing.fresh for edge in node.inputs)


def copied_graph(case: Case) -> Iterator[Candidate]:
    node = case.fault.node
    assert node is not None
    trains = any(node.site.node is each.site.node for event in case.events(Backward) for each in event.nodes)
    for place, sighting in cuts.places(case, node):
        edits = partial(cuts.detach, sighting.site)
        # That no loss uses a kept value is an absence. Only the copy itself certainly needs no graph.
        direct = code_at(sighting.site).parent(sighting.site.node) is case.fault.site.node
        if direct or place is Place.STORED or not trains:
            yield Candidate(cuts.detach_title(place, sighting.site), edits, "detach", direct, needs_callers=False)
