"""Who imports whom, from a scan of the text. Parsing a large project would take ten times as long."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gradpath.syntax import with_lf
from gradpath.workspace.resolution import Resolver

# The scan looks for the keyword first, which is far quicker than trying a pattern on every line.
_IMPORT = re.compile(r"import\b[ \t]*(\((?:[\w\s,]|#[^\n]*)*|(?:[\w.,* \t]|\\\n)*)")
_BEFORE_IMPORT = re.compile(r"(?:[^#'\">]*[:;])?[ \t\f]*(?:from[ \t]*([. ]*)([\w.]*)[ \t]*)?")
_DYNAMIC_IMPORT = re.compile(r"""import_module\(\s*["'](\w[\w.]*)["']""")
_COMMENT = re.compile(r"#[^\n]*")
_MAX_PREFIX = 300


@dataclass(frozen=True)
class Imports:
    """The import statements of one file."""

    statements: tuple[tuple[int, str, tuple[str, ...]], ...]
    """The leading dots, the module and the names taken from it."""
    words: frozenset[str]
    """Every name in those statements."""
    edits_path: bool


def scan(text: str) -> Imports:
    text = with_lf(text)
    statements: list[tuple[int, str, tuple[str, ...]]] = []
    for match in _IMPORT.finditer(text):
        before = text[max(0, match.start() - _MAX_PREFIX) : match.start()].replace("\\\n", " ").rpartition("\n")[2]
        if not (prefix := _BEFORE_IMPORT.fullmatch(before)):
            continue
        items = _COMMENT.sub("", match[1]).replace("\\", " ").lstrip("(").split(",")
        names = tuple(item.split()[0] for item in items if item.strip())
        if prefix[1] is None:
            statements += [(0, name, ()) for name in names]
        else:
            statements.append((prefix[1].count("."), prefix[2], names))
    statements += [(0, name, ()) for name in _DYNAMIC_IMPORT.findall(text)]
    words = frozenset(word for _, module, names in statements for word in (*module.split("."), *names))
    return Imports(tuple(dict.fromkeys(statements)), words, "sys.path" in text)


class _ReverseIndex:
    """For each name, the files that may import a module of that name."""

    def __init__(self, files: list[tuple[Path, Imports]]) -> None:
        self.files = files
        self.answers: dict[Path, list[Path]] = {}
        self.by_word: dict[str, list[tuple[Path, Imports]]] = {}
        for entry in files:
            file, imports = entry
            levels = {level for level, _, _ in imports.statements if 0 < level < len(file.parts)}
            for word in imports.words.union(file.parts[-level - 1] for level in levels):
                self.by_word.setdefault(word, []).append(entry)


class ImportGraph:
    """The imports among the user's files, for one state of the folders. Edges are resolved when first asked for."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._index = _ReverseIndex([])
        self._edges: dict[Path, tuple[Imports, dict[Path, None], tuple[str, ...]]] = {}

    def imports(self, path: Path, scanned: Imports) -> Iterable[Path]:
        return self._resolved(path, scanned)[1]

    def used(self, path: Path, scanned: Imports) -> Iterator[Path]:
        """The files that it takes something from: `imports` without the packages that are only on the way."""
        for level, module, names in scanned.statements:
            location = self._resolver.resolve(module, path, level, ())
            for name in (names or ("",)) if location else ():
                assert location is not None
                file = ((name and self._resolver.submodule(location, name)) or location).file
                if file is not None and self._resolver.is_user_folder(file.parent):
                    yield file

    def importers(self, target: Path, files: list[tuple[Path, Imports]]) -> list[Path]:
        """The answers are kept until some file's imports change, which most edits leave alone."""
        index = self._index_of(files)
        if target not in index.answers:
            index.answers[target] = self._search(target, index.by_word)
        return list(index.answers[target])

    def is_imported(self, target: Path, files: list[tuple[Path, Imports]]) -> bool:
        return any(self._direct(target, self._index_of(files).by_word, {target}))

    def _index_of(self, files: list[tuple[Path, Imports]]) -> _ReverseIndex:
        if self._index.files is not files and self._index.files != files:
            self._index = _ReverseIndex(files)
        return self._index

    def _direct(
        self, module: Path, by_word: dict[str, list[tuple[Path, Imports]]], known: Container[Path]
    ) -> Iterator[Path]:
        name = module.parent if module.name == "__init__.py" else module.with_name(module.stem)
        for file, imports in by_word.get(name.name, ()):
            if file not in known and self._imports(file, imports, module, name):
                yield file

    def _search(self, target: Path, by_word: dict[str, list[tuple[Path, Imports]]]) -> list[Path]:
        """Breadth first. Among files equally many imports away, those in nearer folders come first."""
        found = {target: None}
        frontier = [target]
        while frontier:
            reached: list[Path] = []
            for module in frontier:
                for file in self._direct(module, by_word, found):
                    found[file] = None
                    reached.append(file)
            frontier = sorted(reached, key=lambda file: (_distance(file, target), file))
            for file in frontier:
                found[file] = found.pop(file)
        return list(found)[1:]

    def _imports(self, file: Path, imports: Imports, module: Path, name: Path) -> bool:
        _, edges, unresolved = self._resolved(file, imports)
        return module in edges or (module.suffix == ".py" and bool(unresolved) and name.as_posix().endswith(unresolved))

    def _resolved(self, path: Path, scanned: Imports) -> tuple[Imports, dict[Path, None], tuple[str, ...]]:
        known = self._edges.get(path)
        if known is None or (known[0] is not scanned and known[0] != scanned):
            edges: dict[Path, None] = {}
            # After an edit of `sys.path`, an import that resolves nowhere may mean any file of that name.
            unresolved: list[str] = []
            for level, module, names in scanned.statements:
                files = list(self._files(path, level, module, names))
                edges.update(dict.fromkeys(files))
                if scanned.edits_path and not level and not files:
                    stem = "/" + module.replace(".", "/")
                    unresolved += [stem, *(f"{stem}/{name}" for name in names)]
            edges = {file: None for file in edges if file != path and self._resolver.is_user_folder(file.parent)}
            known = self._edges[path] = (scanned, edges, tuple(unresolved))
        return known

    def _files(self, importer: Path, level: int, module: str, names: tuple[str, ...]) -> Iterator[Path]:
        """The module, the packages above it and the submodules taken from it."""
        parts = module.split(".")
        location = None
        for length in range(1, len(parts) + 1):
            location = self._resolver.resolve(".".join(parts[:length]), importer, level, ())
            if location and location.file:
                yield location.file
        if location and location.folders:
            for name in names:
                if (child := self._resolver.submodule(location, name)) and child.file:
                    yield child.file


def _distance(one: Path, other: Path) -> int:
    first, second = one.parts[:-1], other.parts[:-1]
    shared = next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )
    return len(first) + len(second) - 2 * shared
