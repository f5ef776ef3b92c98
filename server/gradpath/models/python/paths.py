"""File paths and dynamic imports, as far as they decide which module an import means."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Arguments, List, Unknown, Value, datum
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import imports
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model, Native
from gradpath.models.registry import constant, define, first, function


class _PathValue(Model):
    """A `pathlib.Path`, followed far enough to understand edits of `sys.path`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "parent":
            return _PathValue(os.path.dirname(self.text))
        if name == "parents":
            return List(vm, [_PathValue(str(parent)) for parent in Path(self.text).parents])
        if name in ("resolve", "absolute", "as_posix"):
            return Native(lambda vm, _: self.text if name == "as_posix" else self)
        return datum()

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return _PathValue(os.path.join(self.text, other)) if name == "truediv" and isinstance(other, str) else datum()

    def scalar(self, vm: Machine) -> Value:
        return self.text


def _path_text(value: Value) -> str | None:
    return value.text if type(value) is _PathValue else value if isinstance(value, str) else None


def _path_function(name: str, vm: Machine, arguments: Arguments) -> Value:
    given = [_path_text(value) for value in arguments.positional]
    if not given or None in given or (name != "join" and len(given) > 1):
        return datum()
    result = getattr(os.path, name)(*given)
    return lists.make_tuple(vm, result) if name == "split" else result


def _script_folder(vm: Machine, arguments: Arguments | None = None) -> str:
    """The working directory is not known. The script's own folder is the likeliest."""
    return str(vm.imports.search[0]) if vm.imports.search else "."


class _SearchPath(Model):
    def attribute(self, vm: Machine, name: str) -> Value:
        def add(vm: Machine, arguments: Arguments) -> None:
            given = arguments.positional[-1] if arguments.positional else None
            for text in map(_path_text, vm.contents(given) if type(given) is List else [given]):
                if text is not None and "\0" not in text and len(vm.imports.search) < 32:
                    folder = Path(os.path.normpath(os.path.join(_script_folder(vm), text)))
                    if folder not in vm.imports.search:
                        vm.imports.search.append(folder)

        return Native(add) if name in ("append", "insert", "extend") else ABSENT

    def item(self, vm: Machine, key: Value) -> Value:
        return _script_folder(vm)


@function("importlib", "import_module")
def _import_module(vm: Machine, arguments: Arguments) -> Value:
    name = arguments.get(0, "name")
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        return Unknown("it is imported by a name that cannot be seen", Basis.UNSEEN)
    return imports.find(vm, name, vm.frame.source.path)


for _name in ("dirname", "join", "basename", "split", "normpath"):
    define("os.path", [_name], partial(_path_function, _name))
define("os.path", "abspath realpath expanduser", first)
define("os", "getcwd", _script_folder)
constant("os.pardir", "..")
define(
    "pathlib",
    "Path",
    lambda vm, given: (
        _PathValue(text) if (text := _path_text(given.get(0))) and len(given.positional) == 1 else datum()
    ),
)
constant("sys.path", _SearchPath())
