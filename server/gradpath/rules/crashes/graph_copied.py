"""`graph-copied`: an attached tensor that is not a leaf is deep-copied, or sent to another process."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses, history
from gradpath.rules.story import code, networks_in, quote, value_name


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "graph-copied", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node = fault.node
    assert node is not None
    here = quote(fault.site)
    if fault.cause.is_deepcopy:
        action, error = (
            "copies it",
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol",
        )
    else:
        action, error = (
            "sends it to another process",
            "Cowardly refusing to serialize non-leaf tensor which requires_grad",
        )
    network = networks_in(recording.networks, node.reach)
    message = (
        f"{code(value_name(node))} carries the graph of {network}, and {here} {action}. "
        f'That will raise "{error}". Keep a detached value instead.'
    )
    return Account(node.site, message, history(fault, node), f"{here} {action}, and raises")
