"""`non-leaf-parameter`: an optimizer is given a computed tensor."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.record.recording import Diagnosis, Recording
from gradpath.rules.crashes.common import Account, diagnoses, history
from gradpath.rules.story import code, quote, value_name


def check(recording: Recording) -> Iterator[Diagnosis]:
    return diagnoses(recording, "non-leaf-parameter", _explain)


def _explain(recording: Recording, fault: Fault) -> Account:
    node = fault.node
    assert node is not None
    here = quote(fault.site)
    message = (
        f"{code(value_name(node))} is computed from another tensor that requires grad, so it is not a leaf and "
        f'gets no gradient of its own. {here} will raise "can\'t optimize a non-leaf Tensor". Make it require grad '
        "last, after all arithmetic and `.to(...)`."
    )
    return Account(node.site, message, history(fault, node), f"{here} is given it, and raises")
