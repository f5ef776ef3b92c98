"""`graph-copied`: an attached tensor that is not a leaf is deep-copied, or sent to another process."""

from __future__ import annotations

from gradpath.autograd.faults import Fault, GraphCopied
from gradpath.record.recording import Recording
from gradpath.record.wording import code, networks_in, quote, value_name
from gradpath.rules.crashes.common import check_for, history
from gradpath.rules.declaration import Builders, Diagnosis, Rule

_DEEPCOPY = "copies it", "Only Tensors created explicitly by the user (graph leaves) support the deepcopy protocol"
_SENT = "sends it to another process", "Cowardly refusing to serialize non-leaf tensor which requires_grad"
_COLLATED = "batches it in a worker process", "functions with out=... arguments don't support automatic differentiation"


def _explain(recording: Recording, fault: Fault[GraphCopied]) -> Diagnosis[Fault[GraphCopied]]:
    node = fault.node
    here = quote(fault.site)
    action, error = _DEEPCOPY if fault.cause.is_deepcopy else _COLLATED if fault.cause.is_collated else _SENT
    network = networks_in(recording.networks, node.reach)
    message = (
        f"{code(value_name(node))} carries the graph of {network}, and {here} {action}. "
        f'That will raise "{error}". If the value is only a record, detach it once its backward is done. '
        "If a loss trains through the copy, use `clone()`, which keeps the graph."
    )
    return Diagnosis(node.site, message, history(fault).end(fault.site, f"{here} {action}, and raises"), fault)


def _fixes() -> Builders[Fault[GraphCopied]]:
    from gradpath.fixes.builders import boundaries, detaching

    return (detaching.copied_graph, boundaries.kept_loss)


RULE = Rule("graph-copied", check_for(GraphCopied, _explain), _fixes)
