"""Put programs through comparisons, and add up the figures."""

import multiprocessing
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from gradpath.catalogue import CRASH_RULES
from tests.differential import crashes, harm, hovers
from tests.differential.generator import Generated
from tests.differential.trial import Trial, Verdict

# A comparison is a module with `judge(trial)`, `summary(figures)` and `shortfalls(figures)`.
COMPARISONS = {"crashes": crashes, "harm": harm, "hovers": hovers}
RUNS, INVALID = "runs", "invalid"

AUTOGRAD_RULES = [rule for rule in CRASH_RULES if not rule.endswith(("-mismatch", "-operation"))]
"""The generator's mistakes are about graphs. `test_shapes.py` makes the others."""


@dataclass
class Tally:
    outcomes: Counter = field(default_factory=Counter)
    """What PyTorch did: a crash rule, `RUNS` or `INVALID`."""
    figures: Counter = field(default_factory=Counter)
    mismatches: list[tuple[Generated, Verdict]] = field(default_factory=list)
    """Smallest first."""

    @property
    def crash_share(self) -> float:
        return sum(self.outcomes[rule] for rule in CRASH_RULES) / self.outcomes.total()

    def shortfalls(self, comparisons: Sequence[str]) -> list[str]:
        faults = [f"no program raises {rule}" for rule in AUTOGRAD_RULES if not self.outcomes[rule]]
        if not 0.25 <= self.crash_share <= 0.75:
            faults.append(f"{self.crash_share:.0%} of the programs crash")
        if self.outcomes[INVALID] > 0.02 * self.outcomes.total():
            faults.append(f"{self.outcomes[INVALID]} programs raise an error that belongs to no rule")
        if self.figures["comparison-raised"]:
            faults.append(f"{self.figures['comparison-raised']} comparisons raised an exception")
        return faults + [fault for name in comparisons for fault in COMPARISONS[name].shortfalls(self.figures)]


def judge(program: Generated, comparisons: Sequence[str]) -> tuple[str, list[Verdict]]:
    trial = Trial(program)
    if not trial.is_valid:
        return INVALID, []
    try:
        verdicts = [verdict for name in comparisons for verdict in COMPARISONS[name].judge(trial)]
    except Exception:
        verdicts = [Verdict("comparison-raised", traceback.format_exc(limit=-6))]
    return trial.run.rule or RUNS, verdicts


def conduct(programs: Sequence[Generated], comparisons: Sequence[str], jobs: int = 1) -> Tally:
    work = partial(judge, comparisons=comparisons)
    if jobs > 1:
        # The oracle's `gc.freeze` keeps old garbage from being collected, so workers are replaced now and then.
        with multiprocessing.Pool(jobs, maxtasksperchild=20) as pool:
            results = pool.map(work, programs, chunksize=20)
    else:
        results = map(work, programs)
    tally = Tally()
    for program, (outcome, verdicts) in zip(programs, results, strict=True):
        tally.outcomes[outcome] += 1
        tally.figures.update(verdict.figure for verdict in verdicts)
        tally.mismatches += [(program, verdict) for verdict in verdicts if verdict.mismatch]
    tally.mismatches.sort(key=lambda mismatch: mismatch[0].size)
    return tally
