"""What a program left on the CPU."""

from __future__ import annotations

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Refusal
from gradpath.domain.sites import Site
from gradpath.record.recording import Recording


def left_behind(recording: Recording, fault: Fault[Refusal]) -> Site | None:
    """What made the operand that is on the CPU, or the network whose weight that is."""
    *on_cpu, _ = fault.cause.operands
    made = on_cpu[0].device.made if on_cpu else None
    for network in recording.networks.all if made else ():
        if network.module is not None and any(leaf.tensor.device.made is made for leaf in network.leaves):
            is_all_behind = all(leaf.tensor.device.key == "cpu" for leaf in network.leaves)
            return network.site if is_all_behind else made
    return made


def unused_copy(recording: Recording, made: Site) -> Site | None:
    """A statement such as `x.to(device)`, which leaves `x` where it was made."""
    copies = (node for node in recording.nodes if node.op == "to" and node.inputs[0].node.type.device.made is made)
    return next((node.site for node in copies if not node.stores and node.type.device.on_gpu), None)


def caller_may_move(recording: Recording, fault: Fault[Refusal]) -> bool:
    """Whether we chose the call that fails, and a real caller could have moved the operand before it."""
    made = left_behind(recording, fault)
    calls = {each.frame for each in fault.site.stack() if each.frame.function is not None}
    return not recording.is_script and made is not None and calls.isdisjoint(each.frame for each in made.stack())
