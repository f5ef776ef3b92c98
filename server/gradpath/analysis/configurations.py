"""The configurations under which a script is run: the user's, else the default and those that reach more training."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from gradpath.analysis.runs import Entry, Outcome
from gradpath.models.launch import Alternative
from gradpath.results import Span
from gradpath.workspace import Workspace, reads

MAX_ALTERNATIVES = 32
"""For one check."""
TRIES = 2
"""For one backward call."""
_NAMES_IT = 1 << 4
"""The weight of the clue that a configuration names the definition. Only a flag around the call weighs more."""
_MAX_SEARCHED = 2_000
_BUILDS_BY_NAME = re.compile(r"\b(?:instantiate|get_class|get_method|import_module)\(")


def as_configured(workspace: Workspace, scripts: Iterable[Entry]) -> list[Entry]:
    """Each script, once for each command line that the settings give it."""
    return [
        replace(each, arguments=line)
        for each in scripts
        for line in workspace.usable_settings(each.path).arguments.get(each.path) or [()]
    ]


@lru_cache(maxsize=4_096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


def launchers(workspace: Workspace, definitions: Sequence[Entry]) -> list[Entry]:
    """The scripts that may build some definitions from their dotted names in a configuration, with no import."""
    found: list[Entry] = []
    for project in dict.fromkeys(workspace.project_of(each.path) for each in definitions):
        files = reads.configurations_under(workspace, project)
        texts = [workspace.text(file) for file in files if file.suffix != ".json"]
        if any(f".{each.definition}" in text for text in texts for each in definitions):
            modules = reads.modules_under(workspace, project)[:_MAX_SEARCHED]
            found += [Entry(path) for path in modules if _is_launcher(workspace.text(path))]
    return found


def _is_launcher(text: str) -> bool:
    return "__main__" in text and ("hydra" in text or bool(_BUILDS_BY_NAME.search(text)))


class _Sought(NamedTuple):
    """How a configuration could ask for a backward call. This only orders the search: a run decides."""

    path: Path
    name: str
    """That of the definition that it is in."""
    relatives: frozenset[str]
    """The names of the definitions that extend or use that one."""
    labels: frozenset[str]
    """In lower case: what a registry may call it."""
    conditions: frozenset[str]
    """The words in the tests around the call."""


def _sought(workspace: Workspace, call: Span, name: str, users: Sequence[Entry]) -> _Sought:
    source = workspace.source(call.path)
    labels, conditions = {name, call.path.stem}, set[str]()
    for node in ast.walk(source.tree):
        if isinstance(node, ast.stmt) and node.lineno <= call.line <= (node.end_lineno or 0):
            if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and node.name == name:
                constants = (each for decorator in node.decorator_list for each in ast.walk(decorator))
                labels.update(str(each.value) for each in constants if isinstance(each, ast.Constant))
            elif isinstance(node, ast.If):
                conditions |= _words(source.segment(node.test))
    relatives = frozenset(each.definition for each in users)
    return _Sought(call.path, name, relatives, frozenset(map(str.lower, labels)), frozenset(conditions))


def _ranked(workspace: Workspace, sought: _Sought, script: Outcome) -> Iterator[tuple[int, int, Alternative]]:
    """The alternatives of a script that may reach a call: each after its strongest clues, and the words it shares."""
    vocabulary = _words(workspace.text(sought.path))
    for each in script.alternatives:
        chosen = " ".join(each.arguments)
        text = workspace.text(each.file) if each.file else ""
        words = _words(text) | _words(chosen)
        is_in_sight = sought.path in script.texts
        clues = (
            is_in_sight and each.is_needed,
            not sought.labels.isdisjoint(_words(text.lower())),
            not sought.labels.isdisjoint(_words(chosen.lower())),
            not sought.relatives.isdisjoint(words),
            sought.name in words,
            is_in_sight and each.flag in sought.conditions,
        )
        if any(clues):
            yield sum(clue << position for position, clue in enumerate(clues)), len(words & vocabulary), each


def _started(script: Entry, alternative: Alternative) -> Entry:
    shown = shlex.join([script.path.name, *alternative.arguments])
    return replace(script, assumption=f"it is started as `{shown}`", arguments=alternative.arguments)


class Search:
    """Picks other configurations for the backward calls that the scripts have not traced."""

    def __init__(self, workspace: Workspace, scripts: Iterable[Outcome], users: Callable[[Entry], list[Entry]]) -> None:
        self._workspace, self._users = workspace, cache(users)
        self._scripts = [each for each in scripts if each.alternatives and not each.entry.arguments]
        self._tried: set[Entry] = set()
        self._named: set[Span] = set()
        """The calls for which a configuration that names their definition was tried."""

    def next_round(self, calls: Iterable[tuple[Span, str]], reached: Container[Span]) -> list[Entry]:
        """`calls` has each call with the name of its definition."""
        chosen: list[Entry] = []
        if not self._scripts:
            return chosen
        for call, name in calls:
            if call in self._named and call in reached:
                continue  # Something other than the configuration blocks it.
            sought = _sought(self._workspace, call, name, self._users(Entry(call.path, name)) if name else [])
            options = [
                (likelihood, entry in chosen, shared, entry)
                for script in self._scripts
                for likelihood, shared, each in _ranked(self._workspace, sought, script)
                if (entry := _started(script.entry, each)) not in self._tried
            ]
            if options:
                likelihood, is_chosen, _, best = max(options, key=lambda option: option[:3])
                if not is_chosen:
                    chosen.append(best)
                if likelihood >= _NAMES_IT:
                    self._named.add(call)
        chosen = chosen[: MAX_ALTERNATIVES - len(self._tried)]
        self._tried.update(chosen)
        return chosen
