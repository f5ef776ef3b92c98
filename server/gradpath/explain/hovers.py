"""Chooses what a position is about, and which run answers for it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gradpath.autograd.events import Backward, Clear, OptimizerStep
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import is_optimizer
from gradpath.domain.guards import ALWAYS
from gradpath.domain.history import Observation
from gradpath.domain.sites import Frame, Module, Site
from gradpath.domain.values import Instance
from gradpath.explain import objects, positions, tensors, training, types
from gradpath.explain.index import Index, indexes
from gradpath.explain.positions import Ancestry
from gradpath.explain.wording import Code, Line, as_markdown, as_text, called, prose, say
from gradpath.record import holdings
from gradpath.record.recording import Recording
from gradpath.results import BackwardCall, Hover
from gradpath.syntax import Source

_MAX_RUNS = 3


class _Answer(NamedTuple):
    kind: str
    lines: list[Line]
    type: str = ""


_Question = Callable[[Index, Ancestry], "_Answer | None"]


def hover(
    recordings: Sequence[Recording], calls: Sequence[BackwardCall], path: Path, line: int, column: int | None = None
) -> Hover | None:
    runs = indexes(recordings, path)
    source = positions.source_of(runs[0], path) if runs else None
    if source is None:
        return None
    for question, ancestry in _questions(source, line, column):
        node = ancestry[-1]
        answer = _ask(runs, question, ancestry)
        title = say(_heading(source, node, question is _event), *(_kind(answer) if answer else ()))
        if question is _event and isinstance(node, ast.Call):
            span = source.span(node)
            call = next((call for call in calls if call.span == span), None)
            if call is not None:
                coverage = say("backward, traced") if call.traced else say("backward, not traced: ", prose(call.detail))
                title, answer = say(title[0], ": ", coverage), answer or _Answer("", [])
        if answer is not None:
            lines = [title, *answer.lines]
            return Hover(positions.name_span(source, node), as_markdown(lines), as_text(lines, path.parent))
    return None


def _kind(answer: _Answer) -> Line:
    return say(": ", Code(answer.type), f" {answer.kind}") if answer.type else say(f": {answer.kind}")


def _heading(source: Source, node: ast.AST, is_event: bool) -> Code:
    site = Site(node, Frame(Module("", None, source, True), source, None, None, ALWAYS))
    return Code(node.arg if isinstance(node, ast.arg) else called(site).text if is_event else site.text)


def _questions(source: Source, line: int, column: int | None) -> list[tuple[_Question, Ancestry]]:
    if column is None:
        found = positions.candidates(source, line)
        return [*((_event, each) for each in found), *((_value, each) for each in found)]
    ancestry = positions.at(source, line, column)
    if ancestry is None:
        return []
    if getattr(ancestry[-2], "func", None) is ancestry[-1]:
        # The name of a function stands for the call, unless it is a network.
        return [(_event, ancestry[:-1]), (_value, ancestry), (_result, ancestry[:-1])]
    return [(_event, ancestry), (_value, ancestry)]


def _ask(runs: Sequence[Index], question: _Question, ancestry: Ancestry) -> _Answer | None:
    """A script knows more than a run whose calls we chose. If runs disagree, the answer names its own."""
    answers: list[tuple[Recording, _Answer]] = []
    unasked = False
    for index in runs:
        if answers and index.recording.is_script != answers[0][0].is_script:
            break
        if len(answers) == _MAX_RUNS:
            unasked = True
            break
        if answer := question(index, ancestry):
            answers.append((index.recording, answer))
    if not answers:
        return None
    run, answer = answers[0]
    if not unasked and all(other == answer for _, other in answers):
        return answer
    entry = Code(run.definition or run.path.name)
    return answer._replace(lines=[*answer.lines, say("This is as run from ", entry, ". Other callers may differ.")])


def _answer(kind: str, lines: list[Line]) -> _Answer | None:
    return _Answer(kind, lines) if lines else None


def _event(index: Index, ancestry: Ancestry) -> _Answer | None:
    call = ancestry[-1]
    if not isinstance(call, ast.Call):
        return None
    # A library call, such as a step with a closure, may do several of these.
    if steps := index.events_at(call, OptimizerStep):
        return _answer("optimizer step", training.step(index, steps))
    if backwards := index.events_at(call, Backward):
        return _answer("backward", training.backward(index, backwards))
    if clears := index.events_at(call, Clear):
        return _answer("clears gradients", training.clearing(index, clears))
    return None


def _result(index: Index, ancestry: Ancestry) -> _Answer | None:
    found, lines = types.types_of(index, ancestry[-1]), tensors.describe(index, ancestry)
    text = types.describe(found)
    if not lines:
        return _Answer("array", [], text) if text and all(each.is_array for each in found) else None
    return _Answer("tensor", lines, text)


def _is_self(observation: Observation) -> bool:
    frame = observation.site.frame
    if frame.function is None or frame.function.owner is None or isinstance(observation.site.node, ast.Attribute):
        return False
    return observation.value is frame.receiver and type(frame.receiver) is Instance


def _value(index: Index, ancestry: Ancestry) -> _Answer | None:
    observations = index.observations(ancestry[-1])
    values = [value for each in observations for value in holdings.alternatives(each.value)]
    if not values or all(_is_self(each) for each in observations):
        return None
    if leaves := objects.weights_of(index, values):
        return _answer("network", objects.network(index, leaves))
    if found := [value for value in values if is_optimizer(value)]:
        return _answer("optimizer", objects.optimizer(index, found))
    is_tensor = any(isinstance(value, Tensor) for value in values)
    stored = objects.contents(index, values)
    if is_tensor:
        is_whole = any(isinstance(value, Tensor) and value.base is None for value in values)
        stored = [(node, store) for node, store in stored if is_whole and index.buffers.keeps(store)]
    if any(node.op != "unknown" for node, _ in stored):
        return _answer("buffer", objects.buffer(index, stored))
    return _result(index, ancestry)
