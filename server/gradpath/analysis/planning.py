"""Chooses entry points: scripts first, then the definitions that no script traced, then those that use them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from gradpath.analysis.outline import BACKWARD, HOOK, STEP_HOOK, Hook, Outline, outline
from gradpath.analysis.runs import Entry
from gradpath.results import Cancelled, Span
from gradpath.syntax import Source
from gradpath.workspace import Workspace, is_notebook

MAX_IMPORTING_SCRIPTS = 100
_MAX_USERS = 6
_MAX_CANDIDATES = 40
# A line of code in the first column that is no import, definition, decorator, comment or closing bracket.
_TOP_LEVEL_CODE = re.compile(r"(?:^|\r)(?!import\b|from\b|def\b|class\b|async\b|__all__\b)[^\s#@)\]}\"']", re.MULTILINE)
_FRAMEWORK = re.compile(r"torch|transformers|lightning|\btrl\b")
_TRAINER = re.compile(r"\boptim\b|Trainer\b|\.(?:fit|learn)\(")
_USES_AUTOGRAD = re.compile(r"backward|\bgrad\b|optim|requires_grad|\bnn\b|inference_mode")


def _builds_graphs(text: str) -> bool:
    # Hydra and `%run` bring in code by name, so a script that uses them need import no torch code.
    return ("torch" in text and bool(_USES_AUTOGRAD.search(text))) or "hydra" in text or "%run" in text


def _mentions_framework(text: str) -> bool:
    return bool(_FRAMEWORK.search(text))


class Planner:
    def __init__(
        self,
        workspace: Workspace,
        outlines: dict[Path, tuple[str, Outline]],
        cancelled: Callable[[], bool] | None = None,
    ) -> None:
        self._workspace, self._outlines, self._cancelled = workspace, outlines, cancelled
        self._relevant: dict[Path, bool] = {}
        self._in_frameworks: dict[Path, bool] = {}
        self._trains: bool | None = None
        self.crowded: list[Path] = []
        """The files that more scripts import than were run."""

    def outline(self, path: Path) -> Outline:
        text = self._workspace.text(path)
        known = self._outlines.get(path)
        if known is None or known[0] != text:
            if self._cancelled is not None and self._cancelled():
                raise Cancelled
            known = self._outlines[path] = (text, outline(self._workspace.source(path)))
        return known[1]

    def _uses_torch(self, path: Path) -> bool:
        """Whether the file, or one that it imports, can build a graph."""
        return self._workspace.reaches(path, _builds_graphs, self._relevant)

    def _is_script(self, path: Path) -> bool:
        return (
            bool(_TOP_LEVEL_CODE.search(self._workspace.text(path)))
            and self._uses_torch(path)
            and self.outline(path).is_script
        )

    def _runs_a_program(self, path: Path) -> bool:
        """Among the importers of a file, a script is one that nothing else imports, or that says it is one."""
        text = self._workspace.text(path)
        return (
            path.stem != "__init__"
            and ("__main__" in text or not self._workspace.is_imported(path))
            and self._is_script(path)
        )

    def scripts(self, files: Collection[Path]) -> list[Entry]:
        found = {path for path in files if self._is_script(path)}
        for path in files:
            found.update(each for each in self._workspace.settings(path).entry_points if self._workspace.text(each))
        for path in self._with_outsiders(files):
            scripts = [each for each in self._workspace.importers(path) if each not in files and self._is_script(each)]
            scripts.sort(key=lambda each: not self._runs_a_program(each))
            found.update(scripts[:MAX_IMPORTING_SCRIPTS])
            if any(map(self._runs_a_program, scripts[MAX_IMPORTING_SCRIPTS:][:1])):
                self.crowded.append(path)
        # Those that train come first, since only the first few are kept for hovers.
        ordered = sorted(found, key=lambda path: (not BACKWARD.search(self._workspace.text(path)), path))
        written = (
            Entry(path, written=name)
            for path in files
            for name, source in self._written(path).items()
            if outline(source).is_script
        )
        return [*map(Entry, ordered), *written]

    def _written(self, path: Path) -> Mapping[str, Source]:
        """The modules that a notebook's cells write."""
        is_candidate = is_notebook(path) and "%%" in self._workspace.text(path) and self._uses_torch(path)
        return self._workspace.source(path).written if is_candidate else {}

    def _with_outsiders(self, files: Collection[Path]) -> Collection[Path]:
        """When whole roots are checked, every importer is among the files already."""
        if len(files) > _MAX_CANDIDATES and all(each in files for each in self._workspace.project_files()):
            return ()
        return files

    def backward_calls(self, files: Iterable[Path]) -> list[tuple[Span, str]]:
        candidates = (path for path in files if BACKWARD.search(self._workspace.text(path)) and self._uses_torch(path))
        return [call for path in candidates for call in (*self.outline(path).backward_calls, *self._in_written(path))]

    def _in_written(self, path: Path) -> list[tuple[Span, str]]:
        """These have no definition that the notebook could call."""
        return [(span, "") for source in self._written(path).values() for span, _ in outline(source).backward_calls]

    def hooks(self, path: Path) -> Collection[Hook]:
        is_candidate = HOOK.search(self._workspace.text(path)) and self._workspace.reaches(
            path, _mentions_framework, self._in_frameworks
        )
        return self.outline(path).hooks.values() if is_candidate else ()

    def project_trains(self) -> bool:
        if self._trains is None:
            texts = map(self._workspace.text, self._workspace.project_files())
            self._trains = any(
                BACKWARD.search(text) or STEP_HOOK.search(text) or _TRAINER.search(text) for text in texts
            )
        return self._trains

    def neighbours(self, files: Collection[Path]) -> list[Path]:
        """The files, and those whose backward calls may depend on them."""
        nearby = [each for path in self._with_outsiders(files) for each in self._workspace.importers(path)]
        return list(dict.fromkeys((*files, *nearby)))

    def users(self, entry: Entry) -> list[Entry]:
        """The definitions that mention a definition, and so may supply what it lacks. Subclasses come first."""
        name = re.escape(entry.definition)
        mention, subclass = re.compile(rf"\b{name}\b"), re.compile(rf"class \w+\s*\([^)]*\b{name}\b")
        found: list[tuple[bool, Entry]] = []
        for path in [entry.path, *self._workspace.importers(entry.path)]:
            if mention.search(self._workspace.text(path)) and len(found) < _MAX_CANDIDATES:
                lines = self._workspace.source(path).lines
                for other, first, last in self.outline(path).definitions:
                    text = "\n".join(lines[first - 1 : last])
                    if Entry(path, other) != entry and mention.search(text):
                        found.append((not subclass.match(text), Entry(path, other)))
        return [user for _, user in sorted(found, key=lambda pair: pair[0])[:_MAX_USERS]]
