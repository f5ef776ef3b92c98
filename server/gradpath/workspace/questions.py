"""Notes what a piece of work asks of the workspace. Its result is out of date once an answer changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])

FUNCTIONS: dict[str, Callable[..., object]] = {}
"""Every kind of question, by name."""


class Question(NamedTuple):
    name: str
    arguments: tuple[Hashable, ...]

    def put_to(self, workspace: object) -> object:
        return _frozen(FUNCTIONS[self.name](workspace, *self.arguments))


Answers: TypeAlias = dict[Question, object]
_noted: ContextVar[Answers | None] = ContextVar("noted", default=None)


def question(function: _Function) -> _Function:
    """Marks a function of a workspace and hashable arguments. Its answer stands for all that it asks in turn."""
    name = function.__name__

    @wraps(function)
    def ask(workspace: object, *arguments: Any, **keywords: Any) -> object:
        answers = _noted.get()
        if answers is None:
            return function(workspace, *arguments, **keywords)
        outer = _noted.set(None)
        try:
            answer = function(workspace, *arguments, **keywords)
        finally:
            _noted.reset(outer)
        answers[Question(name, (*arguments, *keywords.values()))] = _frozen(answer)
        return answer

    assert name not in FUNCTIONS
    FUNCTIONS[name] = ask
    return cast(_Function, ask)


def _frozen(answer: object) -> object:
    return tuple(answer) if type(answer) is list else answer


@contextmanager
def noting() -> Iterator[Answers]:
    """Collect the questions that are asked in this context. They also count for any work that this is a part of."""
    answers: Answers = {}
    outer = _noted.set(answers)
    try:
        yield answers
    finally:
        _noted.reset(outer)
        if (enclosing := _noted.get()) is not None:
            enclosing.update(answers)


def changed(workspace: object, answers: Answers) -> Iterator[Question]:
    return (asked for asked, answer in answers.items() if asked.put_to(workspace) != answer)
