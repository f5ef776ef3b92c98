"""The quick mode: a fixed sample of generated programs."""

import re

import pytest

from gradpath.results import Severity
from tests.differential import crashes
from tests.differential.experiment import COMPARISONS, conduct
from tests.differential.generator import Generated, generate
from tests.differential.shrink import shrink
from tests.differential.trial import Trial
from tests.support.reports import crash, report_of

PROGRAMS, SEED = 150, 1
RARE_CRASH = """\
import random
import torch
out = torch.ones(1, requires_grad=True)
unused = 1
if <<random.random() < 0.0001>>:
    if <<random.random() < 0.0002>>:
        out.numpy()
"""
SURE_CRASH = re.sub("<<.*>>", "True", RARE_CRASH)


@pytest.fixture(scope="module")
def programs():
    return generate(PROGRAMS, SEED)


def test_a_seed_gives_the_same_different_programs(programs):
    assert len(programs) == PROGRAMS
    assert generate(PROGRAMS, SEED) == programs


def test_the_programs_are_valid_and_raise_every_crash_rule(programs):
    assert conduct(programs, []).shortfalls([]) == []


def test_steering_reaches_a_branch_that_the_data_would_not_take():
    assert {run.rule for run in Trial(Generated({"main.py": RARE_CRASH})).other_runs()} == {None, "numpy-on-graph"}


@pytest.mark.parametrize(
    ("source", "findings", "figure"),
    [
        (SURE_CRASH, [crash("numpy-on-graph", 7)], "predicted"),
        (SURE_CRASH, [crash("no-graph", 7)], "predicted-under-another-rule"),
        (SURE_CRASH, [crash("numpy-on-graph", 7, Severity.WARNING)], "only-warned"),
        (SURE_CRASH, [crash("numpy-on-graph", 3)], "missed"),
        (RARE_CRASH, [], "quiet"),
        (RARE_CRASH, [crash("numpy-on-graph", 7)], "raises-by-another-choice"),
        (RARE_CRASH, [crash("numpy-on-graph", 3)], "false-error"),
    ],
)
def test_the_comparison_follows_its_definition(source, findings, figure):
    trial = Trial(Generated({"main.py": source}))
    trial.analysed = report_of(*findings)
    assert [verdict.figure for verdict in crashes.judge(trial)] == [figure]


def test_shrinking_keeps_only_what_the_mismatch_needs():
    program = Generated({"main.py": SURE_CRASH})
    small = shrink(program, lambda candidate: Trial(candidate).run.rule == "numpy-on-graph")
    assert small.files["main.py"].splitlines()[2:] == ["out = torch.ones(1, requires_grad=True)", "out.numpy()"]


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_gradpath_agrees_with_pytorch(programs, comparison):
    tally = conduct(programs, [comparison])
    smallest = [
        f"{v.figure}: {v.mismatch}\n" + "\n".join(program.files.values()) for program, v in tally.mismatches[:2]
    ]
    assert tally.shortfalls([comparison]) == [], "\n\n".join([str(tally.figures), *smallest])


def test_long_runs_and_unseen_calls_give_no_false_error():
    programs = generate(60, SEED, extended=True)
    tally = conduct(programs, ["crashes"])
    assert any(program.has_unseen_calls for program in programs)
    assert tally.figures["predicted"] >= 10
    assert (tally.figures["false-error"], tally.figures["gradpath-failed"]) == (0, 0)
