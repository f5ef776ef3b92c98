"""Results on disk. Each is kept with the questions that it asked of the workspace, and a digest of the answers."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from gradpath.results import GradpathError
from gradpath.workspace import questions, reads  # noqa: F401  (`reads` declares questions)
from gradpath.workspace.disk import Content, digest
from gradpath.workspace.plain import decode, encode
from gradpath.workspace.questions import Answers, Question
from gradpath.workspace.store import Store
from gradpath.workspace.workspace import Workspace, code_of, content_in

_Result = TypeVar("_Result")


class Cache:
    def __init__(self, store: Store, workspace: Workspace) -> None:
        self._store, self._workspace = store, workspace
        self._stored_texts: set[str] = set()

    def remembered(
        self,
        key: object,
        kind: type[_Result],
        compute: Callable[[], _Result],
        is_sound: Callable[[_Result], bool] = lambda _: True,
    ) -> _Result:
        """What `compute` gives, from the disk unless something that it would ask has changed."""
        if known := self.get(key, kind):
            return known[0]
        with questions.noting() as asked:
            result = compute()
        if asked and is_sound(result):
            # The answers that were noted may be those of an edited copy.
            with suppress(GradpathError):
                self.put(key, result, {each: each.put_to(self._workspace) for each in asked})
        return result

    def put(self, key: object, result: object, answers: Answers, editable: Iterable[Path] = ()) -> None:
        """The text of the `editable` modules is kept too, so that the caller can judge an edit of one."""
        texts = {path: content_in(answers, path) for path in editable}
        for content in texts.values():
            if content.digest not in self._stored_texts:
                self._stored_texts.add(content.digest)
                self._store.put(content.digest, content.text)
        self._store.put(self._name(key), [encode(tuple(answers)), _digest(answers), encode(result), encode(texts)])

    def get(self, key: object, kind: type[_Result]) -> tuple[_Result, Answers] | None:
        """A result and its answers, if none has changed but the text of an editable module."""
        with suppress(TypeError, ValueError, LookupError, GradpathError):
            asked, expected, result, texts = self._store.get(self._name(key))
            digests = decode(Mapping[Path, str], texts)
            earlier = {code_of(path): self._content(path, each) for path, each in digests.items()}
            answers = {each: earlier.get(each) or each.put_to(self._workspace) for each in map(_question, asked)}
            if _digest(answers) == expected:
                return decode(kind, result), answers
        return None

    def _name(self, key: object) -> object:
        return encode((key, self._workspace.roots))

    def _content(self, path: Path, known: str) -> object:
        current = code_of(path).put_to(self._workspace)
        return current if encode(current) == known else Content(decode(str, self._store.get(known)))


def _digest(answers: Answers) -> str:
    return digest(json.dumps([encode(each) for each in answers.values()]).encode())


def _question(data: Any) -> Question:
    name, arguments = data
    return Question(name, decode(_parameters(name), arguments))


@cache
def _parameters(name: str) -> Any:
    hints = get_type_hints(questions.FUNCTIONS[name])
    return tuple[tuple(kind for each, kind in hints.items() if each not in ("workspace", "return"))]  # type: ignore[misc]
