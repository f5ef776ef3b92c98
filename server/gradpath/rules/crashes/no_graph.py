"""`no-graph`: a backward starts from a value that has no graph."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter
from typing import TYPE_CHECKING

from gradpath.autograd.events import Backward, OptimizerStep
from gradpath.autograd.faults import Fault, MissingGraph, NoGraph, PlainInput, UnusedInput
from gradpath.autograd.graph import Node
from gradpath.autograd.leaves import LeafSet
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, outside_networks, quote, value_name
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Diagnosis, Rule
from gradpath.rules.silent import algebra
from gradpath.rules.trace import Trace

if TYPE_CHECKING:
    from gradpath.fixes.case import Builder

_MAX_SEARCH = 400


def find_cuts(root: Node, bits: int = -1) -> list[Node]:
    """The newest operations behind `root` at which an input with a graph to some leaves gave a result without."""
    cuts: list[Node] = []
    frozen: list[Node] = []
    queue, seen = [(-root.time, 0, root)], {root}
    while queue and len(seen) < _MAX_SEARCH and len(cuts) < 3:
        node = heapq.heappop(queue)[2]
        if (
            any(
                edge.node.reach & bits and edge.flows != edge.present and _is_attached(edge.node)
                for edge in node.inputs
            )
            and node.op != "pick"
        ):
            # A frozen network passes gradient on, so it is the cut only if nothing behind it was cut.
            is_frozen = (
                node.cut is None and not any(edge.node.attached for edge in node.inputs) and algebra.is_layer(node)
            )
            (frozen if is_frozen else cuts).append(node)
            if not is_frozen:
                continue
        for edge in node.inputs:
            if edge.node not in seen and edge.node.influence & bits:
                seen.add(edge.node)
                heapq.heappush(queue, (-edge.node.time, len(seen), edge.node))
    return cuts or frozen[:3]


def _is_attached(node: Node) -> bool:
    return bool(node.attached or (node.leaf is not None and node.leaf.tensor.trainable))


def _about_to_step(recording: Recording, fault: Fault[MissingGraph]) -> int:
    """The leaves of the steps between this backward and the next. A cut on the way to others is not the cause."""
    events = recording.events
    later = events[bisect_right(events, fault.time, key=attrgetter("time")) :]
    steps = (
        each
        for each in takewhile(lambda each: not isinstance(each, Backward), later)
        if isinstance(each, OptimizerStep)
    )
    return LeafSet.of(leaf for step in steps for leaf in step.leaves)


def _explain(recording: Recording, fault: Fault[MissingGraph]) -> Diagnosis[list[Node]]:
    root = fault.node
    name, here = code(value_name(root)), quote(fault.site)
    if fault.cause == PlainInput():
        return _explain_input(fault, root)
    wanted = getattr(fault.cause, "leaves", 0) or _about_to_step(recording, fault) & root.influence or -1
    cuts = find_cuts(root, wanted)
    trace = Trace()
    location = root.site
    if not cuts:
        frozen = networks_in(recording.networks, root.influence & wanted, "")
        cause = f"{name} is computed from nothing that requires grad" + (
            f": the weights of {frozen} are frozen." if frozen else "."
        )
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
            trace.add(cut.time - 0.5, cut.cut, f"{quote(cut.cut)} turns gradients off")
        trace.add(cut.time, site, f"{quote(site)} gives a result with no graph")
        trace.add_callers(cut.time, site, None if cut.cut else fault.site, 3)
    if getattr(fault.cause, "leaves", 0):
        cause = cause.replace(
            "has no graph,", f"has no path to {networks_in(recording.networks, getattr(fault.cause, 'leaves', 0))},"
        )
        message = f'{cause} {here} will raise "appears to not have been used in the graph". {advice}'
        trace.end(fault.site, f"{here} cannot reach its inputs, and raises")
        return Diagnosis(location, message, trace, {"cuts": cuts})
    trace.add(root.time, root.site, f"{name} does not require grad", 1)
    message = (
        f'{cause} {here} will raise "element 0 of tensors does not require grad and does not have a grad_fn". {advice}'
    )
    trace.end(fault.site, f"{here} has nothing to differentiate, and raises")
    return Diagnosis(location, message, trace, {"cuts": cuts})


def _explain_input(fault: Fault[MissingGraph], node: Node) -> Diagnosis[list[Node]]:
    name, here = code(value_name(node)), quote(fault.site)
    trace = Trace()
    trace.add(node.time, node.site, f"{name} does not require grad")
    message = (
        f'{here} asks for the gradient with respect to {name}, which does not require grad. It will raise "One of the '
        'differentiated Tensors does not require grad". Call `requires_grad_()` on it before the forward pass.'
    )
    trace.end(fault.site, f"{here} is asked for its gradient, and raises")
    return Diagnosis(node.site, message, trace, {"cuts": []})


def _fixes() -> Sequence[Builder[list[Node]]]:
    from gradpath.fixes.builders import reconnecting

    return (reconnecting.missing_graph,)


RULE: Rule[list[Node]] = Rule(
    "no-graph",
    check_for((NoGraph, PlainInput, UnusedInput), _explain),
    _fixes,
    uncovers=("numpy-on-graph",),
    loses_gradient=True,
)
