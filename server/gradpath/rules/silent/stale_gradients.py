"""`stale-gradients`: one backward's contribution feeds two updates of a parameter.

Evidence: `backward`; `first` and `second`, the two `Step` or `Write` events; `leaf`, one whose buffer is not cleared;
`bits`, all such leaves; `clear`, a `Clear` between the two that empties other buffers, or None; `handed`, the
`GradientWrite` that gives the gradient to the network that steps, or None.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from gradpath.autograd.events import Clear, OptimizerStep, UnseenCall, Write
from gradpath.autograd.leaves import LeafSet
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent.ledger import Contribution, Use
from gradpath.rules.silent.training import Training, diagnosis, sample, tell
from gradpath.rules.story import Trace, quote


def check(training: Training) -> Iterator[Diagnosis]:
    ledger = training.ledger
    told: set[object] = set()
    found = []
    for events in training.passes:
        for backward in sample(events):
            for contribution in ledger.contributions[backward]:
                bits = ledger.groups[contribution.leaf]
                if len(contribution.uses) < 2 or bits & (training.hidden | backward.doubtful):
                    continue
                if not bits & training.blamed["stale-gradients"]:
                    pair = _repeated_use(training, contribution)
                    if pair is not None:
                        training.blamed["stale-gradients"] |= bits
                        found.append((contribution, *pair))
    for contribution, first, second in found:
        line = second.event.site.user().node
        if line not in told:
            told.add(line)
            alike = [each for each, _, use in found if use.event.site.user().node is line]
            yield from _explain(training, contribution, first, second, sum(ledger.groups[each.leaf] for each in alike))


def _repeated_use(training: Training, contribution: Contribution) -> tuple[Use, Use] | None:
    leaf, backward = contribution.leaf, contribution.backward
    for first, second in combinations(contribution.uses, 2):
        since, until = first.event.time, second.event.time
        guard = training.logic.and_(first.guard, second.guard)
        if first.leaf is not second.leaf or not guard:
            continue
        refilled = any(since < event.time < until and leaf in event.reached for event in training.backwards)
        # Two optimizers may each apply one backward, and an update by hand may take several writes.
        if not refilled and (first.updater is not second.updater or not isinstance(first.event, OptimizerStep)):
            continue
        if isinstance(second.event, Write) and first.updater is not second.updater:
            continue
        unseen = [event for event in training.events(UnseenCall) if since < event.time < until]
        if unseen and not training.recording.is_script and contribution.handed is None:
            continue
        never_cleared = not any(leaf in clear.leaves for clear in training.events(Clear))
        if training.happens(guard, backward, second.event, guessing=never_cleared):
            return first, second
    return None


def _explain(training: Training, contribution: Contribution, first: Use, second: Use, bits: int) -> Iterator[Diagnosis]:
    backward, handed = contribution.backward, contribution.handed
    network = training.names(bits)
    between = [clear for clear in training.events(Clear) if first.event.time < clear.time < second.event.time]
    others = [clear for clear in between if not LeafSet.of(clear.leaves) & bits]
    clear = others[-1] if others else None
    story = Trace()
    tell(story, backward, f"adds to the gradients of {network}")
    if handed is not None:
        tell(story, handed, "hands them to the network that steps")
    tell(story, first.event, "applies them")
    if clear is not None:
        tell(story, clear, f"clears {training.names(LeafSet.of(clear.leaves))} only")
    for sometimes in [each for each in training.events(Clear) if LeafSet.of(each.leaves) & bits][:1]:
        tell(story, sometimes, "clears them, but not between every two steps", 1)
    tell(story, second.event, "applies them again")
    advice = (
        f"`zero_grad()` on the network that steps only drops its own reference to them, so call it on {network} too."
        if handed is not None
        else "Call `zero_grad()` for these weights between every two steps."
    )
    message = (
        f"The gradients of {network} are not cleared between two steps, so {quote(second.event.site)} applies again "
        f"what an earlier {quote(backward.site)} left there. {advice}"
    )
    yield from diagnosis(
        "stale-gradients",
        second.event.site,
        message,
        story,
        backward=backward,
        first=first.event,
        second=second.event,
        leaf=contribution.leaf,
        bits=bits,
        clear=clear,
        handed=handed,
    )
