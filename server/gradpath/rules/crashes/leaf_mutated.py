"""`leaf-mutated`: a leaf that requires grad, or a view of one, is written in place with grad mode on."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, LeafWritten
from gradpath.record.recording import Recording
from gradpath.record.wording import networks_in, quote
from gradpath.rules.crashes.common import check_for
from gradpath.rules.declaration import Builders, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _explain(recording: Recording, fault: Fault[LeafWritten]) -> Diagnosis[Fault[LeafWritten]]:
    node = fault.node
    here, owner = quote(fault.site), networks_in(recording.networks, node.reach)
    is_parameter = node.leaf and node.leaf.owner and not node.stores
    subject = f"a parameter of {owner}" if is_parameter else f"{owner}, a leaf that requires grad,"
    trace = Trace()
    trace.tell(node, "makes a leaf that requires grad")
    view = "a view of " if fault.cause.through_view else ""
    message = (
        f"{here} changes {view}{subject} in place while gradients are on. That will raise "
        f'"{view}a leaf Variable that requires grad is being used in an in-place operation". '
        "To update it by hand, use `with torch.no_grad():`. To compute with it, make a new tensor."
    )
    return Diagnosis(fault.site, message, trace.end(fault.site, f"{here} writes to it, and raises"), fault)


def _fixes() -> Builders[Fault[LeafWritten]]:
    from gradpath.fixes.builders import leaves

    return (leaves.written_leaf,)


RULE = Rule("leaf-mutated", check_for(LeafWritten, _explain), _fixes)
