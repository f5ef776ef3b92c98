"""Settings: `gradpath.toml` or `[tool.gradpath]`, then the overrides of the command line or the editor."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from gradpath import catalogue
from gradpath.results import GradpathError, Severity
from gradpath.workspace import disk
from gradpath.workspace.files import Folders
from gradpath.workspace.patterns import Patterns

SETTINGS_FILES = ("gradpath.toml", "pyproject.toml")
"""In one folder, the first wins."""

STUBS_FOLDER = "gradpath_stubs"
"""A folder of this name holds stubs, for the programs beside and below it."""

GROUPS = {
    "all": catalogue.RULES,
    "crash": catalogue.CRASH_RULES,
    "silent": catalogue.SILENT_RULES,
    "info": catalogue.INFO_RULES,
}
RULE_NAMES = (*catalogue.RULES, *GROUPS)
KEYS = (
    "select",
    "ignore",
    "severity",
    "exclude",
    "per-file-ignores",
    "source-roots",
    "entry-points",
    "arguments",
    "environment",
    "stubs",
    "safe-fixes",
    "no-fixes",
)


@dataclass(frozen=True)
class Settings:
    """The settings of one folder. Groups are expanded to rules, and paths are absolute."""

    file: Path | None = None
    rules: frozenset[str] = frozenset(catalogue.RULES)
    """What `select` and `ignore` leave on."""
    severity: Mapping[str, Severity] = field(default_factory=dict)
    exclude: tuple[Patterns, ...] = ()
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    source_roots: tuple[Path, ...] = ()
    entry_points: tuple[Path, ...] = ()
    arguments: Mapping[Path, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    """For a script, the command lines to run it with."""
    environment: Path | None = None
    stubs: tuple[Path, ...] = ()
    safe_fixes: frozenset[str] = frozenset()
    no_fixes: frozenset[str] = frozenset()

    def rules_for(self, path: Path) -> frozenset[str]:
        return self.rules.difference(*(rules for patterns, rules in self.per_file_ignores if patterns.match(path)))

    def excludes(self, path: Path, *, is_folder: bool = False) -> bool:
        if is_folder and self.holds_stubs(path):
            return True
        return any(patterns.match(path, is_folder=is_folder) for patterns in self.exclude)

    def holds_stubs(self, folder: Path) -> bool:
        return folder.name == STUBS_FOLDER or folder in self.stubs


def suggestion(word: str, valid: Collection[str], otherwise: str = "`gradpath rule` lists the rules.") -> str:
    """A sentence that offers the valid name which was probably meant, if any is close."""
    word = word.lower().replace("_", "-")
    close = get_close_matches(word, valid, n=1) or [name for name in valid if len(word) > 3 and word in name]
    return f"Did you mean `{close[0]}`?" if close else otherwise


def expand(names: Iterable[str]) -> frozenset[str]:
    return frozenset(rule for name in names for rule in GROUPS.get(name, (name,)))


def _breadth(name: str) -> int:
    return len(GROUPS.get(name, (name,)))


class Layer:
    """One table of settings, checked as it is read. Its paths are relative to `base`."""

    def __init__(self, table: object, origin: str, base: Path) -> None:
        self._origin = origin
        self._base = base
        self._table = {key: value for key, value in self._mapping("tool.gradpath", table).items() if value is not None}
        for key in self._table:
            if key not in KEYS:
                self._fail(f"unknown key `{key}`. " + suggestion(key, KEYS, f"The keys are {', '.join(KEYS)}."))
        self.apply(Settings())

    def apply(self, below: Settings) -> Settings:
        """`select` and `environment` replace what is below. Every other key adds to it."""
        per_file = self._mapping("per-file-ignores", self._table.get("per-file-ignores", {}))
        excluded = self._strings("exclude", self._table.get("exclude", ()))
        return Settings(
            file=below.file,
            rules=self._select(below.rules),
            severity={**below.severity, **self._severity()},
            exclude=below.exclude + ((self._patterns("exclude", excluded),) if excluded else ()),
            per_file_ignores=below.per_file_ignores
            + tuple(
                (
                    self._patterns("per-file-ignores", [pattern]),
                    expand(self._rules(f"per-file-ignores.{pattern}", names)),
                )
                for pattern, names in per_file.items()
            ),
            source_roots=self._paths("source-roots", "folder") + below.source_roots,
            entry_points=self._paths("entry-points", "file") + below.entry_points,
            arguments={**below.arguments, **self._arguments()},
            environment=self._environment() or below.environment,
            stubs=self._paths("stubs", "folder") + below.stubs,
            safe_fixes=below.safe_fixes | expand(self._rule_list("safe-fixes")),
            no_fixes=below.no_fixes | expand(self._rule_list("no-fixes")),
        )

    def _select(self, below: frozenset[str]) -> frozenset[str]:
        # A selection cannot hide that a file went unread: only `ignore` can.
        rules = below & {"not-analysed"} if "select" in self._table else below
        choices = [(name, True) for name in self._rule_list("select")]
        choices += [(name, False) for name in self._rule_list("ignore")]
        # The narrower name has the last word, and `ignore` has it in a tie.
        for name, selected in sorted(choices, key=lambda choice: -_breadth(choice[0])):
            rules = rules | expand([name]) if selected else rules - expand([name])
        return rules

    def _severity(self) -> dict[str, Severity]:
        table = self._mapping("severity", self._table.get("severity", {}))
        levels = [level.value for level in Severity]
        chosen: dict[str, Severity] = {}
        for name in sorted(self._rules("severity", list(table)), key=_breadth, reverse=True):
            level = table[name]
            if level not in levels:
                off = level in ("off", "ignore", "none", False)
                advice = "To turn a rule off, list it in `ignore`." if off else suggestion(str(level), levels, "")
                self._fail(f"`severity.{name}` must be error, warning or info, not `{level}`. {advice}".rstrip())
            chosen.update(dict.fromkeys(expand([name]), Severity(level)))
        return chosen

    def _environment(self) -> Path | None:
        value = self._table.get("environment", "")
        if not isinstance(value, str | Path):
            self._fail('`environment` must be a path, such as ".venv".')
        # It may be absent: settings are shared, and not every machine has the environment.
        return self._path(value) if value else None

    def _arguments(self) -> dict[Path, tuple[tuple[str, ...], ...]]:
        found: dict[Path, tuple[tuple[str, ...], ...]] = {}
        for script, given in self._mapping("arguments", self._table.get("arguments", {})).items():
            if isinstance(given, Mapping):
                self._fail('`arguments` needs a script\'s name in quotes, as in "train.py" = "--seed 1".')
            lines = self._strings(f"arguments.{script}", [given] if isinstance(given, str) else given)
            try:
                split = tuple(tuple(shlex.split(line)) for line in lines)
            except ValueError as error:
                self._fail(f"`arguments.{script}` cannot be split as a shell would: {str(error).lower()}.")
            found.update(dict.fromkeys(self._existing("arguments", "file", [script]), split))
        return found

    def _paths(self, key: str, kind: str) -> tuple[Path, ...]:
        return self._existing(key, kind, self._strings(key, self._table.get(key, ())))

    def _existing(self, key: str, kind: str, values: Iterable[str]) -> tuple[Path, ...]:
        paths: list[Path] = []
        exists = os.path.isdir if kind == "folder" else os.path.isfile
        for value in values:
            path = self._path(value)
            found = [path] if exists(path) else [match for match in disk.matching(path) if exists(match)]
            if not found:
                listing = disk.list_folder(path.parent)
                close = get_close_matches(path.name, listing.folders if kind == "folder" else listing.files, n=1)
                advice = f" Did you mean `{Path(value).with_name(close[0]).as_posix()}`?" if close else ""
                self._fail(f"`{key}` names `{value}`, but there is no such {kind}.{advice}")
            paths += found
        return tuple(paths)

    def _path(self, value: str | Path) -> Path:
        return disk.absolute(self._base / os.path.expanduser(value))

    def _patterns(self, key: str, lines: Iterable[str]) -> Patterns:
        patterns = Patterns(
            self._base, tuple(line.removeprefix(".") if line.startswith("./") else line for line in lines)
        )
        if patterns.invalid:
            self._fail(f"`{key}` has an invalid pattern, `{patterns.invalid[0]}`.")
        return patterns

    def _rule_list(self, key: str) -> list[str]:
        return self._rules(key, self._table.get(key, ()))

    def _rules(self, key: str, value: object) -> list[str]:
        names = self._strings(key, value)
        for name in names:
            if name not in RULE_NAMES:
                self._fail(f"`{key}` names an unknown rule, `{name}`. {suggestion(name, RULE_NAMES)}")
        return names

    def _strings(self, key: str, value: object) -> list[str]:
        if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(v, str | Path) for v in value):
            example = f', such as ["{value}"]' if isinstance(value, str) else ""
            self._fail(f"`{key}` must be a list of strings{example}.")
        return [str(item) for item in value]

    def _mapping(self, key: str, value: object) -> Mapping[str, Any]:
        if not isinstance(value, Mapping):
            self._fail(f"`{key}` must be a table.")
        return value

    def _fail(self, message: str) -> NoReturn:
        raise GradpathError(" ".join(f"{self._origin}: {message}".splitlines()))


@dataclass(frozen=True)
class _Mistake:
    file: Path | None
    message: str


@dataclass(frozen=True)
class Choices:
    """What the command line or the editor adds to the settings files."""

    overrides: Layer
    environment: Path | None = None
    """Used where no setting names one."""


class SettingsFinder:
    """The settings of each folder, from the nearest file that has any."""

    def __init__(self, folders: Folders, general: Choices, by_folder: Mapping[Path, Choices]) -> None:
        self._folders = folders
        self._general = general
        self._by_folder = by_folder
        self._found: dict[Path, Settings | _Mistake] = {}
        self._nearest: dict[Path, tuple[Settings | _Mistake, Choices]] = {}

    def default_environment(self, folder: Path) -> Path | None:
        return self._governing(folder)[1].environment

    def file(self, folder: Path) -> Path | None:
        return self._governing(folder)[0].file

    def strict(self, folder: Path) -> Settings:
        found = self._find(folder)
        if isinstance(found, _Mistake):
            raise GradpathError(found.message)
        return found

    def lenient(self, folder: Path) -> Settings:
        """For files that are only imported: a mistake in their settings is reported when they are checked."""
        found = self._find(folder)
        return self._governing(folder)[1].overrides.apply(Settings()) if isinstance(found, _Mistake) else found

    def _find(self, folder: Path) -> Settings | _Mistake:
        found = self._found.get(folder)
        if found is None:
            stored, choices = self._governing(folder)
            try:
                found = stored if isinstance(stored, _Mistake) else choices.overrides.apply(stored)
            except GradpathError as error:
                found = _Mistake(None, str(error))
            self._found[folder] = found
        return found

    def _governing(self, folder: Path) -> tuple[Settings | _Mistake, Choices]:
        """The settings of the nearest file, or its mistake, and the nearest choices."""
        if folder not in self._nearest:
            stored, choices = (Settings(), self._general) if folder.parent == folder else self._governing(folder.parent)
            self._nearest[folder] = self._own(folder) or stored, self._by_folder.get(folder, choices)
        return self._nearest[folder]

    def _own(self, folder: Path) -> Settings | _Mistake | None:
        for name in SETTINGS_FILES:
            file = folder / name
            try:
                if name in self._folders[folder].files and (table := _read_table(file)) is not None:
                    return Layer(table, str(file), folder).apply(Settings(file))
            except GradpathError as error:
                return _Mistake(file, str(error))
        return None


def _read_table(file: Path) -> object | None:
    is_shared = file.name == "pyproject.toml"
    try:
        data = file.read_bytes()
    except OSError as error:
        raise GradpathError(f"{file}: cannot be read ({disk.reason(error)})") from None
    if is_shared and b"gradpath" not in data:
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise GradpathError(f"{file}: is not UTF-8, which TOML requires") from None
    except (ValueError, RecursionError) as error:
        raise GradpathError(f"{file}: invalid TOML: {error}") from None
    tools = document.get("tool")
    table: object | None = tools.get("gradpath") if isinstance(tools, dict) else None
    if table is None and "gradpath" in document:
        raise GradpathError(f"{file}: unknown table `[gradpath]`. Did you mean `[tool.gradpath]`?")
    if is_shared:
        return table
    # A table moved over from pyproject.toml keeps working under its old heading.
    return table if table is not None and len(document) == 1 else document
