"""`leaf-mutated`: a leaf that requires grad, or a view of one, is written in place with grad mode on."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses
from gradpath.rules.story import Trace, networks_in, quote


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "leaf-mutated", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node = fault.node
    assert node is not None
    here, owner = quote(fault.site), networks_in(recording.networks, node.reach)
    subject = (
        f"a parameter of {owner}"
        if node.leaf and node.leaf.owner and not node.stores
        else f"{owner}, a leaf that requires grad,"
    )
    story = Trace()
    story.add(node.time, node.site, f"{quote(node.site)} makes a leaf that requires grad")
    view = "a view of " if fault.cause.through_view else ""
    message = (
        f"{here} changes {view}{subject} in place while gradients are on, and will raise "
        f'"{view}a leaf Variable that requires grad is being used in an in-place operation". '
        "To update it by hand, use `with torch.no_grad():`. To compute with it, make a new tensor."
    )
    return Account(fault.site, message, story, f"{here} writes to it, and raises")
