"""Tests of counters and lengths that never let a run through to an optimizer's step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradpath.autograd.events import NewOptimizer, OptimizerStep
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import Basis, is_open
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record.recording import Recording
from gradpath.record.training import Training


class Gate(NamedTuple):
    test: Site
    step: Site
    """The call behind it, which never runs."""
    is_periodic: bool


def sole_trainers(training: Training) -> Iterator[NewOptimizer]:
    """The optimizers whose weights nothing else can train, in a run that shows all of the training."""
    if not training.sees_every_backward or training.crashing:
        return
    for made in training.events(NewOptimizer):
        others = (steps[0] for optimizer, steps in training.steps_of.items() if optimizer is not made.optimizer)
        elsewhere = LeafSet.of(leaf for step in others for leaf in step.leaves) | training.unseen.leaves
        if type(made.optimizer) is Instance and made.leaves and not LeafSet.of(made.leaves) & elsewhere:
            yield made


def closed_tests(recording: Recording) -> frozenset[ast.AST]:
    """If a script never steps some optimizer: the comparisons whose numbers moved, and whose outcome never did."""
    if not recording.is_script or not recording.is_complete or recording.history.exhaustions:
        return frozenset()
    training = recording.view(Training)
    if all(made.optimizer in training.steps_of for made in sole_trainers(training)):
        return frozenset()
    history = recording.history
    ways = ((place, history.outcomes.get(place, ())) for place in history.moving_tests)
    return frozenset(place for place, taken in ways if len(taken) == 1 and not any(map(is_open, taken)))


def refuting_gate(recording: Recording, steps: list[OptimizerStep]) -> Gate | None:
    """The test that is to blame, if no values of the counters lead to any of the steps."""
    logic, step = recording.logic, steps[0]
    for site, other_way in recording.history.opened.values():
        if all(logic.implies(each.guard, other_way) for each in steps):
            return Gate(site.user(), step.site, _is_periodic(site.node))
    if not all(recording.is_refuted(each.guard, each.time) for each in steps):
        return None
    if any(logic.decisions[index].basis is not Basis.COUNTER for index in logic.support(step.guard)):
        return None
    for site in (each for each in step.site.stack() if each.frame.module.is_user_code):
        branches = (each for each in ast.walk(site.frame.source.tree) if isinstance(each, ast.If))
        # A branch at the top of a file, such as the test of `__name__`, is no gate.
        inner = (each for each in branches if each not in site.frame.source.tree.body)
        if around := [each.test for each in inner if site.node in ast.walk(each)]:
            return Gate(Site(around[-1], site.frame), step.site, _is_periodic(around[-1]))
    return None


def _is_periodic(test: ast.AST) -> bool:
    return any(isinstance(part, (ast.Mod, ast.Eq)) for part in ast.walk(test))
