"""One generated program with what PyTorch and gradpath make of it, each worked out on first use."""

import builtins
import random
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from unittest import mock

from tests.differential import unseen
from tests.differential.generator import CHOOSER, Generated
from tests.support import oracle
from tests.support.analyse import Analysed, analyse

SEARCH_RUNS = 3_000


@dataclass(frozen=True)
class Verdict:
    """One count towards a figure. A mismatch says what is wrong, and gets its program saved."""

    figure: str
    mismatch: str = ""


def run_steered(files: Mapping[str, str], choice: int, *, detailed: bool = False) -> oracle.Run:
    """Run steerable files under one numbered way of making their free choices."""
    dice = random.Random(choice)
    leanings = {}

    def choose(test, _outcome):
        # A fair coin would hardly ever take one arm twenty times running, so later runs lean each test one way.
        if test not in leanings:
            leanings[test] = dice.choice([0.0, 0.15, 0.5, 0.5, 0.85, 1.0]) if choice else 0.5
        return dice.random() < leanings[test]

    sys.modules[unseen.NAME] = unseen.LIBRARY
    with mock.patch.object(builtins, CHOOSER, choose, create=True):
        return oracle.run(files, seed=choice, detailed=detailed, fork=False)


class Trial:
    def __init__(self, program: Generated):
        self.program = program

    @cached_property
    def run(self) -> oracle.Run:
        """The reference run."""
        return run_steered(self.program.steerable, 0)

    @cached_property
    def detailed_run(self) -> oracle.Run:
        """The reference run again, with its backwards, steps and weights."""
        return run_steered(self.program.steerable, 0, detailed=True)

    @cached_property
    def analysed(self) -> Analysed:
        return analyse(self.program.files)

    @property
    def is_valid(self) -> bool:
        """Whether the reference run ends, or raises an error that belongs to a crash rule."""
        return not self.run.error or self.run.rule is not None

    def other_runs(self) -> Iterator[oracle.Run]:
        for choice in range(1, SEARCH_RUNS + 1 if self.program.has_choices else 0):
            yield run_steered(self.program.steerable, choice)
