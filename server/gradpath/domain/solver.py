"""Whether a guard can hold in a real run, and on what assumptions: proved, refuted or undecided."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import TypeAlias

from gradpath.domain.guards import Basis, Decision, Guard, Logic, is_open, negate
from gradpath.domain.history import Kill
from gradpath.domain.search import Found, Search

_MAX_SEARCHES = 12
_HIDDEN = (Basis.UNSEEN, Basis.FIXED)
"""Such a test has one outcome, and we do not know which."""
_Outcomes: TypeAlias = dict[int, bool | None]
"""By a decision's index. None quantifies it universally."""


class Answer(Enum):
    PROVED = auto()
    """There is a witness."""
    REFUTED = auto()
    """No outcomes and no numbers satisfy the guard."""
    UNDECIDED = auto()


class Doubt(Enum):
    """Each value can follow "because" in a message."""

    ARITHMETIC = "the tests of counters and lengths on the way to it are too involved"
    SKIPPED_PASSES = "it depends on what the passes of a loop that were not followed do"
    UNSEEN_TESTS = "it depends on several tests of values that cannot be seen"
    FIXED_VALUE = "it depends on a test of a constant tensor, whose values are not worked out"
    SOUNDNESS_GAP = "part of the way to it was not followed"


@dataclass(frozen=True)
class Verdict:
    answer: Answer
    conditions: tuple[str, ...] = ()
    """What the run also needs, in words. Empty when nothing is assumed."""
    unseen: int = 0
    """How many of those are tests of things that we cannot see."""
    doubt: Doubt | None = None
    """Why it is undecided."""

    @property
    def if_proved(self) -> tuple[str, ...] | None:
        """The conditions, or None unless there is a witness."""
        return self.conditions if self.answer is Answer.PROVED else None

    @property
    def if_manifest(self) -> tuple[str, ...] | None:
        """The same for a fault that is certain whenever its line runs. Arithmetic that gives up refutes nothing."""
        return self.conditions if self.doubt is Doubt.ARITHMETIC else self.if_proved


def judge(
    logic: Logic, guard: Guard, reached: Guard, aborted: list[Guard], time: int, avoid: Sequence[Kill] = ()
) -> Verdict:
    """Whether `guard` can hold for an event at `time`, on a line whose path condition is `reached`.

    We look first for a witness that assumes nothing, then for one that assumes as little as it can. No witness takes
    an `aborted` path, or has a skipped pass that must make one of the kills in `avoid`.
    """

    @cache
    def search(condition: Guard) -> Found:
        return Search(logic, time, avoid).run(condition)

    unassuming, cautious = _without_assumptions(logic, guard, reached, aborted)
    if search(unassuming) is Found.WITNESS or not cautious:
        return _verdict(search(unassuming))
    guard = _exclude(logic, guard, aborted)
    if search(guard) in (Found.NOTHING, Found.SPOILT):
        return _verdict(search(guard))
    narrowed, assumed = _assume_little(logic, guard, cautious, bool)
    if search(narrowed) is Found.NOTHING and search(guard) is Found.WITNESS and len(cautious) <= _MAX_SEARCHES:
        # The diagram could do without some assumption, but the numbers cannot.
        narrowed, assumed = _assume_little(logic, guard, cautious, lambda each: search(each) is Found.WITNESS)
    if any(decision.basis is Basis.FIXED for decision in assumed):
        return Verdict(Answer.UNDECIDED, doubt=Doubt.FIXED_VALUE)
    found = search(narrowed) if assumed else search(unassuming)
    notes = tuple(dict.fromkeys(decision.note for decision in assumed))
    unseen = len({decision.place for decision in assumed if decision.basis is Basis.UNSEEN})
    is_on_other_assumptions = found is Found.NOTHING
    is_unsure = is_on_other_assumptions or any(decision.mixes_values for decision in assumed)
    return replace(_verdict(Found.GAVE_UP if is_unsure else found), conditions=notes, unseen=unseen)


def _assume_little(
    logic: Logic, guard: Guard, cautious: _Outcomes, can_hold: Callable[[Guard], bool]
) -> tuple[Guard, list[Decision]]:
    """Greedily keep each cautious outcome with which the guard can hold. The others have to be assumed away."""
    assumed = []
    for index, outcome in cautious.items():
        if can_hold(narrower := logic.cofactor(guard, {index: outcome})):
            guard = narrower
        else:
            decision = logic.decisions[index]
            possible = [outcome for outcome in (False, True) if logic.cofactor(guard, {index: outcome})]
            if decision.outcomes and len(possible) == 1:
                decision = replace(decision, note=decision.outcomes[possible[0]])
            assumed.append(decision)
    return guard, assumed


def _verdict(found: Found) -> Verdict:
    if found in (Found.WITNESS, Found.NOTHING):
        return Verdict(Answer.PROVED if found is Found.WITNESS else Answer.REFUTED)
    return Verdict(Answer.UNDECIDED, doubt=Doubt.SKIPPED_PASSES if found is Found.SPOILT else Doubt.ARITHMETIC)


def _without_assumptions(logic: Logic, guard: Guard, reached: Guard, aborted: list[Guard]) -> tuple[Guard, _Outcomes]:
    """Where `guard` holds with nothing assumed, and the cautious outcomes that this imposes.

    Settings have their defaults, our assumptions are false, and unseen decisions are universally quantified. An unseen
    test on the way to the line is exempt: it may decide whether the line runs, but not what happens when it does.
    """
    decisions = logic.decisions
    deciding = logic.support(logic.restrict(reached, guard))
    surviving, reached = _exclude(logic, guard, aborted), _exclude(logic, reached, aborted)
    on_the_way = set(logic.support(reached))
    exempt = {decisions[index].place for index in on_the_way}
    cautious: _Outcomes = {}
    for index in logic.support(surviving):
        decision = decisions[index]
        if decision.basis is Basis.SETTING:
            cautious[index] = decision.default
        elif decision.basis is Basis.ASSUMED:
            cautious[index] = False
        elif decision.basis in _HIDDEN and decision.place not in exempt:
            cautious[index] = None
    unassuming = logic.cofactor(surviving, cautious)
    gates = [index for index in deciding if index in on_the_way and decisions[index].basis in _HIDDEN]
    if unassuming and gates:
        # These decide both. Whichever way they go, reaching the line must imply the guard.
        fixed = {index: outcome for index, outcome in cautious.items() if outcome is not None}
        implied = logic.cofactor(logic.or_(negate(reached), guard), fixed)
        decisive = [index for index in gates if not logic.and_(unassuming, logic.cofactor(implied, {index: None}))]
        unassuming = logic.and_(unassuming, logic.cofactor(implied, dict.fromkeys(gates)))
        cautious.update(dict.fromkeys(decisive or gates))
    return unassuming, cautious


def _exclude(logic: Logic, guard: Guard, aborted: list[Guard]) -> Guard:
    support = set(logic.support(guard))
    for paths in aborted:
        if is_open(paths) and logic.top(paths) in support and not logic.is_unwieldy(paths):
            guard = logic.and_not(guard, paths)
    return guard
