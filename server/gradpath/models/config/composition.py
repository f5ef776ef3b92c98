"""Hydra's composition: from a primary configuration, its defaults lists and some overrides to one tree."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from gradpath.models.config import notation, trees
from gradpath.models.config.notation import Override
from gradpath.models.config.trees import MISSING, Table, Tree, Unusable

_SELF = "_self_"
_GLOBAL = "_global_"
_MAX_CONFIGS = 400
_HEADER = re.compile(r"(?:\s*#.*\n)*?\s*#\s*@package[ :]\s*(\S+)")
_CHOICE = re.compile(r"\$\{(?:defaults\.\d+\.)?([^}]+)\}")


class Config(NamedTuple):
    tree: Tree
    package: str | None = None
    """What its `# @package` line says."""


class Repository(Protocol):
    def load(self, path: str) -> Config | None:
        """`path` is a group and an option, such as `agent/sac`."""

    def has_group(self, group: str) -> bool: ...


class Selection(NamedTuple):
    group: str
    option: str | None
    """`MISSING` if the user has to choose."""


def package_header(text: str) -> str | None:
    header = _HEADER.match(text)
    return header[1] if header else None


@dataclass(frozen=True)
class _Default:
    """An entry of a defaults list."""

    group: str
    """From the top of the search path."""
    options: tuple[str, ...]
    parent_package: str = ""
    package: str | None = None
    """As written after `@`."""
    implied_package: str = ""
    """The group as it was written, with dots."""
    is_choice: bool = False
    """It is `group: option`, which can be overridden, and not the path of one configuration."""
    is_optional: bool = False
    is_override: bool = False

    def placed(self, header: str | None = None, option: str = "") -> str:
        """The package that it is merged into."""
        package = self.package
        if package is None and header not in (None, "_group_"):
            package = f"{_GLOBAL}.{header}".replace("_group_", self.group.replace("/", "."))
        package = self.implied_package if package is None else package.replace("_here_", "").replace("_name_", option)
        return f"{self.parent_package}.{package}".rpartition(_GLOBAL)[2].strip(".")

    @property
    def key(self) -> str:
        """What an override calls it."""
        package = self.placed()
        return self.group if package == self.group.replace("/", ".") else f"{self.group}@{package or _GLOBAL}"


def _options(value: Tree) -> tuple[str, ...]:
    return tuple(str(each) for each in (value if isinstance(value, list) else [value]) if each is not None)


def _read_default(entry: Tree, parent_group: str, parent_package: str) -> _Default:
    if isinstance(entry, dict) and entry:
        written, value = next(iter(entry.items()))
    elif isinstance(entry, str):
        written, value = entry, None
    else:
        raise Unusable("an entry of its defaults list is neither a name nor `group: option`")
    *keywords, name = str(written).split() or [""]
    name, has_package, package = name.partition("@")
    is_choice = isinstance(entry, dict)
    if not is_choice:
        name, value = posixpath.split(name)
    return _Default(
        group=posixpath.normpath(posixpath.join("/", parent_group, name)).lstrip("/"),
        options=_options(value),
        parent_package=parent_package,
        package=package if has_package else None,
        implied_package=name.strip("/").replace("/", "."),
        is_choice=is_choice,
        is_optional="optional" in keywords or (isinstance(entry, dict) and entry.get("optional") is True),
        is_override="override" in keywords,
    )


class Composition:
    """With `is_flat`, as before Hydra 1.0: a group's options are merged at the top, over the primary configuration."""

    def __init__(self, repository: Repository, overrides: Sequence[Override], is_flat: bool = False) -> None:
        self._repository, self._is_flat = repository, is_flat
        self._chosen: dict[str, tuple[str, ...]] = {}
        self._appended: list[Tree] = []
        self._changes: list[Override] = []
        self._loaded = 0
        self.selections: dict[str, Selection] = {}
        """By the key that overrides it."""
        self.not_found: list[str] = []
        for each in overrides:
            if isinstance(each.value, dict) or not repository.has_group(each.key.partition("@")[0]):
                self._changes.append(each)
            elif each.action == "add":
                self._appended.append({each.key: each.value})
            else:
                self._chosen[each.key] = () if each.action == "delete" else _options(each.value)
        self._asked = list(self._chosen)

    def compose(self, name: str) -> Tree:
        """Raises `Unusable`."""
        group, option = posixpath.split(name)
        primary = _Default(group, (option,), implied_package=group.replace("/", "."))
        tree: Tree = {}
        for layer in self._layers(primary, option, (), self._appended):
            tree = trees.merged(tree, layer)
        for key in self._asked:
            if key not in self.selections:
                raise Unusable(f"no defaults list has `{key}`, which an argument overrides")
        for change in self._changes:
            keys = notation.keys_of(change.key)
            if keys:
                is_deletion = change.action == "delete"
                tree = trees.without(tree, keys) if is_deletion else trees.updated(tree, keys, change.value)
        return trees.without(tree, ["hydra"])

    def _layers(self, default: _Default, option: str, within: tuple[str, ...], appended: list[Tree]) -> list[Tree]:
        """What one configuration and those that it includes add, in the order of merging."""
        path = posixpath.join(default.group, option)
        self._loaded += 1
        if path in within:
            raise Unusable(f"`{path}` includes itself through its defaults list")
        if self._loaded > _MAX_CONFIGS or len(within) > trees.MAX_DEPTH:
            raise Unusable(f"its defaults lists include more than {_MAX_CONFIGS} files, or nest too deeply")
        config = self._repository.load(path)
        if config is None:
            if default.is_optional:
                return []
            raise Unusable(f"`{path}` was not found")
        package = default.placed(config.package or (_GLOBAL if self._is_flat else None), option)
        own = trees.nested(notation.keys_of(package), trees.without(config.tree, ["defaults"]))
        listed = config.tree.get("defaults") if isinstance(config.tree, dict) else None
        entries = list(listed) if isinstance(listed, list) else []
        if _SELF not in entries:
            entries.insert(0 if self._is_flat else len(entries), _SELF)
        defaults = [_read_default(entry, default.group, package) for entry in (*entries, *appended)]
        for each in reversed(defaults):
            if each.is_override:
                self._chosen.setdefault(each.key, each.options)
        # A later entry may override an earlier one's choice, and an interpolated option waits for all the others.
        order = sorted(range(len(defaults)), key=lambda at: ("${" in "".join(defaults[at].options), -at))
        layers = {
            at: [own] if defaults[at].options == (_SELF,) else self._included(defaults[at], (*within, path))
            for at in order
        }
        return [layer for at in sorted(layers) for layer in layers[at]]

    def _included(self, default: _Default, within: tuple[str, ...]) -> list[Tree]:
        if default.is_override or default.group.partition("/")[0] == "hydra":
            return []
        if default.is_choice:
            default = replace(default, options=self._chosen.get(default.key, default.options))
        options = [_CHOICE.sub(self._selected, option) for option in default.options]
        if default.is_choice:
            absent = (each for each in options if self._repository.load(posixpath.join(default.group, each)) is None)
            is_open = not default.is_optional and self._repository.has_group(default.group)
            if is_open and (option := next(absent, None)) is not None:
                # The program cannot start until the user chooses one of the group's real options.
                self.not_found += [posixpath.join(default.group, option)] * (MISSING not in option)
                options = [MISSING]
            self.selections[default.key] = Selection(default.group, options[0] if options else None)
        chosen = (option for option in options if MISSING not in option)
        return [layer for option in chosen for layer in self._layers(default, option, within, [])]

    def _selected(self, reference: re.Match[str]) -> str:
        selection = self.selections.get(reference[1])
        if selection is None:
            raise Unusable(f"a defaults list refers to `{reference[1]}`, which is not one of its groups")
        return str(selection.option)


def from_dotlist(arguments: Sequence[str]) -> Tree:
    """OmegaConf's own reading of `a.b=1`."""
    empty: Table = {}
    tree: Tree = empty
    for argument in arguments:
        key, has_value, text = argument.partition("=")
        tree = trees.updated(tree, notation.keys_of(key) or [key], notation.literal(text) if has_value else None)
    return tree
