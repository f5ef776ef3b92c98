"""A verdict depends on what a program does, not on its names, its spelling or its split into functions and files."""

import argparse
import collections
import os
import queue
import random
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch

from tests.support import oracle, spellings, transformations
from tests.support.analyse import analyse
from tests.support.cases import CASES
from tests.support.labels import refuted
from tests.support.marks import split_marks
from tests.support.programs import MAIN
from tests.support.samples import SAMPLES

LIBRARY_OBJECTS = (
    *(torch, torch.Tensor, torch.nn, torch.nn.functional, torch.nn.init, torch.nn.utils, torch.optim, torch.autograd),
    *(torch.nn.Linear(1, 1), torch.nn.LSTM(1, 1), torch.optim.SGD([torch.zeros(1)]), torch.autograd.Function),
    *(torch.distributions.Normal(0, 1), torch.distributions.Categorical, torch.amp.GradScaler, torch.multiprocessing),
    *(torch.multiprocessing.Process, torch.return_types.max, np, np.ndarray, np.random, np.random.Generator, random),
    *(argparse.ArgumentParser, collections.deque, queue.Queue, dict, list, set, str),
    *(torch.distributions.ExpTransform, torch.nn.Conv2d, torch.nn.BatchNorm2d),
)
GYM_PROTOCOL = frozenset({"reset", "step"})
"""These methods are what makes a class of the program's own an environment."""
LIBRARY_ATTRIBUTES = GYM_PROTOCOL | {name for library in LIBRARY_OBJECTS for name in dir(library)}
rename = partial(transformations.rename, library_attributes=LIBRARY_ATTRIBUTES)


def everything(files):
    return rename(transformations.into_function(transformations.expressions_into_helpers(files)))


TRANSFORMATIONS = {
    "renamed": rename,
    "in-a-function": transformations.into_function,
    "in-modules": transformations.definitions_into_module,
    "in-helpers": transformations.expressions_into_helpers,
    "everything": everything,
}
SPELLINGS = {"constants-named": spellings.constants_named, "variables-extracted": spellings.variables_extracted}
SPELLING_SHARE = 1.0 if os.environ.get("GRADPATH_ALL_SPELLINGS") else 0.15
"""Of the cases, a seeded sample is respelt, unless that variable asks for all."""
TOPICS = sorted({case.topic for case in CASES if MAIN in case.files})


def raises_in_epilogue(case):
    return bool(case.epilogue) and any("raises" in mark.kind for mark in split_marks(case.files)[1])


@cache
def variants(topic, transformation):
    """The scripts that the transformation changes, before and after."""
    scripts = [case for case in CASES if case.topic == topic and MAIN in case.files]
    if transformation in ("in-a-function", "everything"):
        # These hide the script's names from an epilogue. A definition that only it calls could then never raise.
        scripts = [replace(case, epilogue="") for case in scripts if not raises_in_epilogue(case)]
    if transformation in SPELLINGS:
        scripts = [case for case in scripts if random.Random(case.name + transformation).random() < SPELLING_SHARE]
    transform = (TRANSFORMATIONS | SPELLINGS)[transformation]
    pairs = [(case, replace(case, files=transform(case.files))) for case in scripts]
    return [(before, after) for before, after in pairs if before.files != after.files]


CONFIRMED = ("in-modules", "everything", "variables-extracted")
GROUPS = [(topic, name) for topic in TOPICS for name in TRANSFORMATIONS | SPELLINGS if variants(topic, name)]


def verdict(case):
    """The rule and severity of each error and warning, and whether it raises on a line marked as raising."""
    files, marks = split_marks(case.files)
    analysed = analyse(files)
    raising = {mark.place for mark in marks if "raises" in mark.kind}
    found = {(f.rule, f.severity.value, bool(analysed.places(f.raises_at) & raising)) for f in analysed.problems}
    return found, len(analysed.report.failures)


@pytest.mark.parametrize(("topic", "transformation"), [g for g in GROUPS if g[1] in CONFIRMED])
def test_pytorch_gives_the_transformed_cases_the_same_labels(topic, transformation):
    faults = [
        f"{after.name}: {fault}\n{after.listing()}"
        for _, after in variants(topic, transformation)
        if (fault := refuted(after))
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("topic", "transformation"), GROUPS)
def test_the_verdict_of_a_case_stays(topic, transformation):
    faults = []
    for before, after in variants(topic, transformation):
        old, new = verdict(before), verdict(after)
        if old != new:
            faults.append(f"{after.name}: {old} became {new}\n{after.listing()}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_pytorch_gives_a_renamed_program_the_same_label(sample):
    renamed = rename(sample.files)
    assert renamed != sample.files
    run = oracle.run(renamed, detailed=False)
    assert run.raised_at in (sample.fails or {None}), run.error


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_the_verdict_of_a_renamed_program_stays(sample):
    def findings(files):
        analysed = analyse(files)
        return sorted((f.rule, f.severity.value, sorted(analysed.touched(f))) for f in analysed.report.findings)

    assert findings(rename(sample.files)) == findings(sample.files)


def test_renaming_leaves_no_telling_name():
    source = "class Agent:\n    def learn(self, critic):\n        self.target = critic.detach()\nAgent().learn(1)\n"
    renamed = "class n0:\n    def n2(n3, n1):\n        n3.n4 = n1.detach()\nn0().n2(1)\n"
    assert rename({MAIN: source}) == {MAIN: renamed}
