"""Results on disk. Each is kept with the questions that it asked of the workspace, and a digest of the answers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from gradpath.analysis.plain import decode, encode
from gradpath.analysis.runs import Entry, Outcome
from gradpath.analysis.runtime import with_deep_stack, without_collecting
from gradpath.results import GradpathError
from gradpath.workspace import Workspace, questions
from gradpath.workspace.disk import Content, digest
from gradpath.workspace.questions import Question
from gradpath.workspace.store import Store
from gradpath.workspace.workspace import code_of, content_in

_Result = TypeVar("_Result")
_UNUSABLE = (TypeError, ValueError, LookupError, GradpathError)


class Cache:
    def __init__(self, store: Store, workspace: Workspace) -> None:
        self._store, self._workspace = store, workspace
        self._stored_texts: set[str] = set()

    def remembered(
        self, key: object, kind: type[_Result], compute: Callable[[], _Result], is_sound: Callable[[_Result], bool]
    ) -> _Result:
        """What `compute` gives, from the disk unless something that it would ask has changed."""
        name = encode((key, self._workspace.roots))

        def look_up_or_compute() -> _Result:
            with suppress(*_UNUSABLE):
                asked, expected, data = self._store.get(name)
                if _digest(each.put_to(self._workspace) for each in map(_question, asked)) == expected:
                    known: _Result = decode(kind, data)
                    return known
            with questions.noting() as answers:
                result = compute()
            if answers and is_sound(result):
                # The answers that were noted may be those of an edited copy.
                with suppress(GradpathError):
                    own = _digest(each.put_to(self._workspace) for each in answers)
                    self._store.put(name, [encode(tuple(answers)), own, encode(result)])
            return result

        with without_collecting():
            return with_deep_stack(look_up_or_compute)

    def outcome(self, entry: Entry) -> Outcome | None:
        """The last outcome of an entry point, if nothing has changed but the text of the user's modules."""
        with suppress(*_UNUSABLE):
            asked, expected, data, texts = self._store.get(encode((entry, self._workspace.roots)))
            earlier = {
                code_of(path): self._content(path, each) for path, each in decode(dict[Path, str], texts).items()
            }
            answers = {each: earlier.get(each) or each.put_to(self._workspace) for each in map(_question, asked)}
            if _digest(answers.values()) == expected:
                outcome: Outcome = decode(Outcome, data)
                return replace(outcome, answers=answers)
        return None

    def keep(self, outcome: Outcome) -> None:
        """The user's modules are kept too, to see later whether an edit of one matters."""
        answers, bare = outcome.answers, replace(outcome, answers={})
        texts = {path: content_in(answers, path) for path in outcome.ran}
        for content in texts.values():
            if content.digest not in self._stored_texts:
                self._stored_texts.add(content.digest)
                self._store.put(content.digest, content.text)
        record = [encode(tuple(answers)), _digest(answers.values()), encode(bare), encode(texts)]
        self._store.put(encode((outcome.entry, self._workspace.roots)), record)

    def _content(self, path: Path, known: str) -> object:
        current = code_of(path).put_to(self._workspace)
        return current if encode(current) == known else Content(decode(str, self._store.get(known)))


def _digest(answers: Iterable[object]) -> str:
    return digest(json.dumps([encode(each) for each in answers]).encode())


def _question(data: Any) -> Question:
    name, arguments = data
    return Question(name, decode(_parameters(name), arguments))


@cache
def _parameters(name: str) -> Any:
    hints = get_type_hints(questions.FUNCTIONS[name])
    return tuple[tuple(kind for each, kind in hints.items() if each not in ("workspace", "return"))]  # type: ignore[misc]
