"""`non-leaf-parameter`: an optimizer is given a computed tensor."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, NonLeafParameter
from gradpath.record.recording import Recording
from gradpath.record.wording import code, quote, value_name
from gradpath.rules.crashes.common import check_for, history
from gradpath.rules.declaration import Builders, Diagnosis, Rule


def _explain(recording: Recording, fault: Fault[NonLeafParameter]) -> Diagnosis[Fault[NonLeafParameter]]:
    node = fault.node
    here = quote(fault.site)
    message = (
        f"{code(value_name(node))} is not a leaf. It is computed from another tensor that requires grad, so it "
        f'gets no gradient of its own. {here} will raise "can\'t optimize a non-leaf Tensor". Make it require grad '
        "last, after all arithmetic and `.to(...)`."
    )
    return Diagnosis(node.site, message, history(fault).end(fault.site, f"{here} is given it, and raises"), fault)


def _fixes() -> Builders[Fault[NonLeafParameter]]:
    from gradpath.fixes.builders import leaves

    return (leaves.computed_parameter,)


RULE = Rule("non-leaf-parameter", check_for(NonLeafParameter, _explain), _fixes, supersedes=("freed-graph",))
