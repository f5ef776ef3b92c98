"""`no-graph`: a backward starts from a value that has no graph."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, MissingGraph, PlainInput, UnusedInput
from gradpath.record.cuts import Disconnection
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, outside_networks, quote, value_name
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[MissingGraph]) -> Diagnosis[Disconnection]:
    found, trace, root = Disconnection(recording, fault), Trace(), fault.node
    name, here = code(value_name(root)), quote(fault.site)
    if isinstance(fault.cause, PlainInput):
        trace.add(root.time, root.site, f"{name} does not require grad")
        trace.end(fault.site, f"{here} is asked for its gradient, and raises")
        message = (
            f'{here} asks for the gradient with respect to {name}, which does not require grad. It will raise "One of '
            'the differentiated Tensors does not require grad". Call `requires_grad_()` on it before the forward pass.'
        )
        return Diagnosis(root.site, message, trace, found)
    for cut in found.cuts:
        site = outside_networks(cut.site, fault.site) if cut.cut else cut.site
        if cut.cut is not None:
            trace.add(cut.time - 0.5, cut.cut, f"{quote(cut.cut)} turns gradients off")
        trace.add(cut.time, site, f"{quote(site)} gives a result with no graph")
        trace.add_callers(cut.time, site, None if cut.cut else fault.site, 3)
    if isinstance(fault.cause, UnusedInput):
        lacks = f"path to {networks_in(recording.networks, found.wanted)}"
        error = "appears to not have been used in the graph"
        trace.end(fault.site, f"{here} cannot reach its inputs, and raises")
    else:
        lacks, error = "graph", "element 0 of tensors does not require grad and does not have a grad_fn"
        trace.add(root.time, root.site, f"{name} does not require grad", 1)
        trace.end(fault.site, f"{here} has nothing to differentiate, and raises")
    if not found.cuts:
        site, frozen = root.site, networks_in(recording.networks, root.influence & found.wanted, "")
        cause = "is computed from nothing that requires grad" + (frozen and f": the weights of {frozen} are frozen")
        advice = "Compute the loss from the output of a network that is being trained."
    elif (cut := found.cuts[0]).cut is not None:
        site, advice = cut.cut, "Run this forward pass with gradients on."
        cause = f"has no {lacks}, because {quote(site)} turns gradients off while it is computed"
    else:
        site, network = cut.site, networks_in(recording.networks, cut.influence)
        cause = f"has no {lacks}, because {quote(site)} cuts it off from {network}"
        advice = "Keep to differentiable tensor operations between the network and the loss."
        advice = "Pass `create_graph=True`." if cut.op == "autograd.grad" else advice
    return Diagnosis(site, f'{name} {cause}. {here} will raise "{error}". {advice}', trace, found)


def _fixes() -> Builders[Disconnection]:
    from gradpath.fixes.builders import reconnecting

    return (reconnecting.missing_graph,)


RULE = Rule(
    "no-graph",
    check_for(MissingGraph, _explain),
    _fixes,
    uncovers=("numpy-on-graph",),
    loses_gradient=True,
)
