"""`wrong-axis`: a softmax or a reduction runs over the batch, and its result is used as one for each sample."""

from __future__ import annotations

from collections.abc import Iterator

from gradpath.record.axes import WrongAxis, wrong_axes
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace
from gradpath.rules.types import shape_text, tell_shapes


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[WrongAxis]]:
    told = set()
    for found in wrong_axes(recording):
        node = found.node
        path = recording.logic.and_(found.use.guard, found.backward.guard)
        if found.chosen_at.node in told or recording.manifest_conditions(path, node.time, node.time) != ():
            continue
        told.add(found.chosen_at.node)
        trace = Trace()
        tell_shapes(trace, [found.operand], node.site)
        trace.tell(node, "works along the batch")
        trace.add_callers(node.time, node.site, found.use.site, 1)
        harm = "it picks rows by the positions that are meant for columns"
        if found.use is not node:
            trace.tell(found.use, "takes the result as one for each sample")
            harm = f"{quote(found.use.site)} takes the result as one for each sample"
        message = (
            f"{quote(found.chosen_at)} works along the batch, not along the last axis. Its operand is "
            f"{shape_text(found.operand)}, and {harm}."
        )
        yield Diagnosis(found.chosen_at, message, trace, found)


def _fixes() -> Builders[WrongAxis]:
    from gradpath.fixes.builders import shapes

    return (shapes.last_axis,)


RULE = Rule("wrong-axis", _check, _fixes, uncovers=("crossed-batch",))
