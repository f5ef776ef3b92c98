"""`crossed-batch`: a broadcast pairs each sample with every other, and that changes a gradient."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.record.axes import CrossedBatch, crossed_batches
from gradpath.record.recording import Recording
from gradpath.record.wording import quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace
from gradpath.rules.types import shape_text, tell_shapes


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[CrossedBatch]]:
    told: set[ast.AST] = set()
    for found in crossed_batches(recording):
        site, (column, flat) = found.crossing.site or found.first.site, found.operands
        roots = {each.node for each in (site, column.computed, flat.computed) if each is not None}
        path = recording.logic.and_(found.collapse.guard, found.backward.guard)
        if not told.isdisjoint(roots) or recording.manifest_conditions(path, found.first.time, found.first.time) != ():
            continue
        told |= roots
        trace = Trace()
        tell_shapes(trace, (column, flat), site)
        trace.add(found.first.time, site, f"{quote(site)} pairs each sample with every other")
        trace.tell(found.collapse, "reduces all the pairs to a loss", 1)
        how, advice = f"broadcasts {shape_text(column)} against {shape_text(flat)}", "Give both operands the same shape"
        if found.crossing.is_subscript:
            how, advice = "takes all the positions from every row", "Index the rows too, or use `gather`"
        message = (
            f"{quote(site)} pairs each sample with every other. It {how}, so {quote(found.backward.site)} trains each "
            f"sample on the whole batch's values. {advice}."
        )
        yield Diagnosis(site, message, trace, found)


def _fixes() -> Builders[CrossedBatch]:
    from gradpath.fixes.builders import shapes

    return (shapes.uncross,)


RULE = Rule("crossed-batch", _check, _fixes)
