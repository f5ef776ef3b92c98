"""The files that gradpath can see: the disk, overlaid with what the editor has not saved."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

from gradpath.results import GradpathError
from gradpath.syntax import Problem, Source
from gradpath.workspace import discovery, disk
from gradpath.workspace.disk import Content, absolute
from gradpath.workspace.importers import Imports
from gradpath.workspace.layout import Layout
from gradpath.workspace.questions import Answers, Question, question
from gradpath.workspace.resolution import ModuleLocation
from gradpath.workspace.settings import Choices, Layer, Settings
from gradpath.workspace.texts import Texts

_Function = TypeVar("_Function", bound=Callable[..., object])


def layout_question(function: _Function) -> _Function:
    """A question that reads no text, and so is answered once for each layout."""

    @wraps(function)
    def answer(workspace: Workspace, *arguments: Any, **keywords: Any) -> object:
        known, key = workspace._layout.answers, (function, *arguments, *keywords.items())
        if (found := known.get(key, known)) is known:
            found = known[key] = function(workspace, *arguments, **keywords)
        return found

    return question(cast(_Function, answer))


class Workspace:
    """The disk is read once and believed until `refresh`.

    One thread changes a workspace. Others may read it meanwhile, as `index_importers` does. It can be pickled, without
    its caches.
    """

    _only: list[Path] | None = None

    def __init__(
        self,
        roots: Sequence[Path],
        *,
        environment: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        """`environment` is used where no setting names one. Paths in `overrides` are relative to the first root."""
        self.roots = tuple(dict.fromkeys(map(absolute, roots)))
        self._environment = environment
        self._folder_choices: dict[Path, Choices] = {}
        self._texts = Texts({})
        self._named: set[Path] = set()
        self.set_overrides(overrides)

    def _forget_layout(self) -> None:
        general = Choices(self._overrides, self._environment)
        self._layout = Layout(self.roots, tuple(self._texts.buffers), general, self._folder_choices)

    def __getstate__(self) -> dict[str, Any]:
        kept = ("roots", "_environment", "_folder_choices", "_texts", "_named", "_overrides")
        return {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_layout()

    # Settings

    @question
    def settings(self, path: Path) -> Settings:
        """The settings for a file or folder. Raises `GradpathError` if they have a mistake."""
        path, layout = absolute(path), self._layout
        is_folder = path.name in layout.folders[path.parent].folders
        return layout.settings.strict(path if is_folder else path.parent)

    @question
    def usable_settings(self, path: Path) -> Settings:
        """The settings for a file that was not asked for. A settings file with a mistake counts as empty."""
        return self._layout.settings.lenient(absolute(path).parent)

    @question
    def settings_mistake(self, path: Path) -> str | None:
        try:
            self.settings(path)
        except GradpathError as error:
            return str(error)
        return None

    @question
    def settings_file(self, path: Path) -> Path | None:
        """The file that holds the settings for a file, even if it has a mistake."""
        return self._layout.settings.file(absolute(path).parent)

    def set_folder_choices(self, choices: Mapping[Path, Choices]) -> None:
        """Give these folders, and all below them, overrides and an environment in place of the general ones."""
        self._folder_choices = {absolute(folder): each for folder, each in choices.items()}
        self._forget_layout()

    def set_overrides(self, overrides: Mapping[str, Any] | None) -> None:
        """Replace the settings that are laid over every file's. A mistake raises and leaves the old ones."""
        self._overrides = Layer(dict(overrides or {}), "settings", self.roots[0] if self.roots else Path.cwd())
        self._forget_layout()

    def set_environment(self, environment: Path | None) -> None:
        self._environment = environment
        self._forget_layout()

    def set_roots(self, roots: Sequence[Path]) -> None:
        self.roots = tuple(dict.fromkeys(map(absolute, roots)))
        self._forget_layout()

    # Contents

    def source(self, path: Path) -> Source:
        """The parsed file: the same object until its text changes. If it cannot be read, its `problems` say why."""
        path = absolute(path)
        return self._texts.parsed(path, self._code(path))

    def parsed(self, path: Path, content: Content) -> Source:
        """What `source` gives, or gave, for a content."""
        return self._texts.parsed(path, content, is_current=content == self._content(path))

    @question
    def _code(self, path: Path) -> Content:
        """Asked by those who want only the tree, and so may not mind an edit."""
        return self._content(path)

    @question
    def mentions(self, path: Path, words: tuple[str, ...]) -> bool:
        """Whether the text has any of some words. Unlike one who asks for `text`, the asker minds no other edit."""
        text = self.text(path)
        return any(word in text for word in words)

    @question
    def matches(self, path: Path, pattern: str) -> bool:
        """`mentions`, for a regular expression."""
        return re.search(pattern, self.text(path)) is not None

    def text(self, path: Path) -> str:
        """What `source(path).text` would be, without parsing. Empty if the file cannot be read."""
        return self._content(absolute(path)).text

    @question
    def encoding(self, path: Path) -> str:
        """The encoding in which `text(path)` is stored, or would be if it were saved."""
        path = absolute(path)
        return disk.encoding(
            self.text(path).encode(errors="replace") if path in self._texts.buffers else disk.read_data(path)
        )

    @question
    def why_unreadable(self, path: Path) -> str | None:
        """Why `text` has nothing to give."""
        return self._content(absolute(path)).unreadable

    def problems(self, path: Path) -> tuple[Problem, ...]:
        """`source(path).problems`, without parsing a file again after its tree has left the cache."""
        path = absolute(path)
        known = self._texts.sources.problems(path, self._content(path))
        return self.source(path).problems if known is None else known

    def unread(self, path: Path) -> tuple[Problem, ...]:
        """Its `problems`, and those of the modules that a notebook's cells write."""
        path = absolute(path)
        written = self.source(path).written if disk.is_notebook(path) and "%%" in self.text(path) else {}
        return (
            *self.problems(path),
            *(replace(each, whole_file=False) for s in written.values() for each in s.problems),
        )

    @question
    def _content(self, path: Path) -> Content:
        return self._texts.content(path)

    def has_read(self, path: Path) -> bool:
        """Whether a file of any kind was ever asked for, even in vain. Any thread may ask, also during the reading."""
        return path in self._texts.asked_for

    def set_text(self, path: Path, text: str) -> None:
        """Use `text` in place of the file, which need not exist. For a notebook it is the JSON or the joined cells."""
        path = absolute(path)
        text = text.removeprefix("\ufeff")
        if disk.is_notebook(path) and text.lstrip().startswith("{"):
            self._set_buffer(path, disk.content_of(path, text))
        else:
            self._set_buffer(path, self._edited(path, text))

    def set_cells(self, path: Path, cells: Sequence[str]) -> None:
        """Use these code cells in place of a notebook. Each `Cell.index` is a place in `cells`."""
        self._set_buffer(absolute(path), Content.of_cells(enumerate(cells)))

    def _edited(self, path: Path, text: str) -> Content:
        return (
            self._content(path).edited(text) if path in self._texts.buffers or disk.is_notebook(path) else Content(text)
        )

    def _set_buffer(self, path: Path, content: Content) -> None:
        self._texts.buffers[path] = content
        if not self._layout.folders.has_file(path):
            self._forget_layout()

    def close(self, path: Path) -> None:
        """Drop the unsaved text, so that the disk counts again."""
        path = absolute(path)
        self._texts.close(path)
        self.refresh(path)

    def refresh(self, path: Path | None = None) -> None:
        """Take note that a file, a folder or (with None) anything on disk was changed, created or deleted."""
        if path is not None:
            path = absolute(path)
            if os.path.isfile(path) and self._layout.folders.has_listed(path) and path.suffix in discovery.SUFFIXES:
                self._texts.forget([path])
                return
        self._texts.forget_under(path)
        self._forget_layout()

    def with_texts(self, texts: Mapping[Path, str]) -> Workspace:
        """A copy in which some files have other texts (for a notebook, joined cells). It shares this one's caches."""
        copy = object.__new__(Workspace)
        vars(copy).update(vars(self))
        copy._texts = self._texts.for_trial(map(absolute, texts))
        for path, text in texts.items():
            copy._set_buffer(absolute(path), self._edited(absolute(path), text))
        return copy

    def confined_to(self, files: Collection[Path]) -> Workspace:
        """A copy in which no other file of the project is looked for, unless by an import."""
        copy = self.with_texts({})
        copy._only = list(files)
        return copy

    def unsaved(self) -> set[Path]:
        """The files whose text is not that on the disk."""
        return {path for path, content in self._texts.buffers.items() if content.text != disk.read(path).text}

    def write(self, path: Path, before: str, after: str) -> None:
        """Replace a file's text atomically. Unless it still is `before`, raise `GradpathError` instead."""
        path = absolute(path)
        try:
            disk.write(path, before, after)
        finally:
            self.refresh(path)

    # Finding files

    def discover(self, paths: Iterable[Path]) -> list[Path]:
        """The files to check, sorted. A file that is named is always included. Raises `GradpathError`."""
        layout = self._layout
        found: set[Path] = set()
        for given in paths:
            path = absolute(given)
            if path not in self._texts.buffers:
                _require_readable(given)
            if path not in self._texts.buffers and path.is_dir():
                found.update(discovery.walk(path, layout.folders, layout.settings.strict))
            else:
                layout.settings.strict(path.parent)
                found.add(path)
        self._named.update(path for path in found if not layout.resolver.is_user_folder(path.parent))
        return sorted(found)

    @question
    def all_files(self) -> list[Path]:
        """The files under the roots. Unlike `discover`, it passes over a mistake in a folder's settings."""
        return sorted(set(self._layout.root_files()))

    @question
    def listing(self, folder: Path) -> disk.Listing:
        return self._layout.folders[absolute(folder)]

    @layout_question
    def walk(self, folder: Path, suffixes: tuple[str, ...], most: int) -> tuple[Path, ...]:
        """The files of some kinds under a folder, shallowest first, passing over what `discover` does."""
        layout = self._layout
        found = discovery.walk(absolute(folder), layout.folders, layout.settings.lenient, suffixes)
        return tuple(islice((path for path in found if path.name.endswith(suffixes)), most))

    @layout_question
    def project_of(self, path: Path) -> Path:
        """The top of the project that holds a file, else the file's own folder."""
        folder = absolute(path).parent
        return self._layout.resolver.project_folder(folder) or folder

    @question
    def is_user_code(self, path: Path) -> bool:
        """False for a file of the environment, unless it was asked for by `discover`."""
        path = absolute(path)
        return self._layout.resolver.is_user_folder(path.parent) or path in self._named

    # Imports

    def resolve(self, name: str, importer: Path, level: int = 0, search: Sequence[Path] = ()) -> ModuleLocation | None:
        """The module that `importer` means by a dotted name after `level` dots. The standard library gives None.

        `search` is the running script's folder and what it added to `sys.path`.
        """
        return self._resolved(name, importer, level, tuple(search))

    @layout_question
    def _resolved(self, name: str, importer: Path, level: int, search: tuple[Path, ...]) -> ModuleLocation | None:
        return self._layout.resolver.resolve(name, absolute(importer), level, tuple(map(absolute, search)))

    @question
    def submodule(self, package: ModuleLocation, name: str) -> ModuleLocation | None:
        return self._layout.resolver.submodule(package, name)

    @question
    def imports(self, path: Path) -> list[Path]:
        """The user's files that a file imports directly, with the `__init__.py` of their packages."""
        path = absolute(path)
        return list(self._layout.graph.imports(path, self._texts.scanned(path)))

    def reaches(self, path: Path, test: Callable[[str], bool], known: dict[Path, bool]) -> bool:
        """Whether the text of a file, or of one that it imports directly or not, passes a test.

        `known` holds the answers so far, and gets the new ones.
        """
        return self._reaches(path, lambda file: test(self.text(file)), known)

    def involves(self, path: Path, words: tuple[str, ...], known: dict[Path, bool]) -> bool:
        """`reaches`, for a file that `mentions` one of some words."""
        return self._reaches(path, lambda file: self.mentions(file, words), known)

    def leads_to(self, path: Path, test: Callable[[Workspace, Path], bool], known: dict[Path, bool]) -> bool:
        """`reaches`, for a file of which a `question` holds."""
        return self._reaches(path, partial(test, self), known)

    @question
    def _used(self, path: Path) -> tuple[Path, ...]:
        return tuple(self._layout.graph.used(path, self._texts.scanned(path)))

    def _reaches(self, path: Path, test: Callable[[Path], bool], known: dict[Path, bool]) -> bool:
        if path not in known:
            seen, pending = {path}, [path]
            found = False
            while pending and not found:
                current = pending.pop()
                found = known[current] if current in known else test(current)
                if not found and current not in known:
                    imported = [each for each in dict.fromkeys(self._used(current)) if each not in seen]
                    seen.update(imported)
                    pending += imported
            known.update({path: True} if found else dict.fromkeys(seen, False))
        return known[path]

    @question
    def importers(self, path: Path) -> list[Path]:
        """The user's files that import a file, directly or not, nearest first."""
        path = absolute(path)
        return self._layout.graph.importers(path, self._possible_importers(path))

    @question
    def project_files(self) -> list[Path]:
        """The user's files in the projects that hold the roots, and the unsaved ones."""
        if self._only is not None:
            return self._only
        return [*self._unsaved_user_files(), *self._layout.project_files()]

    @question
    def is_imported(self, path: Path) -> bool:
        path = absolute(path)
        return self._layout.graph.is_imported(path, self._possible_importers(path))

    def _possible_importers(self, path: Path) -> list[tuple[Path, Imports]]:
        if self._only is not None:
            return []
        others = self._layout.files_around(path) if self.is_user_code(path) else []
        return self._layout.scanned(self._texts, others, self._unsaved_user_files())

    def _unsaved_user_files(self) -> list[Path]:
        return [*filter(self.is_user_code, tuple(self._texts.buffers))]

    def index_importers(self) -> None:
        """Do the slow part of `importers` in advance. Any thread may call this at any time."""
        layout = self._layout
        for path in layout.project_files():
            layout.graph.imports(path, self._texts.scanned(path))


def code_of(path: Path) -> Question:
    """What `Workspace.source` asks."""
    return Question("_code", (path,))


def content_in(answers: Answers, path: Path) -> Content:
    content = answers[code_of(path)]
    assert isinstance(content, Content)
    return content


def file_in(asked: Question) -> Path | None:
    """The file that a question reads or looks for."""
    path = asked.arguments[0] if asked.name in ("_code", "_content", "why_unreadable", "is_file") else None
    return path if isinstance(path, Path) else None


def _require_readable(path: Path) -> None:
    try:
        path.stat()
    except OSError as error:
        raise GradpathError(f"{path}: {disk.reason(error)}") from None
    if not os.access(path, os.R_OK):
        raise GradpathError(f"{path}: permission denied")
    if not path.is_file() and not path.is_dir():
        raise GradpathError(f"{path}: is neither a regular file nor a folder")
