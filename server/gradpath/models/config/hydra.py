"""Hydra's entry points, which compose a configuration from the project's files and the `ConfigStore`."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gradpath.domain.values import Arguments, List, Value
from gradpath.interpreter.evaluation import registries
from gradpath.models import api
from gradpath.models.api import Machine, Native
from gradpath.models.config import composition, files, nodes, notation, parsing
from gradpath.models.config.composition import Composition, Config
from gradpath.models.config.settings import unseen_setting
from gradpath.models.config.trees import MISSING, Tree, Unusable
from gradpath.models.launch import Alternative, launch_of
from gradpath.models.python.paths import path_text
from gradpath.workspace import reads

_SUFFIXES = parsing.SUFFIXES["omegaconf"]
_NAME, _PATH, _DIR = "--config-name", "--config-path", "--config-dir"
_FLAGS = {_NAME: _NAME, "-cn": _NAME, _PATH: _PATH, "-cp": _PATH, _DIR: _DIR, "-cd": _DIR}


@dataclass
class _Hydra:
    stored: dict[str, Config] = field(default_factory=dict)
    folder: Path | None = None
    """Where `initialize` has said that the files are."""


@api.per_run
def _hydra(vm: Machine) -> _Hydra:
    return _Hydra()


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0] if path.endswith(_SUFFIXES) else path


class _SearchPath:
    def __init__(self, vm: Machine, folders: Sequence[Path | None]) -> None:
        self._launch, self._stored = launch_of(vm), _hydra(vm).stored
        self.folders = [folder for folder in folders if folder is not None]

    def load(self, path: str) -> Config | None:
        for file in (folder / f"{_stem(path)}{suffix}" for folder in self.folders for suffix in _SUFFIXES):
            if self._launch.has_file(file):
                try:
                    text = files.text_of(self._launch.vm, file)
                    tree = parsing.parse(text, "omegaconf")
                except Unusable as error:
                    raise Unusable(f"`{self._launch.shown(file)}` cannot be used, as {error}") from None
                return Config({} if tree is None else tree, composition.package_header(text))
        return self._stored.get(_stem(path))

    def has(self, path: str) -> bool:
        files = (folder / f"{_stem(path)}{suffix}" for folder in self.folders for suffix in _SUFFIXES)
        return _stem(path) in self._stored or any(map(self._launch.has_file, files))

    def extend_as(self, primary: str) -> None:
        """Add the project's folders that `hydra.searchpath` names. Raises `Unusable`."""
        tree = config.tree if (config := self.load(primary)) else None
        for key in ("hydra", "searchpath"):
            tree = tree.get(key) if isinstance(tree, dict) else None
        for entry in tree if isinstance(tree, list) else ():
            scheme, _, place = str(entry).rpartition("://")
            if folder := self._launch.find(place.replace(".", "/") if scheme == "pkg" else place, reads.is_folder):
                self.folders.append(folder)

    def has_group(self, group: str) -> bool:
        return any(self._launch.ask(reads.is_folder, folder / group) for folder in self.folders) or any(
            path.startswith(f"{group}/") for path in self._stored
        )

    def configs(self) -> Iterator[tuple[str, str, Path | None]]:
        """The group, the name and the file of each."""
        for folder in self.folders:
            for file in self._launch.ask(reads.configurations_under, folder):
                if file.suffix in _SUFFIXES:
                    yield "/".join(file.parent.relative_to(folder).parts), file.stem, file
        yield from ((*posixpath.split(path), None) for path in self._stored)


def _split_flags(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Hydra's own flags, and the overrides."""
    flags, overrides = {}, []
    remaining = iter(arguments)
    for argument in remaining:
        flag, has_value, value = argument.partition("=")
        if flag in _FLAGS:
            flags[_FLAGS[flag]] = value if has_value else next(remaining, "")
        elif not flag.startswith("-"):
            overrides.append(argument)
    return flags, overrides


def _composed(vm: Machine, search: _SearchPath, name: str, overrides: Sequence[str], mode: str = "") -> Value:
    """`mode` is `main` if the command line can choose otherwise, and `flat` for that before Hydra 1.0."""
    launch = launch_of(vm)
    registries.run_modules_that_mention(vm, "ConfigStore")
    registries.run_modules_that_mention(vm, "_resolver(")
    try:
        search.extend_as(name)
        composer = Composition(search, [notation.override(each) for each in overrides], is_flat=mode == "flat")
        tree = composer.compose(name)
    except Unusable as error:
        launch.note(f"The Hydra configuration `{name}` was not read: {error}.")
        if mode and not search.has(name):
            _offer_primaries(vm, search)
        return unseen_setting(f"the Hydra configuration `{name}` could not be read")
    for path in composer.not_found:
        launch.note(f"The Hydra configuration `{name}` was not read: `{path}` was not found.")
    if mode:
        _offer_options(vm, search, name, composer)
        _offer_flags(vm, tree)
    for key, selection in composer.selections.items():
        if selection.option == MISSING:
            return unseen_setting(f"the Hydra configuration needs `{key}=...`")
    return nodes.bounded(vm, lambda: nodes.from_tree(vm, tree))


def _offer_options(vm: Machine, search: _SearchPath, primary: str, composer: Composition) -> None:
    """Each alternative changes one thing. It takes the first option of every other group that has to be chosen."""
    configs = [each for each in search.configs() if each[0].partition("/")[0] != "hydra"]
    firsts = {group: name for group, name, _ in reversed(configs)}
    selections = composer.selections
    needed = {key: firsts.get(each.group) for key, each in selections.items() if each.option == MISSING}
    for group, name, file in configs:
        keys = [key for key, each in selections.items() if each.group == group]
        if keys:
            changes = [(key, name) for key in keys if _stem(selections[key].option or "") != name]
        else:
            changes = [(f"+{group}", name)] if group else [(_NAME, name)] * (name != _stem(primary))
        for key, option in changes:
            chosen = {key: option} if key == _NAME else {**needed, key: option}
            arguments = tuple(f"{key}={option}" for key, option in chosen.items())
            launch_of(vm).offer(Alternative(arguments, file, is_needed=bool(needed)))


def _offer_flags(vm: Machine, tree: Tree, prefix: str = "") -> None:
    if isinstance(tree, dict):
        for key, each in tree.items():
            if isinstance(each, bool):
                launch_of(vm).offer(Alternative((f"{prefix}{key}={'false' if each else 'true'}",), flag=str(key)))
            _offer_flags(vm, each, f"{prefix}{key}.")


def _offer_primaries(vm: Machine, search: _SearchPath) -> None:
    launch = launch_of(vm)
    for group, name, file in search.configs():
        where = (f"{_DIR}={launch.shown(file.parent)}",) if group and file else ()
        launch.offer(Alternative((*where, f"{_NAME}={name}"), file, is_needed=True))


def _beside(vm: Machine, file: Path, path: str) -> Path | None:
    return launch_of(vm).find(os.path.join(file.parent, path), reads.is_folder)


def _from_command_line(vm: Machine, file: Path, options: Arguments) -> Value:
    launch = launch_of(vm)
    flags, overrides = _split_flags(launch.arguments)
    given = options.get(0, "config_path")
    path = flags.get(_PATH, "." if given is None else path_text(given))
    name = flags.get(_NAME, options.get(1, "config_name"))
    if path is None or not (name is None or isinstance(name, str)):
        return unseen_setting("the place of the Hydra configuration cannot be seen")
    is_flat = path.endswith(_SUFFIXES)
    if is_flat:
        path, name = posixpath.split(path)
    extra = launch.find(flags[_DIR], reads.is_folder) if _DIR in flags else None
    search = _SearchPath(vm, [_beside(vm, file, path), extra])
    if name is None:
        _offer_primaries(vm, search)
        return unseen_setting("the Hydra configuration is named on the command line")
    return _composed(vm, search, name, overrides, "flat" if is_flat else "main")


@api.function("hydra", "main")
def _main(vm: Machine, options: Arguments) -> Value:
    file = vm.frame.source.path

    def decorate(vm: Machine, decorated: Arguments) -> Value:
        def start(vm: Machine, given: Arguments) -> Value:
            return api.call(
                vm, decorated.get(0), Arguments(given.positional or [_from_command_line(vm, file, options)])
            )

        return Native(start)

    return Native(decorate)


@api.function("hydra", "initialize initialize_config_dir")
def _initialize(vm: Machine, arguments: Arguments) -> Value:
    path = path_text(arguments.get(0, "config_path", arguments.get(None, "config_dir", ".")))
    _hydra(vm).folder = None if path is None else _beside(vm, vm.frame.source.path, path)
    return api.call_library(vm, "contextlib.nullcontext")


@api.function("hydra", "compose")
def _compose(vm: Machine, arguments: Arguments) -> Value:
    name, given, state = arguments.get(0, "config_name"), arguments.get(1, "overrides"), _hydra(vm)
    overrides = [] if given is None else api.exact(vm, given) if type(given) is List else None
    is_seen = overrides is not None and all(isinstance(each, str) for each in overrides)
    if not (isinstance(name, str) and is_seen and (state.folder or state.stored)):
        return unseen_setting("it is composed from Hydra configuration that cannot be seen")
    return _composed(vm, _SearchPath(vm, [state.folder]), name, [str(each) for each in overrides or ()])


@api.function("hydra.core.config_store.ConfigStore", "store")
def _store(vm: Machine, arguments: Arguments) -> Value:
    name, group, package = arguments.get(0, "name"), arguments.get(2, "group") or "", arguments.get(3, "package")

    def store() -> None:
        if isinstance(name, str) and isinstance(group, str):
            config = Config(nodes.to_tree(vm, arguments.get(1, "node")), package if isinstance(package, str) else None)
            _hydra(vm).stored[posixpath.join(group, _stem(name))] = config

    return nodes.bounded(vm, store)


def _original_folder(vm: Machine, arguments: Arguments) -> Value:
    return api.call_library(vm, "os.getcwd")


api.define(
    "hydra.core.config_store.ConfigStore", "instance", lambda vm, _: api.Library("hydra.core.config_store.ConfigStore")
)
api.define("hydra.core.hydra_config.HydraConfig", "get", lambda vm, _: unseen_setting("it is Hydra's own state"))
api.define("hydra.utils", "get_original_cwd", _original_folder)
api.define("hydra.utils", "to_absolute_path", api.first)
api.alias("hydra.experimental", "hydra")
