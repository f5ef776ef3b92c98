"""`no-graph`: a backward starts from a value that has no graph."""

from __future__ import annotations

import heapq
from collections.abc import Iterator

from gradpath.autograd.events import Fault
from gradpath.autograd.graph import Node
from gradpath.rules.crashes.common import Account, diagnoses
from gradpath.rules.recording import Diagnosis, Recording
from gradpath.rules.story import Story, code, networks_in, outside_networks, quote, value_name

_MAX_SEARCH = 400


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "no-graph", _explain)


def find_cuts(root: Node) -> list[Node]:
    """The newest operations behind `root` at which an input with a graph gave a result without."""
    cuts: list[Node] = []
    queue, seen = [(-root.time, 0, root)], {root}
    while queue and len(seen) < _MAX_SEARCH and len(cuts) < 3:
        node = heapq.heappop(queue)[2]
        if (
            any(edge.node.reach and edge.flows != edge.present and _is_attached(edge.node) for edge in node.inputs)
            and node.op != "pick"
        ):
            cuts.append(node)
            continue
        for edge in node.inputs:
            if edge.node not in seen and edge.node.influence:
                seen.add(edge.node)
                heapq.heappush(queue, (-edge.node.time, len(seen), edge.node))
    return cuts


def _is_attached(node: Node) -> bool:
    return bool(node.attached or (node.leaf is not None and node.leaf.tensor.trainable))


def _explain(recording: Recording, fault: Fault) -> Account:
    root = fault.node
    assert root is not None
    name, here = code(value_name(root)), quote(fault.site)
    cuts = find_cuts(root)
    story = Story()
    location = root.site
    if not cuts:
        frozen = networks_in(recording.networks, root.influence, "")
        cause = f"{name} is computed from nothing that requires grad" + (f": {frozen} is frozen." if frozen else ".")
        advice = "Compute the loss from the output of a network that is being trained."
    elif cuts[0].cut is not None:
        location = cuts[0].cut
        cause = f"{name} has no graph, because {quote(location)} turns gradients off while it is computed."
        advice = "Run this forward pass with gradients on."
    else:
        location = cuts[0].site
        network = networks_in(recording.networks, cuts[0].influence)
        cause = f"{name} has no graph, because {quote(location)} cuts it off from {network}."
        advice = (
            "Pass `create_graph=True`."
            if cuts[0].op == "autograd.grad"
            else "Keep to differentiable tensor operations between the network and the loss."
        )
    for cut in cuts:
        site = outside_networks(cut.site, fault.site) if cut.cut else cut.site
        if cut.cut is not None:
            story.add(cut.time - 0.5, cut.cut, f"{quote(cut.cut)} turns gradients off")
        story.add(cut.time, site, f"{quote(site)} gives a result with no graph")
        story.add_callers(cut.time, site, None if cut.cut else fault.site, 3)
    story.add(root.time, root.site, f"{name} does not require grad", 1)
    message = (
        f'{cause} {here} will raise "element 0 of tensors does not require grad and does not have a grad_fn". {advice}'
    )
    return Account(location, message, story, f"{here} has nothing to differentiate, and raises", {"cuts": cuts})
