"""`device-mismatch`: a tensor on the CPU meets one on a GPU, or NumPy is given one on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Problem, Refusal
from gradpath.record.devices import caller_may_move, left_behind, unused_copy
from gradpath.record.recording import Recording
from gradpath.record.wording import listing, quote
from gradpath.results import Severity
from gradpath.rules.crashes.refusals import Refused, check_refusals, ending, raises
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace

_Faults = Sequence[Fault[Refusal]]


def _explain(recording: Recording, fault: Fault[Refusal]) -> Refused:
    trace, made = Trace(), left_behind(recording, fault)
    if made is not None:
        trace.add(0, made, f"{quote(made)} leaves its result on the CPU")
        trace.add_callers(0.5, made, fault.site, 1)
        if (copy := unused_copy(recording, made)) is not None:
            trace.add(0.7, copy, f"{quote(copy)} makes a copy on the GPU, which is not kept")
    if (moved := fault.cause.operands[-1].device.made) is not None:
        trace.add(1, moved, f"{quote(moved)} uses the GPU")
    if len(fault.cause.operands) == 1:
        message = f"{quote(fault.site)} hands NumPy a tensor on the GPU. It will {raises(fault)}."
    else:
        origin = f" What {quote(made)} makes is never moved." if made else ""
        message = f"{quote(fault.site)} mixes the CPU with the GPU. It will {raises(fault)}.{origin}"
    return Diagnosis(fault.site, message, trace.end(fault.site, ending(fault)), fault)


_refusals = check_refusals(Problem.DEVICE, _explain, left_behind)


def _check(recording: Recording, claimed: Claim) -> Iterator[Diagnosis[_Faults]]:
    """The crashes that need a GPU have one cause: the program takes one if it can, and has only run without."""
    found = [each for each in _refusals(recording, claimed) if not caller_may_move(recording, each.evidence)]
    groups = [[each] for each in found if each.severity is Severity.ERROR]
    groups.append([each for each in found if each.severity is not Severity.ERROR])
    for first, *others in filter(None, groups):
        for order, other in enumerate(others, 2):
            if (made := left_behind(recording, other.evidence)) is not None:
                first.trace.add(order, made, f"{quote(made)} leaves its result on the CPU too", 1)
            first.trace.add(order + 0.5, other.site, f"{quote(other.site)} would raise too")
        more = f" Once that is mended, {listing(each.site.user().text for each in others)} will raise." * bool(others)
        faults = [each.evidence for each in (first, *others)]
        yield Diagnosis(first.site, first.message + more, first.trace, faults, first.claim, first.severity, first.fault)


def _fixes() -> Builders[_Faults]:
    from gradpath.fixes.builders import casts

    return (casts.move,)


RULE = Rule("device-mismatch", _check, _fixes)
