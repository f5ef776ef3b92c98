"""`importlib` and `sys`: modules that a program finds by name as it runs."""

from __future__ import annotations

import os
from pathlib import Path

from gradpath.domain.guards import Basis
from gradpath.domain.integers import Number
from gradpath.domain.sites import Module
from gradpath.domain.values import ABSENT, Arguments, List, Part, Unknown, Value
from gradpath.interpreter.evaluation import builtins, imports, inlining, installed
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.launch import launch_of
from gradpath.models.python.paths import path_text, working_folder

_MAX_SEARCH_PATH = 32
_MAX_NAME_PARTS = 12
_UNSEEN_NAME = "it is imported by a name that cannot be seen"


class _SearchPath(Model):
    def attribute(self, vm: Machine, name: str) -> Value:
        def add(vm: Machine, arguments: Arguments) -> None:
            given = arguments.positional[-1] if arguments.positional else None
            for text in map(path_text, vm.contents(given) if type(given) is List else [given]):
                if text is not None and "\0" not in text and len(vm.imports.search) < _MAX_SEARCH_PATH:
                    folder = Path(os.path.normpath(os.path.join(working_folder(vm), text)))
                    if folder not in vm.imports.search:
                        vm.imports.search.append(folder)

        return Native(add) if name in ("append", "insert", "extend") else ABSENT

    def item(self, vm: Machine, key: Value) -> Value:
        return working_folder(vm)


class _LoadedModules(Model):
    """`sys.modules`, as a way to a module by its name."""

    def item(self, vm: Machine, key: Value) -> Value:
        loaded = (module for module in vm.imports.modules.values() if module.name == key)
        return next(loaded, None) or _import_module(vm, Arguments([key]))


def _is_dotted(name: str) -> bool:
    parts = name.split(".")
    return len(parts) <= _MAX_NAME_PARTS and all(part.isidentifier() for part in parts)


def _found(vm: Machine, name: str, importer: Path, level: int = 0) -> Value:
    if not installed.unrelated(vm.frame.module):
        inlining.follow_in_full(vm)  # By a name, a bystander can reach code that it does not import.
    return imports.find(vm, str(name), importer, level)


def locate(vm: Machine, dotted: str) -> Value:
    """What a dotted name stands for: the longest module that it starts with, and attributes from there."""
    if not _is_dotted(dotted):
        return Unknown(f"`{dotted}` is not a name that can be imported")
    parts, script = dotted.split("."), launch_of(vm).script
    if len(parts) == 1 and (builtin := vm.host.library(f"builtins.{dotted}")) is not ABSENT:
        return builtin
    length = max(1, len(parts) - 1)
    while length > 1 and type(_found(vm, ".".join(parts[:length]), script)) is Unknown:
        length -= 1
    value = vm.imports.modules[script] if parts[0] == "__main__" else _found(vm, ".".join(parts[:length]), script)
    for part in parts[length:]:
        value = api.get_attribute(vm, value, part)
    return value


@api.function("importlib", "import_module")
def _import_module(vm: Machine, arguments: Arguments) -> Value:
    name, package = arguments.get(0, "name"), arguments.get(1, "package")
    if not isinstance(name, str) or not _is_dotted(name.lstrip(".")):
        return Unknown(_UNSEEN_NAME, Basis.UNSEEN)
    level = len(name) - len(name.lstrip("."))
    if not level or not isinstance(package, str):
        # A package that we cannot see is `__package__`.
        return _found(vm, name[level:], vm.frame.source.path, level)
    owner = _LoadedModules().item(vm, package)
    if type(owner) is not Module or owner.location is None or not owner.location.folders:
        return Unknown(_UNSEEN_NAME, Basis.UNSEEN)
    return _found(vm, name[level:], owner.location.folders[0] / "__init__.py", level)


@api.function("builtins", "__import__")
def _import(vm: Machine, arguments: Arguments) -> Value:
    name = arguments.get(0, "name")
    is_top = isinstance(name, str) and not api.truth(vm, arguments.get(3, "fromlist"))
    return _import_module(vm, Arguments([str(name).partition(".")[0] if is_top else name]))


class _System(api.Library):
    """`sys`, whose `argv` belongs to the run."""

    def attribute(self, vm: Machine, name: str) -> Value:
        return _command_line(vm, launch_of(vm).arguments) if name == "argv" else super().attribute(vm, name)


class _UnseenArguments(Model):
    """`sys.argv`, of which only the script's name is known."""

    def __init__(self, vm: Machine) -> None:
        self._unseen = api.unseen(vm, "sys.argv", "the command line cannot be seen")
        if type(first := api.get_item(vm, self._unseen, 1)) is Unknown:
            launch_of(vm).open_options[first] = ()

    def item(self, vm: Machine, key: Value) -> Value:
        return str(launch_of(vm).script) if key == 0 else api.get_item(vm, self._unseen, key)

    def length(self, vm: Machine) -> Number:
        return api.length(vm, self._unseen)

    def parts(self, vm: Machine) -> list[Part]:
        return api.parts(vm, self._unseen)


@api.per_run
def _command_line(vm: Machine, arguments: tuple[str, ...]) -> Value:
    return List(vm, [str(launch_of(vm).script), *arguments]) if arguments else _UnseenArguments(vm)


@api.function("inspect", "signature getfullargspec", whole=True)
def _signature(vm: Machine, arguments: Arguments) -> Value:
    """It neither calls the function nor keeps it."""
    return Unknown("signatures are not modelled", Basis.UNSEEN, is_plain=True)


api.constant("sys", _System("sys"))
api.constant("sys.path", _SearchPath())
api.constant("sys.modules", _LoadedModules())
api.define("sys", "exit", builtins.leave)
